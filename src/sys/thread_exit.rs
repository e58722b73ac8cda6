//! Work that must follow the destructors of a thread's thread-locals.

use std::ffi::c_void;

use once_cell::sync::Lazy;

/// Destructors of keys run in rounds, at least four, for as long as they set new values. Those of
/// `thread_local!` values run before the first round or in it, and std's own in the second.
const CLEANUP_ROUND: u8 = 3;

static KEY: Lazy<Option<libc::pthread_key_t>> = Lazy::new(|| {
    unsafe extern "C" fn run_round(cleanup: *mut c_void) {
        // SAFETY: only `store` gives the key a value.
        let mut cleanup = unsafe { Box::from_raw(cleanup.cast::<CleanupOnExit>()) };
        cleanup.round += 1;
        if cleanup.round < CLEANUP_ROUND {
            cleanup.store();
        }
    }
    let mut key = 0;
    // SAFETY: `key` is valid for writes.
    (unsafe { libc::pthread_key_create(&mut key, Some(run_round)) } == 0).then_some(key)
});

pub(crate) struct CleanupOnExit {
    round: u8,
    _value: Box<dyn std::any::Any>,
}

impl CleanupOnExit {
    /// Drops `value` when the calling thread exits, or at once if the process has no key left. A
    /// thread may call this once.
    pub(crate) fn register(value: impl std::any::Any) {
        Box::new(CleanupOnExit { round: 0, _value: Box::new(value) }).store();
    }

    fn store(self: Box<Self>) {
        let Some(key) = *KEY else { return };
        let cleanup = Box::into_raw(self);
        // SAFETY: the key exists. If it does not take the box, the box is still this function's.
        unsafe {
            if libc::pthread_setspecific(key, cleanup.cast()) != 0 {
                drop(Box::from_raw(cleanup));
            }
        }
    }
}
