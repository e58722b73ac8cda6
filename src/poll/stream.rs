//! Reading and writing bytes.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::device;
use super::fd::Fd;
use super::kind::Kind;
use super::operation::IoOperation;
use super::syscall::{self, MAX_BYTES, MAX_SLICES};
use crate::faults;
use crate::sched::netpoll::{Direction, recv_in_batch, send_in_batch};
use crate::sched::{self, WaitReason};
use crate::sys::primitives::lock_ignoring_poison;

/// A read that fills a buffer of this size begins a bulk transfer, which lasts until one has to wait.
const MIN_BULK_LEN: usize = 4 << 10;

impl Fd {
    #[inline(always)]
    fn read_socket(&self, buf: &mut [u8]) -> io::Result<usize> {
        let mut operation = self.begin_operation(Direction::Read, WaitReason::Read)?;
        let is_drained = self.take_drained();
        if is_drained && self.may_skip_read() && operation.may_wait_first() {
            operation.wait()?;
        }
        let (len, is_conclusive) = operation.retry_io(
            #[inline(always)]
            |operation| {
                let is_tcp = self.kind() == Kind::Tcp;
                if operation.may_batch()
                    && let Some(result) = recv_in_batch(operation.fd(), buf)
                {
                    return Ok((result?, is_tcp));
                }
                #[cfg(target_os = "linux")]
                if self.kind() == Kind::Unix {
                    let (len, has_control) = syscall::recv_noting_control(operation.fd(), buf)?;
                    return Ok((len, !has_control));
                }
                Ok((syscall::recv(operation.fd(), buf, 0)?, is_tcp))
            },
        )?;
        // In a bulk transfer the read itself opens the window, and more data is about to come.
        let is_full = len == buf.len().min(MAX_BYTES);
        let is_bulk = is_full && len >= MIN_BULK_LEN
            || !operation.has_waited() && self.0.is_bulk.load(Relaxed);
        self.0.is_bulk.store(is_bulk, Relaxed);
        self.0.is_drained.store(is_conclusive && len > 0 && !is_full && !is_bulk, Relaxed);
        self.check_end_of_stream(len, buf.len())
    }

    /// Whether the last operation was a short read. Every operation that reads must call this,
    /// since it may use up the event of data that it leaves.
    #[inline]
    fn take_drained(&self) -> bool {
        let was_drained = self.0.is_drained.load(Relaxed);
        self.0.is_drained.store(false, Relaxed);
        was_drained
    }

    /// Whether, after a short read, another is sure to fail until an event comes.
    ///
    /// A short read empties a socket, unless it stopped at urgent data, at the end of the stream or
    /// at an error. Each of those comes with an event that ends skipping for good. A Unix read also
    /// stops at passed descriptors or credentials, but then it says so, and is not taken as short.
    ///
    /// A non-worker thread never skips: its wait is a system call that costs more than a failed read.
    #[inline]
    fn may_skip_read(&self) -> bool {
        let descriptor = &self.0.descriptor;
        descriptor.source.can_skip_read() && !descriptor.was_borrowed() && sched::in_task()
    }

