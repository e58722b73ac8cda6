//! The switch from task to task, on one OS thread.
//!
//! A write of the thread pointer costs about as much as the rest of a switch. So `run_tasks` goes
//! from task to task with one write, and stays under each task's TCB until the next is activated.
//! That has two consequences.
//!
//! - It uses no TLS, and whatever might is `#[inline(never)]`. Creating and releasing a task happen
//!   under the thread's own TCB or an idle one. Only a contended lock and a queue that grows call
//!   libc under a suspended task's, which is as if the task had made the call while it waited.
//! - A suspended task must not reach another thread before that write. One that yields is queued
//!   under a lock that is held until then, and one that parks is given up only afterwards.

use std::ptr::NonNull;

use corosensei::CoroutineResult;

use crate::sched::park::{
    Activity, LockedQueue, PendingTask, Runnable, Suspension, ThreadState, Work, WorkerHandle,
};
use crate::sched::task;
use crate::tcb::{OsThread, TcbKind};

/// Go's M: an OS thread while it runs tasks.
pub(super) struct Executor {
    pub(super) state: ThreadState,
    /// Set if tasks have TCBs.
    os_thread: Option<Box<OsThread>>,
}

/// Why [`Executor::run_tasks`] returned.
pub(super) enum Exit {
    /// The queue is empty, or it is time to poll for events.
    RoundEnded,
    /// This task is expected to block, and so should not run on a worker.
    Offload(Work<Runnable, PendingTask>),
    /// Another thread has taken the worker over. This is the task that held it, unless that has ended.
    Detached(Option<Suspended>),
}

/// A task that has suspended, and whose TCB is no longer current.
pub(super) struct Suspended {
    pub(super) task: Runnable,
    suspension: Suspension,
}

impl Suspended {
    /// Parks the task, or queues it on `worker`.
    pub(super) fn release(self, worker: &WorkerHandle) {
        let runnable = if self.suspension.is_park() { self.task.park() } else { Some(self.task) };
        runnable.into_iter().for_each(|task| worker.push_task(task));
    }
}

impl Executor {
    pub(super) fn new(worker: &'static WorkerHandle) -> Executor {
        Executor {
            state: ThreadState::new(worker),
            os_thread: worker.allows_migration.then(OsThread::new),
        }
    }

    /// Runs the work of the thread's worker, which it owns.
    #[inline(never)]
    pub(super) fn run_tasks(&self) -> Exit {
        let worker = self.state.worker;
        let mut queue = worker.queue.lock();
        // The task that suspended last, if it is to park. Whether it does or not, its TCB is current.
        let (mut parking, mut is_live_tcb_current) = (None, false);
        loop {
            let (mut task, sched_tick);
            match queue.pop() {
                Some(Work::Task(next)) => {
                    task = next;
                    if task.body().blocking_credit != 0 {
                        self.restore_tcb();
                        finish_park(&mut queue, parking);
                        return Exit::Offload(Work::Task(task));
                    }
                    self.activate_tcb(&mut task);
                    finish_park(&mut queue, parking);
                    queue.prefetch_if_due();
                    sched_tick = queue.begin_run();
                    worker.set_current_task(Some(task.header()));
                    drop(queue);
                }
                Some(Work::Job(pending)) if worker.is_blocking_site(pending.location) => {
                    self.restore_tcb();
                    finish_park(&mut queue, parking);
                    return Exit::Offload(Work::Job(pending));
                }
                Some(Work::Job(pending)) => {
                    // After a task that has ended, the job takes over the current TCB, with no write.
                    if is_live_tcb_current {
                        self.restore_tcb();
                    }
                    finish_park(&mut queue, parking);
                    sched_tick = queue.begin_run();
                    worker.set_current_task(None);
                    drop(queue);
                    task = self.create_task(pending);
                    self.activate_tcb(&mut task);
                    // If that has blocked, the worker may be running another thread's task by now.
                    if worker.current_task().is_none() {
                        worker.set_current_task(Some(task.header()));
                    }
                }
                None => {
                    self.restore_tcb();
                    finish_park(&mut queue, parking);
                    return Exit::RoundEnded;
                }
            }

            let suspended = self.resume(task);
            queue = worker.queue.lock();
            if suspended.is_none() {
                queue.count_finished();
            }
            if !queue.try_end_run(sched_tick) {
                self.restore_tcb();
                return Exit::Detached(suspended);
            }
            is_live_tcb_current = suspended.is_some();
            parking = match suspended {
                Some(Suspended { task, suspension }) if !suspension.is_park() => {
                    queue.push_task(task);
                    if suspension.has_used_time_slice() {
                        queue.preempt_round();
                    } else if suspension.requests_poll() {
                        queue.request_poll();
                    }
                    None
                }
                suspended => suspended.map(|suspended| suspended.task),
            };
        }
    }

