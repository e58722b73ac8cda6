//! A Unix server's socket.

use std::os::unix::net::SocketAddr;
use std::path::Path;
use std::{fmt, io};

use socket2::{Domain, Type};

use super::addr;
use super::debug::fmt_unix_socket;
use super::stream::UnixStream;
use crate::net::socket::{BACKLOG, impl_socket, is_not_closed};
use crate::poll::Fd;

/// A Unix server's socket, as [`std::os::unix::net::UnixListener`], whose `accept` parks only its
/// task. As in std, neither a close nor a drop removes its file.
///
/// ```
/// use std::io::{self, Write};
///
/// use greenstd::os::unix::net::{UnixListener, UnixStream};
///
/// let path = std::env::temp_dir().join(format!("greeter-{}.sock", std::process::id()));
/// let listener = UnixListener::bind(&path)?;
/// greenstd::spawn(move || {
///     for mut stream in listener.incoming().flatten() {
///         greenstd::spawn(move || stream.write_all(b"hello"));
///     }
/// });
///
/// assert_eq!(io::read_to_string(UnixStream::connect(&path)?)?, "hello");
/// std::fs::remove_file(path)?;
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct UnixListener(pub(crate) Fd);

impl UnixListener {
    /// Creates a socket at `path`, which must not exist, and listens on it. The backlog is the
    /// system's maximum.
    pub fn bind<P: AsRef<Path>>(path: P) -> io::Result<UnixListener> {
        UnixListener::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`bind`](Self::bind), to any address, such as an abstract one.
    pub fn bind_addr(socket_addr: &SocketAddr) -> io::Result<UnixListener> {
        let fd = Fd::socket(Domain::UNIX, Type::STREAM, None)?;
        fd.control(|socket| {
            socket.bind(&addr::from_std(socket_addr)?)?;
            socket.listen(BACKLOG)
        })?;
        Ok(UnixListener(fd))
    }

    /// Waits for a connection, and returns it with the peer's address.
    pub fn accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        let (fd, peer) = self.0.accept()?;
        Ok((UnixStream(fd), addr::to_std(peer)?))
    }

    /// Returns an iterator that calls [`accept`](Self::accept). It ends only when the listener is
    /// [closed](Self::close).
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming { listener: self }
    }

    /// Returns the address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr().and_then(addr::to_std)
    }
}

impl_socket!(UnixListener, std::os::unix::net::UnixListener, Stream);

impl fmt::Debug for UnixListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt_unix_socket(f, "UnixListener", &self.0)
    }
}

impl<'a> IntoIterator for &'a UnixListener {
    type Item = io::Result<UnixStream>;
    type IntoIter = Incoming<'a>;

    fn into_iter(self) -> Incoming<'a> {
        self.incoming()
    }
}

/// The iterator of [`UnixListener::incoming`].
#[derive(Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Incoming<'a> {
    listener: &'a UnixListener,
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<UnixStream>;

    fn next(&mut self) -> Option<io::Result<UnixStream>> {
        Some(self.listener.accept().map(|(stream, _)| stream)).filter(is_not_closed)
    }
}
