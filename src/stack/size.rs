//! The size of a stack.

use std::io;

/// Room for the runtime's own frames, and for a panic to be reported and unwound.
const MIN_SIZE: usize = 32 << 10;
const MAX_SIZE: usize = 64 << 30;

/// The size of a stack: a whole number of pages, within the supported range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Size(usize);

impl Size {
    /// Rounds `bytes` up, as std does for a thread's stack.
    pub(crate) fn at_least(bytes: usize) -> io::Result<Size> {
        if bytes > MAX_SIZE {
            let message = format!("a stack of {bytes} bytes is above the limit of 64 GiB");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Size(bytes.max(MIN_SIZE).next_multiple_of(crate::sys::page_size())))
    }

    pub(crate) fn bytes(self) -> usize {
        self.0
    }
}
