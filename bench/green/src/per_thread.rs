//! Crates whose cost grows with the number of threads that use them. To them, a task is a thread.
//!
//! Each workload starts `--tasks` tasks that use the crate once and park. It reports the time that
//! this took for each task as `start`, and the time of an operation in one more task as `ns`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use arc_swap::ArcSwap;
use greenstd::{thread, with_pooled_thread_locals};
use kit::{Args, Window};

/// crossbeam-epoch scans its list of threads on every 128th `pin`, so an iteration has as many.
const PINS_PER_ITERATION: usize = 128;

pub fn load_arc_swap(args: &'static Args) -> ! {
    let shared = create_arc_swap();
    let load = move || assert_eq!(**shared.load(), 0);
    start_tasks(args, load);
    Window::repeat(args.ms, 1, |_| call_crate(args, load))
}

pub fn store_arc_swap(args: &'static Args) -> ! {
    let shared = create_arc_swap();
    start_tasks(args, move || assert_eq!(**shared.load(), 0));
    // A store is a swap that drops the previous value.
    Window::repeat(args.ms, 1, |iteration| {
        call_crate(args, || assert_eq!(*shared.swap(Arc::new(iteration + 1)), iteration))
    })
}

pub fn pin_epoch(args: &'static Args) -> ! {
    let pin = || {
        let _guard = crossbeam_epoch::pin();
        assert!(crossbeam_epoch::is_pinned());
    };
    start_tasks(args, pin);
    Window::repeat(args.ms, PINS_PER_ITERATION, |_| {
        (0..PINS_PER_ITERATION).for_each(|_| call_crate(args, pin))
    })
}

fn create_arc_swap() -> &'static ArcSwap<u64> {
    Box::leak(Box::new(ArcSwap::from_pointee(0)))
}

#[inline]
fn call_crate(args: &Args, operation: impl FnOnce() + Send) {
    if args.pooled { with_pooled_thread_locals(operation) } else { operation() }
}

/// Returns once `--tasks` tasks have called `first_use`, and prints the time for each.
fn start_tasks(args: &'static Args, first_use: impl FnOnce() + Copy + Send + 'static) {
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);

    let start = Instant::now();
    for _ in 0..args.tasks {
        greenstd::spawn(move || {
            call_crate(args, first_use);
            STARTED_COUNT.fetch_add(1, Relaxed);
            loop {
                thread::park();
            }
        });
    }
    while STARTED_COUNT.load(Relaxed) < args.tasks {
        thread::yield_now();
    }
    kit::print_figure("start", start.elapsed().as_nanos() as f64 / args.tasks as f64);
}
