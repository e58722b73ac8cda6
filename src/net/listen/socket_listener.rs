//! A listening socket, as an [`Acceptor`].

use std::any::Any;
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::listener::{Acceptor, Listener};
use super::socket_file::SocketFile;
use crate::net::addr::Addr;
use crate::net::conn::Conn;
use crate::net::error::OpError;
use crate::net::options::set_tcp_options;
use crate::net::tcp::{TcpListener, TcpStream};
use crate::net::unix::{UnixListener, UnixStream};
use crate::poll::Fd;
use crate::sys::primitives::lock_ignoring_poison;

pub(super) enum SocketListener {
    Tcp {
        listener: TcpListener,
        option_source: OptionSource,
    },
    Unix {
        /// Dropped before `listener`, while its inode number cannot have been reused.
        file: Mutex<Option<SocketFile>>,
        listener: UnixListener,
    },
}

/// The source of an accepted connection's socket options.
pub(super) enum OptionSource {
    Inherited,
    SetOnAccept { keepalive: Option<Duration> },
}

impl SocketListener {
    fn as_any_socket(&self) -> &dyn Any {
        match self {
            SocketListener::Tcp { listener, .. } => listener,
            SocketListener::Unix { listener, .. } => listener,
        }
    }

    fn fd(&self) -> &Fd {
        match self {
            SocketListener::Tcp { listener, .. } => &listener.0,
            SocketListener::Unix { listener, .. } => &listener.0,
        }
    }

    fn network(&self) -> &'static str {
        match self {
            SocketListener::Tcp { .. } => "tcp",
            SocketListener::Unix { .. } => "unix",
        }
    }

    fn wrap_op_error(&self, op: &'static str, error: io::Error) -> io::Error {
        OpError::wrap(op, self.network(), self.addr(), error)
    }
}

impl Acceptor for SocketListener {
    fn accept(&self) -> io::Result<Conn> {
        let (fd, _) = self.fd().accept().map_err(|error| self.wrap_op_error("accept", error))?;
        let SocketListener::Tcp { option_source, .. } = self else {
            return Ok(UnixStream(fd).into());
        };
        if let OptionSource::SetOnAccept { keepalive } = *option_source {
            // This fails on a connection that is already reset, which its first read reports.
            let _ = fd.control(|socket| set_tcp_options(socket, keepalive));
        }
        Ok(TcpStream(fd).into())
    }

    fn close(&self) -> io::Result<()> {
        if let SocketListener::Unix { file, .. } = self {
            *lock_ignoring_poison(file) = None;
        }
        self.fd().close().map_err(|error| self.wrap_op_error("close", error))
    }

    fn set_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.fd().set_deadline(deadline).map_err(|error| self.wrap_op_error("set", error))
    }

    fn addr(&self) -> Addr {
        Addr::from_sock_addr(self.network(), self.fd().local_addr().ok())
    }
}

impl Listener {
    /// Returns the socket or the [`Acceptor`] inside, if it is a `T`: Go's type assertion.
    pub fn downcast_ref<T: Any>(&self) -> Option<&T> {
        let acceptor: &dyn Any = &*self.0;
        acceptor.downcast_ref().map_or(acceptor, SocketListener::as_any_socket).downcast_ref()
    }
}

/// Connections inherit the socket's options, and not [`listen`](crate::net::listen())'s.
impl From<TcpListener> for Listener {
    fn from(listener: TcpListener) -> Listener {
        Listener::new(SocketListener::Tcp { listener, option_source: OptionSource::Inherited })
    }
}

/// The socket's file stays when the listener is closed.
impl From<UnixListener> for Listener {
    fn from(listener: UnixListener) -> Listener {
        Listener::new(SocketListener::Unix { file: Mutex::new(None), listener })
    }
}
