//! The word that passes a job's memory from whoever finishes with it first to the other.
//!
//! ```text
//!   RUNNING ──wait──▶ the joiner's waker ──finish──▶ FINISHED   the joiner frees
//!      ├─────────────────────finish────────────────▶ FINISHED   the handle frees
//!      └─────detach─────▶ DETACHED ────────finish──▶ FINISHED   the job frees
//! ```
//!
//! A job that has thread-locals to destroy first goes from `RUNNING` to `RETURNED`. From then on it
//! could not run the result's destructor, so a handle that detaches does that.
//!
//! A job that is joined after it has finished costs one atomic operation in all.

use crate::sched::park::{WaitReason, Waker, park};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicU64, Ordering::*};

const RUNNING: u64 = 0;
const FINISHED: u64 = 4;
const DETACHED: u64 = 8;
const RETURNED: u64 = 12;

#[derive(Default)]
pub(crate) struct JoinState(AtomicU64);

impl JoinState {
    /// Passes the result to the handle. Returns `false` if that is gone, and the result is still the
    /// job's to drop.
    #[must_use]
    pub(crate) fn try_release_result(&self) -> bool {
        self.0.compare_exchange(RUNNING, RETURNED, Release, Acquire) != Err(DETACHED)
    }

    /// The job's last access. Returns whether the memory is now the job's to free; if not, it may be
    /// gone already.
    #[inline]
    #[must_use]
    pub(crate) fn finish(&self) -> bool {
        let previous = self.0.swap(FINISHED, AcqRel);
        // SAFETY: the word holds a waker's bits or one of the constants, which are multiples of four.
        if let Some(joiner) = unsafe { Waker::from_bits(previous) } {
            joiner.wake();
        }
        previous == DETACHED
    }

    /// The handle's last access, with the same result as [`finish`](Self::finish).
    #[inline]
    #[must_use]
    pub(crate) fn detach(&self, drop_result: impl FnOnce()) -> bool {
        if self.is_finished() {
            return true;
        }
        match self.0.compare_exchange(RUNNING, DETACHED, Release, Acquire) {
            Ok(_) => false,
            Err(FINISHED) => true,
            Err(_) => {
                drop_result();
                self.0.swap(DETACHED, AcqRel) == FINISHED
            }
        }
    }

    #[inline]
    pub(crate) fn is_finished(&self) -> bool {
        self.0.load(Acquire) == FINISHED
    }

    /// Parks the handle's owner until the job has finished.
    #[inline]
    pub(crate) fn wait(&self, reason: WaitReason) {
        if self.is_finished() {
            return;
        }
        let waker = Waker::current().to_bits();
        if self.0.compare_exchange(RUNNING, waker, Release, Relaxed) == Err(RETURNED) {
            let _ = self.0.compare_exchange(RETURNED, waker, Release, Relaxed);
        }
        while !self.is_finished() {
            park(reason, MonotonicTime::MAX);
        }
    }
}
