//! Stands in for the ring in a build that has none.

use std::io;

use super::batch::PendingTransfer;

pub(super) enum Ring {}

impl Ring {
    pub(super) fn new(_entry_count: u32) -> io::Result<Ring> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "it needs Linux, and the `io-uring` feature",
        ))
    }

    pub(super) fn capacity(&self) -> usize {
        match *self {}
    }

    pub(super) fn submit(&mut self, _: &[PendingTransfer], _: &mut [i32]) -> io::Result<()> {
        match *self {}
    }
}
