//! Go's `go` statement.

use crate::thread::{Builder, JoinHandle, expect_spawned};

/// Starts a task: Go's `go`. Dropping the handle lets the task run on.
///
/// The task behaves as a thread: it may block, compute, and hold an `Rc` or a std lock across a wait.
/// Its stack is 256 KiB (1 MiB in debug builds) unless [`Config`](crate::Config) says otherwise, and
/// uses memory only as it is touched. A panic ends the task alone, and comes back through
/// [`JoinHandle::join`].
///
/// No other live task shares its `thread_local!` values. As in a thread pool, they may be those that
/// a finished task left, and their destructors may run after the join.
/// [`thread::spawn`](crate::thread::spawn) gives new ones.
/// [`Config::share_thread_locals`](crate::Config::share_thread_locals) has stricter rules.
///
/// ```
/// let task = greenstd::spawn(|| 6 * 7);
/// assert_eq!(task.join().unwrap(), 42);
/// ```
///
/// The task may outlive its caller, so it cannot borrow. [`thread::scope`](crate::thread::scope)
/// allows that.
///
/// ```compile_fail,E0373
/// let name = String::from("local");
/// greenstd::spawn(|| name.len());
/// ```
///
/// It runs in parallel with its caller, so neither what it takes nor what it returns can be an `Rc`.
///
/// ```compile_fail,E0277
/// let count = std::rc::Rc::new(1);
/// greenstd::spawn(move || *count);
/// ```
///
/// ```compile_fail,E0277
/// greenstd::spawn(|| std::rc::Rc::new(1));
/// ```
///
/// # Panics
///
/// If the task cannot be started. [`Builder::spawn`] returns the error instead.
#[inline]
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    expect_spawned(Builder::for_task().spawn(f))
}
