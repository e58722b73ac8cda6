//! Tasks, the workers that run them, and the ways in which they wait.
//!
//! A spawn makes a *job*: a closure that any worker may take. A *worker* turns it into a *task* by
//! giving it a stack, and runs it until it waits. Each module imports only from those below it:
//!
//! ```text
//! timer_thread                       callbacks that have no task until they are due
//! config, launch, spawn, blocking    the entry points
//! monitor/                           sampling, handoff, stall reports, dump, stats
//! worker/                            run loop, stealing, thread pool
//! netpoll/                           readiness of descriptors
//! task/                              jobs, coroutines, identity, task-local values
//! wait/                              wait queue and wait slot
//! park/                              Waker, park, run queue, timers, task header
//! ```

mod blocking;
mod config;
mod launch;
mod monitor;
pub(crate) mod netpoll;
mod park;
mod spawn;
mod task;
mod timer_thread;
mod wait;
mod worker;

pub use blocking::blocking;
pub use config::Config;
pub use launch::{dump, stats};
pub use monitor::{Dump, Stall, StallCause, Stats, TaskInfo};
pub use netpoll::Netpoll;
pub use task::{TaskMode, Thread, ThreadId, with_pooled_thread_locals};

pub(crate) use launch::is_task_without_handoff;
#[cfg(feature = "signal")]
pub(crate) use launch::start_service_thread;
pub(crate) use park::{
    ParkResult, WaitReason, Waker, check_time_slice, consume_budget, get_worker_index, in_task,
    park, sleep, yield_now,
};
pub(crate) use spawn::{Affinity, Options, StackSize, spawn};
pub(crate) use task::{Join, Latch, with_locals};
pub(crate) use timer_thread::Callback;
pub(crate) use wait::{Claim, Claims, Node, WaitQueue, WaitSlot, Waiter};
pub(crate) use worker::{AbortOnDrop, ThreadPool};
