//! The channel that carries values from senders to receivers.
//!
//! A buffer and two wait queues share a lock. A value goes directly to a parked receiver if there
//! is one, so receivers wait only while the buffer is empty, and senders only while it is full. A
//! waiter that is woken with its payload unchanged retries, and finds the channel closed.
//!
//! The calls that park are always inlined, up to the public ones. After a switch the processor
//! predicts returns from the other task's calls, so each frame that is left costs a misprediction.

use std::mem;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError, TrySendError};
use std::time::Duration;

use super::buffer::Buffer;
use crate::sched::{Node, WaitQueue, WaitReason, check_time_slice, consume_budget};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicU8, Ordering::*, SpinLock, SpinLockGuard};

/// Bits of [`QueueChannel::readiness`].
const MAY_RECEIVE: u8 = 1;
const MAY_SEND: u8 = 2;
const CLOSED: u8 = 4;

/// A bounded, unbounded or rendezvous channel.
pub struct QueueChannel<T> {
    state: SpinLock<State<T>>,
    /// A summary of `state` as of the last unlock, so that a select locks only the channels that may
    /// be ready. `MAY_RECEIVE` and `MAY_SEND` have false positives, but no false negatives.
    readiness: AtomicU8,
}

struct State<T> {
    buffer: Buffer<T>,
    capacity: usize,
    is_closed: bool,
    /// Each payload is `None` until a sender fills it.
    receivers: WaitQueue<Option<T>>,
    /// Each payload is `Some` until a receiver takes it.
    senders: WaitQueue<Option<T>>,
    /// The id of the select's waiter that owns every node in both queues, or else zero.
    sole_waiter_id: usize,
}

/// Selects one of a channel's two wait queues.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Receiver,
    Sender,
}

