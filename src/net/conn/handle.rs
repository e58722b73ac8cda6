//! `Conn`, the handle type for every kind of connection, and `Connection`, the trait for user-defined
//! kinds. Each is defined in terms of the other.

use std::any::Any;
use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::time::Instant;

use super::serial_writer::SerialWriter;
use crate::net::addr::Addr;
use crate::net::error::{OpError, unsupported_error};
use crate::net::tcp::TcpStream;
use crate::net::udp::UdpSocket;
use crate::net::unix::{UnixDatagram, UnixStream};
use crate::poll::{Destination, End, Fd, copy, forward_io};

/// A connection of any kind: Go's `net.Conn`.
///
/// - A clone is another handle on the same connection, and `&Conn` reads and writes too.
/// - [`close`](Conn::close) and the deadlines work from any task or thread, on calls that are parked.
/// - One `write`, `write_all` or `write!` sends everything, and never interleaves with another.
/// - Errors name the operation and both addresses, and keep their kind: see [`OpError`].
///
/// One comes from [`dial`](crate::net::dial()), [`Listener::accept`](crate::net::Listener::accept) or
/// [`pipe`](crate::net::pipe), from a socket by `into`, or from a type of your own by [`Conn::new`].
///
/// ```
/// use std::io::{self, Write};
///
/// use greenstd::net;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let mut conn = net::dial("tcp", listener.addr())?;
/// greenstd::spawn(move || {
///     let conn = listener.accept()?;
///     io::copy(&mut &conn, &mut &conn)
/// });
///
/// write!(conn, "{} + {}", 1, 2)?;
/// conn.close_write()?;
/// assert_eq!(io::read_to_string(&conn)?, "1 + 2");
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Conn(Inner);

/// Sockets are stored inline, so that they need no allocation and no dynamic call.
#[derive(Clone)]
enum Inner {
    Tcp(TcpStream),
    Udp(UdpSocket),
    Unix(UnixStream),
    Unixgram(UnixDatagram),
    Custom(Arc<Custom>),
}

/// A user-defined connection.
struct Custom<C: ?Sized = dyn Connection> {
    writer: SerialWriter,
    connection: C,
}

impl Custom {
    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        match self.connection.read(buf)? {
            0 if !buf.is_empty() => self.writer.take_error_for_read().map_or(Ok(0), Err),
            len => Ok(len),
        }
    }
}

