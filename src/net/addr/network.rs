//! The names of networks.

use std::io;
use std::net::SocketAddr;
use std::str::FromStr;

use socket2::Type;

use super::endpoint::Addr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::net) enum Network {
    Ip(Transport, Family),
    Unix,
    Unixgram,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::net) enum Transport {
    Tcp,
    Udp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::net) enum Family {
    Any,
    V4,
    V6,
}

impl FromStr for Network {
    type Err = io::Error;

    fn from_str(name: &str) -> io::Result<Network> {
        Ok(match name {
            "tcp" => Network::Ip(Transport::Tcp, Family::Any),
            "tcp4" => Network::Ip(Transport::Tcp, Family::V4),
            "tcp6" => Network::Ip(Transport::Tcp, Family::V6),
            "udp" => Network::Ip(Transport::Udp, Family::Any),
            "udp4" => Network::Ip(Transport::Udp, Family::V4),
            "udp6" => Network::Ip(Transport::Udp, Family::V6),
            "unix" => Network::Unix,
            "unixgram" => Network::Unixgram,
            _ => {
                const NETWORK_NAMES: &str = "tcp, tcp4, tcp6, udp, udp4, udp6, unix and unixgram";
                return Err(invalid_network_error(&format!(
                    "unknown network {name:?}: there are {NETWORK_NAMES}"
                )));
            }
        })
    }
}

pub(in crate::net) fn invalid_network_error(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason)
}

impl Transport {
    pub(in crate::net) fn name(self) -> &'static str {
        match self {
            Transport::Tcp => "tcp",
            Transport::Udp => "udp",
        }
    }

    pub(in crate::net) fn socket_type(self) -> Type {
        match self {
            Transport::Tcp => Type::STREAM,
            Transport::Udp => Type::DGRAM,
        }
    }

    pub(in crate::net) fn make_addr(self, addr: SocketAddr) -> Addr {
        match self {
            Transport::Tcp => Addr::Tcp(addr),
            Transport::Udp => Addr::Udp(addr),
        }
    }
}

impl Family {
    pub(in crate::net) fn matches(self, addr: &SocketAddr) -> bool {
        match self {
            Family::Any => true,
            Family::V4 => addr.is_ipv4(),
            Family::V6 => addr.is_ipv6(),
        }
    }
}
