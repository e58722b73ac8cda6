//! The error of a failed lookup.

use std::error::Error;
use std::ffi::{CStr, c_int};
use std::fmt;
use std::io::{self, ErrorKind};
use std::sync::Arc;

use crate::poll::iter_causes;

/// Why a host name or a service name was not resolved: Go's `net.DNSError`.
///
/// It is inside the [`io::Error`], directly or as the cause of an [`OpError`](crate::net::OpError).
/// [`find`](Self::find) returns it in both cases.
///
/// ```
/// use std::io::ErrorKind;
///
/// use greenstd::net::{self, DnsError};
///
/// let error = net::dial("tcp", "0x7f.1:80").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NotFound);
///
/// let details = DnsError::find(&error).unwrap();
/// assert!(details.is_not_found() && !details.is_temporary());
/// assert_eq!(details.name(), "0x7f.1");
/// ```
///
/// With [`dial`](crate::net::dial()), [`listen`](crate::net::listen()) and the `lookup_` functions,
/// a host that does not exist has the kind [`NotFound`](ErrorKind::NotFound). The types with std's
/// names keep std's kind and message. So where std returns an OS error code (`EAI_SYSTEM`), they
/// return that code, which leaves no room for a `DnsError`.
#[derive(Clone, Debug)]
pub struct DnsError {
    name: String,
    /// Shared by all callers of a merged lookup.
    cause: Arc<io::Error>,
    class: Class,
    /// Omits `name` from the message, as std does.
    has_std_format: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    NotFound,
    Temporary,
    Other,
}

impl DnsError {
    /// Returns the `DnsError` among the causes of `error`, if there is one: Go's `errors.As`.
    pub fn find(error: &io::Error) -> Option<&DnsError> {
        iter_causes(error).find_map(|cause| cause.downcast_ref())
    }

    /// Returns the name that was looked up: a host, or a service such as `tcp/http`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns whether the name does not exist, or has no address.
    pub fn is_not_found(&self) -> bool {
        self.class == Class::NotFound
    }

    /// Returns whether a retry may succeed: the name server failed or did not respond, the lookup
    /// timed out, or the process was out of memory, descriptors or threads.
    pub fn is_temporary(&self) -> bool {
        self.class == Class::Temporary
    }

    fn new(name: &str, cause: io::Error, class: Class) -> DnsError {
        DnsError { name: name.to_owned(), cause: Arc::new(cause), class, has_std_format: false }
    }

    pub(super) fn from_io_error(name: &str, cause: io::Error) -> DnsError {
        use ErrorKind::{Interrupted, OutOfMemory, TimedOut, WouldBlock};

        let is_temporary =
            matches!(cause.kind(), Interrupted | OutOfMemory | TimedOut | WouldBlock)
                || matches!(cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
        DnsError::new(name, cause, if is_temporary { Class::Temporary } else { Class::Other })
    }

    /// Converts a nonzero result of `getaddrinfo`. For `EAI_SYSTEM`, `errno` must be unchanged.
    pub(super) fn from_gai_code(name: &str, code: c_int) -> DnsError {
        let class = match code {
            libc::EAI_SYSTEM => return DnsError::from_io_error(name, io::Error::last_os_error()),
            libc::EAI_NONAME => Class::NotFound,
            #[cfg(not(target_os = "freebsd"))]
            libc::EAI_NODATA => Class::NotFound,
            libc::EAI_AGAIN | libc::EAI_MEMORY => Class::Temporary,
            _ => Class::Other,
        };
        // SAFETY: `gai_strerror` returns a static NUL-terminated string for every code.
        let description = unsafe { CStr::from_ptr(libc::gai_strerror(code)) }.to_string_lossy();
        let message = format!("failed to lookup address information: {description}");
        DnsError::new(name, io::Error::other(message), class)
    }

    pub(super) fn no_such_host(name: &str) -> DnsError {
        DnsError::new(name, io::Error::new(ErrorKind::NotFound, "no such host"), Class::NotFound)
    }

    pub(super) fn unknown_port(name: &str) -> DnsError {
        let cause = io::Error::new(ErrorKind::InvalidInput, "unknown port");
        DnsError::new(name, cause, Class::NotFound)
    }

    /// Converts to an error with the kind, the OS error code and the message that std's would have.
    pub(super) fn into_std_error(self) -> io::Error {
        if let Some(code) = self.cause.raw_os_error() {
            return io::Error::from_raw_os_error(code);
        }
        let kind = match self.cause.kind() {
            // `ErrorKind::Uncategorized` is unstable. It is the kind of an unassigned error code.
            ErrorKind::Other => io::Error::from_raw_os_error(i32::MAX).kind(),
            kind => kind,
        };
        io::Error::new(kind, DnsError { has_std_format: true, ..self })
    }
}

impl fmt::Display for DnsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.has_std_format {
            write!(f, "lookup {}: ", self.name)?;
        }
        self.cause.fmt(f)
    }
}

impl Error for DnsError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.cause)
    }
}

/// The result has the kind of the error's cause.
impl From<DnsError> for io::Error {
    fn from(error: DnsError) -> io::Error {
        io::Error::new(error.cause.kind(), error)
    }
}
