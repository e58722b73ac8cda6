//! Decides which thread puts a task in a run queue.
//!
//! ```text
//!            wake                     try_park fails
//!   ACTIVE ───────▶ NOTIFIED ───────────────────────▶ ACTIVE   the scheduler queues the task
//!   ACTIVE ──────────────────▶ PARKED ──────────────▶ ACTIVE   the waker queues the task
//!             try_park                     wake
//! ```
//!
//! A task is `ACTIVE` while it is queued or running. It checks its condition, and suspends. Its
//! scheduler calls `try_park` only once it has left the task's stack and TCB, because from then on
//! any thread may resume the task. A wake that comes earlier is kept, as `Thread::unpark` keeps it.

use crate::sys::primitives::{AtomicU8, Ordering::*};

/// No task has this state. It is zero, so that memory that was returned to the system is vacant.
const VACANT: u8 = 0;
const ACTIVE: u8 = 1;
const NOTIFIED: u8 = 2;
const PARKED: u8 = 3;

#[derive(Default)]
pub(crate) struct WakeState(AtomicU8);

impl WakeState {
    /// Begins a task's life.
    #[inline]
    pub(crate) fn occupy(&self) {
        self.0.store(ACTIVE, Relaxed);
    }

    /// Ends a task's life. Later wakes do nothing.
    #[inline]
    pub(crate) fn vacate(&self) {
        self.0.store(VACANT, Relaxed);
    }

    /// Returns whether the task was parked, in which case the caller must queue it.
    ///
    /// It writes even if the state is `NOTIFIED` already. That orders the caller's earlier writes
    /// before the `try_park` that consumes the notification.
    #[inline]
    #[must_use]
    pub(crate) fn wake(&self) -> bool {
        let mut expected = PARKED;
        loop {
            let next = if expected == PARKED { ACTIVE } else { NOTIFIED };
            match self.0.compare_exchange(expected, next, AcqRel, Relaxed) {
                Ok(previous) => return previous == PARKED,
                Err(VACANT) => return false,
                Err(actual) => expected = actual,
            }
        }
    }

    /// Returns whether the task is now parked. If not, a wake came first, and the caller must queue
    /// the task.
    #[inline]
    #[must_use]
    pub(crate) fn try_park(&self) -> bool {
        let is_parked = self.0.compare_exchange(ACTIVE, PARKED, Release, Relaxed).is_ok();
        if !is_parked {
            self.0.swap(ACTIVE, AcqRel);
        }
        is_parked
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.0.load(Relaxed) == PARKED
    }
}
