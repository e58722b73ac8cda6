//! The atomics, the lock and the clock, as loom can model them.

pub(crate) mod primitives;

use std::cell::Cell;
use std::time::Duration;

thread_local!(static IS_LATE: Cell<bool> = const { Cell::new(false) });

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct MonotonicTime {
    is_finite: bool,
}

impl MonotonicTime {
    pub(crate) const MAX: MonotonicTime = MonotonicTime { is_finite: false };
    pub(crate) const SOON: MonotonicTime = MonotonicTime { is_finite: true };

    pub(crate) fn after(_: Duration) -> MonotonicTime {
        MonotonicTime::SOON
    }

    pub(crate) fn has_passed(self) -> bool {
        self.is_finite && IS_LATE.get()
    }

    /// Decides what the clock tells whoever reads it in this run.
    pub(crate) fn set_late(is_late: bool) {
        IS_LATE.set(is_late);
    }
}
