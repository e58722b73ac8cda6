//! Runs one test body in tasks and threads at once.

use greenstd::thread;

/// Runs `body` in `task_count` tasks and `thread_count` OS threads at once, and gives each its index.
pub fn run_concurrently(task_count: usize, thread_count: usize, body: impl Fn(usize) + Sync) {
    let body = &body;
    std::thread::scope(|scope| {
        for index in task_count..task_count + thread_count {
            scope.spawn(move || body(index));
        }
        thread::scope(|scope| {
            for index in 0..task_count {
                scope.spawn(move || body(index));
            }
        });
    });
}
