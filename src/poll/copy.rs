//! Go's `io.Copy`.
//!
//! A copy starts with a small buffer, since one read and one write are the cheapest way to pass on
//! a small message. A read that fills the buffer enlarges it, and one that fills the large buffer
//! hands over to `splice` for as long as the data comes in bulk.

use std::io::{self, ErrorKind};

use super::copy_end::{Destination, End};
use super::fd::Fd;
use super::kind::Kind;

const SMALL_BUFFER_LEN: usize = 4 << 10;
/// For a source that may have messages, though nothing says so.
const MEDIUM_BUFFER_LEN: usize = 32 << 10;
/// Holds any UDP datagram.
const LARGE_BUFFER_LEN: usize = 64 << 10;

impl Fd {
    /// Copies to `to` until this side ends, and returns the count of bytes: Go's `io.Copy`.
    ///
    /// Between two stream sockets on Linux, bulk data moves by `splice` and never enters the process.
    /// A copy that is idle holds no descriptor for that. An empty datagram does not end a copy.
    ///
    /// The deadlines, timeouts and `close` of each side apply as they do to a read or a write. So
    /// while the copy waits for data, only this side's can end it. After an error, bytes that were
    /// read and not yet written are lost. The end of the data is not passed on: shut `to` down for
    /// that.
    pub fn copy_to(&self, to: &impl Destination) -> io::Result<u64> {
        copy(self, to)
    }
}

pub(crate) fn copy(from: &impl End, to: &impl End) -> io::Result<u64> {
    let first_len = match from.descriptor().map(Fd::kind) {
        Some(Kind::Datagram | Kind::File) => LARGE_BUFFER_LEN,
        Some(Kind::Tcp | Kind::Unix | Kind::Stream | Kind::Device(_)) => SMALL_BUFFER_LEN,
        None => MEDIUM_BUFFER_LEN,
    };
    let mut buffer = vec![0; first_len];
    let mut copied = 0;
    loop {
        let len = match from.read_bytes(&mut buffer) {
            Ok(0) if from.descriptor().is_some_and(Fd::has_read_empty_datagram) => continue,
            Ok(0) => return Ok(copied),
            Ok(len) => len,
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(error),
        };
        to.write_bytes(&buffer[..len])?;
        copied += len as u64;
        #[cfg(target_os = "linux")]
        if len == LARGE_BUFFER_LEN {
            copied += super::splice::splice_bulk(from, to)?;
        }
        if len == buffer.len() {
            buffer.resize(LARGE_BUFFER_LEN, 0);
        }
    }
}
