//! The syntax of `host:port`.

use std::fmt::Display;
use std::io;

use crate::net::error::invalid_address_error;

/// Splits `host:port`, `[host]:port` or `[host%zone]:port`. Either part may be empty, and neither is
/// validated.
///
/// ```
/// use greenstd::net::split_host_port;
///
/// assert_eq!(split_host_port("[fe80::1%eth0]:http")?, ("fe80::1%eth0", "http"));
/// assert_eq!(split_host_port(":8080")?, ("", "8080"));
/// assert!(split_host_port("::1:80").is_err());
/// # std::io::Result::Ok(())
/// ```
pub fn split_host_port(address: &str) -> io::Result<(&str, &str)> {
    const MISSING_PORT: &str = "missing port in address";
    const TOO_MANY_COLONS: &str = "too many colons in address (an IPv6 host goes in brackets)";
    let fail = |reason| Err(invalid_address_error(address, reason));

    let Some((before, port)) = address.rsplit_once(':') else { return fail(MISSING_PORT) };
    let host = match address.strip_prefix('[').map(|rest| rest.split_once(']')) {
        None if before.contains(':') => return fail(TOO_MANY_COLONS),
        None => before,
        Some(None) => return fail("missing ']' in address"),
        Some(Some((host, after))) => match after.strip_prefix(':') {
            None => return fail(MISSING_PORT),
            Some(rest) if rest.contains(':') => return fail(TOO_MANY_COLONS),
            Some(_) => host,
        },
    };
    match ['[', ']'].map(|bracket| host.contains(bracket) || port.contains(bracket)) {
        [true, _] => fail("unexpected '[' in address"),
        [_, true] => fail("unexpected ']' in address"),
        _ => Ok((host, port)),
    }
}

/// Joins a host and a port, with brackets around a host that has a colon.
///
/// ```
/// use greenstd::net::join_host_port;
///
/// assert_eq!(join_host_port("::1", 80), "[::1]:80");
/// assert_eq!(join_host_port("localhost", "http"), "localhost:http");
/// ```
pub fn join_host_port(host: &str, port: impl Display) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
