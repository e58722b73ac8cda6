//! The channel that carries no values, and closes on request or at a fixed deadline.
//!
//! No thread runs at the deadline: a receiver reads the clock. The deadline ends every wait, so each
//! waiter parks with it, and none depends on another being scheduled.

use std::any::Any;
use std::panic::RefUnwindSafe;
use std::sync::mpsc::RecvTimeoutError;

use crate::sched::{Claim, Node, WaitQueue, WaitReason, Waiter};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicBool, Ordering::*, SpinLock};

/// The channel of a context.
pub struct DoneChannel<T> {
    /// No payload is ever filled. The type lets a select use one node for every flavour.
    receivers: SpinLock<WaitQueue<Option<T>>>,
    /// Written under the lock of `receivers`. It may still be `false` after `deadline`.
    is_closed: AtomicBool,
    deadline: MonotonicTime,
    /// The owner's state, which lives for as long as any handle on the channel.
    attachment: Box<dyn Any + Send + Sync + RefUnwindSafe>,
}

impl<T> DoneChannel<T> {
    pub(crate) fn new(
        deadline: MonotonicTime,
        attachment: impl Any + Send + Sync + RefUnwindSafe,
    ) -> Self {
        DoneChannel {
            receivers: SpinLock::default(),
            is_closed: AtomicBool::new(false),
            deadline,
            attachment: Box::new(attachment),
        }
    }

    pub(crate) fn get_attachment<A: Any>(&self) -> Option<&A> {
        (&*self.attachment as &dyn Any).downcast_ref()
    }

    #[inline]
    pub(crate) fn deadline(&self) -> MonotonicTime {
        self.deadline
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire) || self.deadline.has_passed()
    }

    /// Wakes every waiter.
    pub(crate) fn close(&self) {
        let mut receivers = self.receivers.lock();
        self.is_closed.store(true, Release);
        let claims = receivers.claim_all();
        drop(receivers);
        claims.for_each(Claim::complete);
    }

    /// Waits until the channel is closed, or until `deadline`.
    pub(super) fn wait(&self, deadline: MonotonicTime) -> RecvTimeoutError {
        if deadline != MonotonicTime::ZERO && !self.is_closed() {
            let receivers = self.receivers.lock();
            if !self.is_closed.load(Relaxed) {
                let deadline = deadline.min(self.deadline);
                let _ =
                    WaitQueue::wait(receivers, |queue| queue, None, WaitReason::Receive, deadline);
            }
        }
        if self.is_closed() { RecvTimeoutError::Disconnected } else { RecvTimeoutError::Timeout }
    }

    /// Runs `f`, and wakes the caller if [`close`](Self::close) is called meanwhile.
    pub(crate) fn wake_on_close<R>(&self, f: impl FnOnce() -> R) -> R {
        let waiter = Waiter::new();
        let node = Node::new(&waiter, 0, None);
        // SAFETY: the deferred block runs before `node` and `waiter` are dropped, on unwinding too.
        // After it, the waiter is completed, or it has aborted and the node is removed.
        unsafe { self.register(&node) };
        crate::defer! {
            if waiter.try_abort() {
                // SAFETY: the node was registered with this channel, or with none.
                unsafe { self.unregister(&node) };
            } else {
                waiter.wait(WaitReason::Receive, MonotonicTime::MAX);
            }
        }
        f()
    }

    /// Enqueues `node`. Returns `false` instead if [`close`](Self::close) has been called.
    ///
    /// # Safety
    ///
    /// As for [`WaitQueue::push`].
    pub(super) unsafe fn register(&self, node: &Node<Option<T>>) -> bool {
        let mut receivers = self.receivers.lock();
        let is_open = !self.is_closed.load(Relaxed);
        if is_open {
            // SAFETY: passed on to the caller.
            unsafe { receivers.push(node) };
        }
        is_open
    }

    /// # Safety
    ///
    /// `node` is in no other channel's queue.
    pub(super) unsafe fn unregister(&self, node: &Node<Option<T>>) {
        // SAFETY: passed on to the caller.
        unsafe { self.receivers.lock().remove(node) };
    }
}
