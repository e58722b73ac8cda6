//! The monitor's loop. Nothing preempts a task, so this thread watches for those that hold a worker.
//!
//! It also lengthens the time slice of threads that are left computing, and returns idle memory to the
//! system. When no worker has run anything for a while it parks until one wakes, so an idle process
//! makes no wake-ups.

use std::time::Duration;

use super::handoff::{Finding, WorkerSample};
use super::stall::StallHook;
use super::trim;
use crate::sched::netpoll;
use crate::sched::worker::{Shared, THREAD_POOL};
use crate::sys::{self, MonotonicTime};

/// A wake of the monitor costs up to 20 µs in a virtual machine, and this keeps it under 1% of a core.
const SAMPLE_INTERVAL: Duration = Duration::from_micros(2500);
/// The interval for [`RECENT_HANDOFF_TIME`] after a task has held its worker.
const SAMPLE_INTERVAL_AFTER_HANDOFF: Duration = Duration::from_millis(1);
/// In that time, a slow run is sampled again as soon as its time slice can be over.
const SLOW_RUN_SAMPLE_INTERVAL: Duration = Duration::from_micros(350);
const RECENT_HANDOFF_TIME: Duration = Duration::from_secs(5);
const SAMPLE_INTERVAL_WITHOUT_HANDOFF: Duration = Duration::from_millis(10);
/// The interval after a task has blocked, since the next may too. It doubles after each
/// [`SAMPLES_PER_DOUBLING`] in which none has.
const MIN_SAMPLE_INTERVAL: Duration = Duration::from_micros(20);
const SAMPLES_PER_DOUBLING: u32 = 4;
/// Waking the monitor costs a worker a system call, so it parks only after this long without a run.
const IDLE_TIMEOUT: Duration = Duration::from_millis(10);
const THREAD_SAMPLE_INTERVAL: Duration = Duration::from_millis(5);
const THREADS_PER_SAMPLE: usize = 32;
/// A batched write parks its task, perhaps under a std lock that then blocks others. So writes are
/// made directly for this long after any task has blocked.
const WRITE_BATCHING_PAUSE: Duration = Duration::from_secs(1);
const TRIM_INTERVAL: Duration = Duration::from_millis(500);

pub(in crate::sched) fn run_monitor(shared: &'static Shared, on_stall: Option<StallHook>) {
    let allows_handoff = shared.workers[0].handle.allows_migration;
    let mut handoff_recent_until = MonotonicTime::ZERO;
    let mut samples: Vec<_> =
        shared.workers.iter().map(|worker| WorkerSample::new(shared, worker)).collect();
    let mut quiet_sample_count = u32::MAX;
    let (mut active_at, mut blocked_at) = (MonotonicTime::now(), None);
    let (mut threads_sampled_at, mut thread_cursor) = (MonotonicTime::ZERO, 0);
    let mut trim_at = MonotonicTime::after(TRIM_INTERVAL);
    let mut is_allocator_checked = false;
    loop {
        let now = MonotonicTime::now();
        let finding = samples.iter_mut().map(|sample| sample.refresh(now, on_stall.as_ref())).max();
        quiet_sample_count = quiet_sample_count.saturating_add(1);
        if finding == Some(Finding::Blocked) {
            (quiet_sample_count, blocked_at) = (0, Some(now));
            netpoll::set_write_batching(false);
        } else if blocked_at.take_if(|&mut time| now >= time + WRITE_BATCHING_PAUSE).is_some() {
            netpoll::set_write_batching(true);
        }
        if finding >= Some(Finding::Computing) {
            handoff_recent_until = now + RECENT_HANDOFF_TIME;
        }
        if finding > Some(Finding::Idle) {
            active_at = now;
        }

        if now >= threads_sampled_at + THREAD_SAMPLE_INTERVAL {
            threads_sampled_at = now;
            for thread in THREAD_POOL.list_threads(&mut thread_cursor, THREADS_PER_SAMPLE) {
                thread.sample_processor_time(now);
            }
            is_allocator_checked = is_allocator_checked || trim::check_allocator();
        }
        if now >= trim_at {
            trim::trim_memory();
            trim_at = now + TRIM_INTERVAL;
        }

        if now >= active_at + IDLE_TIMEOUT {
            shared.park_monitor(|| if trim::needs_trim() { trim_at } else { MonotonicTime::MAX });
        }
        let max_interval = match allows_handoff {
            false => SAMPLE_INTERVAL_WITHOUT_HANDOFF,
            true if now >= handoff_recent_until => SAMPLE_INTERVAL,
            true if finding == Some(Finding::SlowRun) => SLOW_RUN_SAMPLE_INTERVAL,
            true => SAMPLE_INTERVAL_AFTER_HANDOFF,
        };
        match MIN_SAMPLE_INTERVAL * (1 << (quiet_sample_count / SAMPLES_PER_DOUBLING).min(16)) {
            interval if interval < max_interval => sys::thread::sleep_precisely(interval),
            _ => std::thread::sleep(max_interval),
        }
    }
}
