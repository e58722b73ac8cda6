//! The handle by which a parked task or thread is woken.

use std::num::NonZeroU64;

use super::context::{TaskContext, get_current_worker};
use super::header::{Runnable, TaskHeader};
use super::suspend::current_parker;
use super::thread_parker::ThreadParker;
use super::worker_handle::{WorkerHandle, WorkerSet};
use crate::sys::fork;

/// Identifies a task or a non-worker thread. It owns nothing, so copying it is free, and a late
/// wake is harmless: whoever has the identifier by then returns from `park` once too often.
///
/// ```text
/// task:    | the address of its header | 01 |
/// thread:  | the index of its parker   | 10 |
/// ```
///
/// No waker is a multiple of four, which leaves those values to the state words that hold one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Waker(NonZeroU64);

const TAG_BITS: u32 = 2;
const TASK: NonZeroU64 = NonZeroU64::new(0b01).unwrap();
const THREAD: NonZeroU64 = NonZeroU64::new(0b10).unwrap();

impl Waker {
    /// The caller's own waker.
    #[inline]
    pub(crate) fn current() -> Waker {
        let for_task = |task: &TaskContext| {
            Waker(TASK | std::ptr::from_ref(task.header).expose_provenance() as u64)
        };
        TaskContext::with_current(for_task).unwrap_or_else(Waker::for_current_thread)
    }

    fn for_current_thread() -> Waker {
        Waker(THREAD | u64::from(current_parker().index()) << TAG_BITS)
    }

    /// Makes the waiter return from `park`. This never suspends the caller.
    ///
    /// A task goes to the waker's worker, whose cache has what the two share. If that stays busy, an
    /// idle worker steals it.
    #[inline]
    pub(crate) fn wake(self) {
        self.wake_with(WorkerHandle::push_task);
    }

    /// As [`wake`](Self::wake), for a waiter that has been given a message or a lock. A task may run as
    /// soon as the caller suspends.
    #[inline]
    pub(crate) fn wake_next(self) {
        self.wake_with(WorkerHandle::push_run_next);
    }

    #[inline(always)]
    fn wake_with(self, push: impl FnOnce(&WorkerHandle, Runnable)) {
        if self.0.get() & THREAD.get() != 0 {
            return ThreadParker::unpark((self.0.get() >> TAG_BITS) as usize);
        }
        // SAFETY: the bits are those of a header, and headers are never freed.
        let header = unsafe {
            &*std::ptr::with_exposed_provenance::<TaskHeader>((self.0.get() - TASK.get()) as usize)
        };
        let Some(task) = header.wake() else { return };
        match get_current_worker() {
            Some(worker) if worker.allows_migration || worker.index == header.worker_index() => {
                push(worker, task)
            }
            _ => push_to_last_worker(task),
        }
    }

    #[inline]
    pub(crate) fn to_bits(self) -> u64 {
        self.0.get()
    }

    /// The waker in a state word, if the word holds one.
    ///
    /// # Safety
    ///
    /// `bits` is a multiple of four, or the result of [`to_bits`](Self::to_bits).
    #[inline]
    pub(crate) unsafe fn from_bits(bits: u64) -> Option<Waker> {
        NonZeroU64::new(bits).filter(|bits| bits.trailing_zeros() < TAG_BITS).map(Waker)
    }
}

#[inline(never)]
fn push_to_last_worker(task: Runnable) {
    // In the child of a fork, a thread that no longer exists may hold the queue's lock.
    if !fork::is_forked() {
        WorkerSet::get().handles[task.header().worker_index()].push_task(task);
    }
}
