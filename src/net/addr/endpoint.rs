//! The address of one end of any connection.

use std::ffi::OsStr;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use socket2::SockAddr;

use super::host_port::join_host_port;
use crate::sys::interface;

/// The address of one end of a connection: Go's `net.Addr`.
///
/// It displays in the form that [`dial`](crate::net::dial()) takes.
///
/// ```
/// use greenstd::net;
///
/// let addr = net::listen("tcp", "127.0.0.1:0")?.addr();
/// assert_eq!(addr.network(), "tcp");
/// assert_eq!(addr.to_string(), format!("127.0.0.1:{}", addr.port().unwrap()));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Addr {
    /// A TCP address. An IPv4 peer of a dual-stack listener has an unmapped IPv4 address.
    Tcp(SocketAddr),
    /// A UDP address.
    Udp(SocketAddr),
    /// A Unix socket's path. An abstract name starts with `@`, and an unnamed socket's is empty.
    Unix(PathBuf),
    /// Any other address, such as a [`pipe`](crate::net::pipe)'s.
    Other {
        /// The name of the network.
        network: &'static str,
        /// The address, as it is displayed.
        address: String,
    },
}

impl Addr {
    /// Returns the name of the network, such as `tcp`, `udp` or `unix`.
    pub fn network(&self) -> &'static str {
        match self {
            Addr::Tcp(_) => "tcp",
            Addr::Udp(_) => "udp",
            Addr::Unix(_) => "unix",
            Addr::Other { network, .. } => network,
        }
    }

    /// Returns a TCP or UDP address as std's type.
    pub fn socket_addr(&self) -> Option<SocketAddr> {
        match self {
            Addr::Tcp(addr) | Addr::Udp(addr) => Some(*addr),
            Addr::Unix(_) | Addr::Other { .. } => None,
        }
    }

    /// Returns the IP address of a TCP or UDP address.
    pub fn ip(&self) -> Option<IpAddr> {
        self.socket_addr().map(|addr| addr.ip())
    }

    /// Returns the port of a TCP or UDP address.
    pub fn port(&self) -> Option<u16> {
        self.socket_addr().map(|addr| addr.port())
    }

    /// Converts the result of `getsockname` or `getpeername` for a socket on `network`. `None`, as
    /// for the peer of an unconnected socket, becomes an unknown address.
    pub(in crate::net) fn from_sock_addr(network: &'static str, address: Option<SockAddr>) -> Addr {
        let Some(address) = address else { return Addr::unknown(network) };
        if let Some(addr) = address.as_socket().map(to_canonical) {
            return if network == "udp" { Addr::Udp(addr) } else { Addr::Tcp(addr) };
        }
        Addr::Unix(match address.as_abstract_namespace() {
            Some(name) => OsStr::from_bytes(&[b"@", name].concat()).into(),
            None => address.as_pathname().map(PathBuf::from).unwrap_or_default(),
        })
    }

    pub(in crate::net) fn unknown(network: &'static str) -> Addr {
        Addr::Other { network, address: "unknown".to_owned() }
    }
}

/// Converts `::ffff:1.2.3.4` to `1.2.3.4`.
pub(in crate::net) fn to_canonical(mut addr: SocketAddr) -> SocketAddr {
    addr.set_ip(addr.ip().to_canonical());
    addr
}

/// Returns the unspecified address of `addr`'s family, with `port`.
pub(in crate::net) fn to_unspecified(addr: SocketAddr, port: u16) -> SocketAddr {
    match addr {
        SocketAddr::V4(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
        SocketAddr::V6(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
    }
}

/// Formats the host part of `addr`. Its zone is the interface name, or the index if there is no name.
pub(in crate::net) fn format_host(addr: SocketAddr) -> String {
    match addr {
        SocketAddr::V6(addr) if addr.scope_id() != 0 => {
            let zone = interface::name(addr.scope_id());
            format!("{}%{}", addr.ip(), zone.unwrap_or_else(|| addr.scope_id().to_string()))
        }
        _ => addr.ip().to_string(),
    }
}

impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Addr::Tcp(addr) | Addr::Udp(addr) => {
                f.pad(&join_host_port(&format_host(*addr), addr.port()))
            }
            Addr::Unix(path) => path.display().fmt(f),
            Addr::Other { address, .. } => f.pad(address),
        }
    }
}
