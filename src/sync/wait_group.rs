//! A wait list that is notified when a count of unfinished work reaches zero.

use std::fmt;
use std::sync::Arc;

use super::wait_list::WaitList;
use crate::sched::{self, Options, WaitReason};

/// Go's `sync.WaitGroup`: counts unfinished work, and waits for the count to reach zero.
///
/// Clones share one count, and neither cloning nor dropping changes it. A group may be used again
/// at any time: whoever is waiting when the count reaches zero returns.
///
/// ```
/// use greenstd::sync::WaitGroup;
/// use greenstd::sync::atomic::{AtomicU32, Ordering::Relaxed};
///
/// static SUM: AtomicU32 = AtomicU32::new(0);
///
/// let group = WaitGroup::new();
/// for n in 1..=100 {
///     group.spawn(move || _ = SUM.fetch_add(n, Relaxed));
/// }
/// group.wait();
/// assert_eq!(SUM.load(Relaxed), 5050);
/// ```
#[derive(Clone, Default)]
pub struct WaitGroup(Arc<WaitList<usize>>);

impl WaitGroup {
    /// Returns a group whose count is zero.
    #[must_use]
    pub fn new() -> WaitGroup {
        WaitGroup::default()
    }

    /// Adds `n` to the count. Call it before starting the work, or a wait may return too soon.
    ///
    /// # Panics
    ///
    /// If the count overflows.
    #[track_caller]
    pub fn add(&self, n: usize) {
        let mut count = self.0.lock();
        let Some(sum) = count.checked_add(n) else {
            drop(count);
            panic!("WaitGroup::add overflowed the count");
        };
        *count = sum;
    }

    /// Takes one from the count.
    ///
    /// # Panics
    ///
    /// If the count is zero, as in Go.
    #[track_caller]
    pub fn done(&self) {
        let mut count = self.0.lock();
        let Some(rest) = count.checked_sub(1) else {
            drop(count);
            panic!("WaitGroup::done was called more often than add allows");
        };
        *count = rest;
        if rest == 0 {
            count.notify_all();
        }
    }

    /// Waits until the count is zero.
    pub fn wait(&self) {
        sched::consume_budget();
        let count = self.0.lock();
        if *count != 0 {
            count.wait(WaitReason::WaitGroup);
        }
    }

    /// Starts a task as [`greenstd::spawn`](crate::spawn) does, and counts it until `f` returns or
    /// panics: Go's `WaitGroup.Go`.
    ///
    /// # Panics
    ///
    /// If the task cannot be started. The count is then as it was.
    #[track_caller]
    pub fn spawn<F>(&self, f: F)
    where
        F: FnOnce() + Send + 'static,
    {
        self.add(1);
        let guard = DoneGuard(self.clone());
        let body = move || {
            let _guard = guard;
            f();
        };
        // SAFETY: the closure borrows nothing.
        if let Err(error) = unsafe { sched::spawn(Options::for_task(), None, body) } {
            panic!("failed to spawn task: {error}");
        }
    }
}

/// Decrements the count when its task ends or fails to start.
struct DoneGuard(WaitGroup);

impl Drop for DoneGuard {
    fn drop(&mut self) {
        self.0.done();
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = *self.0.lock();
        f.debug_struct("WaitGroup").field("count", &count).finish()
    }
}
