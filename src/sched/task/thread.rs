//! The identity of a task or a plain thread.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sched::park::WaitReason;
use crate::sched::wait::WaitSlot;
use crate::sys::MonotonicTime;

/// A unique identifier of a task or a plain thread. Identifiers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadId(NonZeroU64);

/// A handle to a task or a plain thread, as [`std::thread::Thread`] is to a thread.
///
/// [`thread::current`](crate::thread::current) and
/// [`JoinHandle::thread`](crate::thread::JoinHandle::thread) return one.
#[derive(Clone)]
pub struct Thread(Arc<Identity>);

struct Identity {
    id: ThreadId,
    name: Option<Arc<str>>,
    token: WaitSlot,
}

impl Thread {
    pub(super) fn new(name: Option<String>) -> Thread {
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        let id = ThreadId(NonZeroU64::MIN.saturating_add(ISSUED.fetch_add(1, Relaxed)));
        Thread(Arc::new(Identity { id, name: name.map(Arc::from), token: WaitSlot::default() }))
    }

    /// Makes the token available: the current or the next [`park`](crate::thread::park) returns.
    pub fn unpark(&self) {
        self.0.token.notify();
    }

    /// Returns the unique identifier.
    #[must_use]
    pub fn id(&self) -> ThreadId {
        self.0.id
    }

    /// Returns the name given to [`Builder::name`](crate::thread::Builder::name), or a plain
    /// thread's own.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    #[inline]
    pub(super) fn shared_name(&self) -> Option<&Arc<str>> {
        self.0.name.as_ref()
    }

    /// Waits for the token. Only the task or thread that this names may call it.
    pub(crate) fn park(&self, deadline: MonotonicTime) {
        self.0.token.wait(WaitReason::Park, deadline);
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread")
            .field("id", &self.id())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}
