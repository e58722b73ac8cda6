//! Running part of a task under another TCB.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use super::current::Task;
use crate::sched::park::TaskContext;
use crate::tcb::{self, Tcb};

/// Calls `f` under `tcb`, where it is still the calling task, and may park.
///
/// `tcb` goes on to other threads, so nothing that is not `Send` may pass between it and the task:
/// neither through `f` and its result, nor through task-local values. A panic is caught under
/// `tcb`, since std counts panics in a thread-local.
#[inline]
pub(super) fn call_with_tcb<T: Send>(
    tcb: &mut Tcb,
    f: impl FnOnce() -> T + Send,
) -> std::thread::Result<T> {
    Task::with_current(|task| {
        let task = task.expect("only a task borrows a TCB");
        let body = || task.locals.with_own_values(|| catch_unwind(AssertUnwindSafe(f)));
        // SAFETY: this is the running task, and `body` does not unwind.
        tcb::call_with(tcb, || unsafe { TaskContext::enter(NonNull::from(task).cast(), body) })
    })
}
