//! Resolves port numbers and service names.

use std::{fs, io};

use super::error::DnsError;
use super::single_flight::SingleFlight;
use crate::net::addr::Transport;
use crate::net::dial_context::DialContext;
use crate::net::error::invalid_address_error;

/// In the format of `/etc/services`, which many containers lack.
const WELL_KNOWN_SERVICES: &str = "\
    ftp 21/tcp\n ssh 22/tcp\n telnet 23/tcp\n smtp 25/tcp\n domain 53/tcp\n domain 53/udp\n\
    gopher 70/tcp\n http 80/tcp\n pop3 110/tcp\n imap2 143/tcp\n imap3 220/tcp\n https 443/tcp\n\
    submissions 465/tcp\n ftps 990/tcp\n imaps 993/tcp\n pop3s 995/tcp";

static SERVICE_LOOKUPS: SingleFlight<u16> = SingleFlight::new(read_services_file);

/// An empty port is 0, and a number may have a sign.
pub(super) fn resolve_port(
    transport: Transport,
    port: &str,
    dial_context: DialContext<'_>,
) -> io::Result<u16> {
    let digits = port.strip_prefix(['+', '-']).unwrap_or(port);
    if digits.bytes().all(|byte| byte == b'0') {
        return Ok(0);
    }
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return port
            .parse()
            .map_err(|_| invalid_address_error(port, "invalid port: the range is 0 to 65535"));
    }
    if let Some(number) = find_port(WELL_KNOWN_SERVICES, transport.name(), port) {
        return Ok(number);
    }
    Ok(SERVICE_LOOKUPS.run_lookup(&format!("{}/{port}", transport.name()), dial_context)?)
}

/// Looks up `query`, which has the form `tcp/http`, in `/etc/services`.
fn read_services_file(query: &str) -> Result<u16, DnsError> {
    let table = match fs::read("/etc/services") {
        Ok(table) => table,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        Err(error) => return Err(DnsError::from_io_error(query, error)),
    };
    let (transport, service) = query.split_once('/').expect("`resolve_port` adds the slash");
    find_port(&String::from_utf8_lossy(&table), transport, service)
        .ok_or_else(|| DnsError::unknown_port(query))
}

/// Each line is `name number/transport aliases... # comment`.
fn find_port(table: &str, transport: &str, service: &str) -> Option<u16> {
    table.lines().find_map(|line| {
        let mut fields = line.split('#').next()?.split_whitespace();
        let (name, (number, protocol)) = (fields.next()?, fields.next()?.split_once('/')?);
        let is_match = fields.chain([name]).any(|name| name.eq_ignore_ascii_case(service));
        number.parse().ok().filter(|_| is_match && protocol == transport)
    })
}
