//! A worker's queue of work, and the record of which thread owns the worker. It is under a lock.
//!
//! Work runs in rounds: the tasks that were ready when the round began, and then some jobs.
//! Whatever becomes ready meanwhile waits for the next round, so nothing can starve the rest. There
//! are two exceptions, each with a bound.
//!
//! - A task that is given a message or a lock runs next, while the round has a budget for that. Two
//!   tasks that take turns would otherwise exchange one message in each round.
//! - A task that has used its whole time slice ends the round, and the tasks that timers and sockets
//!   then wake go first. They would otherwise wait for a slice of every busy task.
//!
//! # Ownership
//!
//! The owner calls [`begin_run`](RunQueue::begin_run) before it runs a task, and for the length of
//! that run it uses nothing of the worker's without the lock. Whichever thread then succeeds in
//! [`try_end_run`](RunQueue::try_end_run) owns the worker: the same thread when the task suspends,
//! or another one that the monitor has sent. The check is a comparison under a lock that the owner
//! takes anyway, to get its next task.

use std::collections::VecDeque;

/// A round starts as many jobs as it ran tasks, and up to this many regardless. More would delay
/// the tasks, and a fixed number would make starting quadratic while they all stay ready.
const STARTS_PER_ROUND: usize = 256;
const MAX_STEAL_BATCH: usize = 64;

/// A started task `T`, or a job `J` that has yet to start.
pub(crate) enum Work<T, J> {
    Task(T),
    Job(J),
}

#[repr(C)]
pub(crate) struct RunQueue<T, J> {
    /// Whether the owner sleeps in its poller, and must be interrupted.
    is_parked: bool,
    is_notified: bool,
    is_job_phase: bool,
    /// The first of `tasks` runs next, and is not part of the round.
    has_run_next: bool,
    /// How many more tasks may run next before the next poll for events.
    run_next_budget: u16,
    /// The value of `sched_tick` at the last `push_run_next`.
    last_wake_tick: u64,
    /// Counts the beginnings and the ends of runs, so it is odd during one.
    sched_tick: u64,
    tasks: VecDeque<T>,
    /// How many more tasks, or jobs, this round may take.
    phase_remaining: usize,
    phase_size: usize,
    runs_until_poll: usize,
    jobs: VecDeque<J>,
    spawned_count: u64,
    finished_count: u64,
    stolen_count: u64,
    /// The length of `tasks` when a time slice ended the round. Those after it go first.
    preempted_len: Option<usize>,
    /// How many tasks have gone first in this round.
    prioritized_count: usize,
}

/// A queue at one moment, as another thread sees it.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueueSnapshot {
    pub(crate) sched_tick: u64,
    pub(crate) task_count: usize,
    pub(crate) job_count: usize,
    pub(crate) spawned_count: u64,
    pub(crate) finished_count: u64,
    pub(crate) stolen_count: u64,
}

impl QueueSnapshot {
    pub(crate) fn is_running(&self) -> bool {
        self.sched_tick % 2 == 1
    }

    pub(crate) fn queued_count(&self) -> usize {
        self.task_count + self.job_count
    }

    pub(crate) fn count_runs_since(&self, earlier: &QueueSnapshot) -> u64 {
        self.sched_tick.div_ceil(2) - earlier.sched_tick.div_ceil(2)
    }
}

impl<T, J> RunQueue<T, J> {
    pub(crate) fn new() -> Self {
        RunQueue {
            is_parked: false,
            is_notified: false,
            is_job_phase: true,
            has_run_next: false,
            run_next_budget: 0,
            last_wake_tick: u64::MAX,
            sched_tick: 0,
            tasks: VecDeque::new(),
            phase_remaining: 0,
            phase_size: 0,
            runs_until_poll: 0,
            jobs: VecDeque::new(),
            spawned_count: 0,
            finished_count: 0,
            stolen_count: 0,
            preempted_len: None,
            prioritized_count: 0,
        }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.tasks.is_empty() && self.jobs.is_empty()
    }

    /// Whether there is work that the owner will not start at once.
    #[inline]
    pub(crate) fn has_surplus(&self) -> bool {
        self.tasks.len() + self.jobs.len() + (self.sched_tick % 2) as usize > 1
    }

