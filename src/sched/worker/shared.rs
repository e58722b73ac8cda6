//! The state that all workers and the monitor share.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};

use super::event_loop::EventLoop;
use super::pool_thread::PoolThread;
use crate::sched::netpoll::Poller;
use crate::sched::park::{WorkerHandle, WorkerSet};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{CachePadded, lock_ignoring_poison};

/// Go's P. It is a heap object that belongs to no thread, so that a handoff moves nothing.
pub(in crate::sched) struct Worker {
    pub(in crate::sched) handle: &'static WorkerHandle,
    /// Only the owner locks this, and never while it runs a task.
    pub(super) event_loop: Mutex<EventLoop>,
    owner: Mutex<Option<Arc<PoolThread>>>,
    /// One task has held the worker for a long time, and it could not be handed off.
    pub(in crate::sched) is_stalled: AtomicBool,
}

impl Worker {
    pub(in crate::sched) fn owner(&self) -> Option<Arc<PoolThread>> {
        lock_ignoring_poison(&self.owner).clone()
    }

    pub(super) fn set_owner(&self, owner: &Arc<PoolThread>) {
        *lock_ignoring_poison(&self.owner) = Some(Arc::clone(owner));
    }
}

pub(in crate::sched) struct Shared {
    pub(in crate::sched) worker_set: &'static WorkerSet,
    pub(in crate::sched) workers: Box<[CachePadded<Worker>]>,
    pub(in crate::sched) handoff_count: AtomicU64,
    pub(in crate::sched) stall_count: AtomicU64,
    is_monitor_parked: CachePadded<AtomicBool>,
    monitor_thread: OnceLock<Thread>,
}

impl Shared {
    /// Creates the process's workers, one for each poller. The runtime calls this once.
    pub(in crate::sched) fn publish(
        pollers: Vec<Poller>,
        allows_migration: bool,
    ) -> &'static Shared {
        Poller::publish(&pollers);
        let worker_set =
            WorkerSet::publish(pollers.iter().map(Poller::notifier).collect(), allows_migration);
        let create_worker = |(handle, poller)| {
            let event_loop = Mutex::new(EventLoop::new(worker_set, handle, poller));
            CachePadded(Worker {
                handle,
                event_loop,
                owner: Mutex::default(),
                is_stalled: AtomicBool::new(false),
            })
        };
        Box::leak(Box::new(Shared {
            worker_set,
            workers: worker_set.handles.iter().zip(pollers).map(create_worker).collect(),
            handoff_count: AtomicU64::new(0),
            stall_count: AtomicU64::new(0),
            is_monitor_parked: CachePadded::default(),
            monitor_thread: OnceLock::new(),
        }))
    }

    /// A worker calls this after it has cleared its parked bit. That store and this load are
    /// `SeqCst`, as are their counterparts in `park_monitor`, so at least one side observes the other.
    #[inline]
    pub(super) fn unpark_monitor(&self) {
        if self.is_monitor_parked.load(SeqCst) && self.is_monitor_parked.swap(false, Acquire) {
            self.monitor_thread.get().map(Thread::unpark);
        }
    }

    /// Parks the monitor until `deadline` or until a worker wakes, unless one is awake already.
    pub(in crate::sched) fn park_monitor(&self, deadline: impl FnOnce() -> MonotonicTime) {
        self.monitor_thread.get_or_init(thread::current);
        self.is_monitor_parked.store(true, SeqCst);
        if self.worker_set.searcher.list_awake().next().is_none() {
            deadline().remaining().map_or_else(thread::park, thread::park_timeout);
        }
        self.is_monitor_parked.store(false, Relaxed);
    }
}
