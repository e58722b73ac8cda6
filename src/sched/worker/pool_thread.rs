//! One thread of a pool, as other threads see it.
//!
//! Threads that are left computing compete with the workers for the cores. Each gets a long time
//! slice from the kernel, so that a worker that wakes preempts it. A higher nice value would do that
//! too, but an unprivileged process cannot undo it, and threads and child processes inherit it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, MonotonicTime};

/// A detached thread is computing once it has used this much processor time...
const COMPUTING_CPU_TIME: Duration = Duration::from_millis(2);
/// ...and until it has taken this long to use as much again.
const COMPUTING_TIMEOUT: Duration = Duration::from_millis(500);

/// Longer than the kernel's default, so that a worker that wakes preempts a computing thread.
const COMPUTING_TIME_SLICE: Duration = Duration::from_millis(10);

static COMPUTING_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What a thread was doing when it lost its worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sched) enum HandoffCause {
    /// It was asleep in the kernel.
    Blocked,
    Computing,
    /// It could run, but the kernel was running other threads.
    Descheduled,
}

#[derive(Default)]
pub(in crate::sched) struct PoolThread {
    /// The kernel's id, once the thread has started.
    thread_id: AtomicU32,
    /// The thread takes this lock before it goes on to other work, so whoever holds it and finds a
    /// detached run can change the thread's time slice safely.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    detached_run: Option<DetachedRun>,
    has_long_time_slice: bool,
}

/// Work that the thread does without a worker.
#[derive(Default)]
struct DetachedRun {
    handoff_cause: Option<HandoffCause>,
    /// The thread's processor time when it was last seen to compute, or first seen, and when that was.
    checkpoint: Option<(Duration, MonotonicTime)>,
    is_computing: bool,
}

impl DetachedRun {
    fn set_computing(&mut self, is_computing: bool) {
        match (std::mem::replace(&mut self.is_computing, is_computing), is_computing) {
            (false, true) => _ = COMPUTING_COUNT.fetch_add(1, Relaxed),
            (true, false) => _ = COMPUTING_COUNT.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for DetachedRun {
    fn drop(&mut self) {
        self.set_computing(false);
    }
}

impl PoolThread {
    /// How many detached threads are computing.
    pub(in crate::sched) fn count_computing() -> usize {
        COMPUTING_COUNT.load(Relaxed)
    }

    pub(in crate::sched) fn thread_id(&self) -> u32 {
        self.thread_id.load(Relaxed)
    }

    /// For the thread itself.
    pub(super) fn record_start(&self) {
        self.thread_id.store(sys::thread::get_thread_id(), Relaxed);
    }

    pub(super) fn begin_detached_run(&self) {
        lock_ignoring_poison(&self.state).detached_run = Some(DetachedRun::default());
    }

    pub(super) fn finish_detached_run(&self) {
        let mut state = lock_ignoring_poison(&self.state);
        state.detached_run = None;
        if std::mem::take(&mut state.has_long_time_slice) {
            sys::thread::set_time_slice(self.thread_id(), None);
        }
    }

    pub(super) fn handoff_cause(&self) -> Option<HandoffCause> {
        lock_ignoring_poison(&self.state).detached_run.as_ref()?.handoff_cause
    }

    /// Calls `take_worker`, and if that succeeds, records that this thread has lost its worker.
    pub(super) fn detach_if(
        &self,
        cause: HandoffCause,
        take_worker: impl FnOnce() -> bool,
    ) -> bool {
        let mut state = lock_ignoring_poison(&self.state);
        let is_taken = take_worker();
        if is_taken {
            let run = state.detached_run.insert(DetachedRun::default());
            run.handoff_cause = Some(cause);
            run.set_computing(cause == HandoffCause::Computing);
            self.adjust_time_slice(&mut state);
        }
        is_taken
    }

    /// For the monitor: finds out whether the thread is detached and computing.
    pub(in crate::sched) fn sample_processor_time(&self, now: MonotonicTime) {
        let Ok(mut state) = self.state.try_lock() else { return };
        let Some(run) = &mut state.detached_run else { return };
        let Some(cpu_time) = sys::thread::get_cpu_time(self.thread_id()) else { return };
        let (earlier_cpu_time, since) = *run.checkpoint.get_or_insert((cpu_time, now));
        let has_computed = cpu_time >= earlier_cpu_time + COMPUTING_CPU_TIME;
        if has_computed || now >= since + COMPUTING_TIMEOUT {
            run.checkpoint = Some((cpu_time, now));
            run.set_computing(has_computed);
        }
        self.adjust_time_slice(&mut state);
    }

    fn adjust_time_slice(&self, state: &mut State) {
        let is_computing = state.detached_run.as_ref().is_some_and(|run| run.is_computing);
        if is_computing && !std::mem::replace(&mut state.has_long_time_slice, true) {
            sys::thread::set_time_slice(self.thread_id(), Some(COMPUTING_TIME_SLICE));
        }
    }
}
