//! `Listener`, the handle type for every source of connections, and its `Acceptor` trait.

use std::any::Any;
use std::iter::FusedIterator;
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, io};

use crate::net::addr::Addr;
use crate::net::conn::Conn;
use crate::net::error::unsupported_error;
use crate::net::socket::is_not_closed;

/// What [`Listener::new`] takes: the methods of Go's `net.Listener`.
///
/// To wrap a listener, return it from [`inner`](Self::inner) and write only `accept`. Without an
/// inner listener, a method that is omitted fails with [`Unsupported`](io::ErrorKind::Unsupported).
///
/// ```
/// use std::io;
///
/// use greenstd::net::{self, Acceptor, Conn, Listener};
///
/// struct LoopbackOnly(Listener);
///
/// impl Acceptor for LoopbackOnly {
///     fn inner(&self) -> Option<&Listener> {
///         Some(&self.0)
///     }
///
///     fn accept(&self) -> io::Result<Conn> {
///         loop {
///             let conn = self.0.accept()?;
///             if conn.remote_addr().ip().is_some_and(|ip| ip.is_loopback()) {
///                 return Ok(conn);
///             }
///         }
///     }
/// }
///
/// let listener = Listener::new(LoopbackOnly(net::listen("tcp", "127.0.0.1:0")?));
/// let client = net::dial("tcp", listener.addr())?;
/// assert_eq!(listener.accept()?.remote_addr(), client.local_addr());
/// # io::Result::Ok(())
/// ```
pub trait Acceptor: Any + Send + Sync {
    /// Returns the listener that implements the methods which this type omits.
    fn inner(&self) -> Option<&Listener> {
        None
    }

    /// See [`Listener::accept`].
    fn accept(&self) -> io::Result<Conn>;

    /// See [`Listener::close`]. From then on `accept` fails with
    /// [`closed_error`](crate::net::closed_error).
    fn close(&self) -> io::Result<()> {
        self.inner().ok_or_else(|| unsupported_error("close"))?.close()
    }

    /// See [`Listener::set_deadline`].
    fn set_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.inner().ok_or_else(|| unsupported_error("a deadline"))?.set_deadline(deadline)
    }

    /// See [`Listener::addr`].
    fn addr(&self) -> Addr {
        self.inner().map_or_else(|| Addr::unknown("custom"), Listener::addr)
    }
}

/// A source of connections of any kind: Go's `net.Listener`. A clone is another handle on it.
///
/// One comes from [`listen`](crate::net::listen()), from a listening socket by `into`, or from a type of
/// your own by [`Listener::new`].
///
/// ```
/// use std::io;
///
/// use greenstd::net;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let handle = listener.clone();
/// let server = greenstd::spawn(move || {
///     for conn in listener.incoming().flatten() {
///         greenstd::spawn(move || io::copy(&mut &conn, &mut &conn));
///     }
/// });
///
/// handle.close()?;
/// server.join().unwrap();
/// # io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct Listener(pub(super) Arc<dyn Acceptor>);

impl Listener {
    /// Makes a `Listener` of a type of your own, which may wrap another `Listener`.
    pub fn new(acceptor: impl Acceptor) -> Listener {
        Listener(Arc::new(acceptor))
    }

    /// Waits for the next connection.
    pub fn accept(&self) -> io::Result<Conn> {
        self.0.accept()
    }

    /// Returns an iterator that calls [`accept`](Self::accept). It ends only when the listener is
    /// [closed](Self::close).
    pub fn incoming(&self) -> Conns<'_> {
        Conns(Some(self))
    }

    /// Closes the listener for every handle. Connections that it has accepted stay open.
    ///
    /// Every parked `accept`, and every later one, fails with an error for which
    /// [`is_closed`](crate::net::ErrorExt::is_closed) holds. So does a second close. Dropping the
    /// last handle closes the listener too.
    pub fn close(&self) -> io::Result<()> {
        self.0.close()
    }

    /// Sets the time from which `accept` fails with [`TimedOut`](io::ErrorKind::TimedOut), even if
    /// it is parked already. `None` clears it.
    pub fn set_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.0.set_deadline(deadline)
    }

    /// Returns the address that it listens on, even after a close.
    pub fn addr(&self) -> Addr {
        self.0.addr()
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener").field("addr", &self.addr()).finish()
    }
}

/// The iterator of [`Listener::incoming`].
#[derive(Debug)]
#[must_use = "iterators are lazy and do nothing unless consumed"]
pub struct Conns<'a>(Option<&'a Listener>);

impl Iterator for Conns<'_> {
    type Item = io::Result<Conn>;

    fn next(&mut self) -> Option<io::Result<Conn>> {
        let accepted = Some(self.0?.accept()).filter(is_not_closed);
        self.0 = self.0.filter(|_| accepted.is_some());
        accepted
    }
}

impl FusedIterator for Conns<'_> {}
