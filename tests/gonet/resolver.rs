//! Replaces the C library's resolver in this binary, so that no test depends on the host's names.
//!
//! A name lists its own addresses: `six.four.test` is `::1` and then `127.0.0.1`. A label such as
//! `eai-again` selects an error.

use std::ffi::{CStr, c_char, c_int};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use socket2::SockAddr;

use crate::support::wait_for_count;

/// A name whose lookup blocks until [`unblock_lookups`], as does any that starts with `blocked.`.
pub const BLOCKED_NAME: &str = "blocked.four.test";

static LOOKUP_COUNT: AtomicUsize = AtomicUsize::new(0);
static IS_UNBLOCKED: OnceLock<()> = OnceLock::new();

/// Returns the number of `getaddrinfo` calls that have started.
pub fn get_lookup_count() -> usize {
    LOOKUP_COUNT.load(SeqCst)
}

/// Waits until `count` calls of `getaddrinfo` have started.
pub fn wait_for_lookup_count(count: usize) {
    wait_for_count(count, &LOOKUP_COUNT);
}

pub fn unblock_lookups() {
    IS_UNBLOCKED.get_or_init(|| ());
}

#[repr(C)]
struct Entry {
    info: libc::addrinfo,
    address: SockAddr,
}

fn parse_label(label: &str) -> Option<IpAddr> {
    match label {
        "four" | "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        // The C library parses these as IPv4 numbers.
        "0x7f" | "0X7F" | "0x7f000001" | "0x1" => Some(Ipv4Addr::LOCALHOST.into()),
        "second" => Some(Ipv4Addr::new(127, 0, 0, 2).into()),
        "six" => Some(Ipv6Addr::LOCALHOST.into()),
        _ => None,
    }
}

fn parse_error_label(label: &str) -> Option<c_int> {
    match label {
        "eai-again" => Some(libc::EAI_AGAIN),
        "eai-fail" => Some(libc::EAI_FAIL),
        "eai-nodata" => Some(libc::EAI_NODATA),
        #[cfg(target_os = "linux")]
        "eai-system" => {
            crate::syscalls::fail_with_errno(libc::EMFILE);
            Some(libc::EAI_SYSTEM)
        }
        _ => None,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    _service: *const c_char,
    _hints: *const libc::addrinfo,
    list: *mut *mut libc::addrinfo,
) -> c_int {
    LOOKUP_COUNT.fetch_add(1, SeqCst);
    // SAFETY: every caller passes a name.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    if name.starts_with("blocked.") {
        IS_UNBLOCKED.wait();
    }
    if let Some(code) = name.split('.').find_map(parse_error_label) {
        return code;
    }
    let head = name.rsplit('.').filter_map(parse_label).fold(null_mut(), |next, ip| {
        // SAFETY: an `addrinfo` of zeros is valid.
        let info = libc::addrinfo { ai_next: next, ..unsafe { std::mem::zeroed() } };
        let entry = Box::into_raw(Box::new(Entry { info, address: SocketAddr::new(ip, 0).into() }));
        // SAFETY: the entry has just been allocated.
        unsafe {
            (*entry).info.ai_addrlen = (*entry).address.len();
            (*entry).info.ai_addr = (*entry).address.as_ptr().cast_mut().cast();
        }
        entry.cast()
    });
    // SAFETY: the caller passes a valid pointer for the list.
    unsafe { *list = head };
    if head.is_null() { libc::EAI_NONAME } else { 0 }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn freeaddrinfo(mut list: *mut libc::addrinfo) {
    while !list.is_null() {
        // SAFETY: `getaddrinfo` made each entry from a box.
        list = unsafe { Box::from_raw(list.cast::<Entry>()) }.info.ai_next;
    }
}
