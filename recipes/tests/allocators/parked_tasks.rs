//! The workload of the allocator tests. A binary has one global allocator, so each has its own.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::thread;

use crate::support::wait_for_count;

/// Adds `task_count` tasks that allocate and then park for good, and returns once all have started.
pub fn spawn_parked_tasks(task_count: usize) {
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);

    let expected_count = STARTED_COUNT.load(SeqCst) + task_count;
    for _ in 0..task_count {
        greenstd::spawn(|| {
            // Several size classes, since an allocator has a cache for each.
            for size in [16, 200, 1000, 4000] {
                drop(black_box(vec![1_u8; size]));
            }
            let _retained = black_box(vec![1_u8; 64]);
            STARTED_COUNT.fetch_add(1, SeqCst);
            loop {
                thread::park();
            }
        });
    }
    wait_for_count(expected_count, &STARTED_COUNT);
}
