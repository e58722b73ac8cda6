//! A slot for one waiter, which remembers a notification that comes first.
//!
//! ```text
//!           register               notify
//!   EMPTY ───────────▶ a waker ─────────────▶ READY
//!     ▲ ◀───────────── unregister               │
//!     └─────────────────────────────────────────┘  take, register or unregister
//! ```

use crate::sched::park::{ParkResult, WaitReason, Waker, park};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicU64, Ordering::*};

const EMPTY: u64 = 0;
const READY: u64 = 4;

/// Anyone may notify. The callers see to it that only one waits at a time.
#[derive(Default)]
pub(crate) struct WaitSlot(AtomicU64);

impl WaitSlot {
    /// Wakes the waiter, or lets the next one through at once.
    #[inline]
    pub(crate) fn notify(&self) {
        // SAFETY: the word holds a waker's bits or one of the constants, which are multiples of four.
        if let Some(waker) = unsafe { Waker::from_bits(self.0.swap(READY, AcqRel)) } {
            waker.wake();
        }
    }

    /// Makes a waiter look again at whatever the caller has just changed, and leaves no trace if
    /// there is none.
    ///
    /// The write orders this against [`register`](Self::register): either this sees the waiter, or the
    /// waiter sees the change.
    pub(crate) fn interrupt(&self) {
        // SAFETY: the word holds a waker's bits or one of the constants, which are multiples of four.
        if let Some(waker) = unsafe { Waker::from_bits(self.0.fetch_or(0, AcqRel)) } {
            waker.wake();
        }
    }

    /// Consumes a notification, if there is one.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.0.load(Relaxed) == READY && self.0.swap(EMPTY, AcqRel) == READY
    }

    /// Makes the caller the waiter, unless there is a notification to consume instead.
    #[inline]
    pub(crate) fn register(&self) -> Option<Registration<'_>> {
        let me = Waker::current().to_bits();
        // If the exchange fails the slot is ready, and dropping this consumes the notification.
        let registration = Registration(self);
        self.0.compare_exchange(EMPTY, me, AcqRel, Relaxed).is_ok().then_some(registration)
    }

    /// Waits for a notification and consumes it. Returns `false` if the deadline came first.
    pub(crate) fn wait(&self, reason: WaitReason, deadline: MonotonicTime) -> bool {
        let Some(registration) = self.register() else { return true };
        while !registration.is_notified() && park(reason, deadline) == ParkResult::Unparked {}
        registration.unregister()
    }
}

/// The waiter's registration in a slot. Dropping it empties the slot.
pub(crate) struct Registration<'a>(&'a WaitSlot);

impl Registration<'_> {
    #[inline]
    pub(crate) fn is_notified(&self) -> bool {
        self.0.0.load(Relaxed) == READY
    }

    /// Empties the slot, and says whether that consumed a notification.
    #[inline]
    pub(crate) fn unregister(self) -> bool {
        std::mem::ManuallyDrop::new(self).0.0.swap(EMPTY, AcqRel) == READY
    }
}

impl Drop for Registration<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.0.swap(EMPTY, AcqRel);
    }
}
