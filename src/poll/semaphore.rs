//! The semaphore on which an [`FdMutex`](super::fd_mutex::FdMutex) queues its waiters.

use crate::sched::{WaitQueue, WaitReason};
use crate::sys::MonotonicTime;
use crate::sys::primitives::SpinLock;

#[derive(Default)]
pub(super) struct Semaphore(SpinLock<State>);

#[derive(Default)]
struct State {
    permits: u32,
    waiters: WaitQueue,
}

impl Semaphore {
    /// Takes a permit. Returns `false` if the deadline came first.
    pub(super) fn acquire(&self, reason: WaitReason, deadline: MonotonicTime) -> bool {
        let mut state = self.0.lock();
        if state.permits > 0 {
            state.permits -= 1;
            return true;
        }
        WaitQueue::wait(state, |state| &mut state.waiters, (), reason, deadline).is_ok()
    }

    /// Gives a permit to the longest waiter, or keeps it for the next to come.
    pub(super) fn release(&self) {
        let mut state = self.0.lock();
        let waiter = state.waiters.claim();
        state.permits += u32::from(waiter.is_none());
        drop(state);
        drop(waiter);
    }
}
