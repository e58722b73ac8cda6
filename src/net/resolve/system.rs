//! The system's resolver, `getaddrinfo`.

use std::ffi::CString;
use std::net::SocketAddr;
use std::{iter, mem, ptr};

use socket2::{SockAddr, SockAddrStorage};

use super::error::DnsError;
use super::single_flight::SingleFlight;
use crate::net::dial_context::DialContext;

/// Serves both std's API and Go's, so their lookups of one name are merged too.
static HOST_LOOKUPS: SingleFlight<Vec<SocketAddr>> = SingleFlight::new(call_getaddrinfo);

/// Returns the addresses of `host` in the system's order, each with port 0.
pub(super) fn query_host(
    host: &str,
    dial_context: DialContext<'_>,
) -> Result<Vec<SocketAddr>, DnsError> {
    HOST_LOOKUPS.run_lookup(host, dial_context)
}

fn call_getaddrinfo(host: &str) -> Result<Vec<SocketAddr>, DnsError> {
    let c_host = CString::new(host).map_err(|error| DnsError::from_io_error(host, error.into()))?;
    // SAFETY: an `addrinfo` of zeros is valid.
    let mut hints: libc::addrinfo = unsafe { mem::zeroed() };
    // Without this, each address is listed once per socket type.
    hints.ai_socktype = libc::SOCK_STREAM;
    let mut list = ptr::null_mut();
    // SAFETY: `c_host` is NUL-terminated, `hints` is valid for reads, and `list` for writes.
    let code = unsafe { libc::getaddrinfo(c_host.as_ptr(), ptr::null(), &hints, &mut list) };
    if code != 0 {
        return Err(DnsError::from_gai_code(host, code));
    }
    // SAFETY: `list` and each `ai_next` are null or point to an entry, until the list is freed.
    let entries = unsafe { iter::successors(list.as_ref(), |entry| entry.ai_next.as_ref()) };
    // SAFETY: each entry comes from `getaddrinfo`.
    let addresses = entries.filter_map(|entry| unsafe { read_ip_address(entry) }).collect();
    // SAFETY: `list` comes from `getaddrinfo`, and no reference to an entry remains.
    unsafe { libc::freeaddrinfo(list) };
    Ok(addresses)
}

/// Returns the address in `entry`, or `None` if its family is not IP.
///
/// # Safety
///
/// `entry.ai_addr` points to a socket address of `entry.ai_addrlen` bytes.
unsafe fn read_ip_address(entry: &libc::addrinfo) -> Option<SocketAddr> {
    let mut storage = SockAddrStorage::zeroed();
    let len = entry.ai_addrlen.min(storage.size_of());
    // SAFETY: the source has at least `len` bytes by the contract, and so does `storage`.
    unsafe {
        ptr::copy_nonoverlapping(
            entry.ai_addr.cast::<u8>(),
            (&raw mut storage).cast(),
            len as usize,
        )
    };
    // SAFETY: `storage` now holds a socket address of `len` bytes.
    unsafe { SockAddr::new(storage, len) }.as_socket()
}
