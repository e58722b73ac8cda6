use greenstd::sync::atomic::{AtomicBool, Ordering::Relaxed};
use greenstd::sync::{Mutex, TryLockError};
use greenstd::thread;

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{ms, run_with_each_worker_count, skip_in_mode, wait_until_with_sleep};

#[test]
fn no_update_is_lost_between_tasks_and_threads() {
    run_with_each_worker_count(|| {
        let total = Mutex::new(0);
        run_concurrently(20, 3, |index| {
            for round in 0..2_000 {
                let mut total = total.lock().unwrap();
                let before = *total;
                if index < 20 && round % 50 == 0 {
                    thread::yield_now();
                }
                *total = before + 1;
            }
        });
        assert_eq!(total.into_inner().unwrap(), 23 * 2_000);
    });
}

#[test]
fn waiters_park_only_themselves_and_are_served_in_order() {
    static ORDER: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    run_without_parallelism(|| {
        let held = ORDER.lock().unwrap();
        let waiters: Vec<_> = (0..1_000)
            .map(|n| spawn_and_wait_until_parked(move || ORDER.lock().unwrap().push(n)))
            .collect();
        drop(held);
        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert!(ORDER.lock().unwrap().iter().copied().eq(0..1_000));
    });
}

#[test]
fn a_waiter_that_is_bypassed_after_a_millisecond_is_handed_the_lock() {
    static ORDER: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    skip_in_mode!(OsThread, "the kernel decides when a woken thread runs");
    run_without_parallelism(|| {
        let held = ORDER.lock().unwrap();
        let waiters = ["first", "second"]
            .map(|name| spawn_and_wait_until_parked(move || ORDER.lock().unwrap().push(name)));
        thread::sleep(ms(2));

        drop(held);
        let mut held = ORDER.try_lock().expect("a new caller may barge once");
        held.push("barger");
        thread::yield_now();
        drop(held);
        assert!(matches!(ORDER.try_lock(), Err(TryLockError::WouldBlock)));

        waiters.into_iter().for_each(|waiter| waiter.join().unwrap());
        assert_eq!(*ORDER.lock().unwrap(), ["barger", "first", "second"]);
    });
}

#[test]
fn a_holder_that_relocks_at_once_starves_no_task_or_thread() {
    run_with_each_worker_count(|| {
        let served = Mutex::new(0);
        run_concurrently(4, 2, |index| {
            if index != 0 {
                for _ in 0..5 {
                    thread::sleep(ms(1));
                    *served.lock().unwrap() += 1;
                }
                return;
            }
            loop {
                let served = served.lock().unwrap();
                if *served == 25 {
                    break;
                }
                thread::sleep(ms(1));
            }
        });
    });
}

#[test]
fn a_loop_on_a_free_lock_lets_other_tasks_on_the_worker_run() {
    static IS_SET: Mutex<bool> = Mutex::new(false);
    let polls: [fn() -> bool; 2] =
        [|| *IS_SET.lock().unwrap(), || IS_SET.try_lock().is_ok_and(|is_set| *is_set)];
    for poll in polls {
        run_without_parallelism(move || {
            spawn_and_wait_until_parked(|| {
                thread::sleep(ms(1));
                *IS_SET.lock().unwrap() = true;
            });
            while !poll() {}
        });
    }
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_poisons_the_lock_for_current_waiters() {
    static LOCK: Mutex<u8> = Mutex::new(0);
    static MAY_PANIC: AtomicBool = AtomicBool::new(false);
    run_without_parallelism(|| {
        let holder = spawn_and_wait_until_parked(|| {
            let mut value = LOCK.lock().unwrap();
            *value = 1;
            wait_until_with_sleep(thread::sleep, || MAY_PANIC.load(Relaxed));
            panic!("half way");
        });
        let waiters = [(); 2]
            .map(|()| spawn_and_wait_until_parked(|| *LOCK.lock().unwrap_err().into_inner()));
        MAY_PANIC.store(true, Relaxed);
        assert!(holder.join().is_err());
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [1, 1]);
        LOCK.clear_poison();
        assert!(LOCK.lock().is_ok());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn os_threads_contend_without_starting_the_runtime() {
    crate::support::run_with_workers(1, || {
        let threads = || crate::support::read_proc_status("Threads");
        let (before, lock) = (threads(), Mutex::new(()));
        run_concurrently(0, 3, |_| {
            let _held = lock.lock().unwrap();
            thread::sleep(ms(2));
        });
        crate::support::wait_until(|| threads() == before);
    });
}
