//! Lending a pooled TCB to one call.

use std::panic::resume_unwind;

use super::lend::call_with_tcb;
use super::span_dispatcher;
use crate::sched::park::in_task;
use crate::tcb::{self};

/// Calls `f` with thread-local storage from a small pool, in place of the calling task's own.
///
/// Every task is a thread to other crates. Some crates register each thread that uses them, and
/// then do work in proportion to the number of threads: `crossbeam-epoch`, `arc-swap` and `moka`
/// are examples. With thousands of tasks, make those calls through this function. The crate then
/// sees only as many threads as there are such calls in progress at once.
///
/// `f` behaves as it would on a thread pool: it sees the values that an earlier call left in
/// thread-locals, and none of the caller's. It has [`task_local!`](crate::task_local) values of its
/// own, as a call of [`blocking`](crate::blocking) does. It is still the same task, so it may wait,
/// and its panic resumes in the caller.
///
/// Outside a task, and in any [`TaskMode`](crate::TaskMode) but `Isolated`, it simply calls `f`.
///
/// ```
/// use std::cell::Cell;
///
/// thread_local!(static SCRATCH: Cell<u32> = const { Cell::new(0) });
///
/// let task = greenstd::spawn(|| {
///     greenstd::with_pooled_thread_locals(|| {
///         SCRATCH.set(6);
///         greenstd::thread::yield_now();
///         SCRATCH.get() * 7
///     })
/// });
/// assert_eq!(task.join().unwrap(), 42);
/// ```
///
/// Nothing that belongs to one thread can cross the boundary, so `f` and its result are `Send`.
///
/// ```compile_fail,E0277
/// greenstd::with_pooled_thread_locals(|| std::rc::Rc::new(1));
/// ```
pub fn with_pooled_thread_locals<F, T>(f: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    // If no memory is left for another TCB, the task's own serves.
    let Some(mut tcb) = in_task().then(tcb::acquire_lent).flatten() else { return f() };
    let result = call_with_tcb(&mut tcb, || {
        span_dispatcher::prepare_tcb();
        f()
    });
    tcb::release_lent(tcb);
    result.unwrap_or_else(|panic| resume_unwind(panic))
}
