//! Resolves host names and `host:port` strings by Go's rules.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use super::error::DnsError;
use super::service::resolve_port;
use super::system::query_host;
use crate::context::Context;
use crate::net::addr::{Family, Transport, format_host, split_host_port, to_canonical};
use crate::net::dial_context::DialContext;
use crate::net::error::invalid_address_error;
use crate::sys::{MonotonicTime, interface};

/// Returns the addresses of a host as text, in the system's order of preference. Only the caller
/// waits for the resolver, and concurrent lookups of one name share a query. The error of a failed
/// lookup contains a [`DnsError`].
///
/// ```
/// use greenstd::net;
///
/// assert!(net::lookup_host("localhost")?.contains(&"127.0.0.1".to_owned()));
/// # std::io::Result::Ok(())
/// ```
pub fn lookup_host(host: &str) -> io::Result<Vec<String>> {
    Ok(resolve_host(host, DialContext::new(&Context::background(), MonotonicTime::MAX))?
        .into_iter()
        .map(format_host)
        .collect())
}

/// As [`lookup_host`], for the addresses as values, and without their zones. The context ends the wait.
pub fn lookup_ip(context: &Context, host: &str) -> io::Result<Vec<IpAddr>> {
    Ok(resolve_host(host, DialContext::new(context, MonotonicTime::MAX))?
        .iter()
        .map(SocketAddr::ip)
        .collect())
}

/// Returns at least one address. An empty host means the unspecified address.
pub(in crate::net) fn resolve_address(
    transport: Transport,
    family: Family,
    address: &str,
    dial_context: DialContext<'_>,
) -> io::Result<Vec<SocketAddr>> {
    let any = [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
    let [any_v4, any_v6] = any.map(|ip| SocketAddr::new(ip, 0));

    let (host, port) = if address.is_empty() { ("", "") } else { split_host_port(address)? };
    let port = resolve_port(transport, port, dial_context)?;
    let mut addresses = match host {
        "" if family == Family::V6 => vec![any_v6],
        "" => vec![any_v4],
        _ => resolve_host(host, dial_context)?,
    };
    // A dual-stack listener reports `[::]` as its address, even on a host without IPv6 routes.
    if addresses == [any_v6] {
        addresses.push(any_v4);
    }
    addresses.retain(|addr| family.matches(addr));
    addresses.iter_mut().for_each(|addr| addr.set_port(port));
    if addresses.is_empty() {
        let expected = if family == Family::V4 { "IPv4" } else { "IPv6" };
        return Err(invalid_address_error(
            host,
            format_args!("no suitable address found: none is {expected}"),
        ));
    }
    Ok(addresses)
}

/// Returns at least one address, each with port 0.
fn resolve_host(host: &str, dial_context: DialContext<'_>) -> io::Result<Vec<SocketAddr>> {
    if let Some(addr) = parse_literal(host)? {
        return Ok(vec![to_canonical(addr)]);
    }
    if is_hexadecimal_address(host) {
        return Err(DnsError::no_such_host(host).into());
    }
    let addresses = match query_host(host, dial_context) {
        Ok(addresses) if !addresses.is_empty() => addresses,
        Err(error) if !error.is_not_found() => return Err(error.into()),
        _ => return Err(DnsError::no_such_host(host).into()),
    };
    let mut seen = HashSet::new();
    Ok(addresses.into_iter().map(to_canonical).filter(|addr| seen.insert(*addr)).collect())
}

/// Returns whether each label of `host` is a decimal or a `0x` number. `getaddrinfo` would parse
/// `0x7f.1` as 127.0.0.1, which bypasses a caller's check for IP literals. To Go it is a name.
fn is_hexadecimal_address(host: &str) -> bool {
    host.split('.').all(|label| match label.as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] => digits.iter().all(u8::is_ascii_hexdigit),
        digits => digits.iter().all(u8::is_ascii_digit),
    })
}

/// Parses an IP address with its zone, or returns `None` for a host name. If `host` is neither, it
/// fails without a lookup.
fn parse_literal(host: &str) -> io::Result<Option<SocketAddr>> {
    if let Ok(ip) = host.parse() {
        return Ok(Some(SocketAddr::new(ip, 0)));
    }
    if let Some((ip, zone)) = host.split_once('%') {
        let ip = ip
            .parse()
            .map_err(|_| invalid_address_error(host, "only an IPv6 address takes a zone"))?;
        let index = interface::index(zone).or_else(|| zone.parse().ok());
        let index =
            index.ok_or_else(|| invalid_address_error(host, "no interface has the zone's name"))?;
        return Ok(Some(SocketAddrV6::new(ip, 0, 0, index).into()));
    }
    if host.is_empty() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "lookup: missing host"));
    }
    // The C resolver would read `010.1` as 8.0.0.1.
    if host.contains(':') || host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Err(invalid_address_error(host, "invalid IP address"));
    }
    if host.contains(|c: char| c.is_whitespace() || c.is_control() || "/@[]".contains(c)) {
        return Err(invalid_address_error(format_args!("{host:?}"), "invalid host name"));
    }
    Ok(None)
}
