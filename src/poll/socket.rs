//! What only sockets do: connect, accept, and have addresses and options.

use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::net::{Shutdown, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::error::would_block;
use super::fd::Fd;
use super::kind::Kind;
use super::operation::IoOperation;
use super::shared::{Addresses, Shared};
use super::syscall;
use crate::sched::netpoll::Direction;
use crate::sched::{self, WaitReason};
use crate::sys::MonotonicTime;
use crate::sys::limit::create_descriptor;

impl Fd {
    /// Creates a socket. `peer` is the address that an IP stream is about to connect to.
    pub(crate) fn socket(domain: Domain, ty: Type, peer: Option<SocketAddr>) -> io::Result<Fd> {
        let socket = create_descriptor(|| {
            cfg_select! {
                target_vendor = "apple" => {
                    Socket::new(domain, ty, None).and_then(|s| s.set_nonblocking(true).map(|()| s))
                }
                _ => Socket::new(domain, ty.nonblocking(), None),
            }
        })?;
        Ok(Fd::from_nonblocking(socket, Kind::for_new_socket(domain, ty), peer))
    }

    /// Creates two Unix sockets that are connected to each other.
    pub(crate) fn socket_pair(ty: Type) -> io::Result<(Fd, Fd)> {
        let kind = Kind::for_new_socket(Domain::UNIX, ty);
        let wrap = |socket: Socket| {
            socket.set_nonblocking(true).map(|()| Fd::from_nonblocking(socket, kind, None))
        };
        let (a, b) = create_descriptor(|| Socket::pair(Domain::UNIX, ty, None))?;
        Ok((wrap(a)?, wrap(b)?))
    }

    /// Wraps a socket that the crate has just made, with `O_NONBLOCK` on.
    fn from_nonblocking(socket: Socket, kind: Kind, peer: Option<SocketAddr>) -> Fd {
        let mut shared = Shared::new(socket.into(), kind);
        shared.peer = peer;
        Fd(Arc::new(shared))
    }

    /// Runs a call that never waits, such as reading an option. The descriptor must not escape to
    /// users' code: that is what `as_fd` is for.
    pub(crate) fn control<T>(&self, f: impl FnOnce(&Socket) -> io::Result<T>) -> io::Result<T> {
        f(&SockRef::from(&self.0.descriptor.incref()?))
    }

    /// As [`control`](Self::control), for the IPv4 multicast options. OpenBSD takes them only as one
    /// byte, which std knows and socket2 does not.
    pub(crate) fn control_udp<T>(
        &self,
        f: impl FnOnce(&UdpSocket) -> io::Result<T>,
    ) -> io::Result<T> {
        self.control(|socket| {
            // SAFETY: the descriptor is open throughout, and this view of it is never dropped.
            f(&ManuallyDrop::new(unsafe { UdpSocket::from_raw_fd(socket.as_raw_fd()) }))
        })
    }

    pub(crate) fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.control(|socket| socket.shutdown(how))?;
        self.0.was_shut_for_reading.fetch_or(how != Shutdown::Write, Relaxed);
        // A full Unix socket does not become writable by this, though a write now fails.
        self.0.descriptor.source.notify(Direction::Write);
        Ok(())
    }

    /// Connects a stream. A close or the write deadline ends the wait.
    pub(crate) fn connect(&self, to: &SockAddr) -> io::Result<()> {
        self.connect_while(to, || Ok(()))
    }

    /// Calls `check_cancelled` before each wait and after each wake, and gives up with its error.
    fn connect_while(
        &self,
        to: &SockAddr,
        check_cancelled: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let connect = |fd: BorrowedFd<'_>| {
            let call = || SockRef::from(&fd).connect(to);
            self.0.call_unless_exported(call).unwrap_or_else(|| syscall::with_nonblocking(fd, call))
        };
        // A Unix connect is never in progress. While the backlog is full it fails, and no event
        // tells when there is room.
        if to.is_unix() {
            let attempt = |fd: BorrowedFd<'_>| check_cancelled().and_then(|()| connect(fd));
            return IoOperation::retry_at_intervals(&self.0, WaitReason::Connect, attempt);
        }
        let mut has_begun = false;
        self.begin_operation(Direction::Write, WaitReason::Connect)?.retry(|fd| {
            check_cancelled()?;
            let socket = SockRef::from(&fd);
            if !std::mem::replace(&mut has_begun, true) {
                match connect(fd) {
                    Err(e) if matches!(e.raw_os_error(), Some(libc::EINPROGRESS | libc::EINTR)) => {
                    }
                    // For TCP this means that no local port is free, not that it is worth waiting.
                    Err(e) if e.kind() == ErrorKind::WouldBlock => return Ok(Err(e)),
                    result => return Ok(result),
                }
            }
            // An event proves nothing, so check. On loopback the answer is there at once.
            match socket.peer_addr() {
                Ok(_) => Ok(Ok(())),
                Err(_) => socket.take_error()?.map(Err).ok_or_else(would_block),
            }
        })?
    }

    /// Connects, and gives up with `TimedOut` at `deadline`.
    pub(crate) fn connect_by(&self, to: &SockAddr, deadline: MonotonicTime) -> io::Result<()> {
        self.connect_by_while(to, deadline, || Ok(()))
    }

    /// As [`connect_by`](Self::connect_by), and gives up as soon as a wake finds `check_cancelled` failing.
    pub(crate) fn connect_by_while(
        &self,
        to: &SockAddr,
        deadline: MonotonicTime,
        check_cancelled: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        self.move_deadline(Direction::Write, deadline)?;
        self.connect_while(to, check_cancelled)?;
        self.move_deadline(Direction::Write, MonotonicTime::MAX)
    }

    pub(crate) fn accept(&self) -> io::Result<(Fd, SockAddr)> {
        /// While descriptors or memory are out, `accept` fails at once. A loop that logs the error
        /// and goes on would otherwise spin.
        const EXHAUSTION_DELAY: Duration = Duration::from_millis(10);

        let accepted = self
            .begin_operation(Direction::Read, WaitReason::Accept)?
            .retry_io(|operation| self.accept_once(operation));
        let (socket, peer) = accepted.inspect_err(|error| {
            let code = error.raw_os_error().unwrap_or(0);
            let is_exhausted =
                [libc::EMFILE, libc::ENFILE, libc::ENOBUFS, libc::ENOMEM].contains(&code);
            if is_exhausted && !self.0.is_nonblocking() {
                sched::sleep(EXHAUSTION_DELAY);
            }
        })?;
        let fd = Fd::from_nonblocking(socket, self.kind(), peer.as_socket());
        // Options are inherited from the listener.
        fd.0.descriptor
            .may_have_external_options
            .store(self.0.descriptor.may_have_external_options.load(Relaxed), Relaxed);
        if self.0.is_exported() {
            fd.0.import_timeouts();
        }
        Ok((fd, peer))
    }

    fn accept_once(&self, operation: &mut IoOperation<'_>) -> io::Result<(Socket, SockAddr)> {
        // The kernel creates a socket before it looks at the queue, so a failed accept costs far more
        // than a poll.
        let fd = operation.fd();
        if !Direction::Read.is_ready(fd) {
            return Err(would_block());
        }
        let accept = || create_descriptor(|| syscall::accept(fd));
        let accepted = self.0.call_unless_exported(accept).unwrap_or_else(|| {
            syscall::with_accept_lock(fd, || syscall::with_nonblocking(fd, accept))
        });
        accepted.map_err(|error| match error.kind() {
            // The peer gave up while it was queued. Others may be waiting behind it.
            ErrorKind::ConnectionAborted => ErrorKind::Interrupted.into(),
            _ => error,
        })
    }

    /// Returns and clears the pending error, whether the kernel or an earlier write has it.
    pub(crate) fn take_error(&self) -> io::Result<Option<io::Error>> {
        Ok(self.control(Socket::take_error)?.or_else(|| self.take_deferred_error()))
    }

    pub(crate) fn local_addr(&self) -> io::Result<SockAddr> {
        self.get_address(Socket::local_addr, |saved| &saved.local)
    }

    pub(crate) fn peer_addr(&self) -> io::Result<SockAddr> {
        self.get_address(Socket::peer_addr, |saved| &saved.peer)
    }

    /// The peer of an IP connection that was made or accepted here, whatever has happened since.
    pub(crate) fn known_peer(&self) -> Option<SocketAddr> {
        self.0.peer
    }

    fn get_address(
        &self,
        query: fn(&Socket) -> io::Result<SockAddr>,
        select: fn(&Addresses) -> &Option<SockAddr>,
    ) -> io::Result<SockAddr> {
        self.control(query).or_else(|error| {
            self.0.addresses.get().and_then(|saved| select(saved).clone()).ok_or(error)
        })
    }
}
