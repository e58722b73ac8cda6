//! A TCP connection.

use std::net::SocketAddr;
use std::time::Duration;
use std::{fmt, io};

use socket2::{Domain, Socket, Type};

use crate::net::resolve::{ToSocketAddrs, try_each_addr};
use crate::net::socket::{
    fmt_ip_socket, impl_ip_socket, impl_socket, impl_stream, impl_timeouts, to_socket_addr,
};
use crate::poll::Fd;
use crate::sys::MonotonicTime;

/// A TCP connection, as [`std::net::TcpStream`], whose calls park only their task.
///
/// A clone is another handle on the same connection, and `&TcpStream` reads and writes too. One
/// `write`, `write_all` or `write!` sends everything, and never interleaves with another.
///
/// ```
/// use std::io::{Read, Write};
/// use std::time::{Duration, Instant};
///
/// use greenstd::net::{ErrorExt, TcpListener, TcpStream};
///
/// let listener = TcpListener::bind("127.0.0.1:0")?;
/// let mut client = TcpStream::connect(listener.local_addr()?)?;
/// let (mut server, _) = listener.accept()?;
///
/// client.write_all(b"ping")?;
/// let mut message = [0; 4];
/// server.read_exact(&mut message)?;
/// assert_eq!(&message, b"ping");
///
/// server.set_read_deadline(Some(Instant::now() + Duration::from_millis(5)))?;
/// assert!(server.read(&mut message).unwrap_err().is_timeout());
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct TcpStream(pub(crate) Fd);

impl TcpStream {
    /// Connects to each of the addresses in turn, until one accepts. Otherwise it returns the error
    /// of the last.
    pub fn connect<A: ToSocketAddrs>(addr: A) -> io::Result<TcpStream> {
        try_each_addr(addr, |addr| TcpStream::connect_with_deadline(addr, MonotonicTime::MAX))
    }

    /// Connects to one address, and fails with [`TimedOut`](io::ErrorKind::TimedOut) after
    /// `timeout`. Zero is an error.
    pub fn connect_timeout(addr: &SocketAddr, timeout: Duration) -> io::Result<TcpStream> {
        if timeout.is_zero() {
            return Err(crate::poll::zero_timeout());
        }
        TcpStream::connect_with_deadline(*addr, MonotonicTime::after(timeout))
    }

    fn connect_with_deadline(addr: SocketAddr, deadline: MonotonicTime) -> io::Result<TcpStream> {
        let fd = Fd::socket(Domain::for_address(addr), Type::STREAM, Some(addr))?;
        fd.connect_by(&addr.into(), deadline)?;
        Ok(TcpStream(fd))
    }

    /// Returns the address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr().and_then(to_socket_addr)
    }

    /// Returns the address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.peer_addr().and_then(to_socket_addr)
    }

    /// Waits for data as a read does, and copies it without consuming it.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.0.peek(buf)
    }

    /// Sends small writes immediately instead of coalescing them (`TCP_NODELAY`). As in std, this
    /// is off by default.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.0.control(|socket| socket.set_tcp_nodelay(nodelay))
    }

    /// Returns the value of `TCP_NODELAY`.
    pub fn nodelay(&self) -> io::Result<bool> {
        self.0.control(Socket::tcp_nodelay)
    }
}

impl_socket!(TcpStream, std::net::TcpStream, Stream);
impl_ip_socket!(TcpStream);
impl_stream!(TcpStream);
impl_timeouts!(TcpStream);

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt_ip_socket(f, "TcpStream", &self.0, self.local_addr().ok(), self.peer_addr().ok())
    }
}
