//! Interposes calls of the C library, to observe them and to make them fail.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

/// Simulates a kernel without IPv6.
pub static IS_IPV6_DISABLED: AtomicBool = AtomicBool::new(false);
/// Simulates a sandbox that forbids `splice`.
pub static IS_SPLICE_DISABLED: AtomicBool = AtomicBool::new(false);
/// Simulates macOS, which rejects an `AF_INET` address on an `AF_INET6` socket. This rejects it on
/// every socket.
pub static IS_AF_INET_TARGET_REJECTED: AtomicBool = AtomicBool::new(false);
/// Counts a byte on its way into a pipe, and again on its way out.
static SPLICED_LEN: AtomicUsize = AtomicUsize::new(0);

pub fn get_spliced_len() -> usize {
    SPLICED_LEN.load(SeqCst) / 2
}

pub fn fail_with_errno(errno: c_int) -> c_int {
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = errno };
    -1
}

#[unsafe(no_mangle)]
extern "C" fn socket(domain: c_int, ty: c_int, protocol: c_int) -> c_int {
    if domain == libc::AF_INET6 && IS_IPV6_DISABLED.load(SeqCst) {
        return fail_with_errno(libc::EAFNOSUPPORT);
    }
    // SAFETY: the call takes three integers.
    unsafe { libc::syscall(libc::SYS_socket, domain, ty, protocol) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn splice(
    from: c_int,
    from_offset: *mut libc::loff_t,
    to: c_int,
    to_offset: *mut libc::loff_t,
    len: usize,
    flags: c_uint,
) -> isize {
    if IS_SPLICE_DISABLED.load(SeqCst) {
        return fail_with_errno(libc::ENOSYS) as isize;
    }
    // SAFETY: these are the caller's arguments.
    let moved =
        unsafe { libc::syscall(libc::SYS_splice, from, from_offset, to, to_offset, len, flags) };
    SPLICED_LEN.fetch_add(moved.max(0) as usize, SeqCst);
    moved as isize
}

/// # Safety
///
/// `address` is null or points to a `sockaddr`.
unsafe fn is_rejected_target(address: *const libc::sockaddr) -> bool {
    IS_AF_INET_TARGET_REJECTED.load(SeqCst)
        // SAFETY: passed on to the caller.
        && unsafe { address.as_ref() }.is_some_and(|address| c_int::from(address.sa_family) == libc::AF_INET)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(
    fd: c_int,
    address: *const libc::sockaddr,
    address_len: libc::socklen_t,
) -> c_int {
    // SAFETY: these are the caller's arguments.
    unsafe {
        if is_rejected_target(address) {
            return fail_with_errno(libc::EINVAL);
        }
        libc::syscall(libc::SYS_connect, fd, address, address_len) as c_int
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendto(
    fd: c_int,
    buf: *const c_void,
    len: usize,
    flags: c_int,
    address: *const libc::sockaddr,
    address_len: libc::socklen_t,
) -> isize {
    // SAFETY: these are the caller's arguments.
    unsafe {
        if is_rejected_target(address) {
            return fail_with_errno(libc::EINVAL) as isize;
        }
        libc::syscall(libc::SYS_sendto, fd, buf, len, flags, address, address_len as usize) as isize
    }
}
