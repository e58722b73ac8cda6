//! Go's channel.

use std::error::Error;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::FusedIterator;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::{Duration, Instant};

use super::channel::{ChannelRef, Flavor, QueueChannel};
use super::select::{Sink, Source};
use crate::sched::{self, ParkResult, WaitReason};
use crate::sys::MonotonicTime;

/// A channel with Go's rules: any number of senders and receivers, closed only by
/// [`close`](Self::close).
///
/// A clone is another handle on the same channel, and handles are equal if their channel is the
/// same. Tasks and OS threads may share one. `D` is the direction: see [`SendChan`] and
/// [`RecvChan`].
///
/// ```
/// use greenstd::sync::Chan;
///
/// let words = Chan::new(0);
/// let out = words.sender();
/// greenstd::spawn(move || {
///     out.send("one");
///     out.send("two");
///     out.close();
/// });
/// assert_eq!(words.iter().collect::<Vec<_>>(), ["one", "two"]);
/// ```
pub struct Chan<T, D = TwoWay>(Flavor<T>, PhantomData<D>);

/// A view that can only send and close: Go's `chan<- T`. [`Chan::sender`] makes one.
pub type SendChan<T> = Chan<T, SendOnly>;

/// A view that can only receive: Go's `<-chan T`. [`Chan::receiver`] makes one.
///
/// ```compile_fail,E0599
/// greenstd::sync::Chan::<u8>::new(1).receiver().close();
/// ```
pub type RecvChan<T> = Chan<T, RecvOnly>;

/// The direction of a plain [`Chan`].
#[derive(Debug)]
pub enum TwoWay {}

/// The direction of a [`SendChan`].
#[derive(Debug)]
pub enum SendOnly {}

/// The direction of a [`RecvChan`].
#[derive(Debug)]
pub enum RecvOnly {}

/// The directions that can send.
#[diagnostic::on_unimplemented(message = "this view of a channel can only receive")]
pub trait CanSend {}
impl CanSend for TwoWay {}
impl CanSend for SendOnly {}

/// The directions that can receive.
#[diagnostic::on_unimplemented(message = "this view of a channel can only send")]
pub trait CanRecv {}
impl CanRecv for TwoWay {}
impl CanRecv for RecvOnly {}

impl<T> Chan<T> {
    /// Makes a channel that buffers up to `capacity` values. With 0, each send waits for its
    /// receiver. Memory is taken as values arrive, so a huge capacity costs nothing by itself.
    #[must_use]
    pub fn new(capacity: usize) -> Self {
        Chan::from_flavor(Flavor::Queue(Arc::new(QueueChannel::new(capacity))))
    }
}

impl<T, D> Chan<T, D> {
    /// The channel that is never ready. It switches an arm of a [`select!`](crate::select) off.
    #[must_use]
    pub const fn nil() -> Self {
        Chan(Flavor::Nil, PhantomData)
    }

    pub(crate) fn from_flavor(flavor: Flavor<T>) -> Self {
        Chan(flavor, PhantomData)
    }

    /// Whether this is [`Chan::nil`].
    #[must_use]
    pub fn is_nil(&self) -> bool {
        matches!(self.0, Flavor::Nil)
    }

    /// The number of values in the buffer.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.as_queue().map_or(0, QueueChannel::len)
    }

    /// Whether the buffer is empty.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The number of values that the buffer may hold.
    #[must_use]
    pub fn capacity(&self) -> usize {
        self.0.as_queue().map_or(0, QueueChannel::capacity)
    }

    /// Whether the channel has been closed. Its buffer may still hold values.
    #[must_use]
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

impl<T, D: CanSend> Chan<T, D> {
    /// Returns a view that can only send and close.
    #[must_use]
    pub fn sender(&self) -> SendChan<T> {
        Chan(self.0.clone(), PhantomData)
    }

    /// Waits until a receiver or the buffer has taken `value`.
    ///
    /// # Panics
    ///
    /// If the channel is closed, before or during the wait.
    #[inline(always)]
    #[track_caller]
    pub fn send(&self, value: T) {
        assert!(self.checked_send(value).is_ok(), "send on a closed channel");
    }

    /// As [`send`](Self::send), but a closed channel gives the value back.
    #[inline(always)]
    pub fn checked_send(&self, value: T) -> Result<(), SendError<T>> {
        self.send_until(value, MonotonicTime::MAX).map_err(|error| SendError(error.into_inner()))
    }

    /// Sends if that takes no wait, and otherwise gives the value back.
    #[inline]
    pub fn try_send(&self, value: T) -> Result<(), TrySendError<T>> {
        if let Some(channel) = self.0.as_queue() {
            return channel.try_send(value);
        }
        sched::check_time_slice();
        Err(TrySendError::Full(value))
    }

    /// As [`checked_send`](Self::checked_send), but waits for `timeout` at most.
    pub fn send_timeout(&self, value: T, timeout: Duration) -> Result<(), SendTimeoutError<T>> {
        self.send_until(value, MonotonicTime::after(timeout))
    }

    /// As [`checked_send`](Self::checked_send), but waits until `deadline` at most.
    pub fn send_deadline(&self, value: T, deadline: Instant) -> Result<(), SendTimeoutError<T>> {
        self.send_until(value, deadline.into())
    }

    /// Ends the sending. Receivers get what is buffered, and then `None`.
    ///
    /// # Panics
    ///
    /// If the channel is nil or closed already.
    #[track_caller]
    pub fn close(&self) {
        assert!(!self.is_nil(), "close of a nil channel");
        assert!(self.try_close(), "close of a closed channel");
    }

