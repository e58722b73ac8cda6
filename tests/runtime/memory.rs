//! What tasks cost in memory, and that it comes back.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use greenstd::sync::{Chan, mpsc};
use greenstd::{spawn, thread};

use crate::stacks::descend;
use crate::support::tasks::*;
use crate::support::{
    Child, MULTI_WORKER_COUNT, read_resident_memory, run_with_each_worker_count, skip_in_mode,
    wait_for_count, wait_until, wait_until_with_sleep,
};

static PARKED: AtomicUsize = AtomicUsize::new(0);

#[test]
fn a_parked_task_costs_a_page_of_stack_its_tcb_and_little_else() {
    skip_in_mode!(OsThread, "there is no stack arena");
    // This many also fit where each guard takes a mapping.
    const TASKS: usize = 30_000;
    /// With 4 KiB pages, this makes 9,728 bytes in an optimized build.
    const TCB_BUDGET: usize = 4608;
    // SAFETY: `sysconf` has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // The frames of a debug build reach into a second page.
    let budget = 1024 + if cfg!(debug_assertions) { 2 } else { 1 } * page;

    for workers in [1, MULTI_WORKER_COUNT] {
        let child = Child::new().env("GREENSTD_STACK_SIZE", "256k");
        child.workers(workers).run(|| {
            run_in_task(|| ());
            let has_tcb = greenstd::stats().task_mode == greenstd::TaskMode::Isolated;
            let budget = budget + if has_tcb { TCB_BUDGET } else { 0 };
            let before = read_resident_memory();
            for _ in 0..TASKS {
                spawn(|| {
                    PARKED.fetch_add(1, SeqCst);
                    thread::sleep(Duration::from_secs(3600));
                });
            }
            wait_for_count(TASKS, &PARKED);
            let each = (read_resident_memory() - before) / TASKS;
            assert!(each <= budget, "{each} bytes each");
        });
    }
}

#[test]
fn memory_goes_back_to_the_system_after_a_burst() {
    const TASKS: usize = 10_000;
    const TOUCHED: usize = 200 << 10;
    skip_in_mode!(OsThread, "there is no stack arena");
    run_with_each_worker_count(|| {
        run_in_task(|| ());
        let before = read_resident_memory();
        // Each task waits for the one before it, so all are alive at once.
        let (release, released) = mpsc::channel();
        let mut last = spawn(move || released.recv().unwrap());
        for n in 0..TASKS {
            let wait = move || {
                PARKED.fetch_add(1, SeqCst);
                last.join().unwrap();
            };
            last = spawn(move || descend(TOUCHED, wait));
            // A few remaining tasks must not keep the pages of adjacent stacks resident.
            if n % 500 == 0 {
                spawn(|| thread::sleep(Duration::MAX));
            }
        }
        wait_for_count(TASKS, &PARKED);
        assert!(read_resident_memory() > TASKS * TOUCHED);

        release.send(()).unwrap();
        last.join().unwrap();
        wait_until(|| read_resident_memory() < before + TASKS * TOUCHED / 50);
    });
}

#[test]
fn an_idle_task_releases_the_stack_pages_of_an_earlier_task() {
    const TASK_COUNT: usize = 1000;
    const TOUCHED: usize = 128 << 10;
    skip_in_mode!(OsThread, "there is no stack arena");
    run_isolated_in_task(|| {
        let (before, release) = (read_resident_memory(), Chan::<()>::new(0));
        let start_idle_task = |index: usize| {
            spawn(|| descend(TOUCHED, || ())).join().unwrap();
            let release = release.clone();
            spawn(move || {
                let values = black_box([index; 200]);
                release.recv();
                *black_box(&values) == [index; 200]
            })
        };
        let tasks: Vec<_> = (0..TASK_COUNT).map(start_idle_task).collect();
        let limit = before + TASK_COUNT * TOUCHED / 3;
        wait_until_with_sleep(thread::sleep, || read_resident_memory() < limit);
        release.close();
        assert!(tasks.into_iter().all(|task| task.join().unwrap()));
    });
}

#[test]
fn tasks_that_come_and_go_leave_nothing_behind() {
    skip_in_mode!(OsThread, "there is no stack arena");
    run_isolated_in_task(|| {
        let churn = |batches| {
            for _ in 0..batches {
                let tasks = [(); 100].map(|()| spawn(thread::yield_now));
                tasks.into_iter().for_each(|task| task.join().unwrap());
            }
            read_resident_memory()
        };
        let (warm, later) = (churn(100), churn(1000));
        assert!(later < warm + (4 << 20), "from {warm} to {later} bytes");
    });
}
