//! [`std::net`] for tasks, with Go's `net` API in the same module.
//!
//! The types with std's names behave as std's do, except that a call that would block parks only
//! its task. They also follow Go's rules:
//!
//! - `clone` gives another handle on the same socket, and `close` closes it for all of them, from
//!   any task or thread. Parked calls then fail with an [`is_closed`](ErrorExt::is_closed) error.
//! - `set_deadline` takes an absolute time, which applies to calls that are already parked.
//! - A `write` sends everything, and never interleaves with another.

// Each module imports only from those on the lines below it:
//
//   dial/, listen/              Go's entry points
//   conn/, options              `Conn` and `pipe`; the options that `dial` and `listen` share
//   tcp/, udp, unix/            std's socket types
//   resolve/, socket            name resolution; the methods that the socket types share
//   addr/, dial_context         address types and syntax; the limits on a dial or a lookup
//   error
mod addr;
mod conn;
mod dial;
mod dial_context;
mod error;
mod listen;
mod options;
mod resolve;
mod socket;
mod tcp;
mod udp;
pub(crate) mod unix;

pub use std::net::{
    AddrParseError, IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, SocketAddrV4, SocketAddrV6,
};

pub use addr::{Addr, join_host_port, split_host_port};
pub use conn::{Conn, Connection, pipe};
pub use dial::{Dialer, dial, dial_timeout};
pub use error::{OpError, closed_error};
pub use listen::{Acceptor, Conns, ListenConfig, Listener, listen, listen_packet};
pub use resolve::{DnsError, ToSocketAddrs, lookup_host, lookup_ip};
/// The crate whose `Socket` a [`Dialer::control`] hook is given.
pub use socket2;
pub use tcp::{Incoming, TcpListener, TcpStream};
pub use udp::UdpSocket;

pub use crate::poll::ErrorExt;
pub use crate::sys::limit::raise_descriptor_limit;
