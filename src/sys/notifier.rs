//! A descriptor that any thread can make readable, to interrupt another thread's poll.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// An eventfd on Linux. Elsewhere, the reading and the writing end of a socket pair.
pub(crate) struct Notifier([OwnedFd; if cfg!(target_os = "linux") { 1 } else { 2 }]);

impl Notifier {
    #[cfg(target_os = "linux")]
    pub(crate) fn new() -> io::Result<Notifier> {
        use rustix::event::{EventfdFlags, eventfd};
        Ok(Notifier([eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?]))
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn new() -> io::Result<Notifier> {
        let ends: [_; 2] = std::os::unix::net::UnixStream::pair()?.into();
        ends.iter().try_for_each(|end| end.set_nonblocking(true))?;
        Ok(Notifier(ends.map(OwnedFd::from)))
    }

    /// The write fails only if the descriptor is full, in which case it is readable already.
    pub(crate) fn notify(&self) {
        let [.., writer] = &self.0;
        let _ = rustix::io::write(writer, &1u64.to_ne_bytes());
    }

    /// Consumes pending notifications. Edge-triggered epoll needs no such call.
    pub(crate) fn drain(&self) {
        const CHUNK_SIZE: usize = 64;
        while rustix::io::read(self, &mut [0; CHUNK_SIZE]) == Ok(CHUNK_SIZE) {}
    }
}

impl AsFd for Notifier {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0[0].as_fd()
    }
}
