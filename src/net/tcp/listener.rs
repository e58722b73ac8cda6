//! A TCP server's socket.

use std::iter::FusedIterator;
use std::net::SocketAddr;
use std::{fmt, io};

use socket2::{Domain, Socket, Type};

use super::stream::TcpStream;
use crate::net::resolve::{ToSocketAddrs, try_each_addr};
use crate::net::socket::{
    BACKLOG, fmt_ip_socket, impl_ip_socket, impl_socket, is_not_closed, to_socket_addr,
};
use crate::poll::Fd;

/// A TCP server's socket, as [`std::net::TcpListener`], whose `accept` parks only its task.
///
/// ```
/// use std::io;
///
/// use greenstd::net::TcpListener;
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let handle = listener.clone();
/// let server = greenstd::spawn(move || {
///     for stream in listener.incoming().flatten() {
///         greenstd::spawn(move || io::copy(&mut &stream, &mut &stream));
///     }
/// });
///
/// // Closing the listener ends the loop.
/// handle.close()?;
/// server.join().unwrap();
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct TcpListener(pub(crate) Fd);

impl TcpListener {
    /// Listens on the first of the addresses that can be bound. With port 0 the system picks one.
    ///
    /// The backlog is the system's maximum. As in std, `SO_REUSEADDR` is set.
    pub fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<TcpListener> {
        try_each_addr(addr, |addr| {
            let fd = Fd::socket(Domain::for_address(addr), Type::STREAM, None)?;
            fd.control(|socket| {
                socket.set_reuse_address(true)?;
                socket.bind(&addr.into())?;
                socket.listen(BACKLOG)
            })?;
            Ok(TcpListener(fd))
        })
    }

    /// Waits for a connection, and returns it with the peer's address.
    ///
    /// When descriptors or memory are exhausted, the error is returned after 10 ms, so that a
    /// loop that logs it and continues does not spin.
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (fd, peer) = self.0.accept()?;
        Ok((TcpStream(fd), to_socket_addr(peer)?))
    }

    /// Returns an iterator that calls [`accept`](Self::accept). It ends only when the listener is
    /// [closed](Self::close).
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming { listener: self }
    }

    /// Returns the address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr().and_then(to_socket_addr)
    }

    /// Sets `IPV6_V6ONLY`.
    #[deprecated = "this option can only be set before the socket is bound"]
    pub fn set_only_v6(&self, only_v6: bool) -> io::Result<()> {
        self.0.control(|socket| socket.set_only_v6(only_v6))
    }

    /// Returns the value of `IPV6_V6ONLY`.
    #[deprecated = "this option can only be set before the socket is bound"]
    pub fn only_v6(&self) -> io::Result<bool> {
        self.0.control(Socket::only_v6)
    }
}

impl_socket!(TcpListener, std::net::TcpListener, Stream);
impl_ip_socket!(TcpListener);

impl fmt::Debug for TcpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt_ip_socket(f, "TcpListener", &self.0, self.local_addr().ok(), None)
    }
}

/// The iterator of [`TcpListener::incoming`].
#[derive(Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Incoming<'a> {
    listener: &'a TcpListener,
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    fn next(&mut self) -> Option<io::Result<TcpStream>> {
        Some(self.listener.accept().map(|(stream, _)| stream)).filter(is_not_closed)
    }
}

impl FusedIterator for Incoming<'_> {}
