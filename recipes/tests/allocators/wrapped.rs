//! What holds for an allocator in `PerWorker`.

use greenstd::thread;

use crate::parked_tasks::spawn_parked_tasks;
use crate::support::tasks::run_in_task;
use crate::support::{Child, MULTI_WORKER_COUNT, ms, read_resident_memory, skip_in_mode};

const TASK_COUNT: usize = 20_000;

#[test]
fn a_parked_task_that_has_allocated_takes_under_16_kib() {
    skip_in_mode!(OsThread, "it has tens of thousands of tasks");
    // The stack size of a release build. The larger one of a debug build takes more page tables.
    Child::new().workers(MULTI_WORKER_COUNT).env("GREENSTD_STACK_SIZE", "256k").inspect(
        || {
            // This creates the allocator's caches for the workers.
            spawn_parked_tasks(100);
            let initial_bytes = read_resident_memory();
            spawn_parked_tasks(TASK_COUNT);
            let bytes_per_task = (read_resident_memory() - initial_bytes) / TASK_COUNT;
            println!("{bytes_per_task} bytes per task");
            assert!(bytes_per_task < 16 << 10);
            // The monitor checks the allocator at its next sample, if it has not yet.
            run_in_task(|| (0..100).for_each(|_| thread::sleep(ms(1))));
        },
        |outcome| {
            assert!(outcome.succeeded());
            assert_eq!(outcome.stderr, "");
        },
    );
}
