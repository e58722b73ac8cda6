//! Unix sockets. As in std, they are exported from [`os::unix::net`](crate::os::unix::net).

mod addr;
mod datagram;
mod debug;
mod listener;
mod stream;

pub use datagram::UnixDatagram;
pub use listener::{Incoming, UnixListener};
pub use stream::UnixStream;
