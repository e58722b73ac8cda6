//! A shared library with its own copy of greenstd, which `glibc/cdylib.rs` loads.
//!
//! This is the root of the package in `plugin/`, and not a module of the test binary.

use std::cell::Cell;
use std::sync::{Arc, mpsc};

use greenstd::sync::Barrier;
use greenstd::{TaskMode, thread};

thread_local!(static VALUE: Cell<usize> = const { Cell::new(usize::MAX) });

/// Starts the runtime, and returns whether its mode is `Isolated`.
#[unsafe(no_mangle)]
pub extern "C" fn is_isolated_mode() -> bool {
    greenstd::stats().task_mode == TaskMode::Isolated
}

/// Runs `task_count` tasks that each set a thread-local, park, and call `callback`. Returns the
/// number of them that started with the initial value, and still had their own at the end.
#[unsafe(no_mangle)]
pub extern "C" fn run_tasks(task_count: usize, callback: extern "C" fn()) -> usize {
    let barrier = Arc::new(Barrier::new(task_count));
    let start_task = |index| {
        let barrier = barrier.clone();
        thread::spawn(move || {
            let initial_value = VALUE.replace(index);
            barrier.wait();
            callback();
            (initial_value, VALUE.get()) == (usize::MAX, index)
        })
    };
    let tasks: Vec<_> = (0..task_count).map(start_task).collect();
    tasks.into_iter().map(|task| usize::from(task.join().unwrap())).sum()
}

/// Starts a task that calls `is_done` until it returns true. The task never parks.
#[unsafe(no_mangle)]
pub extern "C" fn start_spinning_task(is_done: extern "C" fn() -> bool) {
    let (sender, has_started) = mpsc::channel();
    greenstd::spawn(move || {
        sender.send(()).unwrap();
        while !is_done() {
            std::thread::yield_now();
        }
    });
    has_started.recv().unwrap();
}
