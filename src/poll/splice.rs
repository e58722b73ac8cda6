//! Moving bulk data from socket to socket inside the kernel, by way of a pipe.
//!
//! A pipe costs two descriptors, so a copy keeps one only while data comes in bulk. Everything else
//! is left to the plain read that follows: the end of the stream too, because `splice` reports
//! urgent data in the same way.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::copy_end::End;
use super::fd::Fd;
use super::syscall::MAX_BYTES;
use crate::sys::{MonotonicTime, cvt, kernel, timespec};

/// A copy gives its pipe up once no transfer of `MIN_BULK_LEN` bytes has come for `PIPE_IDLE_TIMEOUT`.
const MIN_BULK_LEN: usize = 16 << 10;
const PIPE_IDLE_TIMEOUT: Duration = Duration::from_millis(10);

/// In the whole process, so that slow receivers cannot use up its descriptors. Together the pipes
/// take a quarter of the default `fs.pipe-user-pages-soft`.
const MAX_PIPES: usize = 64;
const PIPE_SIZE: libc::c_int = 256 << 10;

static PIPE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Copies until the data stops coming in bulk, and returns the count of bytes. That is 0 if these
/// ends cannot splice, or no pipe can be had.
pub(super) fn splice_bulk(from: &impl End, to: &impl End) -> io::Result<u64> {
    let ends = from.descriptor().zip(to.descriptor());
    let Some((source, sink)) = ends.filter(|(a, b)| can_splice(a) && can_splice(b)) else {
        return Ok(0);
    };
    let Some(pipe) = Pipe::new() else { return Ok(0) };
    let (mut moved, mut until) = (0, MonotonicTime::after(PIPE_IDLE_TIMEOUT));
    loop {
        let len = pipe.fill(source, until).map_err(|error| from.wrap_op_error("read", error))?;
        if len == 0 {
            return Ok(moved);
        }
        let left = pipe.drain(sink, len).map_err(|error| to.wrap_op_error("write", error))?;
        moved += len as u64;
        if left > 0 {
            let mut rest = vec![0; left];
            (&pipe.reader).read_exact(&mut rest)?;
            return to.write_bytes(&rest).map(|()| moved);
        }
        if len >= MIN_BULK_LEN {
            until = MonotonicTime::after(PIPE_IDLE_TIMEOUT);
        } else if until.has_passed() {
            return Ok(moved);
        }
    }
}

/// `splice` has no flag that keeps it from waiting on a socket, so it needs `O_NONBLOCK`, which other
/// code can clear on an exported one. gVisor's `splice` corrupts data with a large pipe.
fn can_splice(fd: &Fd) -> bool {
    fd.kind().is_stream_socket() && !fd.0.is_exported() && kernel::has_linux_sockets()
}

struct Pipe {
    reader: PipeReader,
    writer: PipeWriter,
}

impl Pipe {
    fn new() -> Option<Pipe> {
        PIPE_COUNT
            .try_update(Relaxed, Relaxed, |pipes| (pipes < MAX_PIPES).then_some(pipes + 1))
            .ok()?;
        let (reader, writer) =
            io::pipe().inspect_err(|_| _ = PIPE_COUNT.fetch_sub(1, Relaxed)).ok()?;
        // SAFETY: this command takes an integer. If it fails, the pipe works at the size it has.
        unsafe { libc::fcntl(writer.as_raw_fd(), libc::F_SETPIPE_SZ, PIPE_SIZE) };
        Some(Pipe { reader, writer })
    }

    /// Moves what `source` has into the empty pipe. Returns 0 if nothing has come by `until`, or if
    /// a plain read must take over.
    fn fill(&self, source: &Fd, until: MonotonicTime) -> io::Result<usize> {
        let mut operation = source.begin_read()?;
        loop {
            let filled = operation.retry(|fd| {
                let receive = || splice(fd, self.writer.as_fd(), MAX_BYTES);
                match source.0.call_unless_exported(receive).unwrap_or(Ok(0)) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
                    result => result.map(Some),
                }
            })?;
            match filled {
                Some(len) => return Ok(len),
                None if until.has_passed() => return Ok(0),
                None => operation.wait_until(until)?,
            }
        }
    }

    /// Sends the `len` bytes in the pipe, and returns how many are left for a plain write.
    fn drain(&self, sink: &Fd, mut len: usize) -> io::Result<usize> {
        let mut operation = sink.begin_write()?;
        while len > 0 {
            let send = |fd: BorrowedFd<'_>| {
                let call = || splice_without_sigpipe(self.reader.as_fd(), fd, len);
                sink.0.call_unless_exported(call).unwrap_or(Ok(0))
            };
            match operation.retry(send)? {
                0 => break,
                sent => len -= sent,
            }
            operation.restart_timeout();
        }
        Ok(len)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        PIPE_COUNT.fetch_sub(1, Relaxed);
    }
}

/// Returns 0 also where the socket or a sandbox refuses the call.
fn splice(from: BorrowedFd<'_>, to: BorrowedFd<'_>, len: usize) -> io::Result<usize> {
    let (from, to) = (from.as_raw_fd(), to.as_raw_fd());
    // SAFETY: without offsets, the call touches no memory.
    let moved =
        unsafe { libc::splice(from, null_mut(), to, null_mut(), len, libc::SPLICE_F_NONBLOCK) };
    cvt(moved).map(|len| len as usize).or_else(|error| match error.raw_os_error() {
        Some(libc::EINVAL | libc::ENOSYS | libc::EPERM | libc::EOPNOTSUPP) => Ok(0),
        _ => Err(error),
    })
}

/// `splice` has no `MSG_NOSIGNAL`. The kernel aims SIGPIPE at the calling thread, so this blocks it
/// there, and takes it back if it may have come. A short count can hide an `EPIPE`.
fn splice_without_sigpipe(
    from: BorrowedFd<'_>,
    to: BorrowedFd<'_>,
    len: usize,
) -> io::Result<usize> {
    let (mut sigpipe, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: both sets are valid for writes, and `sigpipe` is initialised before it is read.
    unsafe {
        libc::sigemptyset(sigpipe.as_mut_ptr());
        libc::sigaddset(sigpipe.as_mut_ptr(), libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, sigpipe.as_ptr(), before.as_mut_ptr());
    }
    let result = splice(from, to, len);
    if result.as_ref().map_or_else(|e| e.kind() == ErrorKind::BrokenPipe, |&sent| sent < len) {
        // SAFETY: the set and the time are valid for reads, and the details may be left out.
        unsafe { libc::sigtimedwait(sigpipe.as_ptr(), null_mut(), &timespec(Duration::ZERO)) };
    }
    // SAFETY: the first `pthread_sigmask` filled `before` in.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut()) };
    result
}
