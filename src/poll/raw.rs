//! The caller's own system calls, under the descriptor's locks and deadlines: Go's `syscall.RawConn`.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::error::would_block;
use super::fd::Fd;
use super::operation::IoOperation;
use super::syscall;
use crate::sched::netpoll::Direction;

impl Fd {
    /// Calls `attempt` until its result is not `WouldBlock`, and parks until the descriptor is readable in
    /// between. Deadlines, timeouts and `close` apply as they do to a read.
    ///
    /// This is for a system call that the crate lacks, or for a C library that does its own I/O. It waits
    /// even if the descriptor is set to non-blocking. If the descriptor is blocking, `attempt` is called
    /// only once it is ready. `attempt` must not use this handle to read.
    ///
    /// ```
    /// use std::io::Write;
    ///
    /// let (mut near, far) = greenstd::os::unix::net::UnixStream::pair()?;
    /// greenstd::spawn(move || near.write_all(b"raw"));
    /// let mut buffer = [std::mem::MaybeUninit::uninit(); 8];
    /// assert_eq!(far.read_with(|fd| socket2::SockRef::from(&fd).recv(&mut buffer))?, 3);
    /// # std::io::Result::Ok(())
    /// ```
    pub fn read_with<T>(
        &self,
        attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.retry_raw(self.begin_read()?, Direction::Read, attempt)
    }

    /// As [`read_with`](Self::read_with), for a write. On a blocking descriptor, a write of more than
    /// there is room for blocks its thread, unless it passes `MSG_DONTWAIT`.
    pub fn write_with<T>(
        &self,
        attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.retry_raw(self.begin_write()?, Direction::Write, attempt)
    }

    fn retry_raw<T>(
        &self,
        mut operation: IoOperation<'_>,
        direction: Direction,
        mut attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.0.descriptor.may_have_external_options.store(true, Relaxed);
        operation.always_waits = true;
        operation.retry(|fd| match syscall::is_nonblocking(fd)? || direction.is_ready(fd) {
            true => attempt(fd),
            false => Err(would_block()),
        })
    }
}
