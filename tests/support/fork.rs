//! Runs code in a forked copy of the process, where the calling thread is the main thread.

use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;

/// Runs `body` in a copy of this process, which exits with status 1 if `body` panics.
pub fn run_in_forked_child(body: impl FnOnce()) -> ExitStatus {
    let mut status = 0;
    // SAFETY: the copy runs only `body` and leaves by `_exit`. The C library keeps its allocator
    // usable across `fork`, and no other thread here holds a lock of std's.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            #[cfg(target_os = "linux")]
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            libc::_exit(catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    ExitStatus::from_raw(status)
}
