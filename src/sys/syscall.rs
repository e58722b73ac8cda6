//! The few lines that every raw system call needs.

use std::error::Error;
use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use rustix::event::PollFd;

/// Turns the C convention of -1 and `errno` into a `Result`.
#[inline]
pub(crate) fn cvt<T: PartialEq + From<i8>>(value: T) -> io::Result<T> {
    if value == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(value) }
}

#[derive(Debug)]
struct ContextError {
    context: String,
    cause: io::Error,
}

impl Display for ContextError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.context, self.cause)
    }
}

impl Error for ContextError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.cause)
    }
}

/// Puts `context` in front of an error's message. The result has its kind, and has it as its source.
#[cold]
pub(crate) fn add_context(error: io::Error, context: impl Display) -> io::Error {
    io::Error::new(error.kind(), ContextError { context: context.to_string(), cause: error })
}

/// `poll(2)`. Returns how many of `fds` have events. It may return none before `timeout` is over.
#[inline(always)]
pub(crate) fn poll(fds: &mut [PollFd<'_>], timeout: Option<Duration>) -> io::Result<usize> {
    // Some systems take the time as 32 bits of milliseconds.
    let timeout = timeout.and_then(|time| time.min(Duration::from_secs(86_400)).try_into().ok());
    match rustix::event::poll(fds, timeout.as_ref()) {
        Err(rustix::io::Errno::INTR) => Ok(0),
        result => Ok(result?),
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn timespec(duration: std::time::Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos() as _ }
}
