//! Tasks that borrow from their spawner.

use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, RefUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::{fmt, io};

use super::{Builder, Result, Thread, expect_spawned};
use crate::sched::{self, Join, Latch, WaitReason};

/// Lets `f` spawn tasks that borrow from the caller, and waits for all of them.
///
/// ```
/// let mut halves = [0, 0];
/// greenstd::thread::scope(|scope| {
///     for (index, half) in halves.iter_mut().enumerate() {
///         scope.spawn(move || *half = index + 1);
///     }
/// });
/// assert_eq!(halves, [1, 2]);
/// ```
///
/// A task cannot borrow what ends before the scope does:
///
/// ```compile_fail,E0373
/// greenstd::thread::scope(|scope| {
///     let local = 1;
///     scope.spawn(|| local + 1);
/// });
/// ```
///
/// # Panics
///
/// Once every task has ended: if `f` panicked, or if a task did that was not joined.
#[track_caller]
pub fn scope<'env, F, T>(f: F) -> T
where
    F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T,
{
    let scope = Scope { latch: Arc::default(), scope: PhantomData, env: PhantomData };
    let result = catch_unwind(AssertUnwindSafe(|| f(&scope)));
    scope.latch.wait();
    let value = result.unwrap_or_else(|panic| resume_unwind(panic));
    assert!(!scope.latch.has_unhandled_panic(), "a scoped thread panicked");
    value
}

/// What [`scope`] passes to its closure. Tasks live within `'scope`, and borrow for `'env`.
pub struct Scope<'scope, 'env: 'scope> {
    latch: Arc<Latch>,
    /// Both lifetimes are invariant, or a task could borrow for less than the whole scope.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl RefUnwindSafe for Scope<'_, '_> {}

impl<'scope> Scope<'scope, '_> {
    /// Starts a task that may borrow whatever outlives the scope.
    ///
    /// # Panics
    ///
    /// If the task cannot be started. [`Builder::spawn_scoped`] returns the error instead.
    #[track_caller]
    pub fn spawn<F, T>(&'scope self, f: F) -> ScopedJoinHandle<'scope, T>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        expect_spawned(Builder::new().spawn_scoped(self, f))
    }
}

impl Builder {
    /// As [`spawn`](Self::spawn), within a [`scope`].
    #[track_caller]
    pub fn spawn_scoped<'scope, 'env, F, T>(
        self,
        scope: &'scope Scope<'scope, 'env>,
        f: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>>
    where
        F: FnOnce() -> T + Send + 'scope,
        T: Send + 'scope,
    {
        // SAFETY: `'scope` lasts until the latch opens, which is after the closure has ended and
        // its result has been taken or dropped.
        let join = unsafe { self.launch(Some(Arc::clone(&scope.latch)), f) }?;
        Ok(ScopedJoinHandle { join, scope: PhantomData })
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope")
            .field("num_running_threads", &self.latch.running())
            .field("a_thread_panicked", &self.latch.has_unhandled_panic())
            .finish_non_exhaustive()
    }
}

/// The right to wait for a scoped task's result.
pub struct ScopedJoinHandle<'scope, T> {
    join: Join<T>,
    scope: PhantomData<&'scope ()>,
}

impl<T> ScopedJoinHandle<'_, T> {
    /// Waits for the task to end, and returns its result, or the payload of its panic.
    pub fn join(self) -> Result<T> {
        self.join.join(WaitReason::Join)
    }

    /// Returns the task's handle.
    #[must_use]
    pub fn thread(&self) -> &Thread {
        self.join.thread()
    }

    /// Returns whether [`join`](Self::join) would return at once.
    pub fn is_finished(&self) -> bool {
        sched::check_time_slice();
        self.join.is_finished()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").finish_non_exhaustive()
    }
}
