//! A Unix datagram socket.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::SocketAddr;
use std::path::Path;

use socket2::{Domain, Type};

use super::addr;
use super::debug::fmt_unix_socket;
use crate::net::socket::{impl_socket, impl_timeouts};
use crate::poll::Fd;

/// A Unix datagram socket, as [`std::os::unix::net::UnixDatagram`], whose calls park only their
/// task.
///
/// ```
/// use greenstd::os::unix::net::UnixDatagram;
///
/// let (near, far) = UnixDatagram::pair()?;
/// greenstd::spawn(move || far.send(b"one").and(far.send(b"three")));
///
/// let mut datagram = [0; 16];
/// assert_eq!(near.recv(&mut datagram)?, 3);
/// assert_eq!(near.recv(&mut datagram)?, 5);
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct UnixDatagram(pub(crate) Fd);

impl UnixDatagram {
    /// Creates a socket at `path`, which must not exist.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixDatagram> {
        UnixDatagram::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`bind`](Self::bind), to any address, such as an abstract one.
    pub fn bind_addr(socket_addr: &SocketAddr) -> io::Result<UnixDatagram> {
        let unbound = UnixDatagram::unbound()?;
        unbound.0.control(|socket| socket.bind(&addr::from_std(socket_addr)?))?;
        Ok(unbound)
    }

    /// Creates a socket without a name, which can send but cannot receive replies.
    pub fn unbound() -> io::Result<UnixDatagram> {
        Fd::socket(Domain::UNIX, Type::DGRAM, None).map(UnixDatagram)
    }

    /// Returns two sockets without names that are connected to each other.
    pub fn pair() -> io::Result<(UnixDatagram, UnixDatagram)> {
        Fd::socket_pair(Type::DGRAM).map(|(a, b)| (UnixDatagram(a), UnixDatagram(b)))
    }

    /// Makes the socket at `path` the target of [`send`](Self::send), and the only one that may
    /// send to this.
    pub fn connect<P: AsRef<Path>>(&self, path: P) -> io::Result<()> {
        self.connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`connect`](Self::connect), to any address.
    pub fn connect_addr(&self, socket_addr: &SocketAddr) -> io::Result<()> {
        self.0.control(|socket| socket.connect(&addr::from_std(socket_addr)?))
    }

    /// Returns the socket's own address.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr().and_then(addr::to_std)
    }

    /// Returns the address that the socket is [connected](Self::connect) to.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.peer_addr().and_then(addr::to_std)
    }

    /// Waits for a datagram, and returns how many bytes it put in `buf`. The rest are discarded.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buf)
    }

    /// As [`recv`](Self::recv), and also returns the sender.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) = self.0.recv_from(buf)?;
        Ok((len, addr::to_std(sender)?))
    }

    /// Sends `buf` as one datagram to the [connected](Self::connect) socket, and parks while that
    /// one's queue is full.
    pub fn send(&self, buf: &[u8]) -> io::Result<usize> {
        (&self.0).write(buf)
    }

    /// Sends `buf` as one datagram to the socket at `path`.
    ///
    /// While that one's queue is full the caller parks. The kernel has no event for the end of
    /// that, so the call tries again at growing intervals, of 100 ms at most. A
    /// [connected](Self::connect) socket's [`send`](Self::send) is woken at once.
    pub fn send_to<P: AsRef<Path>>(&self, buf: &[u8], path: P) -> io::Result<usize> {
        self.send_to_addr(buf, &SocketAddr::from_pathname(path)?)
    }

    /// As [`send_to`](Self::send_to), to any address.
    pub fn send_to_addr(&self, buf: &[u8], socket_addr: &SocketAddr) -> io::Result<usize> {
        self.0.send_to(buf, &addr::from_std(socket_addr)?)
    }

    /// Shuts down one direction or both. Receives then return 0 once the queue is empty, and sends
    /// fail.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.shutdown(how)
    }
}

impl_socket!(UnixDatagram, std::os::unix::net::UnixDatagram, Datagram);
impl_timeouts!(UnixDatagram);

impl fmt::Debug for UnixDatagram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt_unix_socket(f, "UnixDatagram", &self.0)
    }
}
