//! A wait list that the last of a fixed number of callers notifies.

use std::fmt;

use super::wait_list::WaitList;
use crate::sched::{WaitReason, consume_budget};

/// [`std::sync::Barrier`] for tasks and threads: each waits until a fixed number have arrived.
///
/// ```
/// use greenstd::{sync::Barrier, thread};
///
/// let barrier = Barrier::new(100);
/// let leaders = thread::scope(|scope| {
///     let tasks: Vec<_> = (0..100).map(|_| scope.spawn(|| barrier.wait())).collect();
///     tasks.into_iter().map(|task| task.join().unwrap()).filter(|r| r.is_leader()).count()
/// });
/// assert_eq!(leaders, 1);
/// ```
pub struct Barrier {
    thread_count: usize,
    arrival_count: WaitList<usize>,
}

impl Barrier {
    /// Returns a barrier for `n` callers. With 0 or 1, no caller waits.
    #[inline]
    #[must_use]
    pub const fn new(n: usize) -> Barrier {
        Barrier { thread_count: n, arrival_count: WaitList::new(0) }
    }

    /// Waits until `n` callers have arrived. The barrier can then be reused.
    pub fn wait(&self) -> BarrierWaitResult {
        consume_budget();
        let mut arrival_count = self.arrival_count.lock();
        *arrival_count += 1;
        let is_leader = *arrival_count >= self.thread_count;
        if is_leader {
            *arrival_count = 0;
            arrival_count.notify_all();
        } else {
            arrival_count.wait(WaitReason::Barrier);
        }
        BarrierWaitResult { is_leader }
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").finish_non_exhaustive()
    }
}

/// What [`Barrier::wait`] returns.
#[derive(Debug)]
pub struct BarrierWaitResult {
    is_leader: bool,
}

impl BarrierWaitResult {
    /// Returns `true` to exactly one caller in each round.
    #[must_use]
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }
}
