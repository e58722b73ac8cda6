//! A started job, from its first frame to its last.

use std::ptr::NonNull;

use super::current::Task;
use super::job::Job;
use super::locals::Locals;
use super::span_dispatcher;
use crate::sched::park::{
    Coroutine, PendingTask, Runnable, TaskBody, TaskContext, ThreadState, Yielder, header_pool,
};
use crate::tcb::{self, Tcb, TcbKind};

/// Turns a job into a task, with the caches of `thread`.
///
/// # Safety
///
/// The task is resumed with a pointer to the resuming thread's `ThreadState`. With a `tcb`, it is
/// resumed under that. Without one, it is only ever resumed on one thread.
#[inline]
pub(in crate::sched) unsafe fn create_task(
    thread: &ThreadState,
    pending: PendingTask,
    tcb: Option<Tcb>,
) -> Runnable {
    let PendingTask { job, stack, location, tcb_kind } = pending;
    // SAFETY: the queue's copy is consumed.
    let job = unsafe { Job::from_raw(job) };
    let tcb_kind = tcb.is_some().then_some(tcb_kind);
    let stack = thread.stacks.borrow_mut().swap_for_committed(stack);
    let header = thread.headers.borrow_mut().acquire();
    header.set_worker_index(thread.worker.index);
    let is_named =
        job.name().inspect(|&name| header_pool::set_name(header, Some(name.clone()))).is_some();
    let (bounds, stack_base, is_reused) =
        (stack.bounds(), stack.base_address(), stack.is_committed());
    let entry_point = move |yielder: &Yielder, thread| {
        // SAFETY: the yielder, the header and the stack are this task's, and the caller vouches for the input.
        let context = unsafe { TaskContext::new(yielder, header, thread, bounds, is_reused) };
        let task = Task { context, location, locals: Locals::default() };
        // SAFETY: `task` outlives the call, a job catches the panic of its closure, and the caller
        // vouches for the TCB.
        unsafe { TaskContext::enter(NonNull::from(&task).cast(), || task.run(job, tcb_kind)) }
    };
    let coroutine = Coroutine::with_stack(stack, entry_point);
    let body = TaskBody {
        tcb,
        blocking_credit: 0,
        is_named,
        frame_address: stack_base,
        stack_base,
        coroutine,
    };
    // SAFETY: the header is vacant and ours, and the caller vouches for the thread.
    unsafe { Runnable::new(header, location, body) }
}

/// Returns the stack and the header of a task that has ended to the caches of `thread`, and its TCB
/// to the caller.
#[inline]
pub(in crate::sched) fn release_task(thread: &ThreadState, task: Runnable) -> Option<Tcb> {
    let header = task.header();
    let body = task.into_body();
    if body.is_named {
        header_pool::set_name(header, None);
    }
    thread.stacks.borrow_mut().recycle(body.coroutine.into_stack());
    // SAFETY: `into_body` has vacated it, and consumed its only `Runnable`.
    unsafe { thread.headers.borrow_mut().release(header) };
    body.tcb
}

impl Task {
    /// Returns whether it has destroyed the task's thread-locals.
    ///
    /// # Safety
    ///
    /// With a `tcb_kind`, the caller is the bottom frame of a task that has its own TCB.
    #[inline]
    unsafe fn run(&self, job: Job, tcb_kind: Option<TcbKind>) -> bool {
        let must_reset =
            tcb_kind.is_some_and(|kind| span_dispatcher::prepare_tcb() || kind == TcbKind::Fresh);
        let returned = job.run(&self.locals);
        if must_reset {
            returned.release_result();
            // SAFETY: the body has returned, and with it every borrow of a thread-local.
            self.locals.run_as(returned.identity(), || unsafe { tcb::run_destructors() });
        }
        drop(returned);
        // Dropping a detached result may have created more values, and freeing the job may have
        // given the allocator a new cache.
        self.locals.destroy_values();
        if must_reset {
            // SAFETY: as above.
            unsafe { tcb::run_destructors() };
        }
        must_reset
    }
}
