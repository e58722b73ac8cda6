//! The sleep protocol of a non-worker thread.
//!
//! ```text
//!            try_park              notify (and the caller interrupts the sleep)
//!   EMPTY ────────────▶ PARKED ────────────▶ NOTIFIED
//!     │ ▲ ◀────────────  finish_park         │ ▲
//!     │ └────────────────────────────────────┘ │   take_notification
//!     └────────────────────────────────────────┘   notify
//! ```
//!
//! A sender queues its message and then notifies. The owner takes the notification and then reads
//! its messages, and may park only if there has been no notification since. So no message is left
//! behind a parked owner, and only the first notification of a sleep costs a system call.

use crate::sys::primitives::{AtomicU8, Ordering::*};

const EMPTY: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

#[derive(Default)]
pub(crate) struct ParkState(AtomicU8);

impl ParkState {
    /// Returns whether the caller must interrupt the owner's sleep.
    #[inline]
    #[must_use]
    pub(crate) fn notify(&self) -> bool {
        self.0.swap(NOTIFIED, SeqCst) == PARKED
    }

    /// Returns whether there was a notification, and clears it. For the owner, when not parked.
    #[inline]
    pub(crate) fn take_notification(&self) -> bool {
        self.is_notified() && self.0.swap(EMPTY, AcqRel) == NOTIFIED
    }

    /// Returns whether the owner may sleep. If so, it calls `finish_park` afterwards.
    #[inline]
    #[must_use]
    pub(crate) fn try_park(&self) -> bool {
        self.0.compare_exchange(EMPTY, PARKED, SeqCst, Relaxed).is_ok()
    }

    /// Ends a sleep, and leaves any notification for `take_notification`.
    #[inline]
    pub(crate) fn finish_park(&self) {
        let _ = self.0.compare_exchange(PARKED, EMPTY, SeqCst, SeqCst);
    }

    #[inline]
    pub(crate) fn is_notified(&self) -> bool {
        self.0.load(Relaxed) == NOTIFIED
    }
}
