//! One successful run of an initialiser.
//!
//! ```text
//!   New ──▶ Running ──▶ Complete
//!            │   ▲
//!    a panic ▼   │ a forced call
//!           Poisoned
//! ```

use std::fmt;

use super::wait_list::{WaitList, WaitListGuard};
use crate::sched::WaitReason;
use crate::sys::primitives::{AtomicBool, Ordering::*};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    New,
    Running,
    Poisoned,
    Complete,
}

/// [`std::sync::Once`] for tasks and threads. The closure may wait, and other callers park
/// meanwhile.
///
/// ```
/// use greenstd::sync::Once;
///
/// static SET_UP: Once = Once::new();
///
/// let mut runs = 0;
/// SET_UP.call_once(|| runs += 1);
/// SET_UP.call_once(|| runs += 1);
/// assert_eq!(runs, 1);
/// ```
pub struct Once {
    /// Whether the phase is `Complete`, for the fast path.
    is_completed: AtomicBool,
    phase: WaitList<Phase>,
}

/// A [`Once`] that has not run.
#[deprecated = "replaced by `Once::new`"]
#[expect(clippy::declare_interior_mutable_const, reason = "std has it")]
pub const ONCE_INIT: Once = Once::new();

/// What [`Once::call_once_force`] tells its closure.
#[derive(Debug)]
pub struct OnceState {
    poisoned: bool,
}

impl OnceState {
    /// Returns whether an earlier closure panicked.
    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.poisoned
    }
}

impl Once {
    /// Returns a `Once` that has not run.
    #[inline]
    #[must_use]
    pub const fn new() -> Once {
        Once { is_completed: AtomicBool::new(false), phase: WaitList::new(Phase::New) }
    }

    /// Runs `f` if no closure has run here yet, and returns once one has completed. A call from
    /// inside the closure waits for ever.
    ///
    /// # Panics
    ///
    /// If `f` does, or an earlier closure did.
    #[inline]
    #[track_caller]
    pub fn call_once<F: FnOnce()>(&self, f: F) {
        if self.is_completed() {
            return;
        }
        match self.begin_run(&[Phase::New]) {
            Some((run, _)) => {
                f();
                run.complete();
            }
            None => self.assert_completed(),
        }
    }

    /// As [`call_once`](Self::call_once), but runs `f` even if an earlier closure panicked.
    #[inline]
    pub fn call_once_force<F: FnOnce(&OnceState)>(&self, f: F) {
        if !self.is_completed()
            && let Some((run, state)) = self.begin_run(&[Phase::New, Phase::Poisoned])
        {
            f(&state);
            run.complete();
        }
    }

    /// Returns whether a closure has completed.
    #[inline]
    pub fn is_completed(&self) -> bool {
        self.is_completed.load(Acquire)
    }

    /// Waits until a closure has completed.
    ///
    /// # Panics
    ///
    /// If one panics first, or has.
    #[track_caller]
    pub fn wait(&self) {
        if !self.is_completed() {
            self.wait_for_phase(|phase| matches!(phase, Phase::Complete | Phase::Poisoned));
            self.assert_completed();
        }
    }

    /// Waits until a closure has completed, however many panic first.
    pub fn wait_force(&self) {
        if !self.is_completed() {
            self.wait_for_phase(|phase| phase == Phase::Complete);
        }
    }

    #[track_caller]
    fn assert_completed(&self) {
        assert!(self.is_completed(), "Once instance has previously been poisoned");
    }

    /// Returns with the phase locked.
    fn wait_for_phase(&self, is_awaited: fn(Phase) -> bool) -> WaitListGuard<'_, Phase> {
        loop {
            let phase = self.phase.lock();
            if is_awaited(*phase) {
                return phase;
            }
            phase.wait(WaitReason::Once);
        }
    }

    /// Waits for any run to end, and begins the next if the phase is one of `from`.
    #[cold]
    fn begin_run(&self, from: &[Phase]) -> Option<(CompletionGuard<'_>, OnceState)> {
        let mut phase = self.wait_for_phase(|phase| phase != Phase::Running);
        from.contains(&phase).then(|| {
            let poisoned = std::mem::replace(&mut *phase, Phase::Running) == Phase::Poisoned;
            (CompletionGuard { once: self, outcome: Phase::Poisoned }, OnceState { poisoned })
        })
    }
}

/// A closure's run in progress. Dropping it before `complete` poisons the `Once`.
struct CompletionGuard<'a> {
    once: &'a Once,
    outcome: Phase,
}

impl CompletionGuard<'_> {
    fn complete(mut self) {
        self.outcome = Phase::Complete;
    }
}

impl Drop for CompletionGuard<'_> {
    fn drop(&mut self) {
        let mut phase = self.once.phase.lock();
        *phase = self.outcome;
        self.once.is_completed.store(self.outcome == Phase::Complete, Release);
        phase.notify_all();
    }
}

impl Default for Once {
    fn default() -> Once {
        Once::new()
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}