    /// Reads without consuming.
    pub(crate) fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.read_by(buf.len(), |fd| syscall::recv(fd, buf, libc::MSG_PEEK))
    }

    fn read_by(
        &self,
        capacity: usize,
        attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<usize>,
    ) -> io::Result<usize> {
        match self.kind() {
            Kind::Datagram => self.receive(attempt, || Ok(0)),
            _ => self.check_end_of_stream(self.begin_read()?.retry(attempt)?, capacity),
        }
    }

    /// Takes the read lock, for any operation but a plain read.
    pub(crate) fn begin_read(&self) -> io::Result<IoOperation<'_>> {
        let operation = self.begin_operation(Direction::Read, WaitReason::Read)?;
        self.take_drained();
        Ok(operation)
    }

    /// Takes the write lock.
    #[inline]
    pub(crate) fn begin_write(&self) -> io::Result<IoOperation<'_>> {
        self.begin_operation(Direction::Write, WaitReason::Write)
    }

    #[inline(always)]
    fn write_once(
        &self,
        operation: &mut IoOperation<'_>,
        bufs: &[IoSlice<'_>],
    ) -> io::Result<usize> {
        if let (true, [buf]) = (self.kind().is_socket(), bufs) {
            if self.kind() != Kind::Datagram
                && operation.may_batch()
                && let Some(result) = send_in_batch(operation.fd(), buf)
            {
                return result;
            }
            return syscall::send(operation.fd(), buf);
        }
        let fd = operation.fd();
        match self.kind() {
            Kind::Device(device) => device::write(fd, device, bufs),
            Kind::File => sched::blocking(|| syscall::write_vectored(fd, bufs)),
            _ => syscall::send_vectored(fd, bufs),
        }
    }

    /// Continues a write to a stream socket, whose caller may get a count in place of the error. A
    /// blocking write would leave that error in the kernel, so this leaves it in `deferred_error`.
    fn continue_write(&self, fd: BorrowedFd<'_>, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut deferred_error = lock_ignoring_poison(&self.0.deferred_error);
        syscall::send_vectored(fd, bufs).inspect_err(|error| match error.raw_os_error() {
            // These are transient, or the kernel repeats them.
            Some(libc::EAGAIN | libc::EINTR | libc::ENOBUFS | libc::ENOMEM | libc::EPIPE) => {}
            code => *deferred_error = code,
        })
    }

    /// Takes the error that ended an earlier write, if no call has reported it.
    #[cold]
    pub(super) fn take_deferred_error(&self) -> Option<io::Error> {
        lock_ignoring_poison(&self.0.deferred_error).take().map(io::Error::from_raw_os_error)
    }

    /// The kernel's error for a write, or the deferred one that caused it.
    #[cold]
    fn prefer_deferred_error(&self, error: io::Error) -> io::Error {
        error.raw_os_error().and_then(|_| self.take_deferred_error()).unwrap_or(error)
    }

    /// Replaces the end of the stream with a deferred error, for a read of `capacity` bytes.
    #[inline]
    fn check_end_of_stream(&self, len: usize, capacity: usize) -> io::Result<usize> {
        if len == 0 && capacity > 0 {
            self.take_deferred_error().map_or(Ok(0), Err)
        } else {
            Ok(len)
        }
    }

    /// An error after some progress gives way to the count, and fails the next call.
    #[inline]
    fn write_counted(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.write_whole(&mut self.begin_write()?, bufs) {
            (0, Err(error)) => Err(self.prefer_deferred_error(error)),
            (written, _) => Ok(written),
        }
    }

    /// Writes all of `bufs`, and returns how much was written and what stopped it.
    #[inline(always)]
    fn write_whole(
        &self,
        operation: &mut IoOperation<'_>,
        mut bufs: &[IoSlice<'_>],
    ) -> (usize, io::Result<()>) {
        if self.kind() == Kind::Datagram {
            return match operation.retry_io(|operation| self.write_once(operation, bufs)) {
                Ok(len) => (len, Ok(())),
                Err(error) => (0, Err(error)),
            };
        }
        // `offset` bytes of the first slice are already written.
        let (mut written, mut offset) = (0, 0);
        loop {
            let rest = bufs.first().map_or(&[][..], |first| &first[offset..]);
            let single = [IoSlice::new(&rest[..rest.len().min(MAX_BYTES)])];
            let piece =
                Some(get_whole_slices(bufs)).filter(|piece| offset == 0 && !piece.is_empty());
            let piece = piece.unwrap_or(&single);
            let shortened = faults::short_write(piece);
            let piece = shortened.as_ref().map_or(piece, |short| short);
            match operation.retry_io(
                #[inline(always)]
                |operation| match written > 0 && self.kind().is_stream_socket() {
                    true => self.continue_write(operation.fd(), piece),
                    false => self.write_once(operation, piece),
                },
            ) {
                Ok(0) if piece.iter().any(|buf| !buf.is_empty()) => {
                    return (written, Err(ErrorKind::WriteZero.into()));
                }
                Ok(len) => (written, offset) = (written + len, offset + len),
                Err(error) => return (written, Err(error)),
            }
            while let Some((first, others)) = bufs.split_first()
                && first.len() <= offset
            {
                (bufs, offset) = (others, offset - first.len());
            }
            if bufs.is_empty() {
                return (written, Ok(()));
            }
        }
    }
}

/// The leading slices that one system call takes.
#[inline]
fn get_whole_slices<'a, 'b>(bufs: &'a [IoSlice<'b>]) -> &'a [IoSlice<'b>] {
    let mut remaining_len = Some(MAX_BYTES);
    let fits = |buf: &&IoSlice<'_>| {
        remaining_len =
            remaining_len.and_then(|remaining_len| remaining_len.checked_sub(buf.len()));
        remaining_len.is_some()
    };
    &bufs[..bufs.iter().take(MAX_SLICES).take_while(fits).count()]
}