impl<T> QueueChannel<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        let state = State {
            buffer: Buffer::new(),
            capacity,
            is_closed: false,
            receivers: WaitQueue::new(),
            senders: WaitQueue::new(),
            sole_waiter_id: 0,
        };
        let readiness = AtomicU8::new(state.compute_readiness());
        QueueChannel { state: SpinLock::new(state), readiness }
    }

    pub(crate) fn len(&self) -> usize {
        self.state.lock().buffer.len()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.state.lock().capacity
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.readiness.load(Acquire) & CLOSED != 0
    }

    /// Sends `value`, or returns it as `Full` at `deadline`.
    #[inline(always)]
    pub(crate) fn send(&self, value: T, deadline: MonotonicTime) -> Result<(), TrySendError<T>> {
        consume_budget();
        self.push(value, deadline)
    }

    #[inline]
    pub(crate) fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        check_time_slice();
        self.push(value, MonotonicTime::ZERO)
    }

    #[inline(always)]
    pub(crate) fn recv(&self, deadline: MonotonicTime) -> Result<T, RecvTimeoutError> {
        consume_budget();
        self.pop(deadline)
    }

    /// Reads the clock only if it has to wait.
    #[inline]
    pub(crate) fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        consume_budget();
        match self.pop_if_ready() {
            Err(RecvTimeoutError::Timeout) if !timeout.is_zero() => {
                self.pop(MonotonicTime::after(timeout))
            }
            result => result,
        }
    }

    #[inline]
    pub(crate) fn try_recv(&self) -> Result<T, TryRecvError> {
        check_time_slice();
        self.pop_if_ready().map_err(to_try_recv_error)
    }

    /// Wakes every waiter. Returns `false` if the channel was already closed.
    pub(crate) fn close(&self) -> bool {
        let mut state = self.state.lock();
        let was_closed = mem::replace(&mut state.is_closed, true);
        let waiters = (state.receivers.claim_all(), state.senders.claim_all());
        self.unlock(state);
        drop(waiters);
        !was_closed
    }

    /// Closes the channel, and drops the buffered values.
    pub(crate) fn disconnect_receiver(&self) {
        self.close();
        let unread = mem::replace(&mut self.state.lock().buffer, Buffer::new());
        drop(unread);
    }

    /// As [`send`](Self::send), without counting against the task's budget.
    #[inline(always)]
    pub(super) fn push(
        &self,
        mut value: T,
        deadline: MonotonicTime,
    ) -> Result<(), TrySendError<T>> {
        loop {
            let mut state = self.state.lock();
            if state.is_closed {
                return Err(TrySendError::Disconnected(value));
            }
            if let Some(mut receiver) = state.receivers.claim() {
                self.unlock(state);
                *receiver = Some(value);
                return Ok(());
            }
            if state.has_free_capacity() {
                state.buffer.push(value);
                self.unlock(state);
                return Ok(());
            }
            if deadline == MonotonicTime::ZERO {
                self.unlock(state);
                return Err(TrySendError::Full(value));
            }
            self.publish_readiness(&mut state, MAY_RECEIVE);
            let payload = Some(value);
            match WaitQueue::wait(state, |s| &mut s.senders, payload, WaitReason::Send, deadline) {
                Ok(Some(unsent)) => value = unsent,
                Err(Some(unsent)) => return Err(TrySendError::Full(unsent)),
                Ok(None) | Err(None) => return Ok(()),
            }
        }
    }

    /// As [`recv`](Self::recv), without counting against the task's budget.
    #[inline(always)]
    pub(super) fn pop(&self, mut deadline: MonotonicTime) -> Result<T, RecvTimeoutError> {
        loop {
            let mut state = self.state.lock();
            if let Some(value) = state.buffer.pop() {
                let mut sender = state.senders.claim();
                if let Some(next_value) = sender.as_deref_mut().and_then(Option::take) {
                    state.buffer.push(next_value);
                }
                self.unlock(state);
                drop(sender);
                return Ok(value);
            }
            if let Some(mut sender) = state.senders.claim() {
                self.unlock(state);
                return Ok(sender.take().expect("a parked sender's payload is `Some`"));
            }
            if state.is_closed {
                return Err(RecvTimeoutError::Disconnected);
            }
            if deadline == MonotonicTime::ZERO {
                self.unlock(state);
                return Err(RecvTimeoutError::Timeout);
            }
            self.publish_readiness(&mut state, MAY_SEND);
            match WaitQueue::wait(state, |s| &mut s.receivers, None, WaitReason::Receive, deadline)
            {
                Ok(Some(value)) => return Ok(value),
                Ok(None) => {}
                Err(_) => deadline = MonotonicTime::ZERO,
            }
        }
    }

    #[inline]
    fn pop_if_ready(&self) -> Result<T, RecvTimeoutError> {
        if self.may_receive() {
            self.pop(MonotonicTime::ZERO)
        } else {
            Err(RecvTimeoutError::Timeout)
        }
    }

    #[inline]
    pub(super) fn may_receive(&self) -> bool {
        self.readiness.load(Relaxed) & MAY_RECEIVE != 0
    }

    #[inline]
    pub(super) fn may_send(&self) -> bool {
        self.readiness.load(Relaxed) & MAY_SEND != 0
    }

    /// Enqueues a select's `node`. Returns `false` instead if its operation may be ready.
    ///
    /// # Safety
    ///
    /// As for [`WaitQueue::push`].
    #[inline]
    pub(super) unsafe fn register(&self, side: Side, node: &Node<Option<T>>) -> bool {
        let mut state = self.state.lock();
        // A select that sends and receives on one channel must not pair with its own node.
        let is_sole_waiter = state.sole_waiter_id == node.waiter_id()
            || state.receivers.is_empty() && state.senders.is_empty();
        let (is_buffer_ready, peers) = match side {
            Side::Receiver => (state.buffer.len() > 0, &state.senders),
            Side::Sender => (state.has_free_capacity(), &state.receivers),
        };
        if state.is_closed || is_buffer_ready || !is_sole_waiter && !peers.is_empty() {
            return false;
        }
        state.sole_waiter_id = if is_sole_waiter { node.waiter_id() } else { 0 };
        // SAFETY: passed on to the caller.
        unsafe { state.get_queue(side).push(node) };
        self.unlock(state);
        true
    }

    /// # Safety
    ///
    /// `node` is in no queue other than this channel's for `side`.
    #[inline]
    pub(super) unsafe fn unregister(&self, side: Side, node: &Node<Option<T>>) {
        let mut state = self.state.lock();
        // SAFETY: passed on to the caller.
        unsafe { state.get_queue(side).remove(node) };
        self.unlock(state);
    }

    /// Precedes a wait outside a select, which makes the operation `peer_bit` possible.
    #[inline]
    fn publish_readiness(&self, state: &mut State<T>, peer_bit: u8) {
        state.sole_waiter_id = 0;
        self.readiness.store(state.compute_readiness() | peer_bit, Release);
    }

    /// Ends every critical section that may have changed the readiness.
    #[inline]
    fn unlock(&self, state: SpinLockGuard<'_, State<T>>) {
        self.readiness.store(state.compute_readiness(), Release);
    }
}

impl<T> State<T> {
    #[inline]
    fn compute_readiness(&self) -> u8 {
        if self.is_closed {
            return MAY_RECEIVE | MAY_SEND | CLOSED;
        }
        let may_receive = (self.buffer.len() > 0) | !self.senders.is_empty();
        let may_send = self.has_free_capacity() | !self.receivers.is_empty();
        (u8::from(may_receive) * MAY_RECEIVE) | (u8::from(may_send) * MAY_SEND)
    }

    #[inline]
    fn has_free_capacity(&self) -> bool {
        self.buffer.len() < self.capacity
    }

    #[inline]
    fn get_queue(&mut self, side: Side) -> &mut WaitQueue<Option<T>> {
        match side {
            Side::Receiver => &mut self.receivers,
            Side::Sender => &mut self.senders,
        }
    }
}

#[inline]
pub(super) fn to_try_recv_error(error: RecvTimeoutError) -> TryRecvError {
    match error {
        RecvTimeoutError::Timeout => TryRecvError::Empty,
        RecvTimeoutError::Disconnected => TryRecvError::Disconnected,
    }
}
