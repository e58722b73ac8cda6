//! Sets of signals, and the calling OS thread's signal mask.

use std::ffi::c_int;
use std::{mem, ptr};

#[derive(Clone, Copy)]
pub(crate) struct SignalSet(pub(crate) libc::sigset_t);

impl FromIterator<c_int> for SignalSet {
    /// Skips numbers that are invalid or reserved by the C library.
    fn from_iter<I: IntoIterator<Item = c_int>>(signals: I) -> SignalSet {
        // SAFETY: all zeros is a valid `sigset_t`, and both calls only write to `set`.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigemptyset(&mut set);
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            SignalSet(set)
        }
    }
}

impl SignalSet {
    /// Every signal but those in `excluded`.
    #[cfg(feature = "signal")]
    pub(crate) fn all_except(excluded: impl IntoIterator<Item = c_int>) -> SignalSet {
        // SAFETY: all zeros is a valid `sigset_t`, and both calls only write to `set`.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&mut set);
            for signal in excluded {
                libc::sigdelset(&mut set, signal);
            }
            SignalSet(set)
        }
    }

    pub(crate) fn get_thread_mask() -> SignalSet {
        let mut mask = SignalSet::from_iter([]);
        // SAFETY: without a new set, the call only writes the current mask to `mask`.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask.0) };
        mask
    }

    pub(crate) fn set_thread_mask(&self) {
        self.change_thread_mask(libc::SIG_SETMASK);
    }

    /// `how` is `SIG_BLOCK`, `SIG_UNBLOCK` or `SIG_SETMASK`. This is async-signal-safe.
    pub(crate) fn change_thread_mask(&self, how: c_int) {
        // SAFETY: the set is initialized, and the output pointer may be null.
        unsafe { libc::pthread_sigmask(how, &self.0, ptr::null_mut()) };
    }
}
