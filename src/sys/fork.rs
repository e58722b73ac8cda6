//! Detects use of the crate in the child of a `fork`, where the runtime's threads do not exist.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::process::write_stderr;

static HAS_THREADS: AtomicBool = AtomicBool::new(false);
static IS_FORKED: AtomicBool = AtomicBool::new(false);

const MESSAGE: &str = "greenstd cannot be used in the child of a fork, where its threads do not \
                       exist: exec, or fork before the first spawn and \
                       the first signal::notify";

/// Records that the crate now depends on a thread of its own.
pub(crate) fn set_has_threads() {
    HAS_THREADS.store(true, Relaxed);
}

/// For the fork handler. The child of a process that had no such thread can start its own.
pub(crate) fn enter_child() {
    IS_FORKED.store(HAS_THREADS.load(Relaxed), Relaxed);
}

#[inline]
pub(crate) fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

#[inline]
pub(crate) fn check_not_forked() -> io::Result<()> {
    if is_forked() { Err(io::Error::new(io::ErrorKind::Unsupported, MESSAGE)) } else { Ok(()) }
}

/// For a wait, which has no error to return and must not unwind out of a queue.
pub(crate) fn abort_if_forked() {
    if is_forked() {
        write_stderr(MESSAGE.as_bytes());
        write_stderr(b"\n");
        std::process::abort();
    }
}
