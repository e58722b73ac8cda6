//! The wait queue under every lock, semaphore and channel.
//!
//! A queue lives inside the state of its owner, under the owner's [`SpinLock`]. Its nodes live on the
//! waiters' stacks, so waiting allocates nothing, and aborting takes constant time.
//!
//! A [`Waiter`] may be in several queues at once, as in a select. One word holds its state:
//!
//! ```text
//!             claim                the `Claim` is dropped
//!   WAITING ─────────▶ CLAIMED ──────────────────────────▶ COMPLETED + the node's token
//!      └─────────────▶ ABORTED   (by the waiter itself, at its deadline)
//! ```
//!
//! A claimed waiter stays parked until it is completed, whatever its deadline. So a [`Claim`] may
//! outlive the lock, and both the transfer of the payload and the wake happen outside it.

use std::cell::{Cell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::sched::park::{ParkResult, WaitReason, Waker, park};
use crate::sys::MonotonicTime;
#[cfg(doc)]
use crate::sys::primitives::SpinLock;
use crate::sys::primitives::{AtomicUsize, Ordering::*, SpinLockGuard};

const WAITING: usize = 0;
const ABORTED: usize = 1;
const CLAIMED: usize = 2;
const COMPLETED: usize = 3;

/// One wait of one task or thread.
pub(crate) struct Waiter {
    waker: Waker,
    state: AtomicUsize,
}

impl Waiter {
    #[inline]
    pub(crate) fn new() -> Waiter {
        Waiter { waker: Waker::current(), state: AtomicUsize::new(WAITING) }
    }

    /// Parks until a node is completed, and returns that node's token, or aborts at `deadline`.
    #[inline(always)]
    pub(crate) fn wait(&self, reason: WaitReason, mut deadline: MonotonicTime) -> Option<usize> {
        loop {
            if let Some(token) = self.state.load(Acquire).checked_sub(COMPLETED) {
                return Some(token);
            }
            if park(reason, deadline) == ParkResult::TimedOut {
                if self.try_abort() {
                    return None;
                }
                deadline = MonotonicTime::MAX;
            }
        }
    }

    /// Parks until a node is completed, and returns that node's token, or until the waiter has aborted.
    ///
    /// `deadline` applies to the first park. After each park that leaves the waiter unclaimed,
    /// `on_wake` returns the next one. It may claim or abort the waiter, and must not park.
    #[inline(always)]
    pub(crate) fn wait_with(
        &self,
        reason: WaitReason,
        mut deadline: MonotonicTime,
        mut on_wake: impl FnMut(ParkResult) -> MonotonicTime,
    ) -> Option<usize> {
        loop {
            match self.state.load(Acquire) {
                WAITING => {}
                ABORTED => return None,
                CLAIMED => deadline = MonotonicTime::MAX,
                state => return Some(state - COMPLETED),
            }
            let result = park(reason, deadline);
            if self.state.load(Relaxed) == WAITING {
                deadline = on_wake(result);
            }
        }
    }

    /// Refuses every claim from now on. If one came first this fails, and the waiter must
    /// [`wait`](Self::wait) to be completed.
    pub(crate) fn try_abort(&self) -> bool {
        self.state.compare_exchange(WAITING, ABORTED, Relaxed, Relaxed).is_ok()
    }
}

type Link<P> = Option<NonNull<Node<P>>>;

/// A waiter's entry in one queue, with a payload for whoever claims it.
pub(crate) struct Node<P> {
    waiter: NonNull<Waiter>,
    token: usize,
    /// These three belong to the holder of the queue's lock, and `next` then to a [`Claims`].
    previous: Cell<Link<P>>,
    next: Cell<Link<P>>,
    is_queued: Cell<bool>,
    payload: UnsafeCell<P>,
}

impl<P> Node<P> {
    #[inline]
    pub(crate) fn new(waiter: &Waiter, token: usize, payload: P) -> Node<P> {
        Node {
            waiter: waiter.into(),
            token,
            previous: Cell::new(None),
            next: Cell::new(None),
            is_queued: Cell::new(false),
            payload: UnsafeCell::new(payload),
        }
    }

    /// Equal for the nodes of one waiter, and never zero.
    #[inline]
    pub(crate) fn waiter_id(&self) -> usize {
        self.waiter.addr().get()
    }

    #[inline]
    pub(crate) fn into_payload(self) -> P {
        self.payload.into_inner()
    }
}

/// A FIFO queue of waiters.
pub(crate) struct WaitQueue<P = ()> {
    head: Link<P>,
    tail: Link<P>,
}

// SAFETY: the queue lends out nothing but payloads, each to one thread at a time.
unsafe impl<P: Send> Send for WaitQueue<P> {}

impl<P> Default for WaitQueue<P> {
    fn default() -> Self {
        Self::new()
    }
}

impl<P> WaitQueue<P> {
    pub(crate) const fn new() -> Self {
        WaitQueue { head: None, tail: None }
    }

    /// Counts waiters that have aborted and are not yet removed.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.head.is_none()
    }

    pub(crate) fn is_head(&self, node: &Node<P>) -> bool {
        self.head == Some(node.into())
    }

    /// Waking the first waiter through this leaves it in the queue. See [`Waiter::wait_with`].
    pub(crate) fn get_head_waker(&self) -> Option<Waker> {
        // SAFETY: a queued node is alive, and so is its waiter.
        self.head.map(|head| unsafe { head.as_ref().waiter.as_ref() }.waker)
    }

    /// Enqueues the caller on the queue that `queue` finds in the guarded state, unlocks, and parks.
    ///
    /// Returns the payload as its claimer left it, or untouched as `Err` at the deadline.
    #[inline(always)]
    pub(crate) fn wait<S: ?Sized>(
        mut guard: SpinLockGuard<'_, S>,
        queue: impl Fn(&mut S) -> &mut Self,
        payload: P,
        reason: WaitReason,
        deadline: MonotonicTime,
    ) -> Result<P, P> {
        let waiter = Waiter::new();
        let node = Node::new(&waiter, 0, payload);
        // SAFETY: below, the node is either completed or removed before it is moved. Nothing
        // between here and there unwinds.
        unsafe { queue(&mut guard).push(&node) };
        let lock = SpinLockGuard::unlock(guard);
        if waiter.wait(reason, deadline).is_some() {
            return Ok(node.into_payload());
        }
        // SAFETY: this is the queue that the node was pushed to.
        unsafe { queue(&mut lock.lock()).remove(&node) };
        Err(node.into_payload())
    }

    /// # Safety
    ///
    /// The node is in no queue. It and its waiter stay in place until either the waiter has been
    /// completed through this node, or the waiter can no longer be claimed (it aborted, or was
    /// completed through another node) and the node has been [removed](Self::remove).
    #[inline]
    pub(crate) unsafe fn push(&mut self, node: &Node<P>) {
        node.previous.set(self.tail);
        node.next.set(None);
        node.is_queued.set(true);
        let link = Some(NonNull::from(node));
        match std::mem::replace(&mut self.tail, link) {
            // SAFETY: a queued node is alive, by this function's contract.
            Some(tail) => unsafe { tail.as_ref() }.next.set(link),
            None => self.head = link,
        }
    }

    /// Removes `node`, if it is still queued.
    ///
    /// # Safety
    ///
    /// The node is in no other queue.
    #[inline]
    pub(crate) unsafe fn remove(&mut self, node: &Node<P>) {
        if !node.is_queued.replace(false) {
            return;
        }
        let (previous, next) = (node.previous.take(), node.next.take());
        match previous {
            // SAFETY: the nodes next to a queued node are queued, and so alive.
            Some(previous) => unsafe { previous.as_ref() }.next.set(next),
            None => self.head = next,
        }
        match next {
            // SAFETY: as above.
            Some(next) => unsafe { next.as_ref() }.previous.set(previous),
            None => self.tail = previous,
        }
    }

    /// Claims the first waiter that has neither aborted nor been claimed elsewhere.
    #[inline]
    pub(crate) fn claim(&mut self) -> Option<Claim<P>> {
        self.claim_if(|_| true)
    }

    /// As [`claim`](Self::claim), but stops at a payload that `accept` refuses.
    #[inline]
    pub(crate) fn claim_if(&mut self, mut accept: impl FnMut(&P) -> bool) -> Option<Claim<P>> {
        while let Some(head) = self.head {
            // SAFETY: a queued node is alive. Once out of the queue it stays so, for its waiter
            // needs either the lock that the caller holds, or to be completed by the claim.
            let node = unsafe { head.as_ref() };
            // SAFETY: a node's waiter outlives it.
            let state = unsafe { &node.waiter.as_ref().state };
            // SAFETY: only a claim writes to a payload, and a queued node has none.
            if state.load(Relaxed) == WAITING && !accept(unsafe { &*node.payload.get() }) {
                return None;
            }
            // SAFETY: the node is this queue's head.
            unsafe { self.remove(node) };
            if state.compare_exchange(WAITING, CLAIMED, Relaxed, Relaxed).is_ok() {
                return Some(Claim(head));
            }
        }
        None
    }

    /// Claims waiters from the front for as long as `accept` agrees.
    pub(crate) fn claim_while(&mut self, mut accept: impl FnMut(&P) -> bool) -> Claims<P> {
        let mut claims = Claims { next: None, len: 0 };
        let mut last: Link<P> = None;
        while let Some(claim) = self.claim_if(&mut accept) {
            let link = Some(std::mem::ManuallyDrop::new(claim).0);
            match std::mem::replace(&mut last, link) {
                // SAFETY: the node is claimed and not yet completed, so its waiter is still there.
                Some(last) => unsafe { last.as_ref() }.next.set(link),
                None => claims.next = link,
            }
            claims.len += 1;
        }
        claims
    }

    pub(crate) fn claim_all(&mut self) -> Claims<P> {
        self.claim_while(|_| true)
    }
}

