//! Workloads on `time::after_func`. `go/workloads/timers.go` implements them too.

use std::process;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use greenstd::sync::WaitGroup;
use greenstd::thread;
use greenstd::time::{self, Timer};
use kit::{Args, Window, os, work};

/// The delay of the first pending timer. Each further one is due 1 ms later.
const PENDING_DELAY: Duration = Duration::from_secs(3600);
/// The delay of a timer that is stopped at once, as a request's timeout is.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for a runtime to finish any set-up that it defers, before memory is read.
const SETUP_DELAY: Duration = Duration::from_millis(100);
/// The minimum time from the creation of the first timer to the deadline that all of them share.
const MIN_FIRE_DELAY_MS: u64 = 500;

/// Reports the memory of each of `--tasks` pending timers as `bytes`, and the time to create and
/// stop one more as `ns`.
pub fn stop_timers(args: &Args) -> ! {
    let initial_memory = os::get_memory_usage(process::id());
    let start_pending = |index| start_timer(PENDING_DELAY + Duration::from_millis(index), index);
    let pending: Vec<_> = (0..args.tasks as u64).map(start_pending).collect();
    thread::sleep(SETUP_DELAY);
    let used_memory = os::get_memory_usage(process::id()) - initial_memory;
    kit::print_figure("bytes", used_memory / args.tasks as f64);

    let window = Window::new(args.ms, 1);
    let mut counter = window.create_counter(0);
    while counter.advance() {
        stop_timer(&start_timer(REQUEST_TIMEOUT, counter.completed_count()));
    }
    pending.iter().for_each(stop_timer);
    window.report(1)
}

fn start_timer(delay: Duration, index: u64) -> Timer {
    time::after_func(delay, move || panic!("timer {index} fired before it was stopped"))
}

fn stop_timer(timer: &Timer) {
    assert!(timer.stop(), "stop() returned false for a pending timer");
}

/// Reports the time from the common deadline of `--tasks` timers until all their functions have
/// run, divided by their number.
pub fn fire_timers(args: &Args) -> ! {
    static INDEX_SUM: AtomicU64 = AtomicU64::new(0);

    let group = on_greenstd::leak(WaitGroup::new());
    group.add(args.tasks);
    let deadline = Instant::now() + Duration::from_millis(args.ms.max(MIN_FIRE_DELAY_MS));
    for index in 0..args.tasks as u64 {
        time::after_func(deadline.saturating_duration_since(Instant::now()), move || {
            assert!(Instant::now() >= deadline, "timer {index} fired before its deadline");
            INDEX_SUM.fetch_add(index, Relaxed);
            group.done();
        });
    }
    group.wait();
    let elapsed = deadline.elapsed();
    assert_eq!(INDEX_SUM.load(Relaxed), work::sum_below(args.tasks as u64));
    kit::report(&[("ns", elapsed.as_nanos() as f64 / args.tasks as f64)])
}
