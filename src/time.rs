//! [`std::time`], with Go's timers.
//!
//! A timer is a channel that becomes ready at a point in time. It is known to the scheduler only
//! while it has a waiter, so one that is dropped without being stopped leaks nothing.
//! As in Go since 1.23, no tick from before a `stop` or a `reset` is received after it.
//!
//! ```
//! use greenstd::select;
//! use greenstd::time::{Duration, Ticker, Timer};
//!
//! let heartbeat = Ticker::new(Duration::from_millis(1));
//! let idle = Timer::new(Duration::from_secs(60));
//! for _ in 0..3 {
//!     select! {
//!         recv(heartbeat) => idle.reset(Duration::from_secs(60)),
//!         recv(idle) => panic!("no heartbeat for a minute"),
//!     };
//! }
//! ```

use std::fmt;
use std::sync::Arc;
pub use std::time::{
    Duration, Instant, SystemTime, SystemTimeError, TryFromFloatSecsError, UNIX_EPOCH,
};

use crate::sched::Callback;
use crate::sync::select::Source;
use crate::sync::{ChannelRef, Flavor, RecvChan, TimerChannel};
use crate::sys::MonotonicTime;
pub use crate::thread::sleep;

/// Returns a channel that delivers the time once, when `delay` has passed.
#[must_use]
pub fn after(delay: Duration) -> RecvChan<Instant> {
    RecvChan::from_flavor(Flavor::Timer(create_channel(delay, None)))
}

/// Calls `f` in a task of its own when `delay` has passed.
///
/// The timer that is returned can stop the call, or [`reset`](Timer::reset) it, which after the
/// call makes another. Its channel is nil, and dropping it stops nothing.
///
/// A pending call has no task, and takes about 100 bytes beside the captures of `f`. If its task
/// cannot be spawned when it is due, the spawn is retried for a second, and then `f` is called on an
/// OS thread of the runtime.
///
/// ```
/// use greenstd::sync::Chan;
/// use greenstd::time::{self, Duration};
///
/// let events = Chan::new(1);
/// let sender = events.sender();
/// let timer = time::after_func(Duration::from_secs(3600), move || sender.send("expired"));
/// assert!(timer.reset(Duration::ZERO));
/// assert_eq!(events.recv(), Some("expired"));
/// ```
///
/// # Panics
///
/// If the runtime or its timer thread cannot be started.
#[track_caller]
pub fn after_func(delay: Duration, f: impl Fn() + Send + Sync + 'static) -> Timer {
    let callback = Callback::new(f);
    schedule_callback(&callback, delay);
    Timer(Action::Call(callback))
}

/// Returns whether a call was pending.
#[track_caller]
fn schedule_callback(callback: &Arc<Callback>, delay: Duration) -> bool {
    match callback.schedule(MonotonicTime::after(delay)) {
        Ok(was_pending) => was_pending,
        Err(error) => panic!("failed to schedule after_func: {error}"),
    }
}

/// Creates a channel whose ticks are the times at which they were due.
fn create_channel(delay: Duration, period: Option<Duration>) -> Arc<TimerChannel<Instant>> {
    let create_tick =
        |expiry: MonotonicTime| expiry.to_instant().expect("a stopped timer has no tick");
    Arc::new(TimerChannel::new(compute_expiry(delay), period, create_tick))
}

/// Saturates below [`MonotonicTime::MAX`], which would stop the timer.
fn compute_expiry(delay: Duration) -> MonotonicTime {
    MonotonicTime::after(delay).min(MonotonicTime(MonotonicTime::MAX.0 - 1))
}

/// One event in the future, which can be stopped or rescheduled. A clone is the same timer.
///
/// Receive from it with [`recv`](Self::recv), or name it in a [`select!`](crate::select).
#[derive(Clone)]
pub struct Timer(Action);

#[derive(Clone)]
enum Action {
    Deliver(Arc<TimerChannel<Instant>>),
    Call(Arc<Callback>),
}

impl Timer {
    /// Starts a timer that delivers the time once, when `delay` has passed.
    #[must_use]
    pub fn new(delay: Duration) -> Timer {
        Timer(Action::Deliver(create_channel(delay, None)))
    }

    /// The timer's channel: Go's `t.C`.
    #[must_use]
    pub fn chan(&self) -> RecvChan<Instant> {
        match &self.0 {
            Action::Deliver(channel) => RecvChan::from_flavor(Flavor::Timer(Arc::clone(channel))),
            Action::Call(_) => RecvChan::nil(),
        }
    }

    /// Waits for the timer, and returns when it was due. After a stop or a receive, the caller
    /// waits until it is reset.
    pub fn recv(&self) -> Instant {
        self.chan().recv().expect("a timer's channel is never closed")
    }

    /// Cancels the event. Returns false if it was received, or its function called, or the timer
    /// stopped before.
    pub fn stop(&self) -> bool {
        match &self.0 {
            Action::Deliver(channel) => channel.reset(MonotonicTime::MAX, None),
            Action::Call(callback) => callback.unschedule(),
        }
    }

    /// Restarts the timer, whatever its state, and returns what [`stop`](Self::stop) would.
    #[track_caller]
    pub fn reset(&self, delay: Duration) -> bool {
        match &self.0 {
            Action::Deliver(channel) => channel.reset(compute_expiry(delay), None),
            Action::Call(callback) => schedule_callback(callback, delay),
        }
    }
}

impl Source for Timer {
    type Item = Instant;

    #[inline]
    fn source(&self) -> ChannelRef<'_, Instant> {
        match &self.0 {
            Action::Deliver(channel) => ChannelRef::Timer(channel),
            Action::Call(_) => ChannelRef::Nil,
        }
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}

/// A tick at a steady rate. A clone is the same ticker.
///
/// Ticks do not drift, and do not pile up: a receiver that is late gets one at once, and the next
/// at the usual time. Each tick goes to the receiver that has waited longest.
///
/// Receive with [`recv`](Self::recv), or name it in a [`select!`](crate::select).
#[derive(Clone)]
pub struct Ticker(Arc<TimerChannel<Instant>>);

impl Ticker {
    /// Starts a ticker whose first tick comes after one `period`.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[must_use]
    #[track_caller]
    pub fn new(period: Duration) -> Ticker {
        Ticker(create_channel(period, Some(check_period(period))))
    }

    /// The ticker's channel: Go's `t.C`. It is never closed.
    #[must_use]
    pub fn chan(&self) -> RecvChan<Instant> {
        RecvChan::from_flavor(Flavor::Timer(Arc::clone(&self.0)))
    }

    /// Waits for a tick, and returns when it was due.
    pub fn recv(&self) -> Instant {
        self.chan().recv().expect("a ticker's channel is never closed")
    }

    /// Ends the ticks, until a [`reset`](Self::reset).
    pub fn stop(&self) {
        self.0.reset(MonotonicTime::MAX, None);
    }

    /// Restarts the ticker, with a new period.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[track_caller]
    pub fn reset(&self, period: Duration) {
        self.0.reset(compute_expiry(period), Some(check_period(period)));
    }
}

#[track_caller]
fn check_period(period: Duration) -> Duration {
    assert!(!period.is_zero(), "the period of a ticker must be more than zero");
    period
}

impl Source for Ticker {
    type Item = Instant;

    #[inline]
    fn source(&self) -> ChannelRef<'_, Instant> {
        ChannelRef::Timer(&self.0)
    }
}

impl fmt::Debug for Ticker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticker").finish_non_exhaustive()
    }
}
