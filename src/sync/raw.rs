//! The lock under `Mutex` and `RwLock`: one state word, and a queue of waiters.
//!
//! ```text
//! | readers | QUEUED | WRITER |
//! ```
//!
//! An unlock frees the lock and wakes the first waiter, which then competes with new callers. That
//! keeps the lock in use through the microseconds that a wake can take. A waiter that loses returns to
//! the front, and if it has waited for [`STARVATION_THRESHOLD`], the next unlock hands it the lock.
//!
//! `QUEUED` makes the last holder call `unlock_slow`, and blocks new readers.
//!
//! - It changes only under the lock of the queues, and is set only while the lock is held and has a
//!   waiter. So a reader never waits unless a writer holds the lock or waits for it.
//! - It is clear from the wake of a waiter until that waiter runs, so that unlocks stay cheap meanwhile.
//!   That waiter sets it again for the remaining waiters, whether it gets the lock or not.
//! - On its own it means that the last reader is in `unlock_slow`. No other caller may lock.

use std::time::Duration;

use super::spin::Spinner;
use crate::sched::{Claim, Claims, WaitQueue, WaitReason};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicUsize, Ordering::*, SpinLock};

const FREE: usize = 0;
const WRITER: usize = 1;
const QUEUED: usize = 2;
const READER: usize = 4;

/// How long new callers may bypass a waiter.
const STARVATION_THRESHOLD: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Shared,
    Exclusive,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum WaiterState {
    New,
    /// It has reached the front of the queue, and competes for the lock.
    Woken,
    /// It is handed the lock at the next unlock.
    Starving,
    /// It was handed the lock.
    Holding,
}

#[derive(Clone, Copy)]
struct Request {
    access: Access,
    waiter_state: WaiterState,
}

impl Request {
    /// The state with this request granted, if it can be.
    #[inline]
    fn grant(self, state: usize) -> Option<usize> {
        if self.access == Access::Exclusive {
            return (state == FREE).then_some(WRITER);
        }
        let may_join_readers = self.waiter_state != WaiterState::New && state >= READER;
        (state & (WRITER | QUEUED) == 0 || may_join_readers)
            .then(|| state.checked_add(READER).expect("too many active read locks on RwLock"))
    }

    fn is_shared(&self) -> bool {
        self.access == Access::Shared
    }
}

struct WaitQueues {
    /// The waiters that were woken and failed to lock. They have priority.
    front: WaitQueue<Request>,
    back: WaitQueue<Request>,
}

impl WaitQueues {
    /// The `QUEUED` bit that describes these queues.
    fn get_queued_bit(&self) -> usize {
        if self.front.is_empty() && self.back.is_empty() { 0 } else { QUEUED }
    }

    fn claim_first(&mut self) -> Option<Claim<Request>> {
        self.front.claim().or_else(|| self.back.claim())
    }

    /// Claims the readers that are ahead of every writer.
    fn claim_readers(&mut self) -> [Claims<Request>; 2] {
        let front = self.front.claim_while(Request::is_shared);
        [front, self.back.claim_while(|request| self.front.is_empty() && request.is_shared())]
    }
}

/// Guards nothing by itself: its owner pairs each unlock with a lock.
pub(super) struct RawLock {
    state: AtomicUsize,
    spinner: Spinner,
    queues: SpinLock<WaitQueues>,
}

impl RawLock {
    pub(super) const fn new() -> RawLock {
        RawLock {
            state: AtomicUsize::new(FREE),
            spinner: Spinner::new(),
            queues: SpinLock::new(WaitQueues { front: WaitQueue::new(), back: WaitQueue::new() }),
        }
    }

    #[inline]
    pub(super) fn try_lock(&self, access: Access) -> bool {
        let is_locked = self.try_grant(Request { access, waiter_state: WaiterState::New });
        if is_locked {
            self.spinner.record_holder();
        }
        is_locked
    }

    #[inline]
    pub(super) fn lock(&self, access: Access, reason: WaitReason) {
        if !self.try_lock(access) {
            self.lock_slow(access, reason);
            self.spinner.record_holder();
        }
    }

    #[inline]
    fn try_grant(&self, request: Request) -> bool {
        match request.access {
            Access::Exclusive => {
                self.state.compare_exchange(FREE, WRITER, Acquire, Relaxed).is_ok()
            }
            Access::Shared => {
                self.state.try_update(Acquire, Relaxed, |state| request.grant(state)).is_ok()
            }
        }
    }

