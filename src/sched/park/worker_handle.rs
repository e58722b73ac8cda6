//! The part of each worker that any thread may use: its run queue and its timers.
//!
//! A running task is such a thread too. It reaches its worker only through this lock, so it need not
//! know whether the worker has been handed to another thread meanwhile.

use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::header::{Runnable, SpawnLocation, TaskHeader};
use super::run_queue::{QueueSnapshot, RunQueue, Work};
use super::searcher::Searcher;
use super::timers::{TimerEntry, Timers};
use crate::stack::Stack;
use crate::sys::primitives::{CachePadded, SpinLock};
use crate::sys::{MonotonicTime, Notifier};
use crate::tcb::TcbKind;

/// A `task::Job`, whose type this layer does not know.
pub(in crate::sched) struct RawJob(pub(in crate::sched) NonNull<()>);

// SAFETY: a `Job` is `Send`.
unsafe impl Send for RawJob {}

/// A job that waits for its first run, with the stack reserved for it.
pub(in crate::sched) struct PendingTask {
    pub(in crate::sched) job: RawJob,
    pub(in crate::sched) stack: Stack,
    pub(in crate::sched) location: SpawnLocation,
    pub(in crate::sched) tcb_kind: TcbKind,
}

#[repr(C)]
pub(in crate::sched) struct LockedQueue {
    queue: RunQueue<Runnable, PendingTask>,
    timers: Timers,
}

impl Deref for LockedQueue {
    type Target = RunQueue<Runnable, PendingTask>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.queue
    }
}

impl DerefMut for LockedQueue {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.queue
    }
}

impl LockedQueue {
    pub(in crate::sched) fn next_timer_expiry(&self) -> MonotonicTime {
        self.timers.next_expiry()
    }

    #[inline]
    pub(in crate::sched) fn prefetch_if_due(&mut self) {
        #[inline(never)]
        fn prefetch<'a>(tasks: impl Iterator<Item = &'a mut Runnable>) {
            tasks.for_each(Runnable::prefetch);
        }
        if let Some(tasks) = self.queue.get_prefetch_batch() {
            prefetch(tasks);
        }
    }
}

#[repr(C, align(128))]
pub(in crate::sched) struct WorkerHandle {
    pub(in crate::sched) queue: SpinLock<LockedQueue>,
    pub(in crate::sched) index: usize,
    /// Whether a started task may run on any worker, and any thread.
    pub(in crate::sched) allows_migration: bool,
    /// The task of the run in progress. It is stale between runs.
    current_task: AtomicPtr<TaskHeader>,
    /// The spawn site whose tasks are expected to block in their first run, or null. It is a hint.
    blocking_site: AtomicPtr<Location<'static>>,
    searcher: Arc<Searcher>,
    /// Interrupts the worker's poller.
    notifier: Arc<Notifier>,
}

pub(in crate::sched) struct WorkerSet {
    pub(in crate::sched) handles: Box<[WorkerHandle]>,
    pub(in crate::sched) searcher: Arc<Searcher>,
    /// The worker that got the last spawn that had no worker of its own.
    spawn_cursor: CachePadded<AtomicUsize>,
}

static WORKERS: OnceLock<WorkerSet> = OnceLock::new();

impl WorkerSet {
    /// Creates the process's workers. The runtime calls this once, before any task runs.
    pub(in crate::sched) fn publish(
        notifiers: Vec<Arc<Notifier>>,
        allows_migration: bool,
    ) -> &'static WorkerSet {
        let searcher = Arc::new(Searcher::new(notifiers.len()));
        let create_handle = |(index, notifier)| WorkerHandle {
            queue: SpinLock::new(LockedQueue { queue: RunQueue::new(), timers: Timers::default() }),
            index,
            allows_migration,
            current_task: AtomicPtr::default(),
            blocking_site: AtomicPtr::default(),
            searcher: Arc::clone(&searcher),
            notifier,
        };
        let handles = notifiers.into_iter().enumerate().map(create_handle).collect();
        WORKERS.get_or_init(|| WorkerSet {
            handles,
            searcher,
            spawn_cursor: CachePadded::default(),
        })
    }

    #[inline]
    pub(super) fn get() -> &'static WorkerSet {
        WORKERS.get().expect("a task exists, so the workers do")
    }

    /// Chooses the worker for a job that does not go to its spawner's.
    ///
    /// Where tasks can move, that is any idle worker, and preferably the last one, which may still
    /// be awake. Where they cannot, only taking turns keeps the load even.
    pub(in crate::sched) fn select_worker(&self) -> &WorkerHandle {
        let last = &self.handles[self.spawn_cursor.load(Relaxed)];
        let is_idle =
            |snapshot: QueueSnapshot| !snapshot.is_running() && snapshot.queued_count() == 0;
        if self.handles.len() == 1 || last.allows_migration && is_idle(last.snapshot()) {
            return last;
        }
        let parked = self.searcher.find_parked().filter(|_| last.allows_migration);
        let index = parked.unwrap_or((last.index + 1) % self.handles.len());
        self.spawn_cursor.store(index, Relaxed);
        &self.handles[index]
    }

    /// How many tasks have been spawned and have not ended.
    pub(in crate::sched) fn count_tasks(&self) -> usize {
        // A task may end on another worker than its spawner's, so the ends are read first.
        let finished_count: u64 =
            self.handles.iter().map(|handle| handle.snapshot().finished_count).sum();
        let spawned_count: u64 =
            self.handles.iter().map(|handle| handle.snapshot().spawned_count).sum();
        (spawned_count - finished_count) as usize
    }
}

