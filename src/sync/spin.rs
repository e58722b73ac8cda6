//! Spins through a short critical section, since a wake from another thread takes microseconds.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Each pause is twice the one before. Every attempt takes the lock's cache line from its holder, so
/// a few long pauses give more throughput than many short ones.
const PAUSES: [u32; 5] = [8, 16, 32, 64, 128];

/// No thread has this id.
const NEVER_CONTENDED: u32 = 0;

/// The id of the thread that took a lock last. That is a hint, and orders nothing.
///
/// It is recorded only from the lock's first contention on, so an uncontended lock skips the lookup.
pub(super) struct Spinner(AtomicU32);

impl Spinner {
    pub(super) const fn new() -> Spinner {
        Spinner(AtomicU32::new(NEVER_CONTENDED))
    }

    #[inline]
    pub(super) fn record_holder(&self) {
        if self.0.load(Relaxed) != NEVER_CONTENDED {
            self.0.store(get_thread_id(), Relaxed);
        }
    }

    /// Yields an item at once, and then after each pause. There are no pauses if the holder is
    /// unknown, or is a task of the caller's worker, which seldom runs before the caller parks.
    pub(super) fn iter_attempts(&self) -> impl Iterator<Item = ()> {
        let pauses = match self.0.load(Relaxed) {
            NEVER_CONTENDED => {
                self.0.store(get_thread_id(), Relaxed);
                &[][..]
            }
            holder_id if holder_id == get_thread_id() => &[],
            _ => &PAUSES,
        };
        let pause = |&length| (0..length).for_each(|_| std::hint::spin_loop());
        std::iter::once(()).chain(pauses.iter().map(pause))
    }
}

/// Identifies the caller's worker or non-worker thread, with rare collisions. The address of a
/// thread-local alone would differ between the tasks of one worker.
#[inline]
fn get_thread_id() -> u32 {
    thread_local!(static MARKER: u8 = const { 0 });
    let get_address = || MARKER.with(|marker| std::ptr::from_ref(marker).addr());
    (crate::sched::get_worker_index().unwrap_or_else(get_address) as u32) << 1 | 1
}
