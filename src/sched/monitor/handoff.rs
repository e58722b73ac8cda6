//! Decides when a worker is taken from its thread.
//!
//! A task does not announce its system calls, so the monitor asks the kernel what the worker's
//! thread is doing, whenever it finds a worker in a run and its runs have been slow.
//!
//! | The thread is | What happens |
//! |---|---|
//! | asleep in the kernel | The worker is handed off at once |
//! | computing | The task is asked to yield at its next wait. After a time slice, the worker is handed off |
//!
//! A worker that cannot be handed off, for lack of a thread or in the shared mode, is *stalled*.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::stall::{Stall, StallHook};
use crate::sched::park::{Activity, QueueSnapshot};
use crate::sched::worker::{self, HandoffCause, PoolThread, Shared, THREAD_POOL, Worker};
use crate::sys::{self, MonotonicTime};

/// While its runs are shorter than this on average, a worker is left alone.
const MIN_SLOW_RUN_TIME: Duration = Duration::from_micros(20);
/// The processor time that a run may use after it was first seen. It grows with the number of
/// threads that are computing already, so that a flood of short computations stays on the workers.
const MIN_TIME_SLICE: Duration = Duration::from_micros(300);
const MAX_TIME_SLICE: Duration = Duration::from_millis(10);
const COMPUTING_THREADS_PER_WORKER_AND_SLICE: usize = 4;
const STALL_THRESHOLD: Duration = Duration::from_millis(18);
const REPORT_DELAY: Duration = Duration::from_secs(1);

/// What a sample has found, in rising order of urgency.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Idle,
    Active,
    /// A run that may be a long one has been seen for the first time.
    SlowRun,
    /// A task has computed for a time slice, and its worker is being handed off.
    Computing,
    /// A task has blocked, and its worker is being handed off.
    Blocked,
}

/// What the monitor has seen of one worker.
pub(super) struct WorkerSample {
    shared: &'static Shared,
    worker: &'static Worker,
    snapshot: QueueSnapshot,
    sampled_at: MonotonicTime,
    /// The owner's id and processor time, if the previous sample read them.
    cpu_time: Option<(u32, Duration)>,
    run: Run,
}

/// The run that the last sample saw.
struct Run {
    first_seen_at: MonotonicTime,
    first_cpu_time: Option<Duration>,
    is_handoff_requested: bool,
    is_reported: bool,
}

impl Run {
    fn new(now: MonotonicTime) -> Run {
        Run {
            first_seen_at: now,
            first_cpu_time: None,
            is_handoff_requested: false,
            is_reported: false,
        }
    }
}

impl WorkerSample {
    pub(super) fn new(shared: &'static Shared, worker: &'static Worker) -> WorkerSample {
        let now = MonotonicTime::now();
        WorkerSample {
            shared,
            worker,
            snapshot: QueueSnapshot::default(),
            sampled_at: now,
            cpu_time: None,
            run: Run::new(now),
        }
    }

    pub(super) fn refresh(&mut self, now: MonotonicTime, on_stall: Option<&StallHook>) -> Finding {
        let handle = self.worker.handle;
        let earlier = std::mem::replace(&mut self.snapshot, handle.snapshot());
        let elapsed = now - std::mem::replace(&mut self.sampled_at, now);
        let earlier_cpu_time = self.cpu_time.take();
        let has_moved = self.snapshot.sched_tick != earlier.sched_tick;
        if has_moved {
            self.run = Run::new(now);
            self.set_stalled(false);
        }
        if !self.snapshot.is_running() {
            return if has_moved { Finding::Active } else { Finding::Idle };
        }
        // The run that is in progress does not count as a short one.
        let finished_run_count = self.snapshot.count_runs_since(&earlier).saturating_sub(1);
        if u128::from(finished_run_count) * MIN_SLOW_RUN_TIME.as_nanos() > elapsed.as_nanos()
            || self.run.is_handoff_requested
        {
            return Finding::Active;
        }

        // The worker's event interval may be far too long for what its tasks do now.
        handle.queue.lock().request_poll();
        if self.snapshot.queued_count() != 0 {
            // A worker that was elected just as it woke would keep the role throughout this run.
            self.shared.worker_set.searcher.end_search(handle.index);
            handle.request_search();
        }
        let held_time = now - self.run.first_seen_at;
        let request = if held_time >= MAX_TIME_SLICE {
            Activity::YieldAtAnyCall
        } else {
            Activity::YieldAtWait
        };
        let Some(owner) = self.worker.owner() else { return Finding::Active };
        let cause = handle
            .allows_migration
            .then(|| self.diagnose(&owner, earlier_cpu_time, elapsed, held_time))
            .flatten();
        if cause != Some(HandoffCause::Blocked) {
            handle.current_task().inspect(|task| task.request_yield(request));
        }
        match cause {
            Some(cause) if self.request_handoff(Arc::clone(&owner), cause) => {
                return match cause {
                    HandoffCause::Blocked => Finding::Blocked,
                    HandoffCause::Computing => Finding::Computing,
                    HandoffCause::Descheduled => Finding::Active,
                };
            }
            _ => self.set_stalled(held_time >= STALL_THRESHOLD),
        }
        if held_time >= STALL_THRESHOLD {
            self.redistribute_queue();
        }
        if held_time >= REPORT_DELAY && !self.run.is_reported {
            self.report_stall(&owner, held_time, on_stall);
        }
        if has_moved { Finding::SlowRun } else { Finding::Active }
    }

