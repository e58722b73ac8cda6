//! The life of one TCB.

use std::io;
use std::sync::Mutex;

use super::arch::ThreadPointer;
use super::glibc::RandomState;
use super::slab::{self, get_layout};
use crate::sys::primitives::lock_ignoring_poison;

/// From TCBs that were destroyed.
static RANDOM_STATES: Mutex<Vec<RandomState>> = Mutex::new(Vec::new());

/// What an idle TCB was last used for, which decides who gets it next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TcbKind {
    /// Nothing: every thread-local has its initial value.
    Fresh,
    /// A task, whose values the next one inherits.
    Task,
    /// A call of `with_pooled_thread_locals`. These are kept apart so that they stay few.
    Lent,
}

impl TcbKind {
    pub(super) const ALL: [TcbKind; 3] = [TcbKind::Fresh, TcbKind::Task, TcbKind::Lent];
}

/// Sole ownership of a TCB. Dropping it leaks the TCB, since its destructors need a thread to run on.
#[must_use]
pub(crate) struct Tcb {
    pub(super) pointer: ThreadPointer,
    /// The serial number of the `OsThread` that it is bound to, or zero. It is kept here so that a
    /// switch need not load a cache line of the TCB to compare it.
    pub(super) bound_serial: u64,
}

impl Tcb {
    pub(crate) fn new() -> io::Result<Tcb> {
        let (pointer, thread_id) = slab::allocate_block()?;
        let random_state = lock_ignoring_poison(&RANDOM_STATES).pop().unwrap_or_default();
        // SAFETY: the block and the id are unused. After an error, nothing refers to the block.
        unsafe {
            get_layout()
                .create(pointer, thread_id, random_state)
                .inspect_err(|_| slab::free_block(pointer))
        }?;
        Ok(Tcb { pointer, bound_serial: 0 })
    }

    /// The address of the cache line that every use of a thread-local starts from.
    #[inline]
    pub(crate) fn address(&self) -> usize {
        self.pointer.0
    }

    /// Points the handle at the TCB under which its task has just suspended. Inside `call_with` that
    /// is the lent one, and the task's own comes back when the call returns.
    ///
    /// # Safety
    ///
    /// This thread's last activation was of `self`.
    #[inline(always)]
    pub(crate) unsafe fn save(&mut self) {
        self.pointer = ThreadPointer::current();
    }

    /// Gives every thread-local its initial value again.
    ///
    /// # Safety
    ///
    /// The TCB is not current, and [`run_destructors`] has run under it.
    pub(super) unsafe fn reset(self) -> io::Result<Tcb> {
        // SAFETY: passed on to the caller. After an error, nothing refers to the block.
        unsafe {
            get_layout().reset(self.pointer).inspect_err(|_| slab::free_block(self.pointer))
        }?;
        Ok(Tcb { bound_serial: 0, ..self })
    }

    /// # Safety
    ///
    /// As for [`reset`](Self::reset).
    pub(super) unsafe fn destroy(self) {
        // SAFETY: passed on to the caller.
        let random_state = unsafe { get_layout().destroy(self.pointer) };
        if random_state.is_allocated() {
            lock_ignoring_poison(&RANDOM_STATES).push(random_state);
        }
        // SAFETY: the block is unlinked, and this was its only handle.
        unsafe { slab::free_block(self.pointer) };
    }
}

/// Runs the destructors of the caller's thread-locals and pthread keys, as a thread's exit does.
///
/// # Safety
///
/// The current TCB is one of this module's, and nothing borrows from its thread-locals.
pub(crate) unsafe fn run_destructors() {
    // SAFETY: passed on to the caller.
    unsafe { get_layout().run_destructors() }
}
