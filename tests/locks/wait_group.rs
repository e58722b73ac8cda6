use greenstd::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use greenstd::sync::{Arc, WaitGroup};
use greenstd::thread;

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{Child, catch_panic_message, run_with_each_worker_count, skip_in_mode};

#[test]
fn every_waiter_returns_after_the_last_task_and_its_children() {
    static FINISHED: AtomicUsize = AtomicUsize::new(0);
    run_with_each_worker_count(|| {
        let group = WaitGroup::new();
        for round in 1..=5 {
            for _ in 0..200 {
                let parent = group.clone();
                group.spawn(move || {
                    thread::yield_now();
                    parent.spawn(|| _ = FINISHED.fetch_add(1, Relaxed));
                });
            }
            run_concurrently(3, 2, |_| {
                group.wait();
                assert_eq!(FINISHED.load(Relaxed), 200 * round);
            });
        }
    });
}

#[test]
fn a_waiter_returns_at_zero_even_if_the_count_rises_again_at_once() {
    run_without_parallelism(|| {
        let group = WaitGroup::new();
        group.add(2);
        let clone = group.clone();
        let waiter = spawn_and_wait_until_parked(move || clone.wait());
        group.done();
        thread::yield_now();
        assert!(!waiter.is_finished());
        group.done();
        group.add(1);
        waiter.join().unwrap();
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_task_is_counted_until_its_captures_are_dropped_even_if_it_panics() {
    run_with_each_worker_count(|| {
        let (group, shared) = (WaitGroup::new(), Arc::new(()));
        for panics in [false, true] {
            let capture = Arc::clone(&shared);
            group.spawn(move || assert!(!panics, "{capture:?}"));
        }
        group.wait();
        assert_eq!(Arc::strong_count(&shared), 1);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_count_out_of_range_panics_and_leaves_the_group_usable() {
    run_without_parallelism(|| {
        let group = WaitGroup::new();
        assert!(catch_panic_message(|| group.done()).contains("WaitGroup::done"));
        group.add(1);
        assert!(catch_panic_message(|| group.add(usize::MAX)).contains("WaitGroup::add"));
        assert_eq!(format!("{group:?}"), "WaitGroup { count: 1 }");
        group.done();
        group.wait();
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_task_that_cannot_start_is_not_counted() {
    Child::new().env("GREENSTD_WORKERS", "many").run(|| {
        let group = WaitGroup::new();
        assert!(catch_panic_message(|| group.spawn(|| ())).contains("GREENSTD_WORKERS"));
        group.wait();
    });
}

#[test]
fn a_task_has_the_runtime_stack_size_and_the_spawn_site_of_its_caller() {
    skip_in_mode!(OsThread, "std's overflow report names neither");
    fn recurse(depth: u64) -> u64 {
        let frame = std::hint::black_box([depth; 64]);
        if depth == u64::MAX { 0 } else { recurse(depth + 1) + frame[63] }
    }

    Child::new().env("GREENSTD_STACK_SIZE", "96k").inspect(
        || {
            let group = WaitGroup::new();
            group.spawn(|| _ = recurse(0));
            group.wait();
        },
        |outcome| outcome.assert_stderr_has(&[file!(), "96 KiB"]),
    );
}
