//! Parking and waking, for tasks and for non-worker threads.
//!
//! This layer holds all that a wake needs: each task's [`TaskHeader`], each worker's run queue and
//! timers in its [`WorkerHandle`], and the parker of each other thread.

mod blocking_probe;
mod context;
mod fork;
mod header;
pub(super) mod header_pool;
mod reason;
mod run_queue;
mod searcher;
pub(super) mod spin;
mod state;
mod suspend;
mod thread_parker;
mod timers;
mod wake_state;
mod waker;
mod worker_handle;

pub(super) use blocking_probe::BlockingProbe;
pub(super) use context::{Suspension, TaskContext, ThreadState, Yielder};
pub(super) use fork::register_fork_handler;
pub(super) use header::{Activity, Coroutine, Runnable, SpawnLocation, TaskBody};
pub(super) use run_queue::{QueueSnapshot, Work};
pub(super) use suspend::{current_parker, poll_on_thread};
pub(super) use thread_parker::ThreadParker;
pub(super) use worker_handle::{LockedQueue, PendingTask, RawJob, WorkerHandle, WorkerSet};

pub(crate) use reason::{ParkResult, WaitReason};
pub(crate) use suspend::{
    check_time_slice, consume_budget, get_worker_index, in_task, park, sleep, yield_now,
};
pub(crate) use waker::Waker;
