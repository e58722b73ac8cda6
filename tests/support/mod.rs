//! The harness that every test binary shares.
//!
//! The runtime is global to a process, so a test runs its body in a [`Child`]: a fresh copy of
//! the test binary, with its own environment and a timeout. The body starts on a non-worker thread.
//!
//! ```text
//! #[path = "../support/mod.rs"]
//! mod support;
//!
//! #[test]
//! fn a_task_returns_its_value() {
//!     support::run_with_each_worker_count(|| {
//!         assert_eq!(greenstd::spawn(|| 7).join().unwrap(), 7);
//!     });
//! }
//! ```
//!
//! `GREENSTD_TEST_RUNNER` names a command to start each child with, such as `qemu-aarch64`.
//!
//! The suite runs in every task mode. A test that one cannot meet starts with `skip_in_mode!`.

#![allow(dead_code, unused_imports, unused_macros, reason = "each binary uses a part")]

mod child;
mod fork;
mod io_helpers;
mod mode;
mod panics;
mod process;
#[cfg(target_os = "linux")]
pub mod sandbox;
pub mod signal_mask;
pub mod sockets;
pub mod tasks;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub use child::{Child, Outcome, is_child, make_current_test_command};
pub use fork::run_in_forked_child;
pub use io_helpers::{
    TempDir, error_kind, make_test_bytes, replace_stdin, replace_stdin_with_pipe,
    run_isolated_in_task_and_thread,
};
pub use mode::get_task_mode;
pub(crate) use mode::skip_in_mode;
pub use panics::{catch_panic_message, panic_message};
pub use process::{
    count_open_descriptors, count_open_sockets, raise_descriptor_limit, read_cpu_time,
    set_descriptor_limit, set_soft_limit,
};
#[cfg(target_os = "linux")]
pub use process::{read_proc_status, read_resident_memory};

/// The worker count of a multi-worker run.
pub const MULTI_WORKER_COUNT: usize = 4;

/// The timeout for an event that is expected immediately. It allows for a loaded machine.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Runs `body` in a child with one worker, then in one with [`MULTI_WORKER_COUNT`].
pub fn run_with_each_worker_count(body: impl Fn()) {
    run_with_workers(1, &body);
    run_with_workers(MULTI_WORKER_COUNT, &body);
}

/// Runs `body` in a child with `worker_count` workers.
pub fn run_with_workers(worker_count: usize, body: impl FnOnce()) {
    Child::new().workers(worker_count).run(body);
}

/// The number of workers that this child was given.
pub fn get_worker_count() -> usize {
    let count = std::env::var("GREENSTD_WORKERS").expect("a child with a worker count");
    count.parse().expect("a number of workers")
}

/// Shorthand for a duration in milliseconds.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Waits until `condition` holds, and panics after [`TEST_TIMEOUT`].
///
/// This sleeps the OS thread, so it is for non-worker threads. A task uses
/// [`wait_until_with_sleep`].
#[track_caller]
pub fn wait_until(condition: impl FnMut() -> bool) {
    wait_until_with_sleep(std::thread::sleep, condition);
}

/// Like [`wait_until`], and calls `sleep` between evaluations of `condition`.
#[track_caller]
pub fn wait_until_with_sleep(sleep: fn(Duration), mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < TEST_TIMEOUT, "still false after {TEST_TIMEOUT:?}");
        sleep(ms(1));
    }
}

/// Sleeps the OS thread until `count` is `total`, and panics once `count` is unchanged for
/// [`TEST_TIMEOUT`]. This is for jobs whose duration depends on the machine.
#[track_caller]
pub fn wait_for_count(total: usize, count: &AtomicUsize) {
    let mut seen = 0;
    while seen != total {
        wait_until(|| count.load(SeqCst) != seen);
        seen = count.load(SeqCst);
    }
}

/// Checks that `wait(time)` never ends early, and is not rounded up to a millisecond.
///
/// Load can make any one wait late, but rounding makes them all late. So one prompt wait is proof.
#[track_caller]
pub fn assert_submillisecond_resolution(time: Duration, wait: impl Fn(Duration)) {
    let timed = |_| {
        let start = Instant::now();
        wait(time);
        start.elapsed()
    };
    wait_until(|| {
        let shortest = (0..20).map(timed).min().unwrap();
        assert!(shortest >= time, "a wait of {time:?} took {shortest:?}");
        shortest < ms(1)
    });
}
