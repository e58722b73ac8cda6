//! `blocking` moves a call off the worker.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};

use greenstd::{blocking, spawn, thread};

use crate::support::tasks::*;
use crate::support::{ms, run_with_each_worker_count, skip_in_mode};

#[test]
fn the_closure_may_borrow_and_its_result_comes_back() {
    run_in_task_and_thread(|| {
        let (mut words, extra) = (vec!["one"], String::from("two"));
        let first = blocking(|| {
            words.push(&extra);
            words[0]
        });
        assert_eq!((first, words), ("one", vec!["one", "two"]));
    });
}

#[test]
fn only_the_caller_waits() {
    skip_in_mode!(OsThread, "a blocking call does not use the pool");
    run_isolated_in_task(|| {
        let (sender, receiver) = mpsc::channel();
        let caller =
            spawn_and_wait_until_parked(|| blocking(move || (receiver.recv(), get_os_thread_id())));
        thread::sleep(ms(2));
        sender.send(8).unwrap();
        let (received, thread) = caller.join().unwrap();
        assert_eq!(received, Ok(8));
        assert_ne!(thread, get_os_thread_id());
    });
}

#[test]
fn calls_that_wait_for_each_other_all_get_a_thread() {
    const CALLS: usize = 64;
    run_with_each_worker_count(|| {
        let barrier = Arc::new(Barrier::new(CALLS));
        let tasks = [(); CALLS].map(|()| {
            let barrier = barrier.clone();
            spawn(move || blocking(|| barrier.wait().is_leader()))
        });
        let leaders = tasks.map(|task| usize::from(task.join().unwrap()));
        assert_eq!(leaders.iter().sum::<usize>(), 1);
    });
}

#[test]
fn calls_beyond_the_pool_size_are_queued() {
    const CALLS: usize = 600;
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static BLOCKER: std::sync::RwLock<()> = std::sync::RwLock::new(());
    skip_in_mode!(OsThread, "a blocking call does not use the pool");
    let call = || {
        RUNNING.fetch_add(1, SeqCst);
        drop(BLOCKER.read());
    };
    run_with_each_worker_count(|| {
        greenstd::Config::new().spare_workers(CALLS / 3).install().unwrap();
        let shut = BLOCKER.write().unwrap();
        let start = move |_| spawn_and_wait_until_parked(move || blocking(call));
        let tasks: Vec<_> = run_in_task(move || (0..CALLS).map(start).collect());
        thread::sleep(ms(50));
        assert!(RUNNING.load(SeqCst) <= CALLS / 3, "the pool has no bound");
        drop(shut);
        tasks.into_iter().for_each(|task| task.join().unwrap());
        assert_eq!(RUNNING.load(SeqCst), CALLS);
    });
}

#[test]
fn calls_in_a_row_share_a_few_threads() {
    run_isolated_in_task(|| {
        let threads: std::collections::HashSet<_> =
            (0..500).map(|_| blocking(get_os_thread_id)).collect();
        assert!(threads.len() < 50, "{} threads", threads.len());
    });
}

#[test]
fn the_closure_can_use_the_runtime_itself() {
    run_in_task_and_thread(|| {
        let nested = blocking(|| blocking(|| spawn(|| blocking(|| 6)).join().unwrap()));
        assert_eq!(nested, 6);
    });
}

#[test]
fn infrequent_calls_let_the_threads_of_a_burst_exit() {
    const BURST: usize = 32;
    skip_in_mode!(OsThread, "a blocking call does not use the pool");
    crate::support::run_with_workers(1, || {
        let all_running = Arc::new(Barrier::new(BURST));
        let call = |all: Arc<Barrier>| spawn(move || _ = blocking(|| all.wait()));
        let burst: Vec<_> = std::iter::repeat_n(all_running, BURST).map(call).collect();
        burst.into_iter().for_each(|task| task.join().unwrap());
        assert!(greenstd::stats().spare_workers >= BURST);
        crate::support::wait_until(|| {
            run_in_task(|| blocking(|| ()));
            greenstd::stats().spare_workers < BURST / 2
        });
    });
}
