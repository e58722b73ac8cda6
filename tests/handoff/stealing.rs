//! Started tasks move to where there is a free worker, and to their wakers.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::sync::{Chan, mpsc};
use greenstd::{spawn, stats, thread};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Child, MULTI_WORKER_COUNT, ms, wait_for_count, wait_until_with_sleep};

/// Without extra threads, only stealing can move a task away from a busy worker.
fn make_child_without_handoff(worker_count: usize) -> Child {
    make_child(worker_count).env("GREENSTD_SPARE_WORKERS", "0")
}

#[test]
fn tasks_that_one_task_wakes_spread_over_all_workers() {
    static PARKED_COUNT: AtomicUsize = AtomicUsize::new(0);
    static RUNNING_COUNT: AtomicUsize = AtomicUsize::new(0);
    make_child_without_handoff(MULTI_WORKER_COUNT).run(|| {
        let start = Chan::<()>::new(0);
        let compute = |start: Chan<()>| {
            spawn(move || {
                PARKED_COUNT.fetch_add(1, SeqCst);
                start.recv();
                RUNNING_COUNT.fetch_add(1, SeqCst);
                spin_until(|| RUNNING_COUNT.load(SeqCst) == MULTI_WORKER_COUNT);
                get_os_thread_id()
            })
        };
        let tasks: Vec<_> =
            std::iter::repeat_n(start.clone(), MULTI_WORKER_COUNT).map(compute).collect();
        wait_for_count(MULTI_WORKER_COUNT, &PARKED_COUNT);
        run_in_task(move || start.close());
        assert_eq!(join_all(tasks).into_iter().collect::<HashSet<_>>().len(), MULTI_WORKER_COUNT);
    });
}

#[test]
fn tasks_that_yield_are_shared_with_an_idle_worker() {
    make_child_without_handoff(2).run(|| {
        let has_moved = Flag::new();
        let yield_until_one_moves = |has_moved: Flag| {
            let first_thread = get_os_thread_id();
            while !has_moved.is_set() {
                thread::yield_now();
                if get_os_thread_id() != first_thread {
                    has_moved.set();
                }
            }
        };
        // One worker is held until all of them have started on the other.
        let holder = Holders::start(1, Hold::Sleeping);
        let tasks: Vec<_> =
            (0..100).map(|_| spawn(has_moved.bind_closure(yield_until_one_moves))).collect();
        wait_until_with_sleep(thread::sleep, || stats().unstarted_tasks == 0);
        drop(holder);
        join_all(tasks);
        assert!(stats().stolen_tasks > 0);
    });
}

#[test]
fn two_tasks_that_wake_each_other_end_up_on_one_worker() {
    make_child_without_handoff(MULTI_WORKER_COUNT).run(|| {
        let ((ping, pinged), (pong, ponged)) = (mpsc::channel(), mpsc::channel());
        spawn(move || pinged.iter().for_each(|()| pong.send(get_os_thread_id()).unwrap()));
        run_in_task(move || {
            wait_until_with_sleep(thread::sleep, || {
                (0..100).all(|_| {
                    ping.send(()).unwrap();
                    ponged.recv().unwrap() == get_os_thread_id()
                })
            });
        });
    });
}

#[test]
fn a_timer_fires_after_its_task_has_moved() {
    run_in_each_configuration(|| {
        join_all((0..50).map(|_| {
            spawn(|| {
                let messages = Chan::new(1);
                // The first wait arms a timer and ends early. The second relies on that timer.
                let sender = messages.clone();
                spawn(move || sender.send(()));
                messages.recv_timeout(ms(30)).ok();
                std::thread::sleep(ms(2));
                let start = std::time::Instant::now();
                thread::sleep(ms(40));
                assert!(start.elapsed() >= ms(40));
            })
        }));
    });
}