    /// As [`close`](Self::close), but returns whether this call closed the channel.
    pub fn try_close(&self) -> bool {
        self.0.as_queue().is_some_and(QueueChannel::close)
    }

    #[inline(always)]
    fn send_until(&self, value: T, deadline: MonotonicTime) -> Result<(), SendTimeoutError<T>> {
        let Some(channel) = self.0.as_queue() else {
            wait_for_nil_send(deadline);
            return Err(SendTimeoutError::Timeout(value));
        };
        channel.send(value, deadline).map_err(|error| match error {
            TrySendError::Full(value) => SendTimeoutError::Timeout(value),
            TrySendError::Disconnected(value) => SendTimeoutError::Disconnected(value),
        })
    }
}

impl<T, D: CanRecv> Chan<T, D> {
    /// Returns a view that can only receive.
    #[must_use]
    pub fn receiver(&self) -> RecvChan<T> {
        Chan(self.0.clone(), PhantomData)
    }

    /// Waits for a value. Returns `None` once the channel is closed and drained.
    #[inline(always)]
    pub fn recv(&self) -> Option<T> {
        self.0.recv(MonotonicTime::MAX).ok()
    }

    /// Receives if a value is ready. `Disconnected` means closed and drained.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.try_recv()
    }

    /// Waits for a value for `timeout` at most.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.0.recv_timeout(timeout)
    }

    /// Waits for a value until `deadline` at most.
    pub fn recv_deadline(&self, deadline: Instant) -> Result<T, RecvTimeoutError> {
        self.0.recv(deadline.into())
    }

    /// Receives until the channel is closed and drained: Go's `range`.
    pub fn iter(&self) -> ChanIter<T> {
        self.clone().into_iter()
    }

    /// Receives for as long as that takes no wait.
    pub fn try_iter(&self) -> impl Iterator<Item = T> {
        std::iter::from_fn(|| self.try_recv().ok())
    }
}

#[cold]
fn wait_for_nil_send(deadline: MonotonicTime) {
    sched::consume_budget();
    while sched::park(WaitReason::Send, deadline) == ParkResult::Unparked {}
}

impl<T, D: CanRecv> Source for Chan<T, D> {
    type Item = T;

    #[inline]
    fn source(&self) -> ChannelRef<'_, T> {
        self.0.as_ref()
    }
}

impl<T, D: CanSend> Sink for Chan<T, D> {
    type Item = T;

    #[inline]
    fn sink(&self) -> Option<&QueueChannel<T>> {
        self.0.as_queue()
    }
}

impl<T, D> Clone for Chan<T, D> {
    #[inline]
    fn clone(&self) -> Self {
        Chan(self.0.clone(), PhantomData)
    }
}

/// The nil channel, which is Go's zero value.
impl<T, D> Default for Chan<T, D> {
    fn default() -> Self {
        Chan::nil()
    }
}

impl<T, D, E> PartialEq<Chan<T, E>> for Chan<T, D> {
    fn eq(&self, other: &Chan<T, E>) -> bool {
        self.0.get_address() == other.0.get_address()
    }
}

impl<T, D> Eq for Chan<T, D> {}

impl<T, D> Hash for Chan<T, D> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.get_address().hash(state);
    }
}

impl<T, D> fmt::Debug for Chan<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_nil() {
            return f.write_str("Chan(nil)");
        }
        f.debug_struct("Chan")
            .field("len", &self.len())
            .field("capacity", &self.capacity())
            .field("closed", &self.is_closed())
            .finish()
    }
}

impl<T> From<Chan<T>> for SendChan<T> {
    fn from(chan: Chan<T>) -> Self {
        Chan(chan.0, PhantomData)
    }
}

impl<T> From<Chan<T>> for RecvChan<T> {
    fn from(chan: Chan<T>) -> Self {
        Chan(chan.0, PhantomData)
    }
}

/// The values of a [`Chan`], until it is closed and drained.
#[derive(Debug)]
#[must_use = "an iterator receives nothing until it is advanced"]
pub struct ChanIter<T>(RecvChan<T>);

impl<T> Iterator for ChanIter<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.0.recv()
    }
}

impl<T> FusedIterator for ChanIter<T> {}

impl<T, D: CanRecv> IntoIterator for Chan<T, D> {
    type Item = T;
    type IntoIter = ChanIter<T>;

    fn into_iter(self) -> ChanIter<T> {
        ChanIter(Chan(self.0, PhantomData))
    }
}

impl<T, D: CanRecv> IntoIterator for &Chan<T, D> {
    type Item = T;
    type IntoIter = ChanIter<T>;

    fn into_iter(self) -> ChanIter<T> {
        self.iter()
    }
}

/// Why [`Chan::send_timeout`] gave the value back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendTimeoutError<T> {
    /// Nobody took the value in time.
    Timeout(T),
    /// The channel is closed.
    Disconnected(T),
}

impl<T> SendTimeoutError<T> {
    /// The value that was not sent.
    pub fn into_inner(self) -> T {
        let (Self::Timeout(value) | Self::Disconnected(value)) = self;
        value
    }
}

impl<T> fmt::Debug for SendTimeoutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Timeout(_) => "Timeout(..)",
            Self::Disconnected(_) => "Disconnected(..)",
        })
    }
}

impl<T> fmt::Display for SendTimeoutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Timeout(_) => "timed out sending on a channel",
            Self::Disconnected(_) => "sending on a closed channel",
        })
    }
}

impl<T> Error for SendTimeoutError<T> {}
