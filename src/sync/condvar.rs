//! A wait queue on which a waiter is enqueued before it releases its mutex.

use std::fmt;
use std::sync::{LockResult, PoisonError};
use std::time::Duration;

use super::mutex::MutexGuard;
use super::rwlock::to_lock_result;
use crate::sched::{Node, WaitQueue, WaitReason, Waiter};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicBool, Ordering::Relaxed, SpinLock};

/// [`std::sync::Condvar`] for tasks and threads, to go with this module's [`Mutex`](super::Mutex).
///
/// Waiters are notified in the order that they came, and one that times out uses up no
/// notification.
///
/// ```
/// use greenstd::sync::{Condvar, Mutex};
///
/// static JOBS: Mutex<Vec<u32>> = Mutex::new(Vec::new());
/// static HAS_JOBS: Condvar = Condvar::new();
///
/// greenstd::spawn(|| {
///     JOBS.lock().unwrap().push(7);
///     HAS_JOBS.notify_one();
/// });
/// let mut jobs = HAS_JOBS.wait_while(JOBS.lock().unwrap(), |jobs| jobs.is_empty()).unwrap();
/// assert_eq!(jobs.pop(), Some(7));
/// ```
pub struct Condvar {
    /// Spares a notifier the lock. A waiter sets it while it holds its mutex, so whoever has taken
    /// that mutex since sees it. Written only under `waiters`.
    may_have_waiters: AtomicBool,
    waiters: SpinLock<WaitQueue>,
}

/// Says how a timed wait on a [`Condvar`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(bool);

impl WaitTimeoutResult {
    /// Returns whether the time ran out.
    #[must_use]
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// Returns a condition variable that nobody waits on.
    #[inline]
    #[must_use]
    pub const fn new() -> Condvar {
        Condvar {
            may_have_waiters: AtomicBool::new(false),
            waiters: SpinLock::new(WaitQueue::new()),
        }
    }

    /// Unlocks the mutex, waits for a notification, and locks it again. If the mutex is poisoned
    /// by then, the guard comes inside an error.
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (guard, _) = self.wait_until(guard, MonotonicTime::MAX);
        to_lock_result(MutexGuard::is_poisoned(&guard), guard)
    }

    /// [Waits](Self::wait) for as long as `condition` holds.
    pub fn wait_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>>
    where
        F: FnMut(&mut T) -> bool,
    {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As [`wait`](Self::wait), but stops waiting for a notification after `duration`.
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        duration: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let (guard, result) = self.wait_until(guard, MonotonicTime::after(duration));
        to_lock_result(MutexGuard::is_poisoned(&guard), (guard, result))
    }

    /// As [`wait_timeout`](Self::wait_timeout), in milliseconds. The flag is `false` on a timeout.
    #[deprecated = "replaced by `wait_timeout`"]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        ms: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let result = self.wait_timeout(guard, Duration::from_millis(ms.into()));
        let (guard, result) = result.unwrap_or_else(PoisonError::into_inner);
        to_lock_result(MutexGuard::is_poisoned(&guard), (guard, !result.timed_out()))
    }

    /// As [`wait_while`](Self::wait_while), for `duration` in all. It has timed out only if the
    /// condition still holds.
    pub fn wait_timeout_while<'a, T, F>(
        &self,
        mut guard: MutexGuard<'a, T>,
        duration: Duration,
        mut condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)>
    where
        F: FnMut(&mut T) -> bool,
    {
        let deadline = MonotonicTime::after(duration);
        while condition(&mut guard) {
            if deadline.has_passed() {
                return Ok((guard, WaitTimeoutResult(true)));
            }
            let (relocked, result) = self.wait_until(guard, deadline);
            (guard, _) = to_lock_result(MutexGuard::is_poisoned(&relocked), (relocked, result))?;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    fn wait_until<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        deadline: MonotonicTime,
    ) -> (MutexGuard<'a, T>, WaitTimeoutResult) {
        let waiter = Waiter::new();
        let node = Node::new(&waiter, 0, ());
        {
            let mut waiters = self.waiters.lock();
            self.may_have_waiters.store(true, Relaxed);
            // SAFETY: below, the node is either completed or removed before it is dropped. Nothing
            // between here and there unwinds.
            unsafe { waiters.push(&node) };
        }
        let mut timed_out = false;
        let guard = MutexGuard::run_unlocked(guard, || {
            timed_out = waiter.wait(WaitReason::Condvar, deadline).is_none();
            if timed_out {
                // SAFETY: this is the queue that the node was pushed to.
                unsafe { self.waiters.lock().remove(&node) };
            }
        });
        (guard, WaitTimeoutResult(timed_out))
    }

    /// Wakes the longest waiter, if there is one. A notification is not kept for later.
    #[inline]
    pub fn notify_one(&self) {
        self.notify(WaitQueue::claim);
    }

    /// Wakes every waiter.
    #[inline]
    pub fn notify_all(&self) {
        self.notify(WaitQueue::claim_all);
    }

    #[inline]
    fn notify<C>(&self, claim: impl FnOnce(&mut WaitQueue) -> C) {
        if self.may_have_waiters.load(Relaxed) {
            let mut waiters = self.waiters.lock();
            let _claimed = claim(&mut waiters);
            self.may_have_waiters.store(!waiters.is_empty(), Relaxed);
            drop(waiters);
        }
    }
}

impl Default for Condvar {
    fn default() -> Condvar {
        Condvar::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}