impl Read for &Fd {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        match self.kind() {
            Kind::Tcp | Kind::Unix | Kind::Stream => self.read_socket(buf),
            Kind::Datagram => self.read_by(buf.len(), |fd| syscall::recv(fd, buf, 0)),
            Kind::Device(_) | Kind::File => {
                let len = buf.len().min(MAX_BYTES);
                self.read_vectored(&mut [IoSliceMut::new(&mut buf[..len])])
            }
        }
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let capacity = bufs.iter().map(|buf| buf.len()).sum();
        let attempt = |fd: BorrowedFd<'_>| match self.kind() {
            // std's `readv` returns at once, where `recvmsg` would wait for data.
            _ if capacity == 0 => Ok(0),
            Kind::Tcp | Kind::Unix | Kind::Stream | Kind::Datagram => {
                syscall::recv_vectored(fd, bufs)
            }
            Kind::Device(device) => device::read(fd, device, bufs),
            Kind::File => sched::blocking(|| syscall::read_vectored(fd, bufs)),
        };
        self.read_by(capacity, attempt)
    }
}

impl Write for &Fd {
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.write_counted(&[IoSlice::new(buf)])
    }

    #[inline]
    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        // std's `writev` returns at once, where `sendmsg` would report the connection's errors.
        if bufs.iter().all(|buf| buf.is_empty()) {
            return self.begin_write()?.retry(|_| Ok(0));
        }
        self.write_counted(bufs)
    }

    /// Keeps the lock throughout. As in std, the per-call timeout starts again after any progress.
    #[inline]
    fn write_all(&mut self, mut buf: &[u8]) -> io::Result<()> {
        if buf.is_empty() {
            return Ok(());
        }
        let mut operation = self.begin_write()?;
        loop {
            match self.write_whole(&mut operation, &[IoSlice::new(buf)]) {
                (written @ 1.., Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                    buf = &buf[written..];
                    operation.restart_timeout();
                }
                (_, result) => {
                    return result.map_err(|error| self.prefer_deferred_error(error));
                }
            }
        }
    }

    fn write_fmt(&mut self, args: std::fmt::Arguments<'_>) -> io::Result<()> {
        write_formatted(self, args)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Formats first, so that the text goes out in one piece.
pub(crate) fn write_formatted(
    to: &mut impl Write,
    args: std::fmt::Arguments<'_>,
) -> io::Result<()> {
    match args.as_str() {
        Some(text) => to.write_all(text.as_bytes()),
        None => to.write_all(std::fmt::format(args).as_bytes()),
    }
}

/// Implements `Read` and `Write` for a type by way of the `&Fd` that `$fd` finds in `$this`.
macro_rules! forward_io {
    ($type:ty, |$this:ident| $fd:expr) => {
        impl std::io::Read for $type {
            #[inline]
            fn read(&mut $this, buf: &mut [u8]) -> std::io::Result<usize> {
                std::io::Read::read(&mut $fd, buf)
            }

            fn read_vectored(&mut $this, bufs: &mut [std::io::IoSliceMut<'_>]) -> std::io::Result<usize> {
                std::io::Read::read_vectored(&mut $fd, bufs)
            }
        }

        impl std::io::Write for $type {
            #[inline]
            fn write(&mut $this, buf: &[u8]) -> std::io::Result<usize> {
                std::io::Write::write(&mut $fd, buf)
            }

            fn write_vectored(&mut $this, bufs: &[std::io::IoSlice<'_>]) -> std::io::Result<usize> {
                std::io::Write::write_vectored(&mut $fd, bufs)
            }

            #[inline]
            fn write_all(&mut $this, buf: &[u8]) -> std::io::Result<()> {
                std::io::Write::write_all(&mut $fd, buf)
            }

            fn write_fmt(&mut $this, args: std::fmt::Arguments<'_>) -> std::io::Result<()> {
                std::io::Write::write_fmt(&mut $fd, args)
            }

            fn flush(&mut $this) -> std::io::Result<()> {
                std::io::Write::flush(&mut $fd)
            }
        }
    };
}
pub(crate) use forward_io;

forward_io!(Fd, |self| &*self);
