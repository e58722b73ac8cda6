//! Macros and functions that the socket types share. Each type wraps an [`Fd`].

use std::net::SocketAddr;
use std::{fmt, io};

use socket2::SockAddr;

use crate::poll::{ErrorExt, Fd};

/// Implements std's common methods, `close`, and the conversions to and from `$std` and
/// descriptors. `$kind` is the `Kind` of a descriptor that is converted to `$type`, and
/// `$extra_field` is then the value of the second field, if `$type` has one.
macro_rules! impl_socket {
    ($type:ident, $std:ty, $kind:ident $(, $extra_field:expr)?) => {
        impl $type {
            /// Returns another handle on the same socket, as `clone` does. Unlike std's, it uses no
            /// second descriptor.
            pub fn try_clone(&self) -> std::io::Result<$type> {
                self.0.try_clone().map(|_| self.clone())
            }

            /// Retries a system call of your own until the socket is readable: see
            /// [`Fd::read_with`](crate::poll::Fd::read_with).
            pub fn read_with<T>(
                &self,
                attempt: impl FnMut(std::os::fd::BorrowedFd<'_>) -> std::io::Result<T>,
            ) -> std::io::Result<T> {
                self.0.read_with(attempt)
            }

            /// As [`read_with`](Self::read_with), for a write.
            pub fn write_with<T>(
                &self,
                attempt: impl FnMut(std::os::fd::BorrowedFd<'_>) -> std::io::Result<T>,
            ) -> std::io::Result<T> {
                self.0.write_with(attempt)
            }

            /// Returns and clears the socket's pending error (`SO_ERROR`).
            pub fn take_error(&self) -> std::io::Result<Option<std::io::Error>> {
                self.0.take_error()
            }

            /// Makes calls that would have to wait fail with
            /// [`WouldBlock`](std::io::ErrorKind::WouldBlock) instead, on every handle.
            pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
                self.0.set_nonblocking(nonblocking)
            }

            /// Closes the socket for every handle, and returns once its descriptor is closed.
            ///
            /// Every parked call, and every later one, fails with an error for which
            /// [`is_closed`](crate::net::ErrorExt::is_closed) holds. So does a second close. The
            /// addresses stay readable. Dropping the last handle closes the socket too.
            pub fn close(&self) -> std::io::Result<()> {
                self.0.close()
            }

            /// Sets the time from which calls fail with [`TimedOut`](std::io::ErrorKind::TimedOut),
            /// even those that are parked already or could complete. It can be moved at any time,
            /// and `None` clears it.
            pub fn set_deadline(
                &self,
                deadline: Option<std::time::Instant>,
            ) -> std::io::Result<()> {
                self.0.set_deadline(deadline)
            }
        }

        /// Takes ownership of the socket, with its timeouts and its blocking mode.
        impl From<std::os::fd::OwnedFd> for $type {
            fn from(fd: std::os::fd::OwnedFd) -> $type {
                $type($crate::poll::Fd::adopt_socket(fd, $crate::poll::Kind::$kind) $(, $extra_field)?)
            }
        }

        /// Returns the descriptor, with its timeouts and its blocking mode. If other handles remain
        /// this is a duplicate, and panics if the process has no descriptor left for one.
        impl From<$type> for std::os::fd::OwnedFd {
            fn from(socket: $type) -> std::os::fd::OwnedFd {
                socket.0.into()
            }
        }

        impl From<$std> for $type {
            fn from(socket: $std) -> $type {
                std::os::fd::OwnedFd::from(socket).into()
            }
        }

        impl From<$type> for $std {
            fn from(socket: $type) -> $std {
                std::os::fd::OwnedFd::from(socket).into()
            }
        }

        /// The descriptor number stays valid until the last handle is dropped, even after a close.
        impl std::os::fd::AsFd for $type {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                std::os::fd::AsFd::as_fd(&self.0)
            }
        }

        impl std::os::fd::AsRawFd for $type {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                std::os::fd::AsRawFd::as_raw_fd(&self.0)
            }
        }

        impl std::os::fd::IntoRawFd for $type {
            fn into_raw_fd(self) -> std::os::fd::RawFd {
                std::os::fd::IntoRawFd::into_raw_fd(self.0)
            }
        }

        impl std::os::fd::FromRawFd for $type {
            unsafe fn from_raw_fd(fd: std::os::fd::RawFd) -> $type {
                // SAFETY: passed on to the caller.
                unsafe { <std::os::fd::OwnedFd as std::os::fd::FromRawFd>::from_raw_fd(fd) }.into()
            }
        }
    };
}

