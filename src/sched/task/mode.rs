//! What a task is made of.

use std::fmt;

/// What a task is. [`stats`](crate::stats) reports the mode in use.
///
/// The first two are sound and mean the same thing: a task behaves as a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TaskMode {
    /// A coroutine with thread-local storage of its own, which can change OS thread whenever it waits.
    /// This is the default on x86-64 and aarch64 Linux with dynamically linked glibc 2.34 or later.
    #[default]
    Isolated,
    /// An OS thread. This is the default everywhere else, and wherever the start-up check of glibc
    /// fails.
    OsThread,
    /// A coroutine that shares thread-local storage with the other tasks on its worker. Only
    /// [`Config::share_thread_locals`](crate::Config::share_thread_locals) selects it.
    SharedThreadLocals,
}

impl fmt::Display for TaskMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            TaskMode::Isolated => "isolated",
            TaskMode::OsThread => "os_thread",
            TaskMode::SharedThreadLocals => "shared_thread_locals",
        })
    }
}
