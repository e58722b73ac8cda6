//! The system calls that move bytes. None of those on a socket waits or raises SIGPIPE.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use libc::c_int;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::net::{RecvFlags, SendFlags};
use socket2::{MaybeUninitSlice, SockAddr, SockRef, Socket};

use crate::faults;
use crate::sys::cvt;
use crate::sys::primitives::lock_ignoring_poison;

/// Some systems refuse a larger transfer instead of shortening it.
pub(super) const MAX_BYTES: usize = 1 << 30;
pub(super) const MAX_SLICES: usize = 1024;

/// The descriptor's own mode belongs to every process that shares it, so each call says again
/// that it must not wait.
const RECEIVE: c_int = libc::MSG_DONTWAIT;
#[cfg(not(target_vendor = "apple"))]
const SEND: c_int = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
/// There `MSG_DONTWAIT` does not keep a send from waiting for room: that takes `O_NONBLOCK`, or the
/// kernel's own `MSG_NBIO`. Old kernels ignore `MSG_NOSIGNAL`, so sockets have `SO_NOSIGPIPE` too.
#[cfg(target_vendor = "apple")]
const SEND: c_int = {
    const MSG_NBIO: c_int = 0x20000;
    libc::MSG_DONTWAIT | MSG_NBIO | libc::MSG_NOSIGNAL
};

fn as_uninit(buf: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    let len = buf.len().min(MAX_BYTES);
    // SAFETY: the layouts agree, and socket2 promises to write no uninitialised byte.
    unsafe { std::slice::from_raw_parts_mut(buf.as_mut_ptr().cast(), len) }
}

/// This and [`send`] are most of a server's calls. rustix makes them in line, without libc's checks
/// for thread cancellation, and without frames to return through after the kernel has run.
#[inline(always)]
pub(super) fn recv(fd: BorrowedFd<'_>, buf: &mut [u8], flags: c_int) -> io::Result<usize> {
    faults::syscall()?;
    Ok(rustix::net::recv(
        fd,
        as_uninit(buf),
        RecvFlags::from_bits_retain((RECEIVE | flags) as u32),
    )?
    .1)
}

/// As [`recv`], and tells whether control data came too. It is thrown away, as a plain read would.
#[cfg(target_os = "linux")]
#[inline(always)]
pub(super) fn recv_noting_control(fd: BorrowedFd<'_>, buf: &mut [u8]) -> io::Result<(usize, bool)> {
    faults::syscall()?;
    let len = buf.len().min(MAX_BYTES);
    let mut slice = libc::iovec { iov_base: buf.as_mut_ptr().cast(), iov_len: len };
    // SAFETY: all zeros is a message with no address, no buffers and no room for control data.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (&raw mut slice, 1);
    // SAFETY: the message names nothing but `slice`, which lies within `buf`.
    let len = cvt(unsafe { libc::recvmsg(fd.as_raw_fd(), &raw mut message, RECEIVE) })?;
    Ok((len as usize, message.msg_flags & libc::MSG_CTRUNC != 0))
}

pub(super) fn recv_from(
    fd: BorrowedFd<'_>,
    buf: &mut [u8],
    flags: c_int,
) -> io::Result<(usize, SockAddr)> {
    faults::syscall()?;
    SockRef::from(&fd).recv_from_with_flags(as_uninit(buf), RECEIVE | flags)
}

