//! [`std::os::unix`], with a [`net`] for tasks. The rest is std's own.

/// [`std::os::unix::net`] for tasks. The types follow Go's rules as those of [`crate::net`] do.
pub mod net {
    pub use std::os::unix::net::SocketAddr;

    pub use crate::net::unix::{Incoming, UnixDatagram, UnixListener, UnixStream};
}

pub use std::os::unix::*;
