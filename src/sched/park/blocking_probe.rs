//! Tells whether a task has blocked its OS thread during a run.

use std::time::Duration;

use crate::sys::{self, MonotonicTime};

/// A shorter wait in the kernel costs a worker less than a change of thread does.
const MIN_BLOCKING_TIME: Duration = Duration::from_micros(50);

/// The calling thread's counters at the start of a run.
#[derive(Clone, Copy)]
pub(in crate::sched) struct BlockingProbe {
    started_at: MonotonicTime,
    switch_count: i64,
}

impl BlockingProbe {
    pub(in crate::sched) fn start() -> BlockingProbe {
        BlockingProbe {
            started_at: MonotonicTime::now(),
            switch_count: sys::thread::count_voluntary_switches(),
        }
    }

    /// For the thread that started the probe.
    pub(in crate::sched) fn has_blocked(self) -> bool {
        MonotonicTime::now() - self.started_at >= MIN_BLOCKING_TIME
            && sys::thread::count_voluntary_switches() != self.switch_count
    }
}
