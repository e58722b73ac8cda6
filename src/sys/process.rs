//! Threads, standard error and aborts.

use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use super::map_count::{MappingReservation, MappingUse};
use super::syscall::{add_context, cvt, poll};

/// Writes to standard error without std's lock, which a stalled or crashing task may hold.
/// A signal handler may call this.
pub(crate) fn write_stderr(mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the pointer and the length come from one slice.
        let written = unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len()) };
        match cvt(written) {
            Ok(n) if n > 0 => bytes = &bytes[n as usize..],
            Err(e) if e.kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// As [`write_stderr`], unless that would block. For a report from a thread that must go on.
pub(crate) fn write_stderr_if_ready(bytes: &[u8]) {
    let stderr = io::stderr();
    let mut fds = [PollFd::new(&stderr, PollFlags::OUT)];
    if poll(&mut fds, Some(Duration::ZERO)).is_ok_and(|ready_count| ready_count > 0) {
        write_stderr(bytes);
    }
}

/// Drops `value`, and aborts as std does if that panics: no caller could receive the panic.
#[inline]
pub(crate) fn drop_or_abort<T>(value: T, description: &str) {
    if let Err(_panic) = catch_unwind(AssertUnwindSafe(|| drop(value))) {
        write_stderr(format!("greenstd: {description} panicked on drop\n").as_bytes());
        std::process::abort();
    }
}

/// Starts a detached OS thread. An error names the limits that can have caused it.
pub(crate) fn start_thread(
    builder: std::thread::Builder,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let mut mappings = MappingReservation::default();
    mappings.reserve(MappingUse::Thread).map_err(|error| {
        add_context(error, "cannot start a thread (each takes four mappings, see vm.max_map_count)")
    })?;
    let body = move || {
        let _mappings = mappings;
        body();
    };
    builder.spawn(body).map(drop).map_err(add_thread_limits)
}

/// Adds to the error of a thread's creation the limits that can have caused it.
pub(crate) fn add_thread_limits(error: io::Error) -> io::Error {
    const LIMITS: &str = "cannot start a thread (see the limits on threads, `ulimit -u` and \
                          pids.max, on address space, `ulimit -v`, and on mappings, \
                          vm.max_map_count)";
    add_context(error, LIMITS)
}

/// Keeps `dlclose` from unmapping the shared library that this crate is in, if it is in one. The
/// runtime's threads and signal handlers run its code for the rest of the process.
pub(crate) fn forbid_unloading() {
    #[cfg(all(
        any(target_os = "linux", target_vendor = "apple"),
        not(target_feature = "crt-static")
    ))]
    // SAFETY: `dladdr` fills `info` when it succeeds. With `RTLD_NOLOAD`, `dlopen` loads nothing.
    unsafe {
        let mut info = std::mem::zeroed();
        if libc::dladdr(forbid_unloading as *const _, &mut info) != 0 {
            libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
            libc::dlerror();
        }
    }
}

/// A builder for one of the runtime's own threads, which `RUST_MIN_STACK` must not shrink. The user's
/// code runs on some, so they have std's default size.
pub(crate) fn runtime_thread(role: impl Display) -> std::thread::Builder {
    std::thread::Builder::new().name(format!("greenstd-{role}")).stack_size(2 << 20)
}
