//! The record of one started task, which wakers point to.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicU64, Ordering::Relaxed};

use super::reason::WaitReason;
use super::wake_state::WakeState;
use crate::stack::Stack;
use crate::sys::{self, MonotonicTime};
use crate::tcb::Tcb;

pub(in crate::sched) type SpawnLocation = &'static Location<'static>;

/// It is resumed with a pointer to a `ThreadState`, and yields the bits of a `Suspension`. It
/// returns whether its TCB is spent.
pub(in crate::sched) type Coroutine = corosensei::Coroutine<NonNull<()>, usize, bool, Stack>;

/// Headers are reused but never freed, so a late wake is harmless. All zeros is a vacant one.
#[repr(C, align(128))]
pub(in crate::sched) struct TaskHeader {
    wake_state: WakeState,
    /// An [`Activity`].
    activity: AtomicU8,
    /// The [`WaitReason`] of the last park.
    wait_reason: AtomicU8,
    /// The worker on which the task ran last.
    worker_index: AtomicU16,
    /// The expiry of the task's one valid timer entry, or zero.
    timer_expiry: AtomicU64,
    /// Null while the header is vacant.
    location: AtomicPtr<Location<'static>>,
    /// Belongs to the holder of the [`Runnable`].
    body: UnsafeCell<MaybeUninit<TaskBody>>,
}

// SAFETY: only the holder of the task's one `Runnable` reaches `body`. A coroutine changes threads
// only if it has a TCB, which takes everything that belongs to its thread along.
unsafe impl Sync for TaskHeader {}

/// The part of a task that only its scheduler uses.
#[repr(C)]
pub(in crate::sched) struct TaskBody {
    pub(in crate::sched) tcb: Option<Tcb>,
    /// For how many more runs the task is expected to block its thread.
    pub(in crate::sched) blocking_credit: u8,
    pub(in crate::sched) is_named: bool,
    /// The two ends of the stack in use, which every resume touches. They are prefetch hints.
    pub(in crate::sched) frame_address: usize,
    pub(in crate::sched) stack_base: usize,
    /// A suspended coroutine is never dropped, since scoped threads may be borrowing from its stack.
    pub(in crate::sched) coroutine: Coroutine,
}

/// What a task is doing, and what the monitor has asked of it. The order matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(in crate::sched) enum Activity {
    Suspended,
    Running,
    /// Running, and to yield at its next call that may wait.
    YieldAtWait,
    /// Running, and to yield at its next call of any kind.
    YieldAtAnyCall,
}

impl TaskHeader {
    #[inline]
    pub(in crate::sched) fn set_activity(&self, activity: Activity) {
        self.activity.store(activity as u8, Relaxed);
    }

    #[inline]
    pub(in crate::sched) fn has_activity(&self, at_least: Activity) -> bool {
        self.activity.load(Relaxed) >= at_least as u8
    }

    /// Asks the task to yield, if it is running. The request ends with the run.
    pub(in crate::sched) fn request_yield(&self, request: Activity) {
        let raise = |old| (old != Activity::Suspended as u8).then(|| (request as u8).max(old));
        let _ = self.activity.try_update(Relaxed, Relaxed, raise);
    }

    #[inline]
    pub(super) fn set_wait_reason(&self, reason: WaitReason) {
        self.wait_reason.store(reason as u8, Relaxed);
    }

    /// What the task waits for, if it is parked.
    pub(in crate::sched) fn wait_reason(&self) -> Option<WaitReason> {
        self.wake_state
            .is_parked()
            .then(|| WaitReason::ALL[usize::from(self.wait_reason.load(Relaxed))])
    }

    #[inline]
    pub(in crate::sched) fn worker_index(&self) -> usize {
        self.worker_index.load(Relaxed).into()
    }

    #[inline]
    pub(in crate::sched) fn set_worker_index(&self, index: usize) {
        self.worker_index.store(index as u16, Relaxed);
    }

    pub(in crate::sched) fn location(&self) -> Option<SpawnLocation> {
        // SAFETY: only null and `&'static` references are stored.
        unsafe { self.location.load(Relaxed).as_ref() }
    }

    #[inline]
    pub(super) fn timer_expiry(&self) -> Option<MonotonicTime> {
        Some(self.timer_expiry.load(Relaxed)).filter(|&bits| bits != 0).map(MonotonicTime)
    }

    /// For the task itself. `expiry` is not zero.
    #[inline]
    pub(super) fn set_timer_expiry(&self, expiry: MonotonicTime) {
        self.timer_expiry.store(expiry.0, Relaxed);
    }

    /// Returns whether an entry with `expiry` was the valid one. The caller must then wake the task.
    #[inline]
    pub(super) fn consume_timer(&self, expiry: MonotonicTime) -> bool {
        self.timer_expiry() == Some(expiry)
            && self.timer_expiry.compare_exchange(expiry.0, 0, Relaxed, Relaxed).is_ok()
    }

    /// Returns the task if it was parked. The caller must then queue it.
    #[inline]
    pub(super) fn wake(&'static self) -> Option<Runnable> {
        if self.wake_state.wake() { Some(Runnable(self)) } else { None }
    }
}

/// Sole ownership of a task that is queued or running. A parked task has no owner.
#[must_use = "a task that is dropped never runs again"]
pub(in crate::sched) struct Runnable(&'static TaskHeader);

impl Runnable {
    /// # Safety
    ///
    /// `header` is vacant, and the caller owns it. Unless `body` has a TCB, the task is only ever
    /// resumed on one thread.
    #[inline]
    pub(in crate::sched) unsafe fn new(
        header: &'static TaskHeader,
        location: SpawnLocation,
        body: TaskBody,
    ) -> Runnable {
        // SAFETY: the caller owns the header.
        unsafe { (*header.body.get()).write(body) };
        header.wake_state.occupy();
        header.location.store(std::ptr::from_ref(location).cast_mut(), Relaxed);
        Runnable(header)
    }

    #[inline]
    pub(in crate::sched) fn header(&self) -> &'static TaskHeader {
        self.0
    }

    #[inline]
    pub(in crate::sched) fn body(&mut self) -> &mut TaskBody {
        // SAFETY: this is the task's one `Runnable`, and the body is there until `into_body`.
        unsafe { (*self.0.body.get()).assume_init_mut() }
    }

    /// Gives the task up to its wakers, or returns it if it has been woken already.
    ///
    /// The caller has left the task's TCB, since another thread may resume the task at once.
    #[inline]
    pub(in crate::sched) fn park(self) -> Option<Runnable> {
        (!self.0.wake_state.try_park()).then_some(self)
    }

    /// Ends the task, and leaves its header vacant.
    #[inline]
    pub(in crate::sched) fn into_body(self) -> TaskBody {
        self.0.wake_state.vacate();
        self.0.timer_expiry.store(0, Relaxed);
        self.0.location.store(std::ptr::null_mut(), Relaxed);
        // SAFETY: the task's one `Runnable` is consumed, so the body is read once.
        unsafe { (*self.0.body.get()).assume_init_read() }
    }

    /// Each stack and each TCB is on a page of its own, so with thousands of tasks every resume would
    /// wait for the TLB and then for memory. A prefetch waits for the TLB too, but several in a row
    /// wait together.
    #[inline]
    pub(super) fn prefetch(&mut self) {
        let body = self.body();
        sys::prefetch(body.frame_address, -2..6);
        sys::prefetch(body.stack_base, -4..0);
        // On x86-64 the executable's thread-locals end at the thread pointer.
        body.tcb.iter().for_each(|tcb| sys::prefetch(tcb.address(), -2..1));
    }
}