/// Exclusive access to a waiter's payload. Dropping it completes and wakes the waiter, which may take a
/// system call, so unlock first.
#[must_use = "drop a claim after the queue's lock, not under it"]
pub(crate) struct Claim<P>(NonNull<Node<P>>);

impl<P> Claim<P> {
    /// As dropping the claim, but a caller that has claimed its own waiter is not woken.
    pub(crate) fn complete(self) {
        // SAFETY: the node and its waiter stay until the waiter is completed.
        let (waiter, token) = unsafe { (self.0.as_ref().waiter.as_ref(), self.0.as_ref().token) };
        if waiter.waker.to_bits() == Waker::current().to_bits() {
            waiter.state.store(COMPLETED + token, Release);
            std::mem::forget(self);
        }
    }
}

impl<P> Deref for Claim<P> {
    type Target = P;

    #[inline]
    fn deref(&self) -> &P {
        // SAFETY: the waiter neither leaves nor touches the payload until it is completed.
        unsafe { &*self.0.as_ref().payload.get() }
    }
}

impl<P> DerefMut for Claim<P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut P {
        // SAFETY: as for `deref`, and a waiter is claimed only once.
        unsafe { &mut *self.0.as_ref().payload.get() }
    }
}

impl<P> Drop for Claim<P> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the node and its waiter stay until the store below, and are not used after it.
        let (waiter, token) = unsafe { (self.0.as_ref().waiter.as_ref(), self.0.as_ref().token) };
        let waker = waiter.waker;
        waiter.state.store(COMPLETED + token, Release);
        waker.wake_next();
    }
}

/// Several claims, in the order of the queue. Dropping this completes those that remain.
#[must_use = "drop claims after the queue's lock, not under it"]
pub(crate) struct Claims<P> {
    next: Link<P>,
    len: usize,
}

impl<P> Iterator for Claims<P> {
    type Item = Claim<P>;

    fn next(&mut self) -> Option<Claim<P>> {
        let node = self.next?;
        // SAFETY: the node is claimed and not yet completed, so its waiter is still there.
        self.next = unsafe { node.as_ref() }.next.get();
        self.len -= 1;
        Some(Claim(node))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<P> ExactSizeIterator for Claims<P> {}

impl<P> Drop for Claims<P> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
