//! The running task, and its side of the context switch.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::time::Duration;

use super::blocking_probe::BlockingProbe;
use super::header::{Activity, TaskHeader};
use super::header_pool::HeaderCache;
use super::reason::{ParkResult, WaitReason};
use super::timers::TimerEntry;
use super::worker_handle::WorkerHandle;
use crate::stack::{Bounds, StackCache};
use crate::sys::MonotonicTime;

pub(in crate::sched) type Yielder = corosensei::Yielder<NonNull<()>, usize>;

/// The number of calls that may wait, in one run of a task. Calls that never have to wait still let
/// other tasks run now and then.
const BUDGET: u8 = 128;

const PAGE_RELEASE_DELAY: Duration = Duration::from_secs(1);

thread_local! {
    /// Set exactly while a task's own code runs.
    static CURRENT_TASK: Cell<Option<NonNull<TaskContext>>> = const { Cell::new(None) };
    /// Set on a thread that runs tasks, for the wakes that it makes between them.
    static CURRENT_WORKER: Cell<Option<&'static WorkerHandle>> = const { Cell::new(None) };
}

/// Makes this a non-worker thread.
pub(super) fn clear_current() {
    CURRENT_TASK.set(None);
    CURRENT_WORKER.set(None);
}

#[inline]
pub(super) fn get_current_worker() -> Option<&'static WorkerHandle> {
    TaskContext::with_current(TaskContext::worker).or_else(|| CURRENT_WORKER.get())
}

/// What a task may use of the OS thread that runs it. It stays with that thread in a handoff.
pub(in crate::sched) struct ThreadState {
    /// The worker that the thread owns, or last took a task from.
    pub(in crate::sched) worker: &'static WorkerHandle,
    /// Set during a run that was given a pool thread because its task is expected to block.
    pub(in crate::sched) blocking_probe: Cell<Option<BlockingProbe>>,
    pub(in crate::sched) stacks: RefCell<StackCache>,
    pub(in crate::sched) headers: RefCell<HeaderCache>,
}

impl ThreadState {
    pub(in crate::sched) fn new(worker: &'static WorkerHandle) -> ThreadState {
        ThreadState {
            worker,
            blocking_probe: Cell::new(None),
            stacks: RefCell::default(),
            headers: RefCell::default(),
        }
    }

    /// Makes wakes on this thread go to its worker while `body` runs.
    ///
    /// It aborts rather than unwind, since the tasks that `body` holds would never run again.
    pub(in crate::sched) fn enter(&self, body: impl FnOnce()) {
        CURRENT_WORKER.set(Some(self.worker));
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err() {
            std::process::abort();
        }
        CURRENT_WORKER.set(None);
    }

    /// Hands the cached stacks and headers to the process's pools.
    pub(in crate::sched) fn flush(&self) {
        self.stacks.borrow_mut().flush();
        self.headers.borrow_mut().flush();
    }
}

impl Drop for ThreadState {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Why a task has suspended, with an address in its top frame for prefetching. It is one word, and
/// so travels in a register.
#[derive(Clone, Copy)]
pub(in crate::sched) struct Suspension(pub(in crate::sched) usize);

impl Suspension {
    const PARK: usize = 1;
    const POLL: usize = 2;
    const TIME_SLICE: usize = 4;

    #[inline]
    pub(in crate::sched) fn is_park(self) -> bool {
        self.0 & Suspension::PARK != 0
    }

    #[inline]
    pub(in crate::sched) fn has_used_time_slice(self) -> bool {
        self.0 & Suspension::TIME_SLICE != 0
    }

    /// Whether the task has run for so long that the worker should poll for events.
    #[inline]
    pub(in crate::sched) fn requests_poll(self) -> bool {
        self.0 & Suspension::POLL != 0
    }
}

/// What a task needs in order to suspend. It lives in the bottom frame of the task's stack.
pub(in crate::sched) struct TaskContext {
    yielder: NonNull<Yielder>,
    pub(in crate::sched) header: &'static TaskHeader,
    /// Changes with each resume.
    thread: Cell<NonNull<ThreadState>>,
    budget: Cell<u8>,
    /// Whether the stack may still have pages that an earlier task committed.
    has_inherited_pages: Cell<bool>,
    /// When to release those pages, or zero before the first park.
    release_pages_at: Cell<MonotonicTime>,
    pub(in crate::sched) stack: Bounds,
}

impl TaskContext {
    /// # Safety
    ///
    /// `yielder` and `stack` belong to the calling coroutine, and `header` to its task. `thread` is its first
    /// input. Each input points to the `ThreadState` of the resuming thread, for that whole run.
    #[inline]
    pub(in crate::sched) unsafe fn new(
        yielder: &Yielder,
        header: &'static TaskHeader,
        thread: NonNull<()>,
        stack: Bounds,
        has_inherited_pages: bool,
    ) -> TaskContext {
        TaskContext {
            yielder: yielder.into(),
            header,
            thread: Cell::new(thread.cast()),
            budget: Cell::new(BUDGET),
            has_inherited_pages: Cell::new(has_inherited_pages),
            release_pages_at: Cell::new(MonotonicTime::ZERO),
            stack,
        }
    }

    /// Makes `context` the current task while `body` runs.
    ///
    /// # Safety
    ///
    /// `context` is valid throughout, the caller is its coroutine, and `body` does not unwind.
    #[inline]
    pub(in crate::sched) unsafe fn enter<R>(
        context: NonNull<TaskContext>,
        body: impl FnOnce() -> R,
    ) -> R {
        CURRENT_TASK.set(Some(context));
        let result = body();
        CURRENT_TASK.set(None);
        result
    }

