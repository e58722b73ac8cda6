//! What a pool thread does with a worker, or with one task that is expected to block.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::executor::{Executor, Exit};
use super::pool_thread::{HandoffCause, PoolThread};
use super::shared::{Shared, Worker};
use super::thread_pool::THREAD_POOL;
use crate::sched::park::{Activity, BlockingProbe, Runnable, Work};
use crate::sys::MonotonicTime;
use crate::sys::primitives::lock_ignoring_poison;

/// How often a worker's thread releases the memory that it has cached.
const TRIM_INTERVAL: Duration = Duration::from_secs(1);
/// A task that has blocked runs off the workers, until this many runs in a row have not.
const BLOCKING_CREDIT: u8 = 4;

/// Runs `worker`, which the caller owns, until another thread takes it over.
pub(in crate::sched) fn run_worker(
    shared: &'static Shared,
    worker: &'static Worker,
    thread: &Arc<PoolThread>,
) {
    thread.finish_detached_run();
    worker.set_owner(thread);
    with_executor(shared, worker, |executor| {
        let mut trim_at = MonotonicTime::MAX;
        loop {
            match executor.run_tasks() {
                Exit::RoundEnded => {}
                Exit::Offload(work) => {
                    let task = match work {
                        Work::Task(task) => task,
                        Work::Job(pending) => executor.create_task(pending),
                    };
                    offload_task(shared, worker, task);
                    continue;
                }
                Exit::Detached(suspended) => {
                    let has_blocked = thread.handoff_cause() == Some(HandoffCause::Blocked);
                    let Some(mut suspended) = suspended else { return };
                    suspended.task.body().blocking_credit =
                        if has_blocked { BLOCKING_CREDIT } else { 0 };
                    return suspended.release(worker.handle);
                }
            }
            let now = MonotonicTime::now();
            if now >= trim_at {
                trim_at = MonotonicTime::MAX;
                executor.flush();
                worker.handle.shrink();
            }
            if trim_at == MonotonicTime::MAX && executor.has_cached_memory() {
                trim_at = now + TRIM_INTERVAL;
            }
            lock_ignoring_poison(&worker.event_loop)
                .find_work(now, trim_at, || shared.unpark_monitor());
        }
    });
}

/// Takes `worker` from the thread `owner` and runs it, unless the run at `sched_tick` has ended.
pub(in crate::sched) fn take_over_worker(
    shared: &'static Shared,
    worker: &'static Worker,
    (owner, sched_tick): (Arc<PoolThread>, u64),
    cause: HandoffCause,
    thread: &Arc<PoolThread>,
) {
    let try_take = || {
        let mut queue = worker.handle.queue.lock();
        let is_taken = queue.try_end_run(sched_tick);
        if is_taken {
            match cause {
                HandoffCause::Computing => queue.preempt_round(),
                _ => queue.cut_round_short(),
            }
            match (cause, worker.handle.current_task()) {
                (HandoffCause::Computing, Some(task)) => {
                    task.request_yield(Activity::YieldAtAnyCall)
                }
                // Its siblings in the queue are likely to block too.
                (HandoffCause::Blocked, Some(task)) if queue.snapshot().job_count != 0 => {
                    worker.handle.set_blocking_site(task.location());
                }
                _ => {}
            }
            worker.handle.set_current_task(None);
        }
        is_taken
    };
    if owner.detach_if(cause, try_take) {
        drop(owner);
        shared.handoff_count.fetch_add(1, Relaxed);
        run_worker(shared, worker, thread);
    }
}

/// Gives a task that is expected to block a run on a pool thread, without waiting for the monitor
/// to notice. If there is no thread for it, it goes back in the queue as an ordinary task.
fn offload_task(shared: &'static Shared, worker: &'static Worker, mut task: Runnable) {
    let Ok(reservation) = THREAD_POOL.reserve_thread() else {
        task.body().blocking_credit = 0;
        worker.handle.set_blocking_site(None);
        return worker.handle.push_task(task);
    };
    shared.handoff_count.fetch_add(1, Relaxed);
    reservation.run(move |thread| {
        with_executor(shared, worker, |executor| run_offloaded(executor, worker, thread, task));
    });
}

fn run_offloaded(executor: &Executor, worker: &Worker, thread: &PoolThread, mut task: Runnable) {
    let site = task.header().location();
    loop {
        executor.state.blocking_probe.set(Some(BlockingProbe::start()));
        let suspended = executor.run_detached(task);
        // A task removes the probe if it has blocked and asks to keep this thread.
        let probe = executor.state.blocking_probe.take();
        let has_blocked = probe.is_none_or(BlockingProbe::has_blocked);
        if !has_blocked && site.is_some_and(|site| worker.handle.is_blocking_site(site)) {
            worker.handle.set_blocking_site(None);
        }
        let Some(mut suspended) = suspended else { return };
        let credit = &mut suspended.task.body().blocking_credit;
        *credit = if has_blocked { BLOCKING_CREDIT } else { credit.saturating_sub(1) };
        if probe.is_some() {
            return suspended.release(worker.handle);
        }
        thread.finish_detached_run();
        thread.begin_detached_run();
        task = suspended.task;
    }
}

fn with_executor(shared: &Shared, worker: &Worker, body: impl FnOnce(&Executor)) {
    let executor = Executor::new(worker.handle);
    executor.state.enter(|| body(&executor));
    let has_cached_memory = executor.has_cached_memory();
    drop(executor);
    if has_cached_memory {
        // The monitor returns that memory to the system, and may have parked with nothing to return.
        shared.unpark_monitor();
    }
}
