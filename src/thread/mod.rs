//! [`std::thread`] for tasks.
//!
//! What this module spawns is a task, with the stack size and the new thread-locals that std would
//! give a thread. Every function also works on a plain thread.
//!
//! ```
//! use greenstd::thread;
//!
//! let squares: Vec<_> = (0..10_000u64).map(|n| thread::spawn(move || n * n)).collect();
//! let sum: u64 = squares.into_iter().map(|task| task.join().unwrap()).sum();
//! assert_eq!(sum, 333_283_335_000);
//! ```

mod builder;
mod local;
mod scope;

pub use std::thread::{Result, available_parallelism, panicking};
use std::time::Duration;

pub(crate) use builder::expect_spawned;
pub use builder::{Builder, JoinHandle};
pub use local::{AccessError, LocalKey};
pub use scope::{Scope, ScopedJoinHandle, scope};

use crate::sched::{self};
pub use crate::sched::{Thread, ThreadId};
use crate::sys::MonotonicTime;

/// Starts a task with a thread's stack: 2 MiB, or `RUST_MIN_STACK`.
///
/// As in std, its `thread_local!` values are new, and are dropped before [`JoinHandle::join`] returns,
/// unless tasks [share them](crate::Config::share_thread_locals). [`greenstd::spawn`](crate::spawn) is
/// cheaper: it has a smaller stack, and may reuse the thread-locals of a finished task.
///
/// # Panics
///
/// If the task cannot be started. [`Builder::spawn`] returns the error instead.
#[track_caller]
pub fn spawn<F, T>(f: F) -> JoinHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    expect_spawned(Builder::new().spawn(f))
}

/// Returns the handle of the calling task or plain thread.
#[must_use]
pub fn current() -> Thread {
    Thread::current()
}

/// Lets the other tasks that are ready on this worker run first.
#[inline]
pub fn yield_now() {
    sched::yield_now();
}

/// Parks the caller for at least `duration`.
pub fn sleep(duration: Duration) {
    sched::sleep(duration);
}

/// Parks the caller for at least `ms` milliseconds.
#[deprecated = "replaced by `sleep`"]
pub fn sleep_ms(ms: u32) {
    sleep(Duration::from_millis(ms.into()));
}

/// Waits for the token that [`Thread::unpark`] makes available, and consumes it.
///
/// The token is separate from the one of [`std::thread::park`].
pub fn park() {
    park_until(MonotonicTime::MAX);
}

/// As [`park`], but waits for `duration` at most.
pub fn park_timeout(duration: Duration) {
    park_until(MonotonicTime::after(duration));
}

/// As [`park`], but waits for `ms` milliseconds at most.
#[deprecated = "replaced by `park_timeout`"]
pub fn park_timeout_ms(ms: u32) {
    park_timeout(Duration::from_millis(ms.into()));
}

fn park_until(deadline: MonotonicTime) {
    sched::consume_budget();
    current().park(deadline);
}
