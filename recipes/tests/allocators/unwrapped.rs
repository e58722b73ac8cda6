//! What holds for an allocator with per-thread caches that is not in `PerWorker`.

use std::fs;

use greenstd::thread;

use crate::parked_tasks::spawn_parked_tasks;
use crate::support::tasks::run_in_task;
use crate::support::{Child, ms, skip_in_mode, wait_until};

fn count_reports(stderr: &str) -> usize {
    stderr.matches("wrap it in greenstd::alloc::PerWorker").count()
}

#[test]
fn the_allocator_is_reported_once_past_a_thousand_tasks() {
    skip_in_mode!(OsThread, "PerWorker makes no difference");
    // A child's standard error is a regular file.
    let count_own_reports = || count_reports(&fs::read_to_string("/proc/self/fd/2").unwrap());
    let keep_monitor_sampling = || run_in_task(|| (0..100).for_each(|_| thread::sleep(ms(1))));
    Child::new().workers(2).inspect(
        || {
            spawn_parked_tasks(900);
            keep_monitor_sampling();
            assert_eq!(count_own_reports(), 0);
            spawn_parked_tasks(200);
            wait_until(|| count_own_reports() > 0);
            spawn_parked_tasks(100);
            keep_monitor_sampling();
        },
        |outcome| {
            assert!(outcome.succeeded());
            assert_eq!(count_reports(&outcome.stderr), 1);
        },
    );
}