    #[inline]
    pub(crate) fn snapshot(&self) -> QueueSnapshot {
        QueueSnapshot {
            sched_tick: self.sched_tick,
            task_count: self.tasks.len(),
            job_count: self.jobs.len(),
            spawned_count: self.spawned_count,
            finished_count: self.finished_count,
            stolen_count: self.stolen_count,
        }
    }

    pub(crate) fn jobs(&self) -> impl Iterator<Item = &J> {
        self.jobs.iter()
    }

    /// Any thread but the owner then calls [`take_parked`](Self::take_parked).
    #[inline]
    pub(crate) fn push_task(&mut self, task: T) {
        self.tasks.push_back(task);
    }

    /// As [`push_task`](Self::push_task), for a task that has been given a message or a lock. Only the
    /// first of a run may go to the front, so tasks that are woken together keep their order.
    #[inline]
    pub(crate) fn push_run_next(&mut self, task: T) {
        let is_first =
            std::mem::replace(&mut self.last_wake_tick, self.sched_tick) != self.sched_tick;
        if self.is_empty() || !is_first || self.has_run_next || self.run_next_budget == 0 {
            return self.tasks.push_back(task);
        }
        self.has_run_next = true;
        self.run_next_budget -= 1;
        self.tasks.push_front(task);
    }

    #[inline]
    pub(crate) fn has_run_next_budget(&self) -> bool {
        self.run_next_budget != 0
    }

    /// As [`push_task`](Self::push_task), for what a spawn has just created.
    #[inline]
    pub(crate) fn push_spawned(&mut self, work: Work<T, J>) {
        self.spawned_count += 1;
        match work {
            Work::Task(task) => self.tasks.push_back(task),
            Work::Job(job) => self.jobs.push_back(job),
        }
    }

    #[inline]
    pub(crate) fn count_finished(&mut self) {
        self.finished_count += 1;
    }

    /// Takes the next work. Returns `None` at the end of a round, if the queue is empty or the owner
    /// is due to poll for events.
    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Option<Work<T, J>> {
        if self.has_run_next {
            self.has_run_next = false;
            return self.tasks.pop_front().map(Work::Task);
        }
        loop {
            if self.phase_remaining != 0 {
                self.phase_remaining -= 1;
                if !self.is_job_phase {
                    if let Some(task) = self.tasks.pop_front() {
                        return Some(Work::Task(task));
                    }
                } else if let Some(job) = self.jobs.pop_front() {
                    return Some(Work::Job(job));
                }
                self.phase_remaining = 0;
            }
            if !self.is_job_phase && !self.jobs.is_empty() {
                self.is_job_phase = true;
                self.phase_size = self.jobs.len().min(self.phase_size.max(STARTS_PER_ROUND));
            } else if self.runs_until_poll == 0 || self.is_empty() {
                self.is_job_phase = true;
                return None;
            } else {
                self.is_job_phase = false;
                self.phase_size = self.tasks.len();
            }
            self.phase_remaining = self.phase_size;
            self.runs_until_poll = self.runs_until_poll.saturating_sub(self.phase_size);
        }
    }

    /// The next tasks of a round that is too large for the processor's cache, a batch at a time.
    #[inline]
    pub(crate) fn get_prefetch_batch(&mut self) -> Option<impl Iterator<Item = &mut T>> {
        const MAX_TASKS_IN_CACHE: usize = 128;
        const BATCH_SIZE: usize = 16;
        let is_due =
            self.phase_size > MAX_TASKS_IN_CACHE && self.phase_remaining.is_multiple_of(BATCH_SIZE);
        is_due.then(|| self.tasks.iter_mut().take(BATCH_SIZE))
    }

    /// Returns the tick that identifies the run.
    #[inline]
    pub(crate) fn begin_run(&mut self) -> u64 {
        self.sched_tick += 1;
        self.sched_tick
    }

    /// Returns whether the run at `sched_tick` was still in progress. The caller then owns the worker.
    #[inline]
    #[must_use]
    pub(crate) fn try_end_run(&mut self, sched_tick: u64) -> bool {
        let is_current = self.sched_tick == sched_tick;
        self.sched_tick += u64::from(is_current);
        is_current
    }

