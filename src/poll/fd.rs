//! The public handle: adoption, close, time limits, and the way back to a plain descriptor.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use socket2::{SockAddr, SockRef, Type};

use super::error::zero_timeout;
use super::kind::{Device, Kind};
use super::operation::IoOperation;
use super::shared::{Addresses, Shared};
use crate::sched::WaitReason;
use crate::sched::netpoll::Direction;
use crate::sys::{MonotonicTime, limit};

/// A descriptor whose reads and writes park only their caller, under Go's rules.
///
/// - A clone is another handle on the same descriptor, and `&Fd` is [`Read`](io::Read) and
///   [`Write`](io::Write) too.
/// - [`close`](Fd::close) works from any task or thread, and wakes every waiter.
/// - Deadlines are absolute, and apply to calls that are already parked.
/// - A write sends everything, and never interleaves with another.
///
/// A regular file cannot be polled, so its calls run on the [`blocking`](crate::blocking) pool. A
/// close or a deadline stops those from beginning, but does not cut one short.
///
/// ```
/// use std::io::Read;
/// use std::process::{Command, Stdio};
///
/// let mut child = Command::new("echo").arg("hello").stdout(Stdio::piped()).spawn()?;
/// let mut output = greenstd::poll::Fd::new(child.stdout.take().unwrap().into())?;
/// let reader = greenstd::spawn(move || std::io::read_to_string(&mut output));
/// assert_eq!(reader.join().unwrap()?, "hello\n");
/// child.wait()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Fd(pub(super) Arc<Shared>);

impl Fd {
    /// Takes over a pipe, a terminal, a socket, a file or any other descriptor.
    ///
    /// Its `O_NONBLOCK` flag, which other processes may share, is neither changed nor obeyed. So this
    /// is safe to use on a duplicate of standard input or output.
    ///
    /// Where the kernel has no flag for a single call, as for a terminal or a named pipe, a call follows
    /// a `poll`. If another process takes the data or the room in between, that call blocks until there
    /// is more, whatever its deadline.
    pub fn new(fd: OwnedFd) -> io::Result<Fd> {
        let file = File::from(fd);
        let metadata = file.metadata()?;
        let file_type = metadata.file_type();
        let shared = if file_type.is_socket() {
            let is_stream = SockRef::from(&file).r#type()? == Type::STREAM;
            let kind = if is_stream { Kind::Stream } else { Kind::Datagram };
            Shared::for_adopted_socket(file.into(), kind, true)
        } else if file_type.is_file() || file_type.is_dir() || file_type.is_block_device() {
            Shared::new(file.into(), Kind::File)
        } else {
            let kind = Kind::Device(Device::classify(&file, &metadata));
            Shared::new(file.into(), kind)
        };
        Ok(Fd(Arc::new(shared)))
    }

    /// Takes over a socket that other code created, with the timeouts and the mode that it has.
    ///
    /// As in std this cannot fail: if `fd` is not a socket, each later call says so.
    pub(crate) fn adopt_socket(fd: OwnedFd, kind: Kind) -> Fd {
        Fd(Arc::new(Shared::for_adopted_socket(fd, kind, false)))
    }

    /// Closes the descriptor for every handle, and returns once it is gone.
    ///
    /// Every parked call, and every later one, fails with an error for which
    /// [`is_closed`](crate::net::ErrorExt::is_closed) holds. So does a second close.
    pub fn close(&self) -> io::Result<()> {
        self.save_addresses();
        self.0.descriptor.close()
    }

