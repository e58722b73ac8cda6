//! Transfers that wait for the end of a round, to be made in one system call.
//!
//! Each is a non-blocking `recv` or `send`, and means just what the direct call would. The task
//! parks until its worker has made the attempt. It cannot return or unwind before then, so the
//! kernel may use its buffer, and its descriptor stays open.

use std::io;
use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::*};

use super::types::Direction;
use crate::sched::park::{TaskContext, WaitReason, Waker};
use crate::sys::MonotonicTime;
use crate::sys::primitives::SpinLock;

/// Values of [`Transfer::result`] that are neither a length nor an error number.
const PENDING: i32 = i32::MIN;
pub(super) const NOT_ATTEMPTED: i32 = i32::MIN + 1;

static BATCHES_WRITES: AtomicBool = AtomicBool::new(true);

pub(in crate::sched) fn set_write_batching(is_enabled: bool) {
    BATCHES_WRITES.store(is_enabled, Relaxed);
}

/// Lives on the stack of the task that waits for it.
#[cfg_attr(
    not(all(target_os = "linux", feature = "io-uring", not(greenstd_mio))),
    expect(dead_code)
)]
pub(super) struct Transfer {
    pub(super) direction: Direction,
    pub(super) fd: RawFd,
    pub(super) buffer: NonNull<[u8]>,
    waker: Waker,
    result: AtomicI32,
}

/// The right to make one transfer.
pub(super) struct PendingTransfer(NonNull<Transfer>);

// SAFETY: the task leaves the transfer and its buffer alone until it is complete.
unsafe impl Send for PendingTransfer {}

impl PendingTransfer {
    pub(super) fn get(&self) -> &Transfer {
        // SAFETY: the task stays in `Batch::run` until `complete`.
        unsafe { self.0.as_ref() }
    }

    /// `result` is a length, a negated error number, or [`NOT_ATTEMPTED`].
    pub(super) fn complete(self, result: i32) {
        let waker = self.get().waker;
        // SAFETY: as for `get`. This store is the last use of the transfer.
        unsafe { (*self.0.as_ptr()).result.store(result, Release) };
        waker.wake();
    }
}

/// One worker's pending transfers.
#[derive(Default)]
pub(super) struct Batch {
    /// Whether the worker has a ring.
    pub(super) is_enabled: AtomicBool,
    pub(super) pending: SpinLock<Vec<PendingTransfer>>,
}

impl Batch {
    /// Whether a transfer would have company. If not, the direct call is faster.
    #[inline]
    pub(super) fn should_join(&self, task: &TaskContext, direction: Direction) -> bool {
        // The writer may hold a std lock. Without handoffs, the next task to take it would deadlock.
        let may_park_writer = || task.worker().allows_migration && BATCHES_WRITES.load(Relaxed);
        self.is_enabled.load(Relaxed)
            && (direction == Direction::Read || may_park_writer())
            && task.has_worker()
            && (!self.pending.lock().is_empty() || !task.worker().queue.lock().is_empty())
    }

    /// Returns `None` if the caller must make the call itself after all.
    ///
    /// # Safety
    ///
    /// `fd` is open and `buffer` is valid for `direction`, until this returns. `self` is the batch of
    /// the task's worker.
    pub(super) unsafe fn run(
        &self,
        task: &TaskContext,
        direction: Direction,
        fd: RawFd,
        buffer: NonNull<[u8]>,
    ) -> Option<io::Result<usize>> {
        let transfer = Transfer {
            direction,
            fd,
            buffer,
            waker: Waker::current(),
            result: AtomicI32::new(PENDING),
        };
        let mut pending = self.pending.lock();
        pending.push(PendingTransfer(NonNull::from(&transfer)));
        let is_first = pending.len() == 1;
        drop(pending);
        if is_first {
            task.worker().unpark();
        }
        let reason =
            if direction == Direction::Read { WaitReason::Read } else { WaitReason::Write };
        loop {
            match transfer.result.load(Acquire) {
                PENDING => _ = task.park(reason, MonotonicTime::MAX),
                NOT_ATTEMPTED => return None,
                len @ 0.. => return Some(Ok(len as usize)),
                error => return Some(Err(io::Error::from_raw_os_error(-error))),
            }
        }
    }
}
