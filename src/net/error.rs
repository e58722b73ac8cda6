//! `OpError`, which adds the operation and the address to an error, and shared error constructors.

use std::error::Error;
use std::fmt::{self, Display};
use std::io;

/// What an [`io::Error`] from [`dial`](crate::net::dial()), [`listen`](crate::net::listen()), a
/// [`Listener`](crate::net::Listener) or a [`Conn`](crate::net::Conn) carries: Go's `net.OpError`.
///
/// The outer error has the cause's [`kind`](io::Error::kind), and
/// [`ErrorExt`](crate::net::ErrorExt) inspects the cause, so this type is needed only for the details.
/// [`DnsError::find`](crate::net::DnsError::find) returns those of a failed lookup.
///
/// ```
/// use std::io::ErrorKind;
///
/// use greenstd::net::{self, OpError};
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let error = net::listen("tcp", listener.addr()).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::AddrInUse);
/// assert!(error.to_string().starts_with("listen tcp 127.0.0.1:"));
///
/// let details = error.downcast::<OpError>().unwrap();
/// assert!(details.cause().raw_os_error().is_some());
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct OpError {
    op: &'static str,
    network: String,
    address: String,
    cause: io::Error,
}

impl OpError {
    /// Returns the operation, such as `dial`, `accept` or `read`.
    pub fn op(&self) -> &'static str {
        self.op
    }

    /// Returns the name of the network.
    pub fn network(&self) -> &str {
        &self.network
    }

    /// Returns the address, or `local->remote` for a connection. It is empty if the failure came
    /// before there was one.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Returns the underlying error, which has the OS error code if there is one.
    pub fn cause(&self) -> &io::Error {
        &self.cause
    }

    #[cold]
    pub(crate) fn wrap(
        op: &'static str,
        network: &str,
        address: impl Display,
        cause: io::Error,
    ) -> io::Error {
        let (network, address) = (network.to_owned(), address.to_string());
        io::Error::new(cause.kind(), OpError { op, network, address, cause })
    }
}

impl Display for OpError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.op)?;
        for part in [&self.network, &self.address].into_iter().filter(|part| !part.is_empty()) {
            write!(f, " {part}")?;
        }
        write!(f, ": {}", self.cause)
    }
}

impl Error for OpError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.cause)
    }
}

pub(super) fn invalid_address_error(address: impl Display, reason: impl Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("address {address}: {reason}"))
}

pub(super) fn unsupported_error(operation: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("{operation} is not supported by this type"))
}

/// Returns an error for which [`is_closed`](crate::net::ErrorExt::is_closed) holds: Go's
/// `net.ErrClosed`. A [`Connection`](crate::net::Connection) or an [`Acceptor`](crate::net::Acceptor) of your
/// own fails with it after its `close`.
pub fn closed_error() -> io::Error {
    crate::poll::closed()
}

pub(super) fn missing_address_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "missing address")
}