/// Implements the timeouts and deadlines of a socket that transfers data.
macro_rules! impl_timeouts {
    ($type:ident) => {
        impl $type {
            /// Limits how long each read may wait, on every handle. A read that times out fails with
            /// [`WouldBlock`](std::io::ErrorKind::WouldBlock), as in std. Zero is an error.
            #[inline]
            pub fn set_read_timeout(
                &self,
                timeout: Option<std::time::Duration>,
            ) -> std::io::Result<()> {
                self.0.set_timeout($crate::poll::Direction::Read, timeout)
            }

            /// As [`set_read_timeout`](Self::set_read_timeout), for writes.
            #[inline]
            pub fn set_write_timeout(
                &self,
                timeout: Option<std::time::Duration>,
            ) -> std::io::Result<()> {
                self.0.set_timeout($crate::poll::Direction::Write, timeout)
            }

            /// Returns the read timeout.
            pub fn read_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
                self.0.timeout($crate::poll::Direction::Read)
            }

            /// Returns the write timeout.
            pub fn write_timeout(&self) -> std::io::Result<Option<std::time::Duration>> {
                self.0.timeout($crate::poll::Direction::Write)
            }

            /// As [`set_deadline`](Self::set_deadline), for reads only. It is cheap enough to call
            /// before every read.
            #[inline]
            pub fn set_read_deadline(
                &self,
                deadline: Option<std::time::Instant>,
            ) -> std::io::Result<()> {
                self.0.set_read_deadline(deadline)
            }

            /// As [`set_deadline`](Self::set_deadline), for writes only. A write that reaches it
            /// returns the count of bytes sent, unless that is 0.
            #[inline]
            pub fn set_write_deadline(
                &self,
                deadline: Option<std::time::Instant>,
            ) -> std::io::Result<()> {
                self.0.set_write_deadline(deadline)
            }
        }
    };
}

/// Implements `Read`, `Write`, `shutdown` and `copy_to` for a stream.
macro_rules! impl_stream {
    ($type:ident) => {
        impl $type {
            /// Shuts down one direction or both. Parked reads then return 0, and parked writes fail.
            pub fn shutdown(&self, how: std::net::Shutdown) -> std::io::Result<()> {
                self.0.shutdown(how)
            }

            /// Copies to `to` until this side ends, and returns the count of bytes: Go's `io.Copy`.
            /// Bulk data moves inside the kernel: see [`Fd::copy_to`](crate::poll::Fd::copy_to).
            pub fn copy_to(&self, to: &impl $crate::poll::Destination) -> std::io::Result<u64> {
                self.0.copy_to(to)
            }
        }

        $crate::poll::copy_end!($type, |self| &self.0);
        $crate::poll::forward_io!($type, |self| &self.0);
        $crate::poll::forward_io!(&$type, |self| &self.0);
    };
}

/// Implements the methods that all IP sockets have.
macro_rules! impl_ip_socket {
    ($type:ident) => {
        impl $type {
            /// Sets the time-to-live of the packets that the socket sends (`IP_TTL`).
            pub fn set_ttl(&self, ttl: u32) -> std::io::Result<()> {
                self.0.control(|socket| socket.set_ttl_v4(ttl))
            }

            /// Returns the value of `IP_TTL`.
            pub fn ttl(&self) -> std::io::Result<u32> {
                self.0.control(socket2::Socket::ttl_v4)
            }
        }
    };
}

pub(super) use {impl_ip_socket, impl_socket, impl_stream, impl_timeouts};

/// The `listen(2)` backlog. The kernel lowers it to the system's maximum.
pub(super) const BACKLOG: libc::c_int = libc::c_int::MAX;

pub(super) fn to_socket_addr(address: SockAddr) -> io::Result<SocketAddr> {
    address
        .as_socket()
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "not an IP socket"))
}

/// Formats an IP socket as std's `Debug` does.
pub(super) fn fmt_ip_socket(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    fd: &Fd,
    local: Option<SocketAddr>,
    peer: Option<SocketAddr>,
) -> fmt::Result {
    let mut fields = f.debug_struct(name);
    if let Some(local) = local {
        fields.field("addr", &local);
    }
    if let Some(peer) = peer {
        fields.field("peer", &peer);
    }
    fields.field("fd", &fd.number().unwrap_or(-1)).finish()
}

/// Returns whether an accept loop continues after the result `accepted`.
pub(super) fn is_not_closed<T>(accepted: &io::Result<T>) -> bool {
    !accepted.as_ref().is_err_and(ErrorExt::is_closed)
}