    /// The pointer that was given to [`enter`](Self::enter), if the caller is a task.
    #[inline(always)]
    pub(in crate::sched) fn current() -> Option<NonNull<TaskContext>> {
        CURRENT_TASK.get()
    }

    /// Calls `f` with the running task, if the caller is one.
    #[inline(always)]
    pub(in crate::sched) fn with_current<R>(f: impl FnOnce(&TaskContext) -> R) -> Option<R> {
        let context = TaskContext::current()?;
        // SAFETY: the context is in the bottom frame of the caller's own stack, so it outlives this
        // call, however often that suspends. The reference cannot escape.
        Some(f(unsafe { context.as_ref() }))
    }

    /// # Safety
    ///
    /// The reference is not used after the task has suspended.
    #[inline]
    pub(in crate::sched) unsafe fn thread(&self) -> &ThreadState {
        // SAFETY: by the contract of `new`.
        unsafe { self.thread.get().as_ref() }
    }

    /// The worker on which this run began. Another thread may own it by now.
    #[inline]
    pub(in crate::sched) fn worker(&self) -> &'static WorkerHandle {
        // SAFETY: the reference ends here.
        unsafe { self.thread() }.worker
    }

    /// Whether the task's thread still owns its worker. It may be out of date at once.
    #[inline]
    pub(in crate::sched) fn has_worker(&self) -> bool {
        self.worker().current_task().is_some_and(|task| std::ptr::eq(task, self.header))
    }

    /// The probe of this run, if the task was given a pool thread for it.
    #[inline]
    pub(in crate::sched) fn blocking_probe(&self) -> Option<BlockingProbe> {
        // SAFETY: the reference ends here.
        unsafe { self.thread() }.blocking_probe.get()
    }

    /// Ends a run that has a probe, and asks for the next on the same pool thread.
    pub(in crate::sched) fn yield_to_same_thread(&self) {
        // SAFETY: the reference ends before the yield.
        unsafe { self.thread() }.blocking_probe.set(None);
        self.yield_now();
    }

    #[inline(always)]
    pub(in crate::sched) fn park(&self, reason: WaitReason, deadline: MonotonicTime) -> ParkResult {
        if crate::faults::spurious_wake() {
            self.yield_now();
            return ParkResult::Unparked;
        }
        self.header.set_wait_reason(reason);
        if self.has_inherited_pages.get()
            && self.header.timer_expiry().is_none()
            && deadline >= self.release_pages_at.get()
        {
            self.schedule_page_release(deadline);
        }
        let expires_at_deadline = deadline != MonotonicTime::MAX && self.arm_timer(deadline);
        self.suspend(Suspension::PARK);
        match expires_at_deadline && self.header.timer_expiry().is_none() {
            true => ParkResult::TimedOut,
            false => ParkResult::Unparked,
        }
    }

    /// A reused stack keeps the pages of its earlier tasks, which makes a short task fast. One that
    /// lives long wakes once to release them, as only the task knows its own stack pointer.
    #[inline(never)]
    fn schedule_page_release(&self, deadline: MonotonicTime) {
        let now = MonotonicTime::now();
        if self.release_pages_at.get() == MonotonicTime::ZERO {
            self.release_pages_at.set(now + PAGE_RELEASE_DELAY);
        }
        let release_at = self.release_pages_at.get();
        if release_at <= now {
            self.has_inherited_pages.set(false);
            // SAFETY: by the contract of `new`, the stack is this task's.
            unsafe { self.stack.decommit_below_caller() };
        } else if release_at < deadline {
            self.arm_timer(release_at);
        }
    }

    /// Ensures a wake by `deadline`. Returns `false` if that is an earlier timer's.
    #[inline]
    fn arm_timer(&self, deadline: MonotonicTime) -> bool {
        let expiry = deadline.max(MonotonicTime(1));
        if let Some(armed) = self.header.timer_expiry().filter(|&armed| armed <= expiry) {
            return armed == expiry;
        }
        self.header.set_timer_expiry(expiry);
        self.worker().arm_timer(TimerEntry { expiry, task: self.header });
        true
    }

    #[inline]
    pub(in crate::sched) fn yield_now(&self) {
        self.suspend(0);
    }

    /// Counts a call that may wait, and yields if the budget is used or the monitor has asked.
    #[inline]
    pub(super) fn consume_budget(&self) {
        self.budget.update(|budget| budget - 1);
        if self.budget.get() == 0 || self.header.has_activity(Activity::YieldAtWait) {
            self.yield_on_budget_exhaustion();
        }
    }

    #[inline]
    pub(super) fn check_time_slice(&self) {
        if self.header.has_activity(Activity::YieldAtAnyCall) {
            self.yield_on_budget_exhaustion();
        }
    }

    #[cold]
    fn yield_on_budget_exhaustion(&self) {
        let has_used_time_slice = self.header.has_activity(Activity::YieldAtAnyCall);
        self.suspend(if has_used_time_slice { Suspension::TIME_SLICE } else { Suspension::POLL });
    }

    #[inline(always)]
    fn suspend(&self, flags: usize) {
        let current = CURRENT_TASK.take();
        let marker = 0u64;
        // SAFETY: a `TaskContext` is reachable only from its own coroutine, which owns the yielder.
        let thread =
            unsafe { self.yielder.as_ref() }.suspend(std::ptr::from_ref(&marker).addr() | flags);
        self.thread.set(thread.cast());
        self.budget.set(BUDGET);
        CURRENT_TASK.set(current);
    }
}
