//! The count of a scope's jobs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};

use crate::sched::park::WaitReason;
use crate::sched::wait::WaitSlot;
use crate::sys::MonotonicTime;

#[derive(Default)]
pub(crate) struct Latch {
    running: AtomicUsize,
    unhandled_panic: AtomicBool,
    all_done: WaitSlot,
}

impl Latch {
    /// Cannot overflow: each job also holds the latch's `Arc`, which aborts first.
    pub(super) fn add(&self) {
        self.running.fetch_add(1, Relaxed);
    }

    pub(super) fn set_unhandled_panic(&self) {
        self.unhandled_panic.store(true, Relaxed);
    }

    pub(super) fn done(&self) {
        if self.running.fetch_sub(1, Release) == 1 {
            self.all_done.notify();
        }
    }

    pub(crate) fn running(&self) -> usize {
        self.running.load(Acquire)
    }

    /// Whether a job has panicked that nobody joined.
    pub(crate) fn has_unhandled_panic(&self) -> bool {
        self.unhandled_panic.load(Relaxed)
    }

    /// Parks until no job is left. This never unwinds, for the jobs may borrow from the caller.
    pub(crate) fn wait(&self) {
        while self.running() != 0 {
            self.all_done.wait(WaitReason::Join, MonotonicTime::MAX);
        }
    }
}