    /// Returns why the worker should be handed off, if it should.
    fn diagnose(
        &mut self,
        owner: &PoolThread,
        earlier_cpu_time: Option<(u32, Duration)>,
        elapsed: Duration,
        held_time: Duration,
    ) -> Option<HandoffCause> {
        let thread_id = owner.thread_id();
        let cpu_time = sys::thread::get_cpu_time(thread_id).unwrap_or_default();
        self.cpu_time = Some((thread_id, cpu_time));
        // From the cheapest question to the dearest. A clock that stands still is off the cores.
        let has_been_busy = earlier_cpu_time
            .is_some_and(|(id, earlier)| id == thread_id && cpu_time >= earlier + elapsed * 3 / 4);
        if !has_been_busy
            && sys::thread::get_cpu_time(thread_id).unwrap_or_default() == cpu_time
            && sys::thread::is_sleeping(thread_id).unwrap_or(!held_time.is_zero())
        {
            return Some(HandoffCause::Blocked);
        }

        let used_time = cpu_time.saturating_sub(*self.run.first_cpu_time.get_or_insert(cpu_time));
        let slice_count = 1 + PoolThread::count_computing()
            / (COMPUTING_THREADS_PER_WORKER_AND_SLICE * self.shared.workers.len());
        let is_over =
            used_time >= MIN_TIME_SLICE * slice_count as u32 || held_time >= MAX_TIME_SLICE;
        is_over.then_some(if used_time >= MIN_TIME_SLICE {
            HandoffCause::Computing
        } else {
            HandoffCause::Descheduled
        })
    }

    /// Sends a thread for the worker, and returns whether there was one. That thread takes the worker
    /// over itself, so a worker is never without one.
    fn request_handoff(&mut self, owner: Arc<PoolThread>, cause: HandoffCause) -> bool {
        let Ok(reservation) = THREAD_POOL.reserve_thread() else { return false };
        let (shared, worker, run) = (self.shared, self.worker, (owner, self.snapshot.sched_tick));
        reservation.run(move |thread| worker::take_over_worker(shared, worker, run, cause, thread));
        self.run.is_handoff_requested = true;
        true
    }

    /// Gives a stalled worker's queue to the others, which would steal it only once they are idle.
    fn redistribute_queue(&self) {
        let targets = self.shared.workers.iter().filter(|worker| !worker.is_stalled.load(Relaxed));
        let mut remaining_count = self.snapshot.queued_count();
        for target in targets.cycle() {
            let moved_count = self.worker.handle.move_batch_to(target.handle);
            remaining_count = remaining_count.saturating_sub(moved_count);
            if moved_count == 0 || remaining_count == 0 {
                break;
            }
        }
    }

    fn set_stalled(&self, is_stalled: bool) {
        if self.worker.is_stalled.load(Relaxed) != is_stalled {
            self.worker.is_stalled.store(is_stalled, Relaxed);
            self.shared.stall_count.fetch_add(is_stalled.into(), Relaxed);
        }
    }

    /// At the thread limit the pool has printed its own report, so only a hook gets this one.
    fn report_stall(
        &mut self,
        owner: &PoolThread,
        held_time: Duration,
        on_stall: Option<&StallHook>,
    ) {
        let handle = self.worker.handle;
        let has_receiver = on_stall.is_some() || !handle.allows_migration;
        if has_receiver
            && self.shared.worker_set.count_tasks() > 1
            && let Some(stall) = Stall::new(handle, owner.thread_id(), held_time)
            && handle.snapshot().sched_tick == self.snapshot.sched_tick
        {
            self.run.is_reported = true;
            stall.report(on_stall.cloned());
        }
    }
}
