//! Handles that dispatch on a channel's flavour.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError};
use std::time::Duration;

use super::done::DoneChannel;
use super::queue::{QueueChannel, to_try_recv_error};
use super::timer::TimerChannel;
use crate::sched::{ParkResult, WaitReason, check_time_slice, consume_budget, park};
use crate::sys::MonotonicTime;

/// An owning handle on a channel.
pub(crate) enum Flavor<T> {
    Nil,
    Queue(Arc<QueueChannel<T>>),
    Timer(Arc<TimerChannel<T>>),
    Done(Arc<DoneChannel<T>>),
}

/// A borrowed channel.
pub enum ChannelRef<'a, T> {
    /// A channel that is never ready.
    Nil,
    /// A channel of values.
    Queue(&'a QueueChannel<T>),
    /// The channel of a timer or a ticker.
    Timer(&'a TimerChannel<T>),
    /// The channel of a context.
    Done(&'a DoneChannel<T>),
}

impl<T> Flavor<T> {
    #[inline]
    pub(crate) fn as_ref(&self) -> ChannelRef<'_, T> {
        match self {
            Flavor::Nil => ChannelRef::Nil,
            Flavor::Queue(channel) => ChannelRef::Queue(channel),
            Flavor::Timer(channel) => ChannelRef::Timer(channel),
            Flavor::Done(channel) => ChannelRef::Done(channel),
        }
    }

    /// The only flavour that has a buffer and senders.
    #[inline(always)]
    pub(crate) fn as_queue(&self) -> Option<&QueueChannel<T>> {
        if let Flavor::Queue(channel) = self { Some(channel) } else { None }
    }

    /// Identifies the channel. It is zero for `Nil`.
    pub(crate) fn get_address(&self) -> usize {
        match self {
            Flavor::Nil => 0,
            Flavor::Queue(channel) => Arc::as_ptr(channel).addr(),
            Flavor::Timer(channel) => Arc::as_ptr(channel).addr(),
            Flavor::Done(channel) => Arc::as_ptr(channel).addr(),
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        match self {
            Flavor::Nil | Flavor::Timer(_) => false,
            Flavor::Queue(channel) => channel.is_closed(),
            Flavor::Done(channel) => channel.is_closed(),
        }
    }

    #[inline(always)]
    pub(crate) fn recv(&self, deadline: MonotonicTime) -> Result<T, RecvTimeoutError> {
        match self {
            Flavor::Queue(channel) => channel.recv(deadline),
            _ => self.recv_out_of_line(deadline),
        }
    }

    /// Keeps the other flavours out of each inlined copy of [`recv`](Self::recv).
    #[inline(never)]
    fn recv_out_of_line(&self, deadline: MonotonicTime) -> Result<T, RecvTimeoutError> {
        consume_budget();
        match self {
            Flavor::Nil => {
                while park(WaitReason::Receive, deadline) == ParkResult::Unparked {}
                Err(RecvTimeoutError::Timeout)
            }
            Flavor::Queue(_) => unreachable!("`recv` handles a queue channel"),
            Flavor::Timer(channel) => channel.pop(deadline),
            Flavor::Done(channel) => Err(channel.wait(deadline)),
        }
    }

    #[inline]
    pub(crate) fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        match self {
            Flavor::Queue(channel) => channel.recv_timeout(timeout),
            _ if timeout.is_zero() => self.recv_out_of_line(MonotonicTime::ZERO),
            _ => self.recv_out_of_line(MonotonicTime::after(timeout)),
        }
    }

    #[inline]
    pub(crate) fn try_recv(&self) -> Result<T, TryRecvError> {
        if let Flavor::Queue(channel) = self {
            return channel.try_recv();
        }
        check_time_slice();
        self.as_ref().try_pop().map_err(to_try_recv_error)
    }
}

impl<T> Clone for Flavor<T> {
    #[inline]
    fn clone(&self) -> Self {
        match self {
            Flavor::Nil => Flavor::Nil,
            Flavor::Queue(channel) => Flavor::Queue(Arc::clone(channel)),
            Flavor::Timer(channel) => Flavor::Timer(Arc::clone(channel)),
            Flavor::Done(channel) => Flavor::Done(Arc::clone(channel)),
        }
    }
}

impl<T> ChannelRef<'_, T> {
    /// Receives without waiting or yielding. `Timeout` means that the channel is not ready.
    #[inline]
    pub(super) fn try_pop(&self) -> Result<T, RecvTimeoutError> {
        match self {
            ChannelRef::Nil => Err(RecvTimeoutError::Timeout),
            ChannelRef::Queue(channel) => channel.pop(MonotonicTime::ZERO),
            ChannelRef::Timer(channel) => channel.pop(MonotonicTime::ZERO),
            ChannelRef::Done(channel) => Err(channel.wait(MonotonicTime::ZERO)),
        }
    }
}
