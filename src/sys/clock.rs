//! Time as one machine word, so that a deadline fits in an atomic and compares in one instruction.

use std::ops::{Add, Sub};
use std::time::{Duration, Instant};

use once_cell::sync::Lazy;

static EPOCH: Lazy<Instant> = Lazy::new(Instant::now);

/// A point on [`Instant`]'s clock: nanoseconds since the crate first read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MonotonicTime(pub(crate) u64);

impl MonotonicTime {
    /// A deadline that has always passed.
    pub(crate) const ZERO: MonotonicTime = MonotonicTime(0);
    /// No deadline. Anything more than five centuries away saturates to this.
    pub(crate) const MAX: MonotonicTime = MonotonicTime(u64::MAX);

    #[inline]
    pub(crate) fn now() -> MonotonicTime {
        MonotonicTime::ZERO + EPOCH.elapsed()
    }

    #[inline]
    pub(crate) fn after(delay: Duration) -> MonotonicTime {
        MonotonicTime::now() + delay
    }

    /// Reads the clock only if there is a deadline.
    #[inline]
    pub(crate) fn has_passed(self) -> bool {
        self != MonotonicTime::MAX && self <= MonotonicTime::now()
    }

    /// The time left, or `None` for [`MonotonicTime::MAX`].
    pub(crate) fn remaining(self) -> Option<Duration> {
        (self != MonotonicTime::MAX).then(|| self - MonotonicTime::now())
    }

    /// The same point as an `Instant`, or `None` for [`MonotonicTime::MAX`].
    pub(crate) fn to_instant(self) -> Option<Instant> {
        (self != MonotonicTime::MAX).then(|| *EPOCH + (self - MonotonicTime::ZERO))
    }
}

impl From<Instant> for MonotonicTime {
    #[inline]
    fn from(instant: Instant) -> MonotonicTime {
        MonotonicTime::ZERO + instant.saturating_duration_since(*EPOCH)
    }
}

impl From<Option<Instant>> for MonotonicTime {
    #[inline]
    fn from(deadline: Option<Instant>) -> MonotonicTime {
        deadline.map_or(MonotonicTime::MAX, MonotonicTime::from)
    }
}

impl Add<Duration> for MonotonicTime {
    type Output = MonotonicTime;

    #[inline]
    fn add(self, delay: Duration) -> MonotonicTime {
        MonotonicTime(self.0.saturating_add(delay.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub for MonotonicTime {
    type Output = Duration;

    /// Saturates at zero.
    #[inline]
    fn sub(self, earlier: MonotonicTime) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
