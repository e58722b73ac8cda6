//! The errors that Go's rules add to std's.

use std::error::Error;
use std::{fmt, io};

#[derive(Debug)]
struct Closed;

impl fmt::Display for Closed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("use of a closed connection or descriptor")
    }
}

impl Error for Closed {}

#[cold]
pub(crate) fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::NotConnected, Closed)
}

#[cold]
pub(crate) fn deadline_exceeded() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "i/o deadline has passed")
}

/// std refuses a timeout of zero, which the kernel would take for none.
#[cold]
pub(crate) fn zero_timeout() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "cannot set a 0 duration timeout")
}

/// What the kernel says when a call cannot wait, or has waited out its timeout.
pub(super) fn would_block() -> io::Error {
    io::Error::from_raw_os_error(libc::EAGAIN)
}

/// Go's questions about an [`io::Error`].
///
/// ```
/// use greenstd::net::{ErrorExt, TcpListener};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// listener.close()?;
/// assert!(listener.accept().unwrap_err().is_closed());
/// # std::io::Result::Ok(())
/// ```
pub trait ErrorExt {
    /// Returns whether this end was closed by its `close`: Go's `errors.Is(err, net.ErrClosed)`.
    /// It sees through errors that wrap the original. A close by the peer is not this.
    fn is_closed(&self) -> bool;

    /// Returns whether a deadline passed ([`TimedOut`](io::ErrorKind::TimedOut)) or a per-call
    /// timeout expired ([`WouldBlock`](io::ErrorKind::WouldBlock)): Go's
    /// `errors.Is(err, os.ErrDeadlineExceeded)`. The connection is still usable.
    fn is_deadline_exceeded(&self) -> bool;

    /// As [`is_deadline_exceeded`](Self::is_deadline_exceeded), and also holds for the kernel's
    /// `ETIMEDOUT`, which means that the connection is lost: Go's `Timeout()`.
    fn is_timeout(&self) -> bool;
}

/// Lists `error` and the errors inside it.
pub(crate) fn iter_causes(error: &io::Error) -> impl Iterator<Item = &(dyn Error + 'static)> {
    // `io::Error::source` skips the error that it wraps, and gives that one's source.
    std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| {
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as _),
            None => error.source(),
        }
    })
}

impl ErrorExt for io::Error {
    fn is_closed(&self) -> bool {
        iter_causes(self).any(|cause| cause.is::<Closed>())
    }

    fn is_deadline_exceeded(&self) -> bool {
        let mut causes = iter_causes(self).filter_map(|cause| cause.downcast_ref::<io::Error>());
        self.is_timeout() && !causes.any(|cause| cause.raw_os_error() == Some(libc::ETIMEDOUT))
    }

    fn is_timeout(&self) -> bool {
        matches!(self.kind(), io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock)
    }
}
