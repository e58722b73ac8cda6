//! Sending and receiving whole messages.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;

use socket2::{SockAddr, Type};

use super::fd::Fd;
use super::kind::Kind;
use super::operation::IoOperation;
use super::syscall;
use crate::sched::WaitReason;

impl Fd {
    pub(crate) fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SockAddr)> {
        self.receive(|fd| syscall::recv_from(fd, buf, 0), make_empty_datagram)
    }

    pub(crate) fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SockAddr)> {
        self.receive(|fd| syscall::recv_from(fd, buf, libc::MSG_PEEK), make_empty_datagram)
    }

    pub(crate) fn send_to(&self, buf: &[u8], to: &SockAddr) -> io::Result<usize> {
        let attempt = |fd: BorrowedFd<'_>| syscall::send_to(fd, buf, to);
        // A Unix socket counts as writable however full the one at `to` is.
        if to.is_unix() {
            return IoOperation::retry_at_intervals(&self.0, WaitReason::Write, attempt);
        }
        self.begin_write()?.retry(attempt)
    }

    /// Whether a read that has just returned 0 got an empty datagram, rather than the end of the data.
    pub(super) fn has_read_empty_datagram(&self) -> bool {
        let has_more = |socket: &socket2::Socket| {
            let fd = socket.as_fd();
            let is_shut =
                self.0.was_shut_for_reading.load(Relaxed) || syscall::is_shut_for_reading(fd);
            // After a shutdown, Linux fails the peek of an empty queue. Other systems return 0.
            let has_queued = || {
                syscall::recv(fd, &mut [0], libc::MSG_PEEK)
                    .is_ok_and(|len| len > 0 || cfg!(target_os = "linux"))
            };
            Ok(socket.r#type()? == Type::DGRAM && (!is_shut || has_queued()))
        };
        // After a close, the next read reports it.
        self.kind() == Kind::Datagram && self.control(has_more).unwrap_or(true)
    }

    /// Waits for a datagram. Gives `at_end` if the socket is empty and shut down for reading, which
    /// Linux tells only a call that would otherwise block.
    pub(super) fn receive<T>(
        &self,
        mut attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
        at_end: fn() -> io::Result<T>,
    ) -> io::Result<T> {
        let mut is_first = true;
        self.begin_read()?.retry(|fd| {
            // A shutdown ends the first wait, unless its event was used up earlier. So the usual
            // receive, which waits once, need not ask.
            let may_be_shut =
                !std::mem::take(&mut is_first) || !self.0.descriptor.source.can_skip_read();
            match attempt(fd) {
                Err(error) if error.kind() == ErrorKind::WouldBlock && may_be_shut => {
                    if self.0.is_nonblocking() || !syscall::is_shut_for_reading(fd) {
                        return Err(error);
                    }
                    // A last datagram may have come before the shutdown did.
                    attempt(fd).or_else(|_| at_end())
                }
                result => result,
            }
        })
    }
}

fn make_empty_datagram() -> io::Result<(usize, SockAddr)> {
    Ok((0, SockAddr::unix("")?))
}
