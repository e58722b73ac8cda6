use std::rc::Rc;
use std::time::Duration;

use crate::checker::{Data, explore, explore_within, spawn};
use crate::sched::await_parks;
use crate::sync::condvar::Condvar;
use crate::sync::mutex::Mutex;
use crate::sync::once::Once;
use crate::sync::rwlock::{RwLock, RwLockWriteGuard};
use crate::sys::MonotonicTime;

type Role = fn(&RwLock<Data>);

fn read(lock: &RwLock<Data>) {
    lock.read().unwrap().get();
}

fn write(lock: &RwLock<Data>) {
    lock.write().unwrap().bump();
}

/// Runs `first` against the `others`, and checks that the lock ends up free.
fn run_roles<const N: usize>(first: Role, others: [Role; N], writes: u32) {
    let lock = Rc::<RwLock<Data>>::default();
    let others = others.map(|role| spawn(&lock, role));
    first(&lock);
    others.into_iter().for_each(|other| other.join().unwrap());
    assert_eq!(lock.try_write().unwrap().get(), writes);
}

/// Explores [`run_roles`], both with waiters that starve and with ones that do not.
fn explore_roles<const N: usize>(preemptions: usize, first: Role, others: [Role; N], writes: u32) {
    for is_late in [false, true] {
        explore_within(preemptions, move || {
            MonotonicTime::set_late(is_late);
            run_roles(first, others, writes);
        });
    }
}

/// The second time it can barge ahead of the waiter that it woke, and the third time hand off.
fn write_thrice(lock: &RwLock<Data>) {
    (0..3).for_each(|_| write(lock));
}

fn write_twice(lock: &RwLock<Data>) {
    (0..2).for_each(|_| write(lock));
}

#[test]
fn a_writer_that_barges_strands_no_waiter() {
    explore_roles(3, write_thrice, [write], 4);
    explore_roles(3, write_thrice, [read], 3);
}

#[test]
fn three_writers_exclude_each_other() {
    explore_roles(2, write_twice, [write, write], 4);
}

#[test]
fn the_last_reader_passes_the_lock_to_a_writer() {
    explore_roles(2, read, [read, write], 1);
}

#[test]
fn a_reader_and_a_writer_both_get_past_a_writer() {
    explore_roles(2, write, [read, write], 2);
}

#[test]
fn a_hand_off_strands_nobody_behind_it() {
    /// Follows one schedule until the others are queued and the first has been bypassed.
    fn barge_then_hand_off(lock: &RwLock<Data>) {
        loom::stop_exploring();
        MonotonicTime::set_late(true);
        let writing = lock.write().unwrap();
        await_parks(2);
        drop(writing);
        let writing = lock.try_write().expect("a new caller may barge");
        await_parks(3);
        loom::explore();
        writing.bump();
        drop(writing);
        write(lock);
    }

    explore_within(2, || run_roles(barge_then_hand_off, [write, write], 4));
    explore_within(1, || run_roles(barge_then_hand_off, [read, write], 3));
    explore_within(1, || run_roles(barge_then_hand_off, [write, read], 3));
    explore_within(1, || run_roles(barge_then_hand_off, [read, read], 2));
}

#[test]
fn no_writer_comes_between_a_write_and_its_downgrade() {
    let downgrade: Role = |lock| {
        let writing = lock.write().unwrap();
        writing.bump();
        let written = writing.get();
        assert_eq!(RwLockWriteGuard::downgrade(writing).get(), written);
    };
    explore_roles(2, downgrade, [read, write], 2);
}

#[test]
fn a_downgrade_lets_waiting_readers_in() {
    explore_within(2, || {
        let lock = Rc::<RwLock<Data>>::default();
        let writing = lock.write().unwrap();
        let readers = [spawn(&lock, read), spawn(&lock, read)];
        writing.bump();
        let _reading = RwLockWriteGuard::downgrade(writing);
        readers.into_iter().for_each(|reader| reader.join().unwrap());
    });
}

#[test]
fn a_reader_never_waits_for_readers_alone() {
    explore_within(2, || {
        let lock = Rc::<RwLock<Data>>::default();
        let writing = lock.write().unwrap();
        let inner = spawn(&lock, read);
        let outer = spawn(&lock, |lock| {
            let _reading = lock.read().unwrap();
            inner.join().unwrap();
        });
        drop(writing);
        outer.join().unwrap();
    });
}

type Signal = (Mutex<bool>, Condvar);

fn set_signal((is_set, condvar): &Signal) {
    *is_set.lock().unwrap() = true;
    condvar.notify_one();
}

fn await_signal((is_set, condvar): &Signal) {
    drop(condvar.wait_while(is_set.lock().unwrap(), |is_set| !*is_set));
}

#[test]
fn no_notification_falls_between_the_unlock_and_the_wait() {
    explore(|| {
        let shared = Rc::<Signal>::default();
        spawn(&shared, set_signal);
        await_signal(&shared);
    });
}

#[test]
fn a_condvar_waiter_that_times_out_uses_up_no_notification() {
    let results = explore_within(2, || {
        let shared = Rc::<Signal>::default();
        let (is_set, condvar) = &*shared;
        let is_set = is_set.lock().unwrap();
        spawn(&shared, await_signal);
        spawn(&shared, set_signal);
        let (_, result) = condvar.wait_timeout(is_set, Duration::ZERO).unwrap();
        if !result.timed_out() {
            condvar.notify_one();
        }
        result.timed_out()
    });
    assert_eq!(results, [false, true]);
}

#[test]
fn every_caller_of_a_once_sees_its_one_run() {
    fn initialise((once, data): &(Once, Data)) -> u32 {
        once.call_once(|| data.bump());
        data.get()
    }

    let results = explore_within(3, || {
        let shared = Rc::new((Once::new(), Data::default()));
        let other = spawn(&shared, initialise);
        let waiter = spawn(&shared, |(once, data)| {
            once.wait();
            data.get()
        });
        [initialise(&shared), other.join().unwrap(), waiter.join().unwrap()]
    });
    assert_eq!(results, [[1; 3]]);
}
