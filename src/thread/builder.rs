//! Starting a task with options, and waiting for its result.

use std::sync::Arc;
use std::{fmt, io};

use super::{Result, Thread};
use crate::sched::{self, Affinity, Join, Latch, Options, StackSize, WaitReason};

/// Options for a new task, as [`std::thread::Builder`] has for a thread.
///
/// ```
/// use greenstd::thread;
///
/// let task = thread::Builder::new()
///     .name("indexer".into())
///     .stack_size(8 << 20)
///     .spawn(|| thread::current().name().map(str::to_owned))?;
/// assert_eq!(task.join().unwrap().as_deref(), Some("indexer"));
/// # std::io::Result::Ok(())
/// ```
#[must_use = "a Builder does nothing until it spawns"]
pub struct Builder(Options);

impl Builder {
    /// Returns the options of [`thread::spawn`](super::spawn).
    #[expect(clippy::new_without_default, reason = "std's Builder has none")]
    pub fn new() -> Builder {
        Builder(Options::default())
    }

    /// Returns the options of [`crate::spawn`].
    #[inline]
    pub(crate) fn for_task() -> Builder {
        Builder(Options::for_task())
    }

    /// Names the task. Dumps and the reports of stalls and overflows show the name.
    pub fn name(self, name: String) -> Builder {
        Builder(Options { name: Some(name), ..self.0 })
    }

    /// Sets the stack size in bytes. It is rounded up to whole pages, and to at least 32 KiB.
    pub fn stack_size(self, size: usize) -> Builder {
        Builder(Options { stack_size: StackSize::Bytes(size), ..self.0 })
    }

    /// Runs the closure on an OS thread of its own. This replaces [`same_worker`](Self::same_worker).
    ///
    /// A task can change OS thread whenever it waits, so use this for code that relies on the kernel's
    /// view of a thread: `gettid`, the signal mask or alternate signal stack, CPU affinity, priority,
    /// namespaces, `PR_SET_PDEATHSIG`, `pthread_kill`, `pthread_getattr_np`, priority-inheritance or
    /// robust mutexes, or a change of credentials.
    pub fn dedicated_thread(self) -> Builder {
        Builder(Options { affinity: Affinity::DedicatedThread, ..self.0 })
    }

    /// Starts the task on the caller's worker, where the two wake each other most cheaply.
    ///
    /// By default this changes nothing: every task is queued on its spawner's worker, and may move and
    /// run in parallel with it. In
    /// [`TaskMode::SharedThreadLocals`](crate::TaskMode::SharedThreadLocals) tasks go to each worker
    /// in turn and never move, so there this keeps the two together. A plain thread has no worker.
    /// This replaces [`dedicated_thread`](Self::dedicated_thread).
    pub fn same_worker(self) -> Builder {
        Builder(Options { affinity: Affinity::SameWorker, ..self.0 })
    }

    /// Starts the task.
    ///
    /// # Errors
    ///
    /// If no stack or thread can be had, or if this is the first spawn and the runtime cannot
    /// start. The message names the limit or the setting.
    ///
    /// # Panics
    ///
    /// If the name has a null byte, as in std.
    #[inline]
    #[track_caller]
    pub fn spawn<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        // SAFETY: the closure and its result borrow nothing.
        unsafe { self.spawn_unchecked(f) }
    }

    /// As [`spawn`](Self::spawn), for a closure and a result that may borrow.
    ///
    /// # Safety
    ///
    /// Whatever `F` and `T` borrow must outlive the task, for example by joining it in time.
    #[inline]
    #[track_caller]
    pub unsafe fn spawn_unchecked<F, T>(self, f: F) -> io::Result<JoinHandle<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        // SAFETY: passed on to the caller.
        unsafe { self.launch(None, f) }.map(JoinHandle)
    }

    /// # Safety
    ///
    /// As for [`spawn_unchecked`](Self::spawn_unchecked).
    #[inline]
    #[track_caller]
    pub(super) unsafe fn launch<F, T>(self, latch: Option<Arc<Latch>>, f: F) -> io::Result<Join<T>>
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        let has_null = self.0.name.as_ref().is_some_and(|name| name.contains('\0'));
        assert!(!has_null, "thread name may not contain interior null bytes");
        // SAFETY: passed on to the caller.
        unsafe { sched::spawn(self.0, latch, f) }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Options { name, stack_size, affinity, .. } = &self.0;
        f.debug_struct("Builder")
            .field("name", name)
            .field("stack_size", &stack_size.explicit_bytes())
            .field("affinity", affinity)
            .finish()
    }
}

#[inline]
#[track_caller]
pub(crate) fn expect_spawned<H>(spawned: io::Result<H>) -> H {
    match spawned {
        Ok(handle) => handle,
        Err(error) => panic!("failed to spawn task: {error}"),
    }
}

/// The right to wait for a task's result. Dropping it detaches the task, which runs on.
pub struct JoinHandle<T>(Join<T>);

impl<T> JoinHandle<T> {
    /// Waits for the task to end, and returns its result, or the payload of its panic.
    #[inline]
    pub fn join(self) -> Result<T> {
        self.0.join(WaitReason::Join)
    }

    /// Returns the task's handle.
    #[must_use]
    pub fn thread(&self) -> &Thread {
        self.0.thread()
    }

    /// Returns whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        sched::check_time_slice();
        self.0.is_finished()
    }
}

impl<T> fmt::Debug for JoinHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinHandle").finish_non_exhaustive()
    }
}
