//! The process's idle TCBs, and the destruction of those that stay unused.

use std::sync::Mutex;

use super::block::{Tcb, TcbKind};
use crate::sys::FreeList;
use crate::sys::primitives::lock_ignoring_poison;

/// By [`TcbKind`].
static FREE_LISTS: Mutex<[FreeList<Tcb>; 3]> = Mutex::new([const { FreeList::new() }; 3]);

/// Moves up to `max_count` idle TCBs to `target`.
pub(super) fn take(kind: TcbKind, max_count: usize, target: &mut Vec<Tcb>) {
    target.extend(lock_ignoring_poison(&FREE_LISTS)[kind as usize].take(max_count));
}

/// None of `tcbs` may be current.
pub(super) fn give(kind: TcbKind, tcbs: impl IntoIterator<Item = Tcb>) {
    lock_ignoring_poison(&FREE_LISTS)[kind as usize].extend(tcbs);
}

pub(crate) fn needs_trim() -> bool {
    lock_ignoring_poison(&FREE_LISTS).iter().any(|list| !list.is_empty())
}

/// Takes out the TCBs that have not been used since the previous call, if there are any.
pub(crate) fn trim() -> Option<TrimmedTcbs> {
    let unused = lock_ignoring_poison(&FREE_LISTS).each_mut().map(FreeList::take_unused);
    unused.iter().any(|tcbs| !tcbs.is_empty()).then(|| TrimmedTcbs(unused))
}

/// Dropping this returns the TCBs to the pool. `OsThread::destroy_trimmed` frees them.
pub(crate) struct TrimmedTcbs(pub(super) [Vec<Tcb>; 3]);

impl Drop for TrimmedTcbs {
    fn drop(&mut self) {
        TcbKind::ALL
            .into_iter()
            .zip(&mut self.0)
            .for_each(|(kind, tcbs)| give(kind, tcbs.drain(..)));
    }
}
