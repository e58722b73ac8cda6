//! Makes the writes of a user-defined connection complete and mutually exclusive.
//!
//! `Write::write` returns a count or an error, never both. A connection may report an error only
//! once, as the kernel does a reset. So an error that follows partial progress is stored here, and
//! the next write returns it, or a read that would otherwise report a clean end of stream.

use std::io::{self, ErrorKind};

use crate::poll::ErrorExt;
use crate::poll::iter_causes;
use crate::sync::Mutex;
use crate::sys::primitives::SpinLock;

pub(super) struct SerialWriter {
    /// A close or a deadline ends the holder's write and then each waiter's, so waiters need no wake.
    write_lock: Mutex<()>,
    /// Set under `write_lock`. It has its own lock, since a read must not wait for a parked write.
    deferred_error: SpinLock<Option<io::Error>>,
}

impl SerialWriter {
    pub(super) fn new() -> SerialWriter {
        SerialWriter { write_lock: Mutex::new(()), deferred_error: SpinLock::new(None) }
    }

    /// Implements `Write::write` by calls of `write_once`.
    pub(super) fn write(
        &self,
        buf: &[u8],
        write_once: impl Fn(&[u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let _guard = self.write_lock.lock_with_time_slice();
        match self.write_until_error(buf, write_once) {
            (0, Err(error)) => Err(error),
            (written, Err(error)) if !is_reported_again(&error) => {
                *self.deferred_error.lock() = Some(error);
                Ok(written)
            }
            (written, _) => Ok(written),
        }
    }

    /// Implements `Write::write_all` by calls of `write_once`.
    pub(super) fn write_all(
        &self,
        buf: &[u8],
        write_once: impl Fn(&[u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let _guard = self.write_lock.lock_with_time_slice();
        self.write_until_error(buf, write_once).1
    }

    /// Takes the deferred error for a read that has reached the end of the stream. An error that
    /// concerns only the write direction stays for the next write.
    pub(super) fn take_error_for_read(&self) -> Option<io::Error> {
        let affects_reads = |error: &mut io::Error| {
            !matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::WriteZero)
        };
        self.deferred_error.lock().take_if(affects_reads)
    }

    pub(super) fn take_error(&self) -> Option<io::Error> {
        self.deferred_error.lock().take()
    }

    /// Returns the count of bytes written, and the error that ended the loop, if any. The caller
    /// holds `write_lock`.
    fn write_until_error(
        &self,
        buf: &[u8],
        write_once: impl Fn(&[u8]) -> io::Result<usize>,
    ) -> (usize, io::Result<()>) {
        if let Some(error) = self.take_error() {
            return (0, Err(error));
        }
        let mut written = 0;
        loop {
            match write_once(&buf[written..]) {
                Ok(len) if written + len >= buf.len() => return (buf.len(), Ok(())),
                Ok(0) => return (written, Err(ErrorKind::WriteZero.into())),
                Ok(len) => written += len,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return (written, Err(error)),
            }
        }
    }
}

/// Returns whether `error` is a close, a deadline or a per-call timeout, which the next call reports
/// itself if it still applies. The kernel's `ETIMEDOUT` is none of these: it ends the connection.
fn is_reported_again(error: &io::Error) -> bool {
    let is_etimedout = iter_causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.raw_os_error() == Some(libc::ETIMEDOUT));
    error.is_closed() || error.is_timeout() && !is_etimedout
}
