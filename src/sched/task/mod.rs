//! A closure from its spawn to its join: the job, its coroutine, its identity and its values.

mod coroutine;
mod current;
mod job;
mod join_state;
mod latch;
mod lend;
mod locals;
mod mode;
mod pooled;
#[cfg(feature = "tracing")]
mod span_dispatcher;
#[cfg(not(feature = "tracing"))]
#[path = "no_span_dispatcher.rs"]
mod span_dispatcher;
#[cfg(feature = "tracing")]
mod span_fields;
mod thread;
mod thread_task;

pub(super) use coroutine::{create_task, release_task};
pub(super) use current::{TaskLabel, describe_current_task};
pub(super) use job::Job;
pub(super) use locals::Locals;
pub(super) use span_dispatcher::prepare_spawner;
pub(super) use thread_task::{
    start_os_thread, start_os_thread_with_main_state, start_thread, with_thread_tasks,
};

pub(crate) use current::with_locals;
pub(crate) use job::Join;
pub(crate) use latch::Latch;
pub use mode::TaskMode;
pub use pooled::with_pooled_thread_locals;
pub use thread::{Thread, ThreadId};
