//! std's `ToSocketAddrs`, without blocking a worker.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::{io, iter, option, slice, vec};

use super::error::DnsError;
use super::system::query_host;
use crate::context::Context;
use crate::net::dial_context::DialContext;
use crate::sys::MonotonicTime;

/// [`std::net::ToSocketAddrs`], for the same types. A host name is looked up on a pool thread
/// while the caller parks, and a literal address is parsed by the caller. Tasks that look up one
/// name concurrently share a query. The error of a failed lookup contains a [`DnsError`].
///
/// std's trait cannot be used: its implementors need not be `Send`, and it does not distinguish a name
/// from a literal.
///
/// ```
/// use greenstd::net::ToSocketAddrs;
///
/// assert!("localhost:80".to_socket_addrs()?.all(|addr| addr.ip().is_loopback()));
/// # std::io::Result::Ok(())
/// ```
pub trait ToSocketAddrs {
    /// The addresses that the value resolves to.
    type Iter: Iterator<Item = SocketAddr>;

    /// Resolves the value.
    fn to_socket_addrs(&self) -> io::Result<Self::Iter>;
}

macro_rules! impl_for_literals {
    ($($type:ty),*) => {$(
        impl ToSocketAddrs for $type {
            type Iter = option::IntoIter<SocketAddr>;

            fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
                std::net::ToSocketAddrs::to_socket_addrs(self)
            }
        }
    )*};
}

impl_for_literals!(
    SocketAddr,
    SocketAddrV4,
    SocketAddrV6,
    (IpAddr, u16),
    (Ipv4Addr, u16),
    (Ipv6Addr, u16)
);

impl<'a> ToSocketAddrs for &'a [SocketAddr] {
    type Iter = iter::Cloned<slice::Iter<'a, SocketAddr>>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        std::net::ToSocketAddrs::to_socket_addrs(self)
    }
}

impl ToSocketAddrs for str {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let host_and_port =
            self.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
        match host_and_port {
            Some(pair) if self.parse::<SocketAddr>().is_err() => pair.to_socket_addrs(),
            // std parses a literal, and rejects a missing or invalid port, without a lookup.
            _ => std::net::ToSocketAddrs::to_socket_addrs(self),
        }
    }
}

impl ToSocketAddrs for (&str, u16) {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        let (host, port) = *self;
        // std parses a literal, and rejects a NUL byte, without a lookup.
        if host.parse::<IpAddr>().is_ok() || host.contains('\0') {
            return std::net::ToSocketAddrs::to_socket_addrs(self);
        }
        let context = Context::background();
        let mut addresses = query_host(host, DialContext::new(&context, MonotonicTime::MAX))
            .map_err(DnsError::into_std_error)?;
        addresses.iter_mut().for_each(|address| address.set_port(port));
        Ok(addresses.into_iter())
    }
}

impl ToSocketAddrs for String {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        self.as_str().to_socket_addrs()
    }
}

impl ToSocketAddrs for (String, u16) {
    type Iter = vec::IntoIter<SocketAddr>;

    fn to_socket_addrs(&self) -> io::Result<Self::Iter> {
        (self.0.as_str(), self.1).to_socket_addrs()
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {
    type Iter = T::Iter;

    fn to_socket_addrs(&self) -> io::Result<T::Iter> {
        (**self).to_socket_addrs()
    }
}

/// Tries `f` on each address until it succeeds, and otherwise returns its last error.
pub(in crate::net) fn try_each_addr<T>(
    addresses: impl ToSocketAddrs,
    mut f: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    for address in addresses.to_socket_addrs()? {
        match f(address) {
            Ok(value) => return Ok(value),
            Err(error) => last_error = Some(error),
        }
    }
    let no_addresses_error =
        || io::Error::new(io::ErrorKind::InvalidInput, "could not resolve to any addresses");
    Err(last_error.unwrap_or_else(no_addresses_error))
}