    #[cold]
    fn lock_slow(&self, access: Access, reason: WaitReason) {
        let mut request = Request { access, waiter_state: WaiterState::New };
        let mut starvation_time = MonotonicTime::MAX;
        while request.waiter_state != WaiterState::Holding {
            if self.spin(request) {
                if request.waiter_state != WaiterState::New {
                    self.set_queued_bit();
                }
                return;
            }
            if request.waiter_state == WaiterState::New {
                starvation_time = MonotonicTime::after(STARVATION_THRESHOLD);
            } else if self.state.load(Relaxed) >= READER || starvation_time.has_passed() {
                // Readers overlap, so a writer that competes with them may never find a gap.
                request.waiter_state = WaiterState::Starving;
            }
            request.waiter_state = self.lock_or_wait(request, reason);
        }
    }

    /// Returns whether the lock was taken.
    fn spin(&self, request: Request) -> bool {
        for () in self.spinner.iter_attempts() {
            let state = self.state.load(Relaxed);
            if request.grant(state).is_some() && self.try_grant(request) {
                return true;
            }
            if state & QUEUED != 0 {
                break;
            }
        }
        false
    }

    fn set_queued_bit(&self) {
        let queues = self.queues.lock();
        if queues.get_queued_bit() == QUEUED {
            self.state.fetch_or(QUEUED, Relaxed);
        }
    }

    /// Takes the lock, or else waits until an unlock changes the request's state.
    fn lock_or_wait(&self, request: Request, reason: WaitReason) -> WaiterState {
        let queues = self.queues.lock();
        let is_new = request.waiter_state == WaiterState::New;
        let queued_bit = if is_new { 0 } else { queues.get_queued_bit() };
        let (Ok(state) | Err(state)) =
            self.state.try_update(Acquire, Relaxed, |state| match request.grant(state) {
                Some(granted) => Some(granted | queued_bit),
                None => (state & QUEUED == 0).then_some(state | QUEUED),
            });
        if request.grant(state).is_some() {
            return WaiterState::Holding;
        }
        let (Ok(request) | Err(request)) = WaitQueue::wait(
            queues,
            |queues| if is_new { &mut queues.back } else { &mut queues.front },
            request,
            reason,
            MonotonicTime::MAX,
        );
        request.waiter_state
    }

    #[inline]
    pub(super) fn unlock_exclusive(&self) {
        if self.state.compare_exchange(WRITER, FREE, Release, Relaxed).is_err() {
            self.unlock_slow();
        }
    }

    #[inline]
    pub(super) fn unlock_shared(&self) {
        // The last reader acquires what the others released, and passes that on with the lock.
        if self.state.fetch_sub(READER, AcqRel) == READER | QUEUED {
            self.unlock_slow();
        }
    }

    /// Wakes the first waiter. Until the store, the state admits no caller and so cannot change.
    #[cold]
    fn unlock_slow(&self) {
        let mut queues = self.queues.lock();
        let mut first = queues.claim_first().expect("QUEUED is set only while there is a waiter");
        let readers = first.is_shared().then(|| queues.claim_readers());
        let (state, waiter_state) = match (first.waiter_state, &readers) {
            (WaiterState::Starving, None) => {
                (WRITER | queues.get_queued_bit(), WaiterState::Holding)
            }
            (WaiterState::Starving, Some(rest)) => {
                (compute_shared_state(rest) | queues.get_queued_bit(), WaiterState::Holding)
            }
            _ => (FREE, WaiterState::Woken),
        };
        self.state.store(state, Release);
        drop(queues);
        first.waiter_state = waiter_state;
        drop(first);
        if let Some(readers) = readers {
            wake_readers(readers, waiter_state);
        }
    }

    /// Turns the exclusive hold into a shared one, and admits the readers at the front of the queue.
    pub(super) fn downgrade(&self) {
        if self.state.compare_exchange(WRITER, READER, Release, Relaxed).is_ok() {
            return;
        }
        let mut queues = self.queues.lock();
        let readers = queues.claim_readers();
        self.state.store(compute_shared_state(&readers) | queues.get_queued_bit(), Release);
        drop(queues);
        wake_readers(readers, WaiterState::Holding);
    }
}

/// The state in which one reader holds the lock, together with the claimed readers.
fn compute_shared_state([front, back]: &[Claims<Request>; 2]) -> usize {
    (1 + front.len() + back.len()) * READER
}

fn wake_readers(readers: [Claims<Request>; 2], waiter_state: WaiterState) {
    readers.into_iter().flatten().for_each(|mut reader| reader.waiter_state = waiter_state);
}