    /// Follows a poll for events, and lets about `run_count` runs pass before the next.
    #[inline]
    pub(crate) fn schedule_poll(&mut self, run_count: usize, run_next_budget: u16) {
        (self.runs_until_poll, self.run_next_budget) = (run_count, run_next_budget);
        let earlier_len = self.preempted_len.take().unwrap_or(usize::MAX);
        self.prioritized_count = self.tasks.len().saturating_sub(earlier_len);
        if self.prioritized_count != 0 {
            self.tasks.rotate_right(self.prioritized_count);
        }
    }

    /// Makes the owner poll for events at the end of this round.
    #[inline]
    pub(crate) fn request_poll(&mut self) {
        (self.runs_until_poll, self.run_next_budget) = (0, 0);
    }

    /// Ends the round after a task has used its whole time slice, unless only tasks that went first
    /// have run in it. New arrivals could otherwise starve the rest.
    pub(crate) fn preempt_round(&mut self) {
        self.cut_round_short();
        if self.is_job_phase || self.phase_size - self.phase_remaining > self.prioritized_count {
            self.phase_remaining = 0;
            self.preempted_len = Some(self.tasks.len() - usize::from(self.has_run_next));
        }
    }

    /// As [`request_poll`](Self::request_poll), for a round that is slow. It starts no more jobs.
    pub(crate) fn cut_round_short(&mut self) {
        self.request_poll();
        if self.is_job_phase {
            self.phase_remaining = 0;
        }
    }

    /// Returns whether the owner may sleep. If so, it calls `finish_park` afterwards.
    #[must_use]
    pub(crate) fn try_park(&mut self) -> bool {
        self.is_parked = !std::mem::take(&mut self.is_notified) && self.is_empty();
        self.is_parked
    }

    pub(crate) fn finish_park(&mut self) {
        (self.is_parked, self.is_notified) = (false, false);
    }

    /// Returns whether the caller must interrupt the owner's sleep. Only the first caller must.
    #[inline]
    #[must_use]
    pub(crate) fn take_parked(&mut self) -> bool {
        self.is_parked && std::mem::take(&mut self.is_parked)
    }

    /// As [`take_parked`](Self::take_parked), and makes a `try_park` that is about to come fail.
    #[must_use]
    pub(crate) fn notify(&mut self) -> bool {
        self.is_notified = true;
        self.take_parked()
    }

    /// Takes the older half of the jobs, or else of the tasks if `includes_tasks`.
    pub(crate) fn steal(&mut self, includes_tasks: bool, stolen: &mut Vec<Work<T, J>>) {
        let get_batch_size = |len: usize| len.div_ceil(2).min(MAX_STEAL_BATCH);
        if !self.jobs.is_empty() {
            stolen.extend(self.jobs.drain(..get_batch_size(self.jobs.len())).map(Work::Job));
        } else if includes_tasks {
            let batch_size = get_batch_size(self.tasks.len());
            self.has_run_next = false;
            self.preempted_len = self.preempted_len.map(|len| len.saturating_sub(batch_size));
            stolen.extend(self.tasks.drain(..batch_size).map(Work::Task));
        }
    }

    pub(crate) fn enqueue_stolen(&mut self, stolen: &mut Vec<Work<T, J>>) {
        self.stolen_count += stolen.len() as u64;
        for work in stolen.drain(..) {
            match work {
                Work::Task(task) => self.tasks.push_back(task),
                Work::Job(job) => self.jobs.push_back(job),
            }
        }
    }

    /// Takes out the capacity that a burst has left behind, for the caller to free after the unlock.
    pub(crate) fn take_spare_capacity(&mut self) -> impl Sized + use<T, J> {
        fn take_if_sparse<E>(queue: &mut VecDeque<E>) -> Option<VecDeque<E>> {
            let is_sparse = queue.capacity() > 1024 && queue.len() < 256;
            is_sparse.then(|| {
                let mut oversized = std::mem::take(queue);
                queue.append(&mut oversized);
                oversized
            })
        }
        (take_if_sparse(&mut self.tasks), take_if_sparse(&mut self.jobs))
    }
}
