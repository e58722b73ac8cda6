//! The running task, as it sees itself.

use std::fmt;

use super::locals::Locals;
use super::thread::Thread;
use crate::sched::park::{SpawnLocation, TaskContext};
use crate::stack::Bounds;

/// A task as it sees itself. It lives in the bottom frame of its stack.
#[repr(C, align(32))]
pub(in crate::sched) struct Task {
    /// The first field, so that the pointer to the current context also points to its task.
    pub(in crate::sched) context: TaskContext,
    pub(super) location: SpawnLocation,
    pub(super) locals: Locals,
}

impl Task {
    /// Calls `f` with the running task, or with `None` on a non-worker thread.
    #[inline(always)]
    pub(in crate::sched) fn with_current<R>(f: impl FnOnce(Option<&Task>) -> R) -> R {
        // SAFETY: only `create_task` makes a context current, by a pointer to a whole `Task`.
        // That outlives this call, as for `TaskContext::with_current`.
        f(TaskContext::current().map(|context| unsafe { context.cast::<Task>().as_ref() }))
    }
}

/// Calls `f` with the values of the calling task or thread. Returns `None` on a thread whose
/// thread-local storage is being destroyed.
#[inline]
pub(crate) fn with_locals<R>(f: impl FnOnce(&Locals) -> R) -> Option<R> {
    // Boxed, since every TCB has room for each thread-local.
    thread_local!(static THREAD_LOCALS: Box<Locals> = Box::default());
    Task::with_current(|task| match task {
        Some(task) => Some(f(&task.locals)),
        None => THREAD_LOCALS.try_with(|locals| f(locals)).ok(),
    })
}

impl Thread {
    pub(crate) fn current() -> Thread {
        with_locals(|locals| locals.thread().clone()).unwrap_or_else(|| Thread::new(None))
    }
}

/// How messages refer to a task.
pub(in crate::sched) struct TaskLabel<'a> {
    pub(in crate::sched) name: Option<&'a str>,
    pub(in crate::sched) location: SpawnLocation,
}

impl fmt::Display for TaskLabel<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task '{}' (spawned at {})", self.name.unwrap_or("<unnamed>"), self.location)
    }
}

/// For the stack overflow handler: calls `report` with the running task, if there is one.
pub(in crate::sched) fn describe_current_task(report: &mut dyn FnMut(Bounds, &dyn fmt::Display)) {
    Task::with_current(|task| {
        if let Some(&Task { location, ref locals, ref context }) = task {
            locals.with_name(|name| report(context.stack, &TaskLabel { name, location }));
        }
    });
}
