//! What a process costs when it has little or nothing to do.

use std::fs;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use greenstd::context::Context;
use greenstd::net::TcpListener;
use greenstd::sync::Chan;
use greenstd::{StallCause, spawn, stats, thread, time};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{
    ms, read_resident_memory, run_with_each_worker_count, skip_in_mode, wait_for_count, wait_until,
};

/// How often the runtime's threads have left a processor.
fn count_context_switches() -> u64 {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let statuses = threads.filter_map(|t| fs::read_to_string(t.ok()?.path().join("status")).ok());
    let ours: String = statuses.filter(|status| status.starts_with("Name:\tgreenstd-")).collect();
    let counts = ours.lines().filter_map(|line| line.split_once("ctxt_switches:"));
    counts.map(|(_, count)| count.trim().parse::<u64>().unwrap()).sum()
}

#[test]
fn an_idle_process_makes_no_periodic_wake_ups() {
    const HOUR: Duration = Duration::from_secs(3600);
    skip_in_mode!(OsThread, "there are no workers");
    run_with_each_worker_count(|| {
        // This leaves parked tasks of each sort, idle pool threads, and stacks to give back.
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        spawn(move || listener.accept());
        spawn(|| thread::sleep(HOUR));
        spawn(|| time::Ticker::new(HOUR).recv());
        let _context = Context::background().with_timeout(HOUR);
        let echo = Echo::start();
        let guards = stall_all_workers(StallCause::Syscall);
        thread::sleep(ms(20));
        drop(guards);
        (0..1000).for_each(|_| drop(spawn(thread::yield_now)));

        // The runtime's least frequent periodic job runs once a second.
        wait_until(|| {
            let before = count_context_switches();
            assert!(before > 0);
            (0..25).all(|_| {
                thread::sleep(ms(100));
                count_context_switches() == before
            })
        });

        // The monitor was asleep, and not gone.
        echo.assert_echoes();
        let count_detections = || stats().handoffs + stats().stalls;
        let earlier_count = count_detections();
        let _guard = stall_one_worker(StallCause::Syscall);
        wait_until(|| count_detections() > earlier_count);
    });
}

/// Checks that a burst's memory comes back while each worker runs `workload` without a pause.
fn assert_burst_is_returned(workload: fn()) {
    const TASKS: usize = 4000;
    const TOUCHED: usize = 64 << 10;
    static PARKED: AtomicUsize = AtomicUsize::new(0);

    skip_in_mode!(OsThread, "there are no workers");
    run_with_each_worker_count(|| {
        for _ in 0..stats().workers {
            spawn(move || {
                loop {
                    workload();
                }
            });
        }
        let before = read_resident_memory();
        let gate = Chan::<()>::new(0);
        for gate in vec![gate.clone(); TASKS] {
            spawn(move || {
                black_box(&mut [1u8; TOUCHED]);
                PARKED.fetch_add(1, SeqCst);
                gate.recv();
            });
        }
        wait_for_count(TASKS, &PARKED);
        assert!(read_resident_memory() > TASKS * TOUCHED);
        gate.close();
        wait_until(|| read_resident_memory() < before + TASKS * TOUCHED / 10);
    });
}

// The sanitizer's shadow of a stack stays resident.
#[cfg(not(greenstd_asan))]
#[test]
fn memory_goes_back_while_workers_never_sleep() {
    assert_burst_is_returned(thread::yield_now);
}

// The sanitizer's shadow of a stack stays resident.
#[cfg(not(greenstd_asan))]
#[test]
fn memory_goes_back_while_tasks_keep_coming() {
    assert_burst_is_returned(|| {
        let tasks = [(); 10].map(|()| spawn(thread::yield_now));
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn every_stack_is_unmapped_once_no_task_is_left() {
    skip_in_mode!(OsThread, "there is no stack arena");
    run_with_each_worker_count(|| {
        run_in_task(|| (0..2000).for_each(|_| drop(spawn(|| thread::sleep(ms(20))))));
        assert!(stats().stacks > 0);
        wait_until(|| stats().stacks == 0);
    });
}
