//! The two ends of a copy.

use std::io;

use super::fd::Fd;

/// What `copy_to` writes to: an [`Fd`], a [`Conn`](crate::net::Conn), a
/// [`TcpStream`](crate::net::TcpStream) or a [`UnixStream`](crate::os::unix::net::UnixStream).
/// For any other writer, use [`io::copy`].
pub trait Destination: End {}

impl<T: End> Destination for T {}

/// One end of a copy. Users cannot name this trait.
pub trait End {
    /// The descriptor, if nothing has to see the bytes on their way to it or from it.
    fn descriptor(&self) -> Option<&Fd>;

    fn read_bytes(&self, buf: &mut [u8]) -> io::Result<usize>;

    fn write_bytes(&self, buf: &[u8]) -> io::Result<()>;

    /// Words an error that came straight from the descriptor.
    fn wrap_op_error(&self, _op: &'static str, error: io::Error) -> io::Error {
        error
    }
}

impl<T: End> End for &T {
    fn descriptor(&self) -> Option<&Fd> {
        T::descriptor(self)
    }

    fn read_bytes(&self, buf: &mut [u8]) -> io::Result<usize> {
        T::read_bytes(self, buf)
    }

    fn write_bytes(&self, buf: &[u8]) -> io::Result<()> {
        T::write_bytes(self, buf)
    }

    fn wrap_op_error(&self, op: &'static str, error: io::Error) -> io::Error {
        T::wrap_op_error(self, op, error)
    }
}

/// Makes an [`End`] of a type that is nothing but the `&Fd` that `$fd` finds in `$this`.
macro_rules! copy_end {
    ($type:ty, |$this:ident| $fd:expr) => {
        impl $crate::poll::End for $type {
            fn descriptor(&$this) -> Option<&$crate::poll::Fd> {
                Some($fd)
            }

            #[inline]
            fn read_bytes(&$this, buf: &mut [u8]) -> std::io::Result<usize> {
                let mut fd = $fd;
                std::io::Read::read(&mut fd, buf)
            }

            #[inline]
            fn write_bytes(&$this, buf: &[u8]) -> std::io::Result<()> {
                let mut fd = $fd;
                std::io::Write::write_all(&mut fd, buf)
            }
        }
    };
}
pub(crate) use copy_end;

copy_end!(Fd, |self| self);
