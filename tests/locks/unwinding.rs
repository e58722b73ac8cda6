//! A task that parks while it unwinds. std counts panics in a thread-local.

use std::panic::catch_unwind;

use greenstd::sync::{Barrier, Condvar, Mutex, RwLock};
use greenstd::thread::panicking;
use greenstd::{defer, thread};

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{run_with_each_worker_count, skip_in_mode};

/// The task that panics parks here until the test has checked the other tasks on its worker.
static BARRIER: Barrier = Barrier::new(2);

/// Runs `unwinding_task` in a task that panics with a lock held, and waits for [`BARRIER`] on the way.
fn assert_panic_is_isolated(unwinding_task: fn()) {
    static FIRST_LOCK: Mutex<()> = Mutex::new(());
    static SECOND_LOCK: Mutex<()> = Mutex::new(());

    skip_in_mode!(SharedThreadLocals, "a task must not park while it unwinds");
    run_without_parallelism(move || {
        let (mutex, rwlock) = (Mutex::new(()), RwLock::new(()));
        let std_mutex = std::sync::Mutex::new(());
        let guards = (mutex.lock(), rwlock.write(), std_mutex.lock());
        let unwinding_task = spawn_and_wait_until_parked(move || {
            let _held = FIRST_LOCK.lock().unwrap();
            unwinding_task();
        });

        assert!(!unwinding_task.is_finished() && !panicking());
        drop(guards);
        assert!(!mutex.is_poisoned() && !rwlock.is_poisoned() && !std_mutex.is_poisoned());

        let second_task = spawn_and_wait_until_parked(|| {
            let _held = SECOND_LOCK.lock().unwrap();
            panic!("a real one");
        });
        assert!(second_task.join().is_err() && SECOND_LOCK.is_poisoned());

        assert!(!FIRST_LOCK.is_poisoned());
        BARRIER.wait();
        assert!(unwinding_task.join().is_err() && FIRST_LOCK.is_poisoned());
        assert!(!panicking());
    });
}

/// A failure here is a panic in a `Drop` during an unwind, and aborts.
fn park_while_panicking() {
    BARRIER.wait();
    assert!(panicking());
}

#[test]
fn a_task_that_parks_in_a_drop_poisons_only_its_own_locks() {
    assert_panic_is_isolated(|| {
        defer!(park_while_panicking());
        panic!("expected");
    });
}

#[test]
fn a_task_that_parks_in_a_nested_panic_poisons_only_its_own_locks() {
    assert_panic_is_isolated(|| {
        defer! {
            let inner = catch_unwind(|| {
                defer!(park_while_panicking());
                panic!("the inner one");
            });
            assert!(inner.is_err() && panicking());
        }
        panic!("the outer one");
    });
}

#[test]
fn a_task_that_parks_in_the_panic_hook_poisons_only_its_own_locks() {
    assert_panic_is_isolated(|| {
        std::panic::set_hook(Box::new(|info| {
            eprintln!("{info}");
            if info.payload().downcast_ref() == Some(&"for the hook") {
                park_while_panicking();
            }
        }));
        panic!("for the hook");
    });
}

#[test]
fn a_lock_taken_during_an_unwind_is_not_poisoned_by_it() {
    skip_in_mode!(SharedThreadLocals, "a task must not park while it unwinds");
    run_with_each_worker_count(|| {
        let cleanups = Mutex::new(0);
        run_concurrently(20, 2, |_| {
            for _ in 0..5 {
                let unwound = catch_unwind(|| {
                    defer! {
                        let mut cleanups = cleanups.lock().unwrap();
                        thread::yield_now();
                        *cleanups += u32::from(panicking());
                    }
                    std::panic::resume_unwind(Box::new(()));
                });
                assert!(unwound.is_err() && !panicking());
            }
        });
        assert_eq!(cleanups.into_inner().unwrap(), 110);
    });
}

#[test]
fn a_condvar_wait_during_an_unwind_poisons_nothing_until_the_guard_is_dropped() {
    static LOCK: Mutex<()> = Mutex::new(());
    static CONDVAR: Condvar = Condvar::new();
    run_without_parallelism(|| {
        let unwinding_task = spawn_and_wait_until_parked(|| {
            let held = LOCK.lock().unwrap();
            defer!(CONDVAR.wait(held));
            panic!("expected");
        });
        assert!(LOCK.lock().is_ok());
        CONDVAR.notify_one();
        assert!(unwinding_task.join().is_err() && LOCK.is_poisoned());
    });
}
