//! Stealing: an idle worker takes work that waits behind a busy one.
//!
//! Most work starts within a microsecond of being queued, and moving it would cost more than it
//! saves: two tasks that exchange messages are fastest on one core. So a stealer watches a queue for
//! a moment, and takes only from one that is slow or long.

use std::time::Duration;

use crate::sched::park::{PendingTask, QueueSnapshot, Runnable, Work, WorkerHandle, WorkerSet};
use crate::sys::MonotonicTime;

/// How long a stealer watches a queue.
const OBSERVATION_TIME: Duration = Duration::from_micros(4);
/// A worker that spawns or begins a run more often than this has work too small to be worth moving.
const MIN_STEALABLE_RUN_TIME: Duration = Duration::from_nanos(400);
/// A queue of this many tasks is worth sharing, however short their runs.
const LONG_QUEUE_LEN: usize = 32;
/// The range of the searching worker's timeout. It doubles while there is nothing to steal.
const MIN_BACKOFF: Duration = Duration::from_micros(50);
const MAX_BACKOFF: Duration = Duration::from_millis(1);
/// How many busy workers one search looks at.
const MAX_VICTIMS: usize = 8;

pub(super) struct Stealer {
    workers: &'static WorkerSet,
    own: &'static WorkerHandle,
    /// Where the next search begins, so that every worker has its turn.
    next_victim: usize,
    backoff: Duration,
    victims: Vec<(&'static WorkerHandle, QueueSnapshot)>,
    stolen: Vec<Work<Runnable, PendingTask>>,
}

impl Stealer {
    pub(super) fn new(workers: &'static WorkerSet, own: &'static WorkerHandle) -> Stealer {
        Stealer {
            workers,
            own,
            next_victim: own.index + 1,
            backoff: MIN_BACKOFF,
            victims: Vec::new(),
            stolen: Vec::new(),
        }
    }

    /// The other workers that are awake, from `next_victim` on.
    fn list_busy_workers(&self) -> impl Iterator<Item = &'static WorkerHandle> + use<> {
        let (workers, own, first) = (self.workers, self.own.index, self.next_victim);
        let later = workers.searcher.list_awake().filter(move |&index| index >= first);
        let earlier = workers.searcher.list_awake().take_while(move |&index| index < first);
        later
            .chain(earlier)
            .filter(move |&index| index != own)
            .take(MAX_VICTIMS)
            .map(|index| &workers.handles[index])
    }

    pub(super) fn has_other_work_queued(&self) -> bool {
        self.list_busy_workers().any(|worker| worker.snapshot().queued_count() != 0)
    }

    /// Moves work to the own queue if there is any worth moving, and returns when to search again.
    ///
    /// It calls `poll_events` first if it may steal, since work of its own would be better.
    pub(super) fn search(
        &mut self,
        now: MonotonicTime,
        poll_events: impl FnOnce(),
    ) -> MonotonicTime {
        if self.workers.handles.len() == 1 {
            return MonotonicTime::MAX;
        }
        // The role is taken before the snapshots, so that they include the work behind a request.
        let is_searcher = self.workers.searcher.try_begin_search(self.own.index);
        let mut is_any_running = false;
        for worker in self.list_busy_workers() {
            self.next_victim = worker.index + 1;
            let snapshot = worker.snapshot();
            is_any_running |= snapshot.is_running() || snapshot.queued_count() != 0;
            // Where tasks cannot move, taking a worker's only job would undo the even assignment.
            let has_stealable_work = match worker.allows_migration {
                true => snapshot.queued_count() != 0,
                false => snapshot.job_count > 1,
            };
            if has_stealable_work {
                self.victims.push((worker, snapshot));
            }
        }
        if !self.victims.is_empty() && self.observe_and_steal(poll_events) {
            self.backoff = MIN_BACKOFF;
            return now;
        }
        if !is_searcher {
            return MonotonicTime::MAX;
        }
        if !is_any_running {
            self.backoff = MIN_BACKOFF;
            self.workers.searcher.end_search(self.own.index);
            // Work that was queued between the snapshots and this has woken nobody.
            return if self.has_other_work_queued() { now } else { MonotonicTime::MAX };
        }
        let next_search = now + self.backoff;
        self.backoff = MAX_BACKOFF.min(self.backoff * 2);
        next_search
    }

    /// Returns whether the own queue has work now.
    fn observe_and_steal(&mut self, poll_events: impl FnOnce()) -> bool {
        let start = MonotonicTime::now();
        poll_events();
        if !self.own.queue.lock().is_empty() {
            self.victims.clear();
            return true;
        }
        let mut elapsed = Duration::ZERO;
        while elapsed < OBSERVATION_TIME {
            std::hint::spin_loop();
            elapsed = MonotonicTime::now() - start;
        }
        for (victim, earlier) in self.victims.drain(..) {
            let mut queue = victim.queue.lock();
            if is_worth_stealing(&earlier, &queue.snapshot(), elapsed) {
                queue.steal(victim.allows_migration, &mut self.stolen);
            }
            if !self.stolen.is_empty() {
                drop(queue);
                self.own.queue.lock().enqueue_stolen(&mut self.stolen);
                return true;
            }
        }
        false
    }
}

fn is_worth_stealing(earlier: &QueueSnapshot, later: &QueueSnapshot, elapsed: Duration) -> bool {
    let run_count = later.count_runs_since(earlier);
    let operation_count = run_count + (later.spawned_count - earlier.spawned_count);
    let has_stale_work = run_count < earlier.queued_count() as u64;
    let is_slow =
        u128::from(operation_count) * MIN_STEALABLE_RUN_TIME.as_nanos() < elapsed.as_nanos();
    has_stale_work && is_slow || earlier.task_count.min(later.task_count) >= LONG_QUEUE_LEN
}
