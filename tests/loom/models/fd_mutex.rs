use std::rc::Rc;

use crate::checker::{Data, explore, explore_within, spawn};
use crate::poll::fd_mutex::{FdMutex, LockResult, Release};
use crate::sched::WaitReason;
use crate::sched::netpoll::Direction::{self, Read, Write};
use crate::sys::MonotonicTime;

#[derive(Default)]
struct Fd {
    mutex: FdMutex,
    /// Read by every operation, and written by the destroyer.
    destructions: Data,
    /// Each is written under the lock of its direction.
    operations: [Data; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Done,
    Closed,
    TimedOut,
}
use Outcome::*;

impl Fd {
    /// Returns a descriptor with this direction locked by the caller.
    fn locked(direction: Direction) -> Rc<Fd> {
        let fd = Rc::<Fd>::default();
        assert_eq!(
            fd.mutex.lock(direction, WaitReason::Read, || MonotonicTime::MAX),
            LockResult::Held
        );
        fd
    }

    fn operate(&self, direction: Direction, deadline: MonotonicTime) -> Outcome {
        let (release, outcome) = match self.mutex.lock(direction, WaitReason::Read, || deadline) {
            LockResult::Held => {
                self.finish(direction);
                return Done;
            }
            LockResult::Closed(release) => (release, Closed),
            LockResult::TimedOut(release) => (release, TimedOut),
        };
        self.destroy_if_last(release);
        outcome
    }

    fn finish(&self, direction: Direction) {
        assert_eq!(self.destructions.get(), 0);
        self.operations[direction as usize].bump();
        self.destroy_if_last(self.mutex.unlock(direction));
    }

    fn close(&self) -> bool {
        let is_first = self.mutex.incref_and_close();
        if is_first {
            self.destroy_if_last(self.mutex.decref());
        }
        is_first
    }

    fn destroy_if_last(&self, release: Release) {
        if release == Release::Last {
            self.destructions.bump();
        }
    }

    /// Checks that no lock, permit or reference is left over.
    fn assert_idle(&self, direction: Direction) {
        assert_eq!(
            self.mutex.lock(direction, WaitReason::Read, || panic!("still locked")),
            LockResult::Held
        );
        assert_eq!(self.operate(direction, MonotonicTime::SOON), TimedOut);
        self.finish(direction);
        assert!(self.close());
        assert_eq!(self.destructions.get(), 1);
    }
}

#[test]
fn operations_on_one_side_exclude_each_other() {
    explore_within(2, || {
        let fd = Rc::<Fd>::default();
        let others = [(); 2].map(|()| spawn(&fd, |fd| fd.operate(Write, MonotonicTime::MAX)));
        assert_eq!(fd.operate(Write, MonotonicTime::MAX), Done);
        assert_eq!(others.map(|other| other.join().unwrap()), [Done; 2]);
        assert_eq!(fd.operations[Write as usize].get(), 3);
        fd.assert_idle(Write);
    });
}

#[test]
fn a_read_does_not_wait_for_a_write() {
    let results = explore(|| {
        let fd = Fd::locked(Write);
        spawn(&fd, |fd| fd.operate(Read, MonotonicTime::MAX)).join().unwrap()
    });
    assert_eq!(results, [Done]);
}

#[test]
fn an_unlock_leaves_the_lock_held_for_a_waiter() {
    explore(|| {
        let fd = Fd::locked(Write);
        let holder = Rc::clone(&fd);
        // The deadline is asked for once the caller is counted as a waiter.
        let mut next = None;
        let locking = fd.mutex.lock(Write, WaitReason::Write, || {
            next = Some(spawn(&holder, |fd| {
                fd.finish(Write);
                let mut had_to_queue = false;
                let locking = fd.mutex.lock(Write, WaitReason::Write, || {
                    had_to_queue = true;
                    MonotonicTime::MAX
                });
                assert_eq!(locking, LockResult::Held);
                let earlier = fd.operations[Write as usize].get();
                assert!(had_to_queue || earlier == 2, "the lock was free with a waiter counted");
                fd.finish(Write);
            }));
            MonotonicTime::MAX
        });
        assert_eq!(locking, LockResult::Held);
        fd.finish(Write);
        next.unwrap().join().unwrap();
        fd.assert_idle(Write);
    });
}

#[test]
fn close_wakes_every_waiter() {
    for directions in [[Read, Read], [Read, Write]] {
        let results = explore_within(2, move || {
            let fd = Fd::locked(Read);
            assert_eq!(
                fd.mutex.lock(Write, WaitReason::Write, || MonotonicTime::MAX),
                LockResult::Held
            );
            let waiters = directions
                .map(|direction| spawn(&fd, move |fd| fd.operate(direction, MonotonicTime::MAX)));
            assert!(fd.close());
            let outcomes = waiters.map(|waiter| waiter.join().unwrap());
            fd.finish(Read);
            fd.finish(Write);
            (outcomes, fd.destructions.get())
        });
        assert_eq!(results, [([Closed; 2], 1)]);
    }
}

#[test]
fn a_close_that_races_a_hand_off_leaves_one_destroyer() {
    for (deadline, outcomes) in [
        (MonotonicTime::MAX, &[Done, Closed][..]),
        (MonotonicTime::SOON, &[Done, Closed, TimedOut]),
    ] {
        let results = explore_within(3, move || {
            let fd = Fd::locked(Read);
            let waiter = spawn(&fd, move |fd| fd.operate(Read, deadline));
            let closer = spawn(&fd, Fd::close);
            fd.finish(Read);
            assert!(closer.join().unwrap());
            let outcome = waiter.join().unwrap();
            assert_eq!(fd.destructions.get(), 1);
            outcome
        });
        assert_eq!(results, outcomes);
    }
}

#[test]
fn of_two_closes_one_succeeds_and_a_reference_outlasts_both() {
    let results = explore_within(3, || {
        let fd = Rc::<Fd>::default();
        let closers = [spawn(&fd, Fd::close), spawn(&fd, Fd::close)];
        if fd.mutex.incref() {
            assert_eq!(fd.destructions.get(), 0);
            fd.destroy_if_last(fd.mutex.decref());
        }
        (closers.map(|closer| closer.join().unwrap()), fd.destructions.get())
    });
    assert_eq!(results, [([false, true], 1), ([true, false], 1)]);
}

#[test]
fn a_waiter_that_times_out_leaves_no_trace() {
    let results = explore(|| {
        let fd = Fd::locked(Read);
        let waiter = spawn(&fd, |fd| fd.operate(Read, MonotonicTime::SOON));
        fd.finish(Read);
        let outcome = waiter.join().unwrap();
        fd.assert_idle(Read);
        outcome
    });
    assert_eq!(results, [Done, TimedOut]);
}

#[test]
fn a_waiter_that_times_out_strands_no_other() {
    let results = explore_within(2, || {
        let fd = Fd::locked(Read);
        let waiters = [MonotonicTime::SOON, MonotonicTime::MAX]
            .map(|at| spawn(&fd, move |fd| fd.operate(Read, at)));
        fd.finish(Read);
        let outcomes = waiters.map(|waiter| waiter.join().unwrap());
        fd.assert_idle(Read);
        outcomes
    });
    assert_eq!(results, [[Done, Done], [TimedOut, Done]]);
}
