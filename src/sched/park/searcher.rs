//! Which workers are parked, and which one of them is the *searching worker*.
//!
//! The searching worker parks with a short timeout, and then looks for work to steal. While there is
//! one, queuing work wakes no other worker. All of this affects latency only: queued work is never
//! lost, since its own worker runs it in the end.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use crate::sys::primitives::CachePadded;

const NONE: usize = usize::MAX;
/// No worker was parked. The next one to become idle takes the role.
const REQUESTED: usize = usize::MAX - 1;

pub(in crate::sched) struct Searcher {
    /// The index of the searching worker.
    index: CachePadded<AtomicUsize>,
    /// A bit for each worker that is parked, or about to be.
    parked: Box<[CachePadded<AtomicU64>]>,
    worker_count: usize,
}

impl Searcher {
    pub(super) fn new(worker_count: usize) -> Searcher {
        let parked = (0..worker_count.div_ceil(64)).map(|_| CachePadded::default()).collect();
        // A lone worker has nobody to ask, and so never takes the role.
        let index = CachePadded(AtomicUsize::new(if worker_count > 1 { NONE } else { REQUESTED }));
        Searcher { index, parked, worker_count }
    }

    #[inline]
    pub(super) fn is_vacant(&self) -> bool {
        self.index.load(Relaxed) == NONE
    }

    /// Gives the role to a parked worker, which the caller must then unpark.
    ///
    /// Stores `REQUESTED`, then loads the parked bits. A parking worker sets its bit, then calls
    /// `is_search_requested`. All four are `SeqCst`, so at least one side observes the other.
    pub(super) fn elect(&self) -> Option<usize> {
        self.index.compare_exchange(NONE, REQUESTED, SeqCst, Relaxed).ok()?;
        self.find_parked().filter(|&worker| self.replace(REQUESTED, worker))
    }

    pub(in crate::sched) fn is_search_requested(&self) -> bool {
        self.worker_count > 1 && self.index.load(SeqCst) == REQUESTED
    }

    /// Returns whether `worker`, which is idle, is now the searching worker.
    pub(in crate::sched) fn try_begin_search(&self, worker: usize) -> bool {
        self.worker_count > 1
            && (self.index.load(Relaxed) == worker
                || self.replace(REQUESTED, worker)
                || self.replace(NONE, worker))
    }

    /// Returns whether `worker` had the role.
    pub(in crate::sched) fn end_search(&self, worker: usize) -> bool {
        self.replace(worker, NONE)
    }

    fn replace(&self, from: usize, to: usize) -> bool {
        self.index.load(Relaxed) == from
            && self.index.compare_exchange(from, to, SeqCst, Relaxed).is_ok()
    }

    pub(in crate::sched) fn set_parked(&self, worker: usize, is_parked: bool) {
        let (word, bit) = (&self.parked[worker / 64], 1 << (worker % 64));
        if is_parked {
            word.fetch_or(bit, SeqCst)
        } else {
            word.fetch_and(!bit, SeqCst)
        };
    }

    pub(super) fn find_parked(&self) -> Option<usize> {
        let words = self.parked.iter().map(|word| word.load(SeqCst));
        words
            .enumerate()
            .find(|(_, bits)| *bits != 0)
            .map(|(index, bits)| index * 64 + bits.trailing_zeros() as usize)
    }

    /// The indices of the workers that are not parked.
    pub(in crate::sched) fn list_awake(&self) -> impl Iterator<Item = usize> {
        let list_word = |(index, word): (usize, &CachePadded<AtomicU64>)| {
            let clear_lowest = |bits: &u64| Some(bits & bits.wrapping_sub(1));
            std::iter::successors(Some(!word.load(SeqCst)), clear_lowest)
                .take_while(|&bits| bits != 0)
                .map(move |bits| index * 64 + bits.trailing_zeros() as usize)
        };
        self.parked
            .iter()
            .enumerate()
            .flat_map(list_word)
            .take_while(|&worker| worker < self.worker_count)
    }
}