impl WorkerHandle {
    pub(in crate::sched) fn snapshot(&self) -> QueueSnapshot {
        self.queue.lock().snapshot()
    }

    #[inline]
    pub(in crate::sched) fn set_current_task(&self, task: Option<&'static TaskHeader>) {
        self.current_task
            .store(task.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    pub(in crate::sched) fn current_task(&self) -> Option<&'static TaskHeader> {
        // SAFETY: only null and `&'static` references are stored.
        unsafe { self.current_task.load(Relaxed).as_ref() }
    }

    #[inline]
    pub(in crate::sched) fn is_blocking_site(&self, site: SpawnLocation) -> bool {
        std::ptr::eq(self.blocking_site.load(Relaxed), site)
    }

    pub(in crate::sched) fn set_blocking_site(&self, site: Option<SpawnLocation>) {
        self.blocking_site
            .store(site.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }

    #[inline]
    pub(in crate::sched) fn push_task(&self, task: Runnable) {
        self.push(|queue| queue.push_task(task));
    }

    #[inline]
    pub(super) fn push_run_next(&self, task: Runnable) {
        self.push(|queue| queue.push_run_next(task));
    }

    #[inline]
    pub(in crate::sched) fn push_spawned(&self, work: Work<Runnable, PendingTask>) {
        self.push(|queue| queue.push_spawned(work));
    }

    /// Moves a batch of the work that may migrate to `target`, and returns how much that was.
    pub(in crate::sched) fn move_batch_to(&self, target: &WorkerHandle) -> usize {
        let mut batch = Vec::new();
        self.queue.lock().steal(self.allows_migration, &mut batch);
        let moved_count = batch.len();
        if moved_count != 0 {
            target.push(|queue| queue.enqueue_stolen(&mut batch));
        }
        moved_count
    }

    #[inline(always)]
    fn push(&self, add_work: impl FnOnce(&mut LockedQueue)) {
        let mut queue = self.queue.lock();
        add_work(&mut queue);
        let (was_parked, needs_search) =
            (queue.take_parked(), self.searcher.is_vacant() && queue.has_surplus());
        drop(queue);
        if was_parked {
            self.notifier.notify();
        } else if needs_search {
            self.request_search();
        }
    }

    /// Ensures that a worker will look for work to steal, if any is idle.
    #[cold]
    pub(in crate::sched) fn request_search(&self) {
        if self.searcher.is_vacant()
            && let Some(index) = self.searcher.elect()
        {
            WorkerSet::get().handles[index].unpark();
        }
    }

    /// Makes the worker poll for events soon, whether it is parked or not.
    pub(in crate::sched) fn unpark(&self) {
        let mut queue = self.queue.lock();
        queue.request_poll();
        let was_parked = queue.notify();
        drop(queue);
        if was_parked {
            self.notifier.notify();
        }
    }

    pub(super) fn arm_timer(&self, entry: TimerEntry) {
        let mut locked = self.queue.lock();
        // Only a task that has lost its worker can find it parked.
        let must_notify = entry.expiry < locked.timers.next_expiry() && locked.take_parked();
        locked.timers.push(entry);
        drop(locked);
        if must_notify {
            self.notifier.notify();
        }
    }

    /// Wakes the tasks whose timers have expired, and returns the next expiry.
    pub(in crate::sched) fn fire_timers(&self, now: MonotonicTime) -> MonotonicTime {
        /// The lock is released after this many, so that other threads can push and steal.
        const BATCH_SIZE: usize = 64;
        loop {
            let mut locked = self.queue.lock();
            for _ in 0..BATCH_SIZE {
                let Some(TimerEntry { expiry, task: header }) = locked.timers.pop(now) else {
                    return locked.timers.next_expiry();
                };
                let Some(task) = header.consume_timer(expiry).then(|| header.wake()).flatten()
                else {
                    continue;
                };
                if self.allows_migration || header.worker_index() == self.index {
                    locked.push_task(task);
                } else {
                    // The header has passed to a task with the same deadline on another worker.
                    drop(locked);
                    WorkerSet::get().handles[header.worker_index()].push_task(task);
                    locked = self.queue.lock();
                }
            }
        }
    }

    /// Frees the capacity that a burst has left behind.
    pub(in crate::sched) fn shrink(&self) {
        let has_many_timers = self.queue.lock().timers.has_large_capacity();
        let task_count = has_many_timers.then(|| WorkerSet::get().count_tasks());
        let mut locked = self.queue.lock();
        task_count.inspect(|&count| locked.timers.shrink(count));
        let spare_capacity = locked.take_spare_capacity();
        drop(locked);
        drop(spare_capacity);
    }
}
