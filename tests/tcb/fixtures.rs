//! Selects the task mode of a child process, and runs tasks that are all alive at once.

use std::collections::HashSet;
use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, mpsc};

use greenstd::sync::Barrier;

use crate::support::{Child, MULTI_WORKER_COUNT, TEST_TIMEOUT};

/// Whether this target has `TaskMode::Isolated`.
pub const SUPPORTS_TCBS: bool = cfg!(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(target_feature = "crt-static"),
));

pub const TASK_MODE_VARIABLE: &str = "GREENSTD_TASK_MODE";
pub const WORKER_COUNTS: [usize; 2] = [1, MULTI_WORKER_COUNT];
pub const TASK_COUNT: usize = 100;

/// A child that inherits the task mode, unless that would be `SharedThreadLocals`.
pub fn make_sound_mode_child() -> Child {
    let is_mode_set = std::env::var_os(TASK_MODE_VARIABLE).is_some_and(|mode| !mode.is_empty());
    if cfg!(greenstd_shared) && !is_mode_set {
        Child::new().env(TASK_MODE_VARIABLE, "isolated")
    } else {
        Child::new()
    }
}

/// Runs `body` on a non-worker thread in `Isolated` or `OsThread` mode, with each worker count.
pub fn run_in_sound_mode(body: impl Fn()) {
    for worker_count in WORKER_COUNTS {
        make_sound_mode_child().workers(worker_count).run(|| {
            body();
            // After a failed start-up check, `body` would pass without any TCB.
            let fallback = greenstd::stats().task_mode_fallback;
            assert!(fallback.is_none() || !SUPPORTS_TCBS, "tasks were OS threads: {fallback:?}");
        });
    }
}

/// Runs `body` in `task_count` tasks from `greenstd::spawn`, and returns their results in any order.
///
/// `body` gets the task's index and a barrier of all the tasks. The caller is a non-worker thread.
/// The first panic resumes in it, since the other tasks would wait at the barrier indefinitely.
pub fn run_concurrent_tasks<T: Send + 'static>(
    task_count: usize,
    body: impl Fn(usize, &Barrier) -> T + Send + Sync + 'static,
) -> Vec<T> {
    let shared = Arc::new((body, Barrier::new(task_count)));
    let (sender, results) = mpsc::channel();
    for index in 0..task_count {
        let (shared, sender) = (shared.clone(), sender.clone());
        greenstd::spawn(move || {
            let (body, barrier) = &*shared;
            let _ = sender.send(catch_unwind(AssertUnwindSafe(|| body(index, barrier))));
        });
    }
    let receive_result = |_| {
        let result = results.recv_timeout(TEST_TIMEOUT).expect("no task ended within TEST_TIMEOUT");
        result.unwrap_or_else(|panic| resume_unwind(panic))
    };
    (0..task_count).map(receive_result).collect()
}

pub fn count_distinct<T: Eq + Hash>(values: impl IntoIterator<Item = T>) -> usize {
    values.into_iter().collect::<HashSet<_>>().len()
}

/// Identifies the current thread-local storage among those that are alive.
pub fn get_tls_address() -> usize {
    thread_local!(static MARKER: std::cell::Cell<u8> = const { std::cell::Cell::new(0) });
    MARKER.with(|marker| marker.as_ptr().addr())
}

/// Calls its closure when it is dropped.
pub struct OnDrop<F: FnMut()>(pub F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
