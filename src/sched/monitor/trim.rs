//! The monitor's care of memory: idle stacks and TCBs, and allocators that grow with the tasks.

use std::sync::atomic::{AtomicBool, Ordering::*};

use crate::sched::park::header_pool;
use crate::stack::arena;
use crate::sys;
use crate::tcb::{self, OsThread};

/// Past this many TCBs, a per-thread allocator cache is worth a report.
const ALLOCATOR_CHECK_THRESHOLD: usize = 1000;

/// Two trims at once could each hold a part of a slab, and neither would unmap it.
static IS_TRIMMING: AtomicBool = AtomicBool::new(false);

/// Clears [`IS_TRIMMING`], also if the thread that was to trim cannot start.
struct TrimGuard;

impl Drop for TrimGuard {
    fn drop(&mut self) {
        IS_TRIMMING.store(false, Release);
    }
}

pub(super) fn needs_trim() -> bool {
    IS_TRIMMING.load(Acquire) || arena::needs_trim() || tcb::needs_trim()
}

/// Returns to the system what has not been used since the previous call.
///
/// Sampling must go on meanwhile, so a thread of its own does whatever may take long. That includes
/// every TCB, whose destructors are the user's code. If the thread cannot start, the stacks are
/// freed here, and the TCBs wait for the next call.
pub(super) fn trim_memory() {
    if IS_TRIMMING.swap(true, Acquire) {
        return;
    }
    let (guard, stacks, tcbs) = (TrimGuard, arena::trim(), tcb::trim());
    let is_slow = tcbs.is_some() || stacks.is_large();
    let release = move || {
        drop(stacks);
        header_pool::trim();
        // A destructor that blocks must not keep later trims from freeing stacks.
        drop(guard);
        if let Some(tcbs) = tcbs {
            OsThread::new().destroy_trimmed(tcbs);
        }
        tcb::release_memory(arena::mapped_count());
    };
    if is_slow {
        let _ = sys::start_thread(sys::runtime_thread("trim"), release);
    } else {
        release();
    }
}

/// Reports an unwrapped allocator once there are many tasks. Returns whether the check has begun.
pub(super) fn check_allocator() -> bool {
    const REPORT: &str = "greenstd: the global allocator keeps state for each thread, and so for each \
                          of more than 1,000 tasks: wrap it in greenstd::alloc::PerWorker\n";
    let check = || {
        if tcb::allocator_keeps_thread_state() {
            sys::write_stderr(REPORT.as_bytes());
        }
    };
    tcb::live_count() > ALLOCATOR_CHECK_THRESHOLD
        && sys::start_thread(sys::runtime_thread("report"), check).is_ok()
}
