//! The channel that delivers a tick at an expiry time, once or periodically.
//!
//! No thread runs at the expiry. A receiver reads the clock, and the first to find the expiry passed
//! creates the tick, for the head of the wait queue if there is one. So a timer without waiters costs
//! only its memory, and no tick exists before it is received, which is why none can be stale.
//!
//! Only the head of the queue parks with the expiry as its deadline, so a tick costs the same for any
//! number of waiters. When the head changes or the expiry is advanced, the head is woken without being
//! claimed: it keeps its position, and calls [`TimerChannel::get_deadline`] again.

use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use crate::sched::{Node, WaitQueue, WaitReason, Waiter};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicU64, Ordering::Relaxed, SpinLock, SpinLockGuard};

/// The channel of a timer or a ticker.
pub struct TimerChannel<T> {
    state: SpinLock<State<T>>,
    /// Written under the lock of `state`. [`MonotonicTime::MAX`] means that the timer is stopped.
    expiry: AtomicU64,
    /// Converts an expiry to the value that is received.
    create_tick: fn(MonotonicTime) -> T,
}

struct State<T> {
    receivers: WaitQueue<Option<T>>,
    /// Never zero.
    period: Option<Duration>,
}

impl<T> TimerChannel<T> {
    pub(crate) fn new(
        expiry: MonotonicTime,
        period: Option<Duration>,
        create_tick: fn(MonotonicTime) -> T,
    ) -> Self {
        let state = SpinLock::new(State { receivers: WaitQueue::new(), period });
        TimerChannel { state, expiry: AtomicU64::new(expiry.0), create_tick }
    }

    /// Replaces the expiry and the period. Returns whether a tick was pending.
    pub(crate) fn reset(&self, expiry: MonotonicTime, period: Option<Duration>) -> bool {
        let mut state = self.state.lock();
        let old_expiry = self.get_expiry();
        self.expiry.store(expiry.0, Relaxed);
        state.period = period;
        if expiry < old_expiry {
            self.unlock_and_wake_head(state);
        }
        old_expiry != MonotonicTime::MAX
    }

    #[inline]
    fn get_expiry(&self) -> MonotonicTime {
        MonotonicTime(self.expiry.load(Relaxed))
    }

    #[inline]
    pub(super) fn has_expired(&self) -> bool {
        self.get_expiry().has_passed()
    }

    /// Waits for a tick until `deadline`.
    pub(super) fn pop(&self, deadline: MonotonicTime) -> Result<T, RecvTimeoutError> {
        if let Some(tick) = self.fire(true) {
            return Ok(tick);
        }
        if deadline == MonotonicTime::ZERO {
            return Err(RecvTimeoutError::Timeout);
        }
        let waiter = Waiter::new();
        let node = Node::new(&waiter, 0, None);
        // SAFETY: below, the node is either completed or removed before it is moved. Nothing in
        // between unwinds.
        let expiry = unsafe { self.register(&node) };
        let token = waiter.wait_with(WaitReason::Receive, deadline.min(expiry), |_| {
            self.expire();
            if deadline.has_passed() {
                waiter.try_abort();
            }
            deadline.min(self.get_deadline(&node))
        });
        if token.is_none() {
            // SAFETY: the node was registered with this channel.
            unsafe { self.unregister(&node) };
        }
        node.into_payload().ok_or(RecvTimeoutError::Timeout)
    }

    /// Delivers the tick that is due, if any, to the first waiter, which may be the caller.
    pub(super) fn expire(&self) {
        self.fire(false);
    }

    /// Delivers the tick that is due to the first waiter. Without a waiter, it returns the tick if
    /// `can_accept`, and otherwise leaves it pending. Ticks that were missed after it are skipped.
    fn fire(&self, can_accept: bool) -> Option<T> {
        let now = MonotonicTime::now();
        if self.get_expiry() > now {
            return None;
        }
        let mut state = self.state.lock();
        let expiry = self.get_expiry();
        if expiry > now {
            return None;
        }
        let receiver = state.receivers.claim();
        if receiver.is_none() && !can_accept {
            return None;
        }
        let next_expiry = state.period.map_or(MonotonicTime::MAX, |period| {
            let phase = (now - expiry).as_nanos() % period.as_nanos();
            now + (period - Duration::from_nanos(phase as u64))
        });
        self.expiry.store(next_expiry.0, Relaxed);
        self.unlock_and_wake_head(state);
        let tick = (self.create_tick)(expiry);
        let Some(mut receiver) = receiver else { return Some(tick) };
        *receiver = Some(tick);
        receiver.complete();
        None
    }

    /// Enqueues `node`, and returns its first [deadline](Self::get_deadline).
    ///
    /// # Safety
    ///
    /// As for [`WaitQueue::push`].
    pub(super) unsafe fn register(&self, node: &Node<Option<T>>) -> MonotonicTime {
        let mut state = self.state.lock();
        // SAFETY: passed on to the caller.
        unsafe { state.receivers.push(node) };
        if state.receivers.is_head(node) { self.get_expiry() } else { MonotonicTime::MAX }
    }

    /// The time at which the waiter of `node` must call [`expire`](Self::expire).
    pub(super) fn get_deadline(&self, node: &Node<Option<T>>) -> MonotonicTime {
        let state = self.state.lock();
        if state.receivers.is_head(node) { self.get_expiry() } else { MonotonicTime::MAX }
    }

    /// # Safety
    ///
    /// `node` is in no other channel's queue.
    pub(super) unsafe fn unregister(&self, node: &Node<Option<T>>) {
        let mut state = self.state.lock();
        let was_head = state.receivers.is_head(node);
        // SAFETY: passed on to the caller.
        unsafe { state.receivers.remove(node) };
        if was_head {
            self.unlock_and_wake_head(state);
        }
    }

    /// The head of a stopped timer has no deadline to set, and stays parked.
    fn unlock_and_wake_head(&self, state: SpinLockGuard<'_, State<T>>) {
        let waker = state.receivers.get_head_waker();
        let is_running = self.get_expiry() != MonotonicTime::MAX;
        drop(state);
        if is_running && let Some(waker) = waker {
            waker.wake();
        }
    }
}
