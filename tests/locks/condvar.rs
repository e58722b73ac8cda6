use std::collections::VecDeque;
use std::time::{Duration, Instant};

use greenstd::sync::{Barrier, Condvar, Mutex};
use greenstd::thread;

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{TEST_TIMEOUT, get_task_mode, ms, run_with_each_worker_count};

#[test]
fn a_bounded_queue_delivers_every_item_between_tasks_and_threads() {
    run_with_each_worker_count(|| {
        let (queue, sum) = (Mutex::new(VecDeque::new()), Mutex::new(0));
        let (has_capacity, has_items) = (Condvar::new(), Condvar::new());
        run_concurrently(6, 2, |index| {
            for item in 1..=200 {
                let queue = queue.lock().unwrap();
                if index % 2 == 0 {
                    has_capacity
                        .wait_while(queue, |queue| queue.len() == 4)
                        .unwrap()
                        .push_back(item);
                    has_items.notify_one();
                } else {
                    let mut queue = has_items.wait_while(queue, |queue| queue.is_empty()).unwrap();
                    *sum.lock().unwrap() += queue.pop_front().unwrap();
                    has_capacity.notify_one();
                }
            }
        });
        assert_eq!(sum.into_inner().unwrap(), 4 * 20_100);
    });
}

#[test]
fn notify_one_wakes_the_longest_waiter_and_notify_all_the_rest() {
    static WOKEN: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    static CONDVAR: Condvar = Condvar::new();
    run_without_parallelism(|| {
        CONDVAR.notify_one();
        let [first, rest @ ..] = [1, 2, 3].map(|n| {
            spawn_and_wait_until_parked(move || {
                CONDVAR.wait(WOKEN.lock().unwrap()).unwrap().push(n)
            })
        });
        CONDVAR.notify_one();
        first.join().unwrap();
        assert_eq!(*WOKEN.lock().unwrap(), [1]);
        CONDVAR.notify_all();
        rest.into_iter().for_each(|waiter| waiter.join().unwrap());
        let mut woken = WOKEN.lock().unwrap();
        // OS threads that are woken together race for the lock.
        if get_task_mode() == greenstd::TaskMode::OsThread {
            woken.sort_unstable();
        }
        assert_eq!(*woken, [1, 2, 3]);
    });
}

#[test]
fn a_timeout_never_comes_early() {
    run_with_each_worker_count(|| {
        let (lock, condvar) = (Mutex::new(()), Condvar::new());
        run_concurrently(4, 2, |_| {
            for timeout in [Duration::ZERO, Duration::from_micros(500), ms(5)] {
                let start = Instant::now();
                let (_held, result) = condvar.wait_timeout(lock.lock().unwrap(), timeout).unwrap();
                assert!(result.timed_out() && start.elapsed() >= timeout);
            }
        });
    });
}

#[test]
fn a_waiter_that_has_timed_out_uses_up_no_notification() {
    static LOCK: Mutex<()> = Mutex::new(());
    static CONDVAR: Condvar = Condvar::new();
    run_without_parallelism(|| {
        let [short_wait, long_wait] = [ms(1), Duration::MAX].map(|timeout| {
            spawn_and_wait_until_parked(move || {
                CONDVAR.wait_timeout(LOCK.lock().unwrap(), timeout).unwrap().1
            })
        });
        assert!(short_wait.join().unwrap().timed_out());
        CONDVAR.notify_one();
        assert!(!long_wait.join().unwrap().timed_out());
    });
}

#[test]
fn notifications_do_not_extend_a_wait_for_a_condition() {
    static LOCK: Mutex<()> = Mutex::new(());
    static CONDVAR: Condvar = Condvar::new();
    run_without_parallelism(|| {
        let waiter = spawn_and_wait_until_parked(|| {
            CONDVAR.wait_timeout_while(LOCK.lock().unwrap(), ms(10), |()| true).unwrap().1
        });
        let start = Instant::now();
        while !waiter.is_finished() {
            assert!(start.elapsed() < TEST_TIMEOUT);
            CONDVAR.notify_all();
            thread::yield_now();
        }
        assert!(waiter.join().unwrap().timed_out());
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_waiter_learns_that_the_mutex_was_poisoned_meanwhile() {
    static LOCK: Mutex<()> = Mutex::new(());
    static CONDVAR: Condvar = Condvar::new();
    run_without_parallelism(|| {
        let waiter = spawn_and_wait_until_parked(|| CONDVAR.wait(LOCK.lock().unwrap()).is_err());
        spawn_and_wait_until_parked(|| {
            let _held = LOCK.lock().unwrap();
            CONDVAR.notify_one();
            panic!("expected");
        });
        assert!(waiter.join().unwrap());
    });
}

#[test]
fn a_barrier_keeps_tasks_and_threads_in_step_with_one_leader_a_round() {
    run_with_each_worker_count(|| {
        let (barrier, arrivals, leaders) = (Barrier::new(12), Mutex::new(0), Mutex::new(0));
        run_concurrently(10, 2, |_| {
            for round in 1..=50 {
                *arrivals.lock().unwrap() += 1;
                let is_leader = barrier.wait().is_leader();
                *leaders.lock().unwrap() += u32::from(is_leader);
                assert!((12 * round..12 * (round + 1)).contains(&*arrivals.lock().unwrap()));
            }
        });
        assert_eq!(leaders.into_inner().unwrap(), 50);
    });
}