pub(super) fn recv_vectored(fd: BorrowedFd<'_>, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    faults::syscall()?;
    let (first, len) =
        (bufs.as_mut_ptr().cast::<MaybeUninitSlice<'_>>(), bufs.len().min(MAX_SLICES));
    // SAFETY: both types are an `iovec`, and socket2 promises to write no uninitialised byte.
    let bufs = unsafe { std::slice::from_raw_parts_mut(first, len) };
    SockRef::from(&fd).recv_vectored_with_flags(bufs, RECEIVE).map(|(len, _)| len)
}

#[inline(always)]
pub(super) fn send(fd: BorrowedFd<'_>, buf: &[u8]) -> io::Result<usize> {
    faults::syscall()?;
    Ok(rustix::net::send(fd, buf, SendFlags::from_bits_retain(SEND as u32))?)
}

pub(super) fn send_to(fd: BorrowedFd<'_>, buf: &[u8], to: &SockAddr) -> io::Result<usize> {
    faults::syscall()?;
    SockRef::from(&fd).send_to_with_flags(buf, to, SEND)
}

pub(super) fn send_vectored(fd: BorrowedFd<'_>, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    faults::syscall()?;
    SockRef::from(&fd).send_vectored_with_flags(bufs, SEND)
}

pub(super) fn read_vectored(fd: BorrowedFd<'_>, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
    faults::syscall()?;
    let count = bufs.len().min(MAX_SLICES) as c_int;
    // SAFETY: an `IoSliceMut` is an `iovec` of writable memory, and there are at least `count`.
    cvt(unsafe { libc::readv(fd.as_raw_fd(), bufs.as_ptr().cast(), count) }).map(|n| n as usize)
}

pub(super) fn write_vectored(fd: BorrowedFd<'_>, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    faults::syscall()?;
    let count = bufs.len().min(MAX_SLICES) as c_int;
    // SAFETY: an `IoSlice` is an `iovec`, and there are at least `count`.
    cvt(unsafe { libc::writev(fd.as_raw_fd(), bufs.as_ptr().cast(), count) }).map(|n| n as usize)
}

#[cfg(target_os = "linux")]
pub(super) fn is_shut_for_reading(fd: BorrowedFd<'_>) -> bool {
    has_event(fd, libc::POLLRDHUP)
}

#[cfg(target_os = "linux")]
pub(super) fn has_hung_up(fd: BorrowedFd<'_>) -> bool {
    has_event(fd, libc::POLLHUP)
}

#[cfg(target_os = "linux")]
fn has_event(fd: BorrowedFd<'_>, event: libc::c_short) -> bool {
    let mut fd = libc::pollfd { fd: fd.as_raw_fd(), events: event, revents: 0 };
    // SAFETY: `fd` is one valid entry. If the call fails, `revents` stays empty.
    unsafe { libc::poll(&mut fd, 1, 0) };
    fd.revents & event != 0
}

/// Elsewhere a receive reports a shutdown by itself.
#[cfg(not(target_os = "linux"))]
pub(super) fn is_shut_for_reading(_: BorrowedFd<'_>) -> bool {
    false
}

/// Accepts a connection that is non-blocking and closes on exec.
pub(super) fn accept(fd: BorrowedFd<'_>) -> io::Result<(Socket, SockAddr)> {
    faults::syscall()?;
    cfg_select! {
        target_vendor = "apple" => {
            // `SO_NOSIGPIPE` is inherited from the listener. Setting it, as socket2's `accept`
            // does, fails once the peer has gone, and would lose what the peer sent first.
            let (socket, peer) = SockRef::from(&fd).accept_raw()?;
            // The kernel can hand over a connection that was aborted in the queue, with no address.
            if peer.len() == 0 {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            socket.set_cloexec(true)?;
            socket.set_nonblocking(true)?;
            Ok((socket, peer))
        }
        _ => SockRef::from(&fd).accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK),
    }
}

/// Whether `O_NONBLOCK` is set, on any kind of descriptor.
pub(super) fn is_nonblocking(fd: BorrowedFd<'_>) -> io::Result<bool> {
    SockRef::from(&fd).nonblocking()
}

/// Sets `O_NONBLOCK` for the length of `call`, which has no flag of its own for that.
pub(super) fn with_nonblocking<T>(
    fd: BorrowedFd<'_>,
    call: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    if is_nonblocking(fd)? {
        return call();
    }
    rustix::io::ioctl_fionbio(fd, true)?;
    let result = call();
    let _ = rustix::io::ioctl_fionbio(fd, false);
    result
}

/// Excludes this crate's other calls of `accept` on the same socket, in every process, while `call`
/// runs. One of them could otherwise clear `O_NONBLOCK` under another, which would then block.
pub(super) fn with_accept_lock<T>(fd: BorrowedFd<'_>, call: impl FnOnce() -> T) -> T {
    /// A record lock belongs to a process, and so does not exclude its other threads.
    static PROCESS_LOCK: Mutex<()> = Mutex::new(());

    let _guard = lock_ignoring_poison(&PROCESS_LOCK);
    // Not every system has record locks on sockets.
    let _ = rustix::io::retry_on_intr(|| fcntl_lock(fd, FlockOperation::LockExclusive));
    let result = call();
    let _ = fcntl_lock(fd, FlockOperation::Unlock);
    result
}

/// Unlike a drop, this reports a file's late write errors.
pub(super) fn close(fd: OwnedFd) -> io::Result<()> {
    // SAFETY: the descriptor is owned, and is not used again.
    match cvt(unsafe { libc::close(fd.into_raw_fd()) }) {
        // The number is released all the same.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        result => result.map(drop),
    }
}

/// Makes `number` refer to what `with` does, in one step.
///
/// # Safety
///
/// The caller owns `number`.
pub(super) unsafe fn replace(number: RawFd, with: BorrowedFd<'_>) -> io::Result<()> {
    #[cfg(not(target_vendor = "apple"))]
    // SAFETY: passed on to the caller.
    return cvt(unsafe { libc::dup3(with.as_raw_fd(), number, libc::O_CLOEXEC) }).map(drop);
    #[cfg(target_vendor = "apple")]
    // SAFETY: passed on to the caller.
    unsafe {
        cvt(libc::dup2(with.as_raw_fd(), number))?;
        cvt(libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC)).map(drop)
    }
}
