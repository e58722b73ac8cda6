//! A state under a lock, with waiters that are all woken when it changes.

use std::ops::{Deref, DerefMut};

use crate::sched::{WaitQueue, WaitReason};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{SpinLock, SpinLockGuard};

#[derive(Default)]
pub(super) struct WaitList<S>(SpinLock<(S, WaitQueue)>);

impl<S> WaitList<S> {
    pub(super) const fn new(state: S) -> WaitList<S> {
        WaitList(SpinLock::new((state, WaitQueue::new())))
    }

    #[inline]
    pub(super) fn lock(&self) -> WaitListGuard<'_, S> {
        WaitListGuard(self.0.lock())
    }
}

/// Access to the state, under the rules of a [`SpinLock`].
pub(super) struct WaitListGuard<'a, S>(SpinLockGuard<'a, (S, WaitQueue)>);

impl<S> WaitListGuard<'_, S> {
    /// Unlocks, and parks until the next [`notify_all`](Self::notify_all).
    pub(super) fn wait(self, reason: WaitReason) {
        let _ = WaitQueue::wait(self.0, |(_, waiters)| waiters, (), reason, MonotonicTime::MAX);
    }

    /// Unlocks, and wakes every current waiter.
    pub(super) fn notify_all(mut self) {
        let _claims = self.0.1.claim_all();
        drop(self);
    }
}

impl<S> Deref for WaitListGuard<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        &self.0.0
    }
}

impl<S> DerefMut for WaitListGuard<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        &mut self.0.0
    }
}
