//! [`std::os::linux`], with socket extensions for this crate's types.

pub use std::os::linux::*;

/// [`std::os::linux::net`] for this crate's sockets.
pub mod net {
    use std::io;
    pub use std::os::linux::net::SocketAddrExt;

    use crate::net::TcpStream;

    /// Linux's own TCP options. std's trait of this name is sealed, so it cannot be implemented here.
    pub trait TcpStreamExt {
        /// Acknowledges at once rather than after a delay (`TCP_QUICKACK`). The kernel changes
        /// this setting again during the connection.
        fn set_quickack(&self, quickack: bool) -> io::Result<()>;

        /// Returns the value of `TCP_QUICKACK`.
        fn quickack(&self) -> io::Result<bool>;
    }

    impl TcpStreamExt for TcpStream {
        fn set_quickack(&self, quickack: bool) -> io::Result<()> {
            self.0.control(|socket| socket.set_tcp_quickack(quickack))
        }

        fn quickack(&self) -> io::Result<bool> {
            self.0.control(socket2::Socket::tcp_quickack)
        }
    }
}
