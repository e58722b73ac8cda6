//! The counters follow what the program does.

use greenstd::sync::Chan;
use greenstd::{Config, Netpoll, StallCause, TaskMode, blocking, spawn, stats};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{
    Child, get_task_mode, get_worker_count, run_with_each_worker_count, run_with_workers,
    skip_in_mode, wait_until,
};

fn get_expected_worker_count() -> usize {
    if get_task_mode() == TaskMode::OsThread { 0 } else { get_worker_count() }
}

#[test]
fn a_fresh_runtime_has_workers_and_nothing_else() {
    Child::new().workers(3).env_remove("GREENSTD_NETPOLL").run(|| {
        let mut expected = greenstd::Stats::default();
        (expected.workers, expected.netpoll) = (get_expected_worker_count(), Netpoll::Epoll);
        expected.os_threads = expected.workers;
        // These two depend on the platform.
        expected.task_mode = get_task_mode();
        expected.task_mode_fallback = stats().task_mode_fallback;
        assert_eq!(stats(), expected);
    });
}

#[test]
fn tasks_are_counted_from_spawn_to_end() {
    run_with_each_worker_count(|| {
        let gate = Chan::<()>::new(0);
        for gate in vec![gate.clone(); 500] {
            spawn(move || gate.recv());
        }
        wait_until(|| (stats().tasks, stats().unstarted_tasks) == (500, 0));
        assert_eq!((stats().workers, stats().finished_tasks), (get_expected_worker_count(), 0));
        match get_task_mode() {
            TaskMode::OsThread => assert_eq!(stats().stacks, 0),
            _ => assert!(stats().stacks >= 500),
        }

        gate.close();
        wait_until(|| (stats().tasks, stats().finished_tasks) == (0, 500));
    });
}

#[test]
fn a_stall_is_counted_while_it_lasts_and_afterwards() {
    skip_in_mode!(OsThread, "there are no workers");
    run_with_workers(1, || {
        Config::new().spare_workers(0).install().unwrap();
        let guard = stall_one_worker(StallCause::Syscall);
        wait_until(|| (stats().stalled_workers, stats().stalls) == (1, 1));
        drop(guard);
        wait_until(|| stats().stalled_workers == 0);
        assert_eq!(stats().stalls, 1);
    });
}

#[test]
fn a_handoff_and_its_thread_are_counted() {
    skip_in_mode!(OsThread, "there are no workers");
    skip_in_mode!(SharedThreadLocals, "there is no handoff");
    run_with_workers(1, || {
        let _guard = stall_one_worker(StallCause::Syscall);
        wait_until(|| stats().handoffs > 0);
        let stats = stats();
        assert!(stats.spare_workers > 0);
        assert_eq!((stats.os_threads, stats.stalled_workers), (1 + stats.spare_workers, 0));
    });
}

#[test]
fn stolen_tasks_are_counted() {
    skip_in_mode!(OsThread, "there are no workers");
    run_with_workers(2, || {
        Config::new().spare_workers(0).install().unwrap();
        wait_until(|| {
            run_in_task(|| {
                // Even if tasks go to each worker in turn, one of these is queued behind this task.
                let flags = [Flag::new(), Flag::new()];
                flags.iter().for_each(|has_run| drop(spawn(has_run.set_before(|| ()))));
                spin_until(|| flags.iter().all(Flag::is_set));
            });
            stats().stolen_tasks > 0
        });
    });
}

#[test]
fn calls_beyond_the_blocking_pool_are_counted_as_queued() {
    static BLOCKER: std::sync::RwLock<()> = std::sync::RwLock::new(());
    skip_in_mode!(OsThread, "a blocking call does not use the pool");
    run_with_workers(1, || {
        Config::new().spare_workers(512).install().unwrap();
        let shut = BLOCKER.write().unwrap();
        for _ in 0..520 {
            spawn(|| blocking(|| drop(BLOCKER.read())));
        }
        wait_until(|| (stats().blocking_threads, stats().blocking_queue) == (512, 8));
        drop(shut);
        wait_until(|| (stats().tasks, stats().blocking_queue) == (0, 0));
    });
}
