//! A Unix connection.

use std::os::unix::net::SocketAddr;
use std::path::Path;
use std::{fmt, io};

use socket2::{Domain, Type};

use super::addr;
use super::debug::fmt_unix_socket;
use crate::net::socket::{impl_socket, impl_stream, impl_timeouts};
use crate::poll::Fd;

/// A Unix connection, as [`std::os::unix::net::UnixStream`], whose calls park only their task.
///
/// ```
/// use std::io::{self, Write};
///
/// use greenstd::os::unix::net::UnixStream;
///
/// let (mut near, far) = UnixStream::pair()?;
/// let reader = greenstd::spawn(move || io::read_to_string(far));
/// write!(near, "{} + {}", 1, 2)?;
/// near.close()?;
/// assert_eq!(reader.join().unwrap()?, "1 + 2");
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct UnixStream(pub(crate) Fd);

impl UnixStream {
    /// Connects to the listener at `path`.
    ///
    /// While its backlog is full the caller parks. The kernel has no event for the end of that, so
    /// the call tries again at growing intervals, of 100 ms at most.
    pub fn connect<P: AsRef<Path>>(path: P) -> io::Result<UnixStream> {
        UnixStream::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`connect`](Self::connect), to any address, such as an abstract one.
    pub fn connect_addr(socket_addr: &SocketAddr) -> io::Result<UnixStream> {
        let fd = Fd::socket(Domain::UNIX, Type::STREAM, None)?;
        fd.connect(&addr::from_std(socket_addr)?)?;
        Ok(UnixStream(fd))
    }

    /// Returns the two ends of a new connection, which have no names.
    pub fn pair() -> io::Result<(UnixStream, UnixStream)> {
        Fd::socket_pair(Type::STREAM).map(|(a, b)| (UnixStream(a), UnixStream(b)))
    }

    /// Returns the address of this end.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr().and_then(addr::to_std)
    }

    /// Returns the address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.peer_addr().and_then(addr::to_std)
    }
}

impl_socket!(UnixStream, std::os::unix::net::UnixStream, Stream);
impl_stream!(UnixStream);
impl_timeouts!(UnixStream);

impl fmt::Debug for UnixStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt_unix_socket(f, "UnixStream", &self.0)
    }
}
