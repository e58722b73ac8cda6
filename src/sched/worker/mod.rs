//! Workers, and the pool of OS threads that run them.
//!
//! | Here | In Go | Is |
//! |---|---|---|
//! | task | G | A coroutine with its own TCB |
//! | [`Worker`] | P | A run queue, timers and a poller. One thread owns it at a time |
//! | [`PoolThread`], with an `Executor` | M | An OS thread, and the stacks and TCBs that it caches |
//!
//! A thread that has lost its worker in a handoff is *detached*. It runs its one task until that
//! parks or yields, and then returns to the pool.

mod event_loop;
mod executor;
mod pool_thread;
mod run_loop;
mod shared;
mod steal;
mod thread_pool;

pub(super) use pool_thread::{HandoffCause, PoolThread};
pub(super) use run_loop::{run_worker, take_over_worker};
pub(super) use shared::{Shared, Worker};
pub(super) use thread_pool::THREAD_POOL;

pub(crate) use thread_pool::{AbortOnDrop, ThreadPool};