    /// Gives one run to a task, on a thread that owns no worker.
    #[inline(never)]
    pub(super) fn run_detached(&self, mut task: Runnable) -> Option<Suspended> {
        self.activate_tcb(&mut task);
        let suspended = self.resume(task);
        self.restore_tcb();
        if suspended.is_none() {
            self.state.worker.queue.lock().count_finished();
        }
        suspended
    }

    #[inline(always)]
    fn activate_tcb(&self, task: &mut Runnable) {
        if let Some((thread, tcb)) = self.os_thread.as_deref().zip(task.body().tcb.as_mut()) {
            // SAFETY: both callers use no TLS, and return only after a restore. They give a task up
            // only once its TCB is no longer current, and an idle TCB stays in this thread's cache.
            unsafe { thread.activate(tcb) };
        }
    }

    #[inline(always)]
    fn restore_tcb(&self) {
        if let Some(thread) = &self.os_thread {
            // SAFETY: both callers use no TLS.
            unsafe { thread.restore() };
        }
    }

    /// Runs a task whose TCB is active, until it suspends or ends. Its TCB is then still current.
    #[inline(always)]
    fn resume(&self, mut task: Runnable) -> Option<Suspended> {
        let header = task.header();
        header.set_worker_index(self.state.worker.index);
        header.set_activity(Activity::Running);
        let body = task.body();
        let result = body.coroutine.resume(NonNull::from(&self.state).cast());
        header.set_activity(Activity::Suspended);
        if let Some(tcb) = &mut body.tcb {
            // SAFETY: this TCB was activated last.
            unsafe { tcb.save() };
        }
        match result {
            CoroutineResult::Yield(bits) => {
                body.frame_address = bits;
                Some(Suspended { task, suspension: Suspension(bits) })
            }
            CoroutineResult::Return(is_tcb_spent) => {
                if is_tcb_spent {
                    self.restore_tcb();
                }
                self.release_task(task, is_tcb_spent);
                None
            }
        }
    }

    #[inline(never)]
    pub(super) fn create_task(&self, pending: PendingTask) -> Runnable {
        // Its address space was reserved by the spawn, so only a small allocation can fail.
        let abort = |_| std::alloc::handle_alloc_error(std::alloc::Layout::new::<[usize; 64]>());
        let tcb = self
            .os_thread
            .as_ref()
            .map(|thread| thread.acquire(pending.tcb_kind).unwrap_or_else(abort));
        // SAFETY: `resume` passes the state, under the task's TCB. Where there is none, a task stays
        // on its worker, and a worker on its thread.
        unsafe { task::create_task(&self.state, pending, tcb) }
    }

    #[inline(never)]
    fn release_task(&self, task: Runnable, is_tcb_spent: bool) {
        match self.os_thread.as_deref().zip(task::release_task(&self.state, task)) {
            // SAFETY: the task has run its destructors, and the thread's own TCB is current.
            Some((thread, tcb)) if is_tcb_spent => unsafe { thread.release_spent(tcb) },
            Some((thread, tcb)) => thread.release(TcbKind::Task, tcb),
            None => {}
        }
    }

    /// Whether [`flush`](Self::flush) has anything to release.
    pub(super) fn has_cached_memory(&self) -> bool {
        !self.state.stacks.borrow().is_empty()
            || self.os_thread.as_deref().is_some_and(OsThread::has_cached_tcbs)
    }

    /// Hands the memory that the thread keeps for speed to the process's pools.
    pub(super) fn flush(&self) {
        self.state.flush();
        self.os_thread.iter().for_each(|thread| thread.flush());
    }
}

/// Gives up a task that has suspended in order to park, and whose TCB is no longer current.
#[inline(always)]
fn finish_park(queue: &mut LockedQueue, parking: Option<Runnable>) {
    if let Some(woken) = parking.and_then(Runnable::park) {
        queue.push_task(woken);
    }
}