/// The object that implements a call.
enum Backend<'a> {
    Socket(&'a Fd),
    Custom(&'a Custom),
}

impl Conn {
    /// Makes a `Conn` of a type of your own, which may wrap another `Conn`.
    pub fn new(connection: impl Connection) -> Conn {
        Conn(Inner::Custom(Arc::new(Custom { writer: SerialWriter::new(), connection })))
    }

    /// Closes the connection for every handle.
    ///
    /// Every parked call, and every later one, fails with an error for which
    /// [`is_closed`](crate::net::ErrorExt::is_closed) holds. So does a second close. Dropping the
    /// last handle closes the connection too.
    pub fn close(&self) -> io::Result<()> {
        let result = self.dispatch("close", Fd::close, Connection::close);
        if let Backend::Custom(custom) = self.backend()
            && result.as_ref().err().is_none_or(|error| error.kind() != io::ErrorKind::Unsupported)
        {
            // Later writes must report the close, and not an earlier error.
            drop(custom.writer.take_error());
        }
        result
    }

    /// Ends this side's writing: the peer reads to the end, and can still answer.
    pub fn close_write(&self) -> io::Result<()> {
        let shutdown = |fd: &Fd| fd.shutdown(Shutdown::Write);
        self.dispatch("close", shutdown, Connection::close_write)
    }

    /// Sets the deadline of both directions.
    #[inline]
    pub fn set_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.set_read_deadline(deadline)?;
        self.set_write_deadline(deadline)
    }

    /// Sets the time from which reads fail with [`TimedOut`](io::ErrorKind::TimedOut), even if
    /// they are parked already or data is ready. `None` clears it.
    #[inline]
    pub fn set_read_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.dispatch("set", |fd| fd.set_read_deadline(deadline), |c| c.set_read_deadline(deadline))
    }

    /// As [`set_read_deadline`](Conn::set_read_deadline), for writes. A write that reaches it
    /// returns the count of bytes sent, unless that is 0.
    #[inline]
    pub fn set_write_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.dispatch(
            "set",
            |fd| fd.set_write_deadline(deadline),
            |c| c.set_write_deadline(deadline),
        )
    }

    /// Copies to `to` until this side ends, and returns the count of bytes: Go's `io.Copy`.
    ///
    /// Between two sockets, bulk data moves inside the kernel: see [`Fd::copy_to`]. A [`Connection`]
    /// of your own sees every byte.
    ///
    /// ```
    /// use std::io;
    ///
    /// use greenstd::net::Conn;
    ///
    /// fn relay(client: Conn, backend: Conn) -> io::Result<u64> {
    ///     let (from, to) = (client.clone(), backend.clone());
    ///     greenstd::spawn(move || from.copy_to(&to).and(to.close_write()));
    ///     let received = backend.copy_to(&client);
    ///     client.close()?;
    ///     received
    /// }
    /// ```
    pub fn copy_to(&self, to: &impl Destination) -> io::Result<u64> {
        copy(self, to)
    }

    /// Returns the address of this end, even after a close.
    pub fn local_addr(&self) -> Addr {
        match self.backend() {
            Backend::Socket(fd) => Addr::from_sock_addr(self.network(), fd.local_addr().ok()),
            Backend::Custom(custom) => custom.connection.local_addr(),
        }
    }

    /// Returns the address of the other end, even after a reset or a close.
    pub fn remote_addr(&self) -> Addr {
        match self.backend() {
            Backend::Socket(fd) => {
                let peer = fd.known_peer().map(Into::into).or_else(|| fd.peer_addr().ok());
                Addr::from_sock_addr(self.network(), peer)
            }
            Backend::Custom(custom) => custom.connection.remote_addr(),
        }
    }

    /// Returns the socket or the [`Connection`] inside, if it is a `T`: Go's type assertion.
    ///
    /// ```
    /// use greenstd::net::{self, TcpStream};
    ///
    /// let listener = net::listen("tcp", "127.0.0.1:0")?;
    /// let conn = net::dial("tcp", listener.addr())?;
    /// if let Some(stream) = conn.downcast_ref::<TcpStream>() {
    ///     stream.set_nodelay(false)?;
    /// }
    /// # std::io::Result::Ok(())
    /// ```
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        let inner: &dyn Any = match &self.0 {
            Inner::Tcp(socket) => socket,
            Inner::Udp(socket) => socket,
            Inner::Unix(socket) => socket,
            Inner::Unixgram(socket) => socket,
            Inner::Custom(custom) => &custom.connection,
        };
        inner.downcast_ref()
    }

    #[inline]
    fn backend(&self) -> Backend<'_> {
        match &self.0 {
            Inner::Tcp(TcpStream(fd))
            | Inner::Udp(UdpSocket(fd, _))
            | Inner::Unix(UnixStream(fd))
            | Inner::Unixgram(UnixDatagram(fd)) => Backend::Socket(fd),
            Inner::Custom(custom) => Backend::Custom(custom),
        }
    }

    fn network(&self) -> &'static str {
        match &self.0 {
            Inner::Tcp(_) => "tcp",
            Inner::Udp(_) => "udp",
            Inner::Unix(_) => "unix",
            Inner::Unixgram(_) => "unixgram",
            Inner::Custom(custom) => custom.connection.local_addr().network(),
        }
    }

    /// Calls `on_socket` and wraps its error in an `OpError` for `op`, or calls `on_custom`. That
    /// error is not wrapped, since it usually comes from an inner `Conn`.
    #[inline]
    fn dispatch<T>(
        &self,
        op: &'static str,
        on_socket: impl FnOnce(&Fd) -> io::Result<T>,
        on_custom: impl FnOnce(&dyn Connection) -> io::Result<T>,
    ) -> io::Result<T> {
        match self.backend() {
            Backend::Socket(fd) => on_socket(fd).map_err(|error| self.wrap_op_error(op, error)),
            Backend::Custom(custom) => on_custom(&custom.connection),
        }
    }
}

macro_rules! impl_from_socket {
    ($($variant:ident($type:ty)),*) => {$(
        /// The socket keeps the options that it has.
        impl From<$type> for Conn {
            fn from(socket: $type) -> Conn {
                // `getpeername` fails after a reset.
                if socket.0.known_peer().is_none() {
                    socket.0.save_addresses();
                }
                Conn(Inner::$variant(socket))
            }
        }
    )*};
}

impl_from_socket!(Tcp(TcpStream), Udp(UdpSocket), Unix(UnixStream), Unixgram(UnixDatagram));

impl End for Conn {
    fn descriptor(&self) -> Option<&Fd> {
        match self.backend() {
            Backend::Socket(fd) => Some(fd),
            Backend::Custom(_) => None,
        }
    }

    #[inline]
    fn read_bytes(&self, buf: &mut [u8]) -> io::Result<usize> {
        Read::read(&mut &*self, buf)
    }

    #[inline]
    fn write_bytes(&self, buf: &[u8]) -> io::Result<()> {
        Write::write_all(&mut &*self, buf)
    }

    #[cold]
    fn wrap_op_error(&self, op: &'static str, error: io::Error) -> io::Error {
        let addresses = format!("{}->{}", self.local_addr(), self.remote_addr());
        OpError::wrap(op, self.network(), addresses, error)
    }
}

impl Read for &Conn {
    #[inline]
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        match self.backend() {
            // The kernel would wait for data, or drop a datagram.
            Backend::Socket(fd) if buf.is_empty() => fd.control(|_| Ok(0)),
            Backend::Socket(mut fd) => fd.read(buf),
            Backend::Custom(custom) => return custom.read(buf),
        }
        .map_err(|error| self.wrap_op_error("read", error))
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        match (self.backend(), bufs.iter().position(|buf| !buf.is_empty())) {
            (_, None) => self.read(&mut []),
            (Backend::Custom(_), Some(first)) => self.read(&mut bufs[first]),
            (Backend::Socket(mut fd), Some(_)) => {
                fd.read_vectored(bufs).map_err(|error| self.wrap_op_error("read", error))
            }
        }
    }
}

