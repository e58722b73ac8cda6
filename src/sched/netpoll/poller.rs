//! A worker's means of waiting for I/O. It moves from thread to thread with its worker.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::backend;
use super::batch::{Batch, NOT_ATTEMPTED, PendingTransfer};
use super::ring::Ring;
use super::source::{Registry, Source};
use super::types::Event;
use crate::sched::park::TaskContext;
use crate::sys::{MonotonicTime, Notifier, limit};

/// By worker index.
static HANDLES: OnceLock<Box<[PollerHandle]>> = OnceLock::new();

/// The part of a poller that tasks use.
#[derive(Clone)]
pub(super) struct PollerHandle {
    pub(super) registry: Arc<Registry>,
    pub(super) batch: Arc<Batch>,
}

impl PollerHandle {
    #[inline]
    pub(super) fn for_task(task: &TaskContext) -> &'static PollerHandle {
        &HANDLES.get().expect("a task exists, so the pollers do")[task.worker().index]
    }
}

pub(in crate::sched) struct Poller {
    handle: PollerHandle,
    poll: backend::Poll,
    events: Vec<Event>,
    ring: Option<Ring>,
    /// Is swapped with the batch's list, so that neither allocates again.
    transfers: Vec<PendingTransfer>,
    results: Vec<i32>,
}

impl Poller {
    pub(in crate::sched) fn new() -> io::Result<Poller> {
        let (poll, selector) = limit::create_descriptor(backend::Poll::new)?;
        let handle =
            PollerHandle { registry: Arc::new(Registry::new(selector)), batch: Arc::default() };
        Ok(Poller {
            handle,
            poll,
            events: Vec::new(),
            ring: None,
            transfers: Vec::new(),
            results: Vec::new(),
        })
    }

    /// Gives every poller a ring, or none of them.
    pub(in crate::sched) fn enable_batching(
        pollers: &mut [Poller],
        entry_count: u32,
    ) -> io::Result<()> {
        let rings: Vec<_> =
            pollers.iter().map(|_| Ring::new(entry_count)).collect::<io::Result<_>>()?;
        pollers.iter_mut().zip(rings).for_each(|(poller, ring)| poller.set_ring(Some(ring)));
        Ok(())
    }

    fn set_ring(&mut self, ring: Option<Ring>) {
        self.handle.batch.is_enabled.store(ring.is_some(), Relaxed);
        self.ring = ring;
    }

    /// Makes the pollers reachable by tasks. The runtime calls this once, before any task runs.
    pub(in crate::sched) fn publish(pollers: &[Poller]) {
        HANDLES.get_or_init(|| pollers.iter().map(|poller| poller.handle.clone()).collect());
    }

    /// Ends the poller's current or next wait when it is notified.
    pub(in crate::sched) fn notifier(&self) -> Arc<Notifier> {
        Arc::clone(&self.handle.registry.selector.notifier)
    }

    pub(in crate::sched) fn has_batch(&self) -> bool {
        !self.handle.batch.pending.lock().is_empty()
    }

    /// Makes the pending transfers, and wakes their tasks.
    pub(in crate::sched) fn flush_batch(&mut self) {
        std::mem::swap(&mut self.transfers, &mut self.handle.batch.pending.lock());
        if self.transfers.is_empty() {
            return;
        }
        self.results.resize(self.transfers.len(), NOT_ATTEMPTED);
        if let Some(ring) = &mut self.ring {
            let capacity = ring.capacity();
            let mut chunks = self.transfers.chunks(capacity).zip(self.results.chunks_mut(capacity));
            if chunks.try_for_each(|(transfers, results)| ring.submit(transfers, results)).is_err()
            {
                // The kernel is short of memory, or a new seccomp filter forbids the call. The tasks
                // make their own calls this time, and for good if there can be no new ring.
                self.ring = None;
                self.set_ring(Ring::new(capacity as u32).ok());
            }
        }
        self.transfers
            .drain(..)
            .zip(self.results.drain(..))
            .for_each(|(transfer, result)| transfer.complete(result));
    }

    /// Wakes the waiters of descriptors that are ready now.
    pub(in crate::sched) fn poll(&mut self) {
        if !self.handle.registry.is_empty() {
            self.wait(MonotonicTime::ZERO, MonotonicTime::ZERO, || ());
        }
    }

    /// Sleeps until an event, a notification or `deadline`, calls `on_wake`, and wakes the waiters.
    /// It may return early.
    #[inline(always)]
    pub(in crate::sched) fn wait(
        &mut self,
        now: MonotonicTime,
        deadline: MonotonicTime,
        on_wake: impl FnOnce(),
    ) {
        self.poll.wait(&self.handle.registry.selector, now, deadline, &mut self.events);
        on_wake();
        self.handle.registry.dispatch(&mut self.events, Source::deliver);
    }
}
