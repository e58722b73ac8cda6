//! [`std::sync::mpsc`] for tasks: many senders, one receiver, and an end when either side is gone.
//!
//! A wait parks only its task, and either end may be on an OS thread. The error types are std's
//! own. Both ends also work in [`select!`](crate::select).
//!
//! ```
//! use greenstd::sync::mpsc;
//!
//! let (sender, receiver) = mpsc::channel();
//! for n in 1..=100 {
//!     let sender = sender.clone();
//!     greenstd::spawn(move || sender.send(n).unwrap());
//! }
//! drop(sender);
//! assert_eq!(receiver.iter().sum::<u32>(), 5050);
//! ```

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::RefUnwindSafe;
use std::sync::Arc;
pub use std::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use std::time::Duration;

use super::channel::{ChannelRef, QueueChannel};
use super::select::{Sink, Source};
use crate::sys::MonotonicTime;

/// Makes a channel without a bound, whose sends never wait.
#[must_use]
pub fn channel<T>() -> (Sender<T>, Receiver<T>) {
    let (SyncSender(end), receiver) = sync_channel(usize::MAX);
    (Sender(end), receiver)
}

/// Makes a channel that buffers up to `bound` values. With 0, each send waits for the receiver.
#[must_use]
pub fn sync_channel<T>(bound: usize) -> (SyncSender<T>, Receiver<T>) {
    let channel = Arc::new(QueueChannel::new(bound));
    (SyncSender(Arc::new(SharedSender(Arc::clone(&channel)))), Receiver(channel, PhantomData))
}

/// What a channel's senders share, so that the last of them closes it.
struct SharedSender<T>(Arc<QueueChannel<T>>);

impl<T> Drop for SharedSender<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn to_send_error<T>(error: TrySendError<T>) -> SendError<T> {
    let (TrySendError::Full(value) | TrySendError::Disconnected(value)) = error;
    SendError(value)
}

/// The sending half of a [`channel`].
pub struct Sender<T>(Arc<SharedSender<T>>);

impl<T> Sender<T> {
    /// Queues a value, or gives it back if the receiver is gone.
    #[inline]
    pub fn send(&self, t: T) -> Result<(), SendError<T>> {
        self.0.0.try_send(t).map_err(to_send_error)
    }
}

/// The sending half of a [`sync_channel`].
pub struct SyncSender<T>(Arc<SharedSender<T>>);

impl<T> SyncSender<T> {
    /// Waits until the buffer or the receiver takes the value, or gives it back if the receiver
    /// is gone.
    #[inline(always)]
    pub fn send(&self, t: T) -> Result<(), SendError<T>> {
        self.0.0.send(t, MonotonicTime::MAX).map_err(to_send_error)
    }

    /// Sends if that takes no wait, and otherwise gives the value back.
    #[inline]
    pub fn try_send(&self, t: T) -> Result<(), TrySendError<T>> {
        self.0.0.try_send(t)
    }
}

macro_rules! impl_sender_traits {
    ($($name:ident),*) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                $name(Arc::clone(&self.0))
            }
        }

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }

        impl<T> Sink for $name<T> {
            type Item = T;

            #[inline]
            fn sink(&self) -> Option<&QueueChannel<T>> {
                Some(&self.0.0)
            }
        }
    )*};
}

impl_sender_traits!(Sender, SyncSender);

/// The receiving half of a [`channel`] or a [`sync_channel`]. Like std's, it is not `Sync`.
///
/// Dropping it drops the values that are still queued.
pub struct Receiver<T>(Arc<QueueChannel<T>>, PhantomData<Cell<()>>);

impl<T> RefUnwindSafe for Receiver<T> {}

impl<T> Receiver<T> {
    /// Waits for a value. Fails once every sender is gone and the buffer is drained.
    #[inline(always)]
    pub fn recv(&self) -> Result<T, RecvError> {
        self.0.recv(MonotonicTime::MAX).map_err(|_| RecvError)
    }

    /// Receives if a value is ready.
    #[inline]
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        self.0.try_recv()
    }

    /// As [`recv`](Self::recv), but waits for `timeout` at most.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        self.0.recv_timeout(timeout)
    }

    /// Receives until every sender is gone.
    pub fn iter(&self) -> Iter<'_, T> {
        Iter { rx: self }
    }

    /// Receives for as long as that takes no wait.
    pub fn try_iter(&self) -> TryIter<'_, T> {
        TryIter { rx: self }
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.disconnect_receiver();
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

impl<T> Source for Receiver<T> {
    type Item = T;

    #[inline]
    fn source(&self) -> ChannelRef<'_, T> {
        ChannelRef::Queue(&self.0)
    }
}

/// What [`Receiver::iter`] returns.
#[derive(Debug)]
pub struct Iter<'a, T: 'a> {
    rx: &'a Receiver<T>,
}

/// What [`Receiver::try_iter`] returns.
#[derive(Debug)]
pub struct TryIter<'a, T: 'a> {
    rx: &'a Receiver<T>,
}

/// As [`Iter`], but it owns the receiver.
#[derive(Debug)]
pub struct IntoIter<T> {
    rx: Receiver<T>,
}

impl<T> Iterator for Iter<'_, T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.rx.recv().ok()
    }
}

impl<T> Iterator for TryIter<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.rx.try_recv().ok()
    }
}

impl<T> Iterator for IntoIter<T> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        self.rx.recv().ok()
    }
}

impl<'a, T> IntoIterator for &'a Receiver<T> {
    type Item = T;
    type IntoIter = Iter<'a, T>;

    fn into_iter(self) -> Iter<'a, T> {
        self.iter()
    }
}

impl<T> IntoIterator for Receiver<T> {
    type Item = T;
    type IntoIter = IntoIter<T>;

    fn into_iter(self) -> IntoIter<T> {
        IntoIter { rx: self }
    }
}
