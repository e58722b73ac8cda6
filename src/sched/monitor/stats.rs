//! The runtime's counters. Each worker keeps its own, and they are summed only when asked for.

use std::sync::atomic::Ordering::Relaxed;

use crate::sched::netpoll::Netpoll;
use crate::sched::task::{TaskMode, with_thread_tasks};
use crate::sched::worker::{Shared, THREAD_POOL};
use crate::stack::arena;

/// The result of [`stats`](crate::stats). The counters are read one after another, while tasks run on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// What a task is.
    pub task_mode: TaskMode,
    /// Why tasks are OS threads, if that was not requested.
    pub task_mode_fallback: Option<String>,
    /// Workers. There are none in [`TaskMode::OsThread`].
    pub workers: usize,
    /// OS threads that run tasks or calls of [`blocking`](crate::blocking), or are idle in the pool.
    pub os_threads: usize,
    /// Those of `os_threads` that count towards [`Config::spare_workers`](crate::Config::spare_workers).
    pub spare_workers: usize,
    /// Workers that one task has held for about 20 ms or more, since they cannot be handed off.
    pub stalled_workers: usize,
    /// Tasks that have been spawned and have not ended. Dedicated threads are not counted.
    pub tasks: usize,
    /// Those of `tasks` that wait for their first run.
    pub unstarted_tasks: usize,
    /// Tasks that have ended since the runtime started.
    pub finished_tasks: u64,
    /// Tasks that an idle worker has taken from a busy one since the runtime started.
    pub stolen_tasks: u64,
    /// Times that a task has left its worker to block or compute on another thread, since the runtime
    /// started.
    pub handoffs: u64,
    /// Times that a worker has become stalled since the runtime started.
    pub stalls: u64,
    /// Stacks that are mapped, in use or kept for reuse.
    pub stacks: usize,
    /// Threads that are running a call of [`blocking`](crate::blocking).
    pub blocking_threads: usize,
    /// Calls of [`blocking`](crate::blocking) that wait for a thread.
    pub blocking_queue: usize,
    /// The back end in use.
    pub netpoll: Netpoll,
    /// Why io_uring is not in use, if it was asked for.
    pub netpoll_fallback: Option<String>,
}

impl Stats {
    /// Adds the counters to `self`, which has what was decided at start-up.
    pub(in crate::sched) fn with_counters(self, shared: &Shared) -> Stats {
        let snapshots: Vec<_> =
            shared.workers.iter().map(|worker| worker.handle.snapshot()).collect();
        let (thread_task_count, finished_thread_count) =
            with_thread_tasks(|tasks| (tasks.live.len(), tasks.finished_count));
        let pool = THREAD_POOL.size();
        Stats {
            workers: shared.workers.len(),
            os_threads: shared.workers.len() + pool.extra_thread_count + thread_task_count,
            spare_workers: pool.extra_thread_count,
            stalled_workers: shared
                .workers
                .iter()
                .filter(|worker| worker.is_stalled.load(Relaxed))
                .count(),
            tasks: shared.worker_set.count_tasks() + thread_task_count,
            unstarted_tasks: snapshots.iter().map(|queue| queue.job_count).sum(),
            finished_tasks: snapshots.iter().map(|queue| queue.finished_count).sum::<u64>()
                + finished_thread_count,
            stolen_tasks: snapshots.iter().map(|queue| queue.stolen_count).sum(),
            handoffs: shared.handoff_count.load(Relaxed),
            stalls: shared.stall_count.load(Relaxed),
            stacks: arena::mapped_count(),
            blocking_threads: pool.running_job_count,
            blocking_queue: pool.queued_job_count,
            ..self
        }
    }
}
