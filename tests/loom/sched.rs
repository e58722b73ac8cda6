//! The scheduler's protocols, over parking and time as loom can model them.

#![allow(dead_code, reason = "the models use a part of each file")]

#[path = "../../src/sched/task/join_state.rs"]
pub(crate) mod join_state;
#[path = "../../src/sched/park/state.rs"]
pub(crate) mod park_state;
#[path = "../../src/sched/wait/queue.rs"]
mod queue;
#[path = "../../src/sched/park/reason.rs"]
mod reason;
#[path = "../../src/sched/park/run_queue.rs"]
pub(crate) mod run_queue;
#[path = "../../src/sched/wait/slot.rs"]
mod slot;
#[path = "../../src/sched/park/wake_state.rs"]
pub(crate) mod wake_state;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use loom::sync::Notify;
pub(crate) use queue::{Claim, Claims, Node, WaitQueue, Waiter};
pub(crate) use reason::{ParkResult, WaitReason};
pub(crate) use slot::WaitSlot;

use crate::sys::MonotonicTime;

pub(crate) mod park {
    pub(crate) use super::{ParkResult, WaitReason, Waker, park};
}

pub(crate) mod netpoll {
    #[derive(Clone, Copy)]
    pub(crate) enum Direction {
        Read,
        Write,
    }
}

// All the threads of a model take turns on one real thread, and so share these.
thread_local! {
    static PARKERS: RefCell<Vec<Rc<Parker>>> = RefCell::default();
    /// Told of the next park that has no deadline.
    static WATCHER: Cell<Option<Waker>> = const { Cell::new(None) };
    static PARKS: Cell<usize> = const { Cell::new(0) };
}

loom::thread_local! {
    static ME: Waker = PARKERS.with_borrow_mut(|parkers| {
        parkers.push(Rc::default());
        Waker(parkers.len() - 1)
    });
}

/// Forgets the run before.
pub(crate) fn reset() {
    PARKERS.take();
    PARKS.set(0);
    MonotonicTime::set_late(false);
}

/// Lets the other threads run until they have parked `count` times since the model began. This is
/// for setting a scene, between `loom::stop_exploring` and `loom::explore`.
pub(crate) fn await_parks(count: usize) {
    while PARKS.get() < count {
        WATCHER.set(Some(Waker::current()));
        Waker::current().parker().wake.wait();
    }
}

#[derive(Default)]
struct Parker {
    /// Keeps a wake that comes first, and sometimes returns for no reason.
    wake: Notify,
    has_timed_out: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(crate) struct Waker(usize);

impl Waker {
    pub(crate) fn current() -> Waker {
        ME.with(|me| *me)
    }

    pub(crate) fn wake(self) {
        self.parker().wake.notify();
    }

    pub(crate) fn wake_next(self) {
        self.wake();
    }

    pub(crate) fn to_bits(self) -> u64 {
        (self.0 as u64) << 2 | 1
    }

    pub(crate) unsafe fn from_bits(bits: u64) -> Option<Waker> {
        (bits & 1 == 1).then_some(Waker(bits as usize >> 2))
    }

    fn parker(self) -> Rc<Parker> {
        PARKERS.with_borrow(|parkers| Rc::clone(&parkers[self.0]))
    }
}

/// A timed park ends at once. loom delays the thread by every amount that makes a difference, so
/// this covers every deadline.
pub(crate) fn park(_: WaitReason, deadline: MonotonicTime) -> ParkResult {
    let parker = Waker::current().parker();
    if deadline == MonotonicTime::MAX {
        PARKS.set(PARKS.get() + 1);
        WATCHER.take().into_iter().for_each(Waker::wake);
        parker.wake.wait();
        return ParkResult::Unparked;
    }
    // A loop of timeouts must let the others run, or the model has no end.
    if parker.has_timed_out.replace(true) {
        loom::thread::yield_now();
    }
    ParkResult::TimedOut
}

pub(crate) fn consume_budget() {}

pub(crate) fn check_time_slice() {}
