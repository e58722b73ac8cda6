//! The lifetime of a descriptor and the order of its users, in one word.
//!
//! | bits  | 0      | 1         | 2          | 3-22       | 23-42        | 43-62         |
//! |-------|--------|-----------|------------|------------|--------------|---------------|
//! | holds | closed | read lock | write lock | references | read waiters | write waiters |
//!
//! Reads queue behind reads and writes behind writes; the two directions never exclude each other. Every
//! operation holds a reference, also while it queues. Once the word is closed no reference can be
//! taken, and whoever drops the last one destroys the descriptor. So no system call is ever made on
//! a number that has been reused.
//!
//! An unlock hands the lock straight to the first waiter. If it merely woke the waiter, a task that
//! writes in a loop would lock again before the waiter could run, every time.

use super::semaphore::Semaphore;
use crate::sched::WaitReason;
use crate::sched::netpoll::Direction;
use crate::sys::MonotonicTime;
use crate::sys::primitives::{
    AtomicU64,
    Ordering::{AcqRel, Acquire},
};

const CLOSED: u64 = 1;
const REFERENCES: Counter = Counter { shift: 3 };

#[derive(Clone, Copy)]
struct Counter {
    shift: u32,
}

impl Counter {
    const MAX: u64 = (1 << 20) - 1;

    fn one(self) -> u64 {
        1 << self.shift
    }
}

fn lock_bit(direction: Direction) -> u64 {
    2 << direction as u32
}

fn waiters(direction: Direction) -> Counter {
    Counter { shift: 23 + 20 * direction as u32 }
}

#[derive(Clone, Copy)]
struct State(u64);

impl State {
    fn is_closed(self) -> bool {
        self.0 & CLOSED != 0
    }

    fn is_locked(self, direction: Direction) -> bool {
        self.0 & lock_bit(direction) != 0
    }

    fn count(self, counter: Counter) -> u64 {
        self.0 >> counter.shift & Counter::MAX
    }

    fn plus(self, counter: Counter) -> State {
        assert!(
            self.count(counter) < Counter::MAX,
            "too many operations at once on one descriptor (the limit is 1,048,575)"
        );
        State(self.0 + counter.one())
    }

    fn minus(self, counter: Counter) -> State {
        debug_assert!(self.count(counter) > 0);
        State(self.0 - counter.one())
    }

    fn referenced(self) -> Option<State> {
        (!self.is_closed()).then(|| self.plus(REFERENCES))
    }

    fn locked_or_queued(self, direction: Direction) -> State {
        if self.is_locked(direction) {
            self.plus(waiters(direction))
        } else {
            State(self.0 | lock_bit(direction))
        }
    }

    fn handed_off_or_unlocked(self, direction: Direction) -> State {
        self.dequeued(direction).unwrap_or(State(self.0 & !lock_bit(direction)))
    }

    fn dequeued(self, direction: Direction) -> Option<State> {
        (self.count(waiters(direction)) > 0).then(|| self.minus(waiters(direction)))
    }

    /// The waiters are all about to be woken, so they are no longer counted.
    fn closed(self) -> State {
        State(self.0 & (waiters(Direction::Read).one() - 1) | CLOSED)
    }

    /// What dropping one reference from this state means.
    fn release(self) -> Release {
        if self.is_closed() && self.count(REFERENCES) == 1 {
            Release::Last
        } else {
            Release::NotLast
        }
    }
}

/// The result of dropping a reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum Release {
    NotLast,
    /// The caller must destroy the descriptor.
    Last,
}

/// How [`FdMutex::lock`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum LockResult {
    /// The caller has the lock and a reference, until it unlocks.
    Held,
    Closed(Release),
    TimedOut(Release),
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct FdMutex {
    queues: [Semaphore; 2],
    /// Last, to be next to the busy fields of its owner.
    state: AtomicU64,
}

impl FdMutex {
    /// Applies a transition unless it refuses, and returns the state before it.
    #[inline]
    fn update(&self, transition: impl Fn(State) -> Option<State>) -> Option<State> {
        let apply = |bits| transition(State(bits)).map(|state| state.0);
        self.state.try_update(AcqRel, Acquire, apply).ok().map(State)
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        State(self.state.load(Acquire)).is_closed()
    }

    /// Takes a reference, unless the descriptor is closed.
    #[inline]
    #[must_use]
    pub(crate) fn incref(&self) -> bool {
        self.update(State::referenced).is_some()
    }

    #[inline]
    pub(crate) fn decref(&self) -> Release {
        State(self.state.fetch_sub(REFERENCES.one(), AcqRel)).release()
    }

    /// Takes a reference, refuses all later ones, and wakes everyone who queues for a lock.
    /// Returns `false` if the descriptor was closed already.
    #[must_use]
    pub(crate) fn incref_and_close(&self) -> bool {
        let Some(before) = self.update(|state| state.referenced().map(State::closed)) else {
            return false;
        };
        for direction in [Direction::Read, Direction::Write] {
            (0..before.count(waiters(direction)))
                .for_each(|_| self.queues[direction as usize].release());
        }
        true
    }

    /// `deadline` is called only if the caller has to queue.
    #[inline]
    pub(crate) fn lock(
        &self,
        direction: Direction,
        reason: WaitReason,
        deadline: impl FnOnce() -> MonotonicTime,
    ) -> LockResult {
        match self.update(|state| Some(state.referenced()?.locked_or_queued(direction))) {
            None => LockResult::Closed(Release::NotLast),
            Some(before) if before.is_locked(direction) => {
                self.queue(direction, reason, deadline())
            }
            Some(_) => LockResult::Held,
        }
    }

    #[cold]
    fn queue(
        &self,
        direction: Direction,
        reason: WaitReason,
        deadline: MonotonicTime,
    ) -> LockResult {
        // The word counts waiters without naming them. If it counts none, a permit is on its way,
        // though a newcomer may yet take that one and leave its own count in exchange.
        while !self.queues[direction as usize].acquire(reason, deadline) {
            if self.update(|state| state.dequeued(direction)).is_some() {
                return LockResult::TimedOut(self.decref());
            }
        }
        // The permit came from an unlock or from the close. After a close the lock bits mean
        // nothing, so there is no need to know which.
        if self.is_closed() { LockResult::Closed(self.decref()) } else { LockResult::Held }
    }

    #[inline]
    pub(crate) fn unlock(&self, direction: Direction) -> Release {
        let unlocked =
            |state: State| Some(state.minus(REFERENCES).handed_off_or_unlocked(direction));
        let before = self.update(unlocked).expect("the transition never refuses");
        if before.dequeued(direction).is_some() {
            self.queues[direction as usize].release();
        }
        before.release()
    }
}
