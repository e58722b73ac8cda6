//! A worker's timers: when to wake which task.
//!
//! A task has at most one expiry, with an entry on the worker where it was armed, and the entry is
//! lazy. Parking with a later deadline leaves it alone; when it expires, the task wakes early and
//! arms another. So a timeout that is renewed before every read touches this structure once per
//! timeout period, not once per read. An entry that is no longer valid stays until it expires, or
//! until such entries may be the majority.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use super::header::TaskHeader;
use crate::sys::MonotonicTime;

const MIN_PURGE_LEN: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct TimerEntry {
    pub(super) expiry: MonotonicTime,
    pub(super) task: &'static TaskHeader,
}

/// Tasks that wait for equal durations arm their entries in order, so those go to a plain queue,
/// and only the rest pay for the heap.
#[derive(Default)]
pub(super) struct Timers {
    in_order: VecDeque<TimerEntry>,
    others: BinaryHeap<TimerEntry>,
    /// The number of entries after the last purge.
    purged_len: usize,
}

impl Timers {
    #[inline]
    pub(super) fn push(&mut self, entry: TimerEntry) {
        // Each entry moves at most once, so one long timeout cannot spoil the order for long.
        if let Some(last) = self.in_order.pop_back_if(|last| last.expiry > entry.expiry) {
            self.others.push(last);
        }
        if self.in_order.back().is_none_or(|last| last.expiry <= entry.expiry) {
            self.in_order.push_back(entry);
        } else {
            self.others.push(entry);
        }
        if self.len() > 2 * self.purged_len + MIN_PURGE_LEN {
            self.purge();
        }
    }

    #[inline]
    pub(super) fn next_expiry(&self) -> MonotonicTime {
        let get_expiry =
            |entry: Option<&TimerEntry>| entry.map_or(MonotonicTime::MAX, |entry| entry.expiry);
        get_expiry(self.in_order.front()).min(get_expiry(self.others.peek()))
    }

    /// Takes the first entry, if it has expired.
    #[inline]
    pub(super) fn pop(&mut self, now: MonotonicTime) -> Option<TimerEntry> {
        let next = self.next_expiry();
        if next > now {
            return None;
        }
        self.in_order.pop_front_if(|entry| entry.expiry == next).or_else(|| self.others.pop())
    }

    #[inline]
    fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    /// Drops the entries that are no longer valid, and the duplicates that a task leaves when it
    /// returns to a distant deadline after each shorter wait.
    #[cold]
    fn purge(&mut self) {
        let get_key = |entry: &TimerEntry| (entry.expiry, std::ptr::from_ref(entry.task));
        let mut entries = Vec::from(std::mem::take(&mut self.in_order));
        entries.extend(self.others.drain());
        entries.retain(|entry| entry.task.timer_expiry() == Some(entry.expiry));
        entries.sort_unstable_by_key(get_key);
        entries.dedup_by_key(|entry| get_key(entry));
        self.purged_len = entries.len();
        self.in_order = entries.into();
    }

    pub(super) fn has_large_capacity(&self) -> bool {
        self.in_order.capacity() + self.others.capacity() > 8 * MIN_PURGE_LEN
    }

    /// Frees what a burst has left behind, if it has. `task_count` bounds the valid entries.
    pub(super) fn shrink(&mut self, task_count: usize) {
        if self.in_order.capacity() + self.others.capacity() > 8 * (task_count + MIN_PURGE_LEN) {
            self.purge();
            self.in_order.shrink_to_fit();
            self.others.shrink_to_fit();
        }
    }
}

/// The earliest is the greatest, which puts it at the top of the heap.
impl Ord for TimerEntry {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.expiry.cmp(&self.expiry)
    }
}

impl PartialOrd for TimerEntry {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for TimerEntry {
    fn eq(&self, other: &Self) -> bool {
        self.expiry == other.expiry
    }
}

impl Eq for TimerEntry {}