impl Write for &Conn {
    /// After partial progress this returns the count, and a later call reports the error.
    #[inline]
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        match self.backend() {
            Backend::Socket(mut fd) => {
                fd.write(buf).map_err(|error| self.wrap_op_error("write", error))
            }
            Backend::Custom(custom) => {
                custom.writer.write(buf, |rest| custom.connection.write(rest))
            }
        }
    }

    fn write_vectored(&mut self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        match self.backend() {
            Backend::Socket(mut fd) => {
                fd.write_vectored(bufs).map_err(|error| self.wrap_op_error("write", error))
            }
            // Joined, so that they stay one message where the connection has messages.
            Backend::Custom(_) => {
                self.write(&bufs.iter().map(|buf| &**buf).collect::<Vec<_>>().concat())
            }
        }
    }

    #[inline]
    fn write_all(&mut self, buf: &[u8]) -> io::Result<()> {
        match self.backend() {
            Backend::Socket(mut fd) => {
                fd.write_all(buf).map_err(|error| self.wrap_op_error("write", error))
            }
            Backend::Custom(_) if buf.is_empty() => Ok(()),
            Backend::Custom(custom) => {
                custom.writer.write_all(buf, |rest| custom.connection.write(rest))
            }
        }
    }

    fn write_fmt(&mut self, args: fmt::Arguments<'_>) -> io::Result<()> {
        crate::poll::write_formatted(self, args)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.dispatch("write", |_| Ok(()), Connection::flush)
    }
}

forward_io!(Conn, |self| &*self);

impl fmt::Debug for Conn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conn")
            .field("local", &self.local_addr())
            .field("remote", &self.remote_addr())
            .finish()
    }
}

/// What [`Conn::new`] takes: the methods of Go's `net.Conn`.
///
/// To wrap a connection, as Go does by embedding it, return it from [`inner`](Self::inner) and write
/// only the methods that differ. Without an inner connection, a method that is omitted fails with
/// [`Unsupported`](io::ErrorKind::Unsupported).
///
/// Any method may be called while others are in progress, except that [`Conn`] serializes
/// writes. `close` and the deadlines must end calls that are parked.
///
/// ```
/// use std::io::{self, Read, Write};
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
///
/// use greenstd::net::{self, Conn, Connection};
///
/// struct Metered {
///     conn: Conn,
///     received: AtomicUsize,
/// }
///
/// impl Connection for Metered {
///     fn inner(&self) -> Option<&Conn> {
///         Some(&self.conn)
///     }
///
///     fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
///         let len = (&self.conn).read(buf)?;
///         self.received.fetch_add(len, Relaxed);
///         Ok(len)
///     }
/// }
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// net::dial("tcp", listener.addr())?.write_all(b"hello")?;
///
/// let conn = Conn::new(Metered { conn: listener.accept()?, received: AtomicUsize::new(0) });
/// io::read_to_string(&conn)?;
/// assert_eq!(conn.downcast_ref::<Metered>().unwrap().received.load(Relaxed), 5);
/// # io::Result::Ok(())
/// ```
pub trait Connection: Any + Send + Sync {
    /// Returns the connection that implements the methods which this type omits.
    fn inner(&self) -> Option<&Conn> {
        None
    }

    /// As [`Read::read`].
    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        get_inner(self, "read")?.read(buf)
    }

    /// As [`Write::write`]. After a short write, [`Conn`] calls it again with the rest. If that
    /// call fails, `Conn` returns the count. Unless the error is a timeout or a close, `Conn` then
    /// returns it from the next write, or from a read that would otherwise return 0.
    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        get_inner(self, "write")?.write(buf)
    }

    /// As [`Write::flush`].
    fn flush(&self) -> io::Result<()> {
        self.inner().map_or(Ok(()), |mut conn| conn.flush())
    }

    /// See [`Conn::close`].
    fn close(&self) -> io::Result<()> {
        get_inner(self, "close")?.close()
    }

    /// See [`Conn::close_write`].
    fn close_write(&self) -> io::Result<()> {
        get_inner(self, "close_write")?.close_write()
    }

    /// See [`Conn::set_read_deadline`].
    fn set_read_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        get_inner(self, "a read deadline")?.set_read_deadline(deadline)
    }

    /// See [`Conn::set_write_deadline`].
    fn set_write_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        get_inner(self, "a write deadline")?.set_write_deadline(deadline)
    }

    /// See [`Conn::local_addr`].
    fn local_addr(&self) -> Addr {
        self.inner().map_or_else(|| Addr::unknown("custom"), Conn::local_addr)
    }

    /// See [`Conn::remote_addr`].
    fn remote_addr(&self) -> Addr {
        self.inner().map_or_else(|| Addr::unknown("custom"), Conn::remote_addr)
    }
}

fn get_inner<'a>(outer: &'a (impl Connection + ?Sized), operation: &str) -> io::Result<&'a Conn> {
    outer.inner().ok_or_else(|| unsupported_error(operation))
}
