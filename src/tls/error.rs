//! The `io::Error` values of this module.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Makes the error for an invalid argument or configuration.
pub(super) fn invalid_input(error: impl Into<Box<dyn Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, error)
}

/// Makes the error for invalid contents of the file at `path`.
pub(super) fn invalid_file(path: &Path, cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{}: {cause}", path.display()))
}

/// Makes the error for invalid contents that start at the 1-based `line_number`.
pub(super) fn invalid_line(path: &Path, line_number: usize, cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{}:{line_number}: {cause}", path.display()))
}

/// Wraps a failed handshake or an invalid record.
pub(super) fn to_io_error(error: rustls::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}