    /// Sets the deadline of both directions.
    pub fn set_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.set_read_deadline(deadline)?;
        self.set_write_deadline(deadline)
    }

    /// Sets the time from which reads fail with [`TimedOut`](io::ErrorKind::TimedOut), even if
    /// they are parked already or data is ready. `None` clears it.
    #[inline]
    pub fn set_read_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.move_deadline(Direction::Read, deadline.into())
    }

    /// As [`set_read_deadline`](Fd::set_read_deadline), for writes.
    #[inline]
    pub fn set_write_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.move_deadline(Direction::Write, deadline.into())
    }

    #[inline]
    pub(crate) fn move_deadline(
        &self,
        direction: Direction,
        deadline: MonotonicTime,
    ) -> io::Result<()> {
        self.0.descriptor.check_open()?;
        // A waiter finds a later deadline by itself, when the one that it knows of comes.
        if deadline < self.0.timeouts[direction as usize].replace_deadline(deadline) {
            self.0.descriptor.source.interrupt(direction);
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn set_timeout(
        &self,
        direction: Direction,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        self.0.descriptor.check_open()?;
        if timeout == Some(Duration::ZERO) {
            return Err(zero_timeout());
        }
        self.0.set_timeout(direction, timeout)
    }

    pub(crate) fn timeout(&self, direction: Direction) -> io::Result<Option<Duration>> {
        let guard = self.0.descriptor.incref()?;
        if self.0.is_exported() {
            self.0.import_timeout(guard.as_fd(), direction);
        }
        Ok(self.0.timeouts[direction as usize].timeout())
    }

    pub(crate) fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.0.descriptor.check_open()?;
        self.0.set_nonblocking(nonblocking)
    }

    pub(crate) fn try_clone(&self) -> io::Result<Fd> {
        self.0.descriptor.check_open().map(|()| self.clone())
    }

    /// The descriptor's number while it is open, for messages. This does not count as a borrow.
    pub(crate) fn number(&self) -> Option<RawFd> {
        self.0.descriptor.get_raw_fd()
    }

    #[inline]
    pub(crate) fn kind(&self) -> Kind {
        self.0.descriptor.kind
    }

    /// Takes the lock of `direction`, for an operation that may have to wait.
    #[inline(always)]
    pub(crate) fn begin_operation(
        &self,
        direction: Direction,
        reason: WaitReason,
    ) -> io::Result<IoOperation<'_>> {
        IoOperation::begin(&self.0, direction, reason)
    }

    /// Saves a socket's addresses, which the kernel forgets at a close or a reset.
    pub(crate) fn save_addresses(&self) {
        if self.kind().is_socket()
            && let Ok(guard) = self.0.descriptor.incref()
        {
            let socket = SockRef::from(&guard);
            let peer = self.0.peer.map(SockAddr::from).or_else(|| socket.peer_addr().ok());
            let _ =
                self.0.addresses.set(Box::new(Addresses { local: socket.local_addr().ok(), peer }));
        }
    }
}

/// Gives the descriptor back, a socket with its timeouts and its blocking mode. If other handles
/// remain, this is a duplicate. After a close, it is one on which every call fails.
///
/// # Panics
///
/// If a duplicate is needed and the process has no descriptor left.
impl From<Fd> for OwnedFd {
    fn from(mut fd: Fd) -> OwnedFd {
        fd.0.export_settings();
        let owned = Arc::get_mut(&mut fd.0).and_then(|shared| shared.descriptor.take());
        owned.unwrap_or_else(|| {
            limit::create_descriptor(|| fd.as_fd().try_clone_to_owned())
                .expect("cannot duplicate a descriptor that has other handles")
        })
    }
}

/// The number stays valid until the last handle is dropped. After a close, every call on it fails.
///
/// From the first call on, a socket has its timeouts and its blocking mode in the kernel, as std's do.
impl AsFd for Fd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        let fd = self.0.descriptor.borrow_fd();
        self.0.export_settings();
        fd
    }
}

impl AsRawFd for Fd {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl IntoRawFd for Fd {
    fn into_raw_fd(self) -> RawFd {
        OwnedFd::from(self).into_raw_fd()
    }
}

impl fmt::Debug for Fd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fd").field("fd", &self.number().unwrap_or(-1)).finish()
    }
}
