//! The one way to wait, for a task and for a non-worker thread.
//!
//! A waiter publishes its `Waker`, and then calls [`park`] in a loop until its condition holds.
//!
//! - `park` may return early, so the condition decides and the return does not.
//! - A wake that comes before `park` makes it return. So no other `park` may come between the last
//!   check of the condition and this one, as that would consume the wake.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::PollFlags;

use super::context::TaskContext;
use super::fork;
use super::reason::{ParkResult, WaitReason};
use super::thread_parker::ThreadParker;
use crate::sys::MonotonicTime;

/// Suspends the caller until it is woken or `deadline` passes.
///
/// The processor mispredicts each return after a switch, so the frames of a wait are inlined.
#[inline(always)]
pub(crate) fn park(reason: WaitReason, deadline: MonotonicTime) -> ParkResult {
    TaskContext::with_current(
        #[inline(always)]
        |task| task.park(reason, deadline),
    )
    .unwrap_or_else(|| park_thread(reason, deadline))
}

fn park_thread(reason: WaitReason, deadline: MonotonicTime) -> ParkResult {
    if crate::faults::spurious_wake() {
        return ParkResult::Unparked;
    }
    let parker = current_parker();
    parker.with_wait_reason(reason, || parker.park(deadline))
}

/// Parks a non-worker thread, which also returns when `fd` has one of `events`.
#[inline(always)]
pub(in crate::sched) fn poll_on_thread(
    fd: BorrowedFd<'_>,
    events: PollFlags,
    reason: WaitReason,
    deadline: MonotonicTime,
) -> io::Result<ParkResult> {
    let parker = current_parker();
    parker.with_wait_reason(
        reason,
        #[inline(always)]
        || parker.poll(fd, events, deadline),
    )
}

pub(in crate::sched) fn current_parker() -> &'static ThreadParker {
    ThreadParker::current().unwrap_or_else(|| {
        fork::register_fork_handler();
        ThreadParker::acquire()
    })
}

pub(crate) fn sleep(duration: Duration) {
    let deadline = MonotonicTime::after(duration);
    while park(WaitReason::Sleep, deadline) == ParkResult::Unparked {}
}

/// Lets everything else that is ready run first.
#[inline]
pub(crate) fn yield_now() {
    TaskContext::with_current(TaskContext::yield_now).unwrap_or_else(std::thread::yield_now);
}

/// Starts a call that a programmer expects to wait, such as a read or a lock. It may yield.
#[inline]
pub(crate) fn consume_budget() {
    TaskContext::with_current(TaskContext::consume_budget);
}

/// Starts a call that a programmer expects to return at once, such as a write or a `try_` call.
/// Ordinary code makes those under a std lock, so this yields only when the monitor finds that the
/// task has used a whole time slice.
#[inline]
pub(crate) fn check_time_slice() {
    TaskContext::with_current(TaskContext::check_time_slice);
}

/// Whether the caller is a task on a worker, which a wait in the kernel would stall.
#[inline]
pub(crate) fn in_task() -> bool {
    TaskContext::current().is_some()
}

/// The index of the calling task's worker.
#[inline]
pub(crate) fn get_worker_index() -> Option<usize> {
    TaskContext::with_current(|task| task.worker().index)
}
