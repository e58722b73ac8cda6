//! The error of a context that has ended.

use std::{fmt, io};

/// Why a context has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Error {
    /// It was cancelled, or an ancestor was.
    Canceled,
    /// Its deadline has passed.
    DeadlineExceeded,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Error::Canceled => "context canceled",
            Error::DeadlineExceeded => "context deadline exceeded",
        })
    }
}

impl std::error::Error for Error {}

/// A deadline becomes `TimedOut`. A cancellation becomes `Other`, and not `Interrupted`, which
/// std's loops would retry. `io::Error::downcast` gives the original back.
impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        match error {
            Error::Canceled => io::Error::other(error),
            Error::DeadlineExceeded => io::Error::new(io::ErrorKind::TimedOut, error),
        }
    }
}
