//! Reads and writes that do not wait, on pipes, terminals and other devices.
//!
//! `O_NONBLOCK` belongs to every process that shares the descriptor, and setting it on standard output
//! breaks `println!` and the shell. So a call uses `RWF_NOWAIT` where the kernel has it, and otherwise
//! follows a `poll` that finds the descriptor ready.

use std::io::{self, IoSlice, IoSliceMut};
use std::os::fd::BorrowedFd;

use super::error::would_block;
use super::kind::Device;
use super::syscall::{self, MAX_SLICES};
use crate::sched::netpoll::Direction;

/// A terminal that `poll` finds writable has room for this many bytes.
const TERMINAL_WRITE_LEN: usize = 256;

pub(super) fn read(
    fd: BorrowedFd<'_>,
    device: Device,
    bufs: &mut [IoSliceMut<'_>],
) -> io::Result<usize> {
    let slice_count = bufs.len().min(MAX_SLICES);
    let bufs = &mut bufs[..slice_count];
    #[cfg(target_os = "linux")]
    if let Some(result) = try_nowait(|offset, flags| rustix::io::preadv2(fd, bufs, offset, flags)) {
        return result;
    }
    if device == Device::Unpollable {
        return syscall::with_nonblocking(fd, || syscall::read_vectored(fd, bufs));
    }
    check_ready(fd, Direction::Read)?;
    syscall::read_vectored(fd, bufs)
}

pub(super) fn write(fd: BorrowedFd<'_>, device: Device, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
    #[cfg(target_os = "linux")]
    if let Some(result) = try_nowait(|offset, flags| rustix::io::pwritev2(fd, bufs, offset, flags))
    {
        return result;
    }
    let max_len = match device {
        Device::Unpollable => {
            return syscall::with_nonblocking(fd, || syscall::write_vectored(fd, bufs));
        }
        // Newline translation can make a write of any length wait.
        #[cfg(target_os = "linux")]
        Device::Terminal
            if !syscall::has_hung_up(fd)
                && let Ok(terminal) = reopen_nonblocking(fd) =>
        {
            return syscall::write_vectored(std::os::fd::AsFd::as_fd(&terminal), bufs);
        }
        Device::Terminal | Device::TerminalMultiplexer => TERMINAL_WRITE_LEN,
        Device::Pipe => libc::PIPE_BUF,
        // Its writes may be messages, which must not be split.
        Device::Other => usize::MAX,
    };
    check_ready(fd, Direction::Write)?;
    if bufs.iter().map(|buf| buf.len()).sum::<usize>() <= max_len {
        return syscall::write_vectored(fd, bufs);
    }
    let prefix: Vec<u8> = bufs.iter().flat_map(|buf| buf.iter()).take(max_len).copied().collect();
    syscall::write_vectored(fd, &[IoSlice::new(&prefix)])
}

/// Fails with `WouldBlock` if a call could block its thread.
fn check_ready(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<()> {
    let is_ready = direction.is_ready(fd) || syscall::is_nonblocking(fd)?;
    if is_ready { Ok(()) } else { Err(would_block()) }
}

/// Returns `None` if the kernel, the device or a seccomp filter refuses `RWF_NOWAIT`.
#[cfg(target_os = "linux")]
fn try_nowait(
    transfer: impl FnOnce(u64, rustix::io::ReadWriteFlags) -> rustix::io::Result<usize>,
) -> Option<io::Result<usize>> {
    use rustix::io::{Errno, ReadWriteFlags};

    const CURRENT_OFFSET: u64 = u64::MAX;
    match transfer(CURRENT_OFFSET, ReadWriteFlags::NOWAIT) {
        Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::PERM | Errno::INVAL) => None,
        result => Some(result.map_err(io::Error::from)),
    }
}

/// Opens the terminal of `fd` again, which gives it status flags that nobody else shares.
#[cfg(target_os = "linux")]
fn reopen_nonblocking(fd: BorrowedFd<'_>) -> io::Result<std::fs::File> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    let mut options = std::fs::File::options();
    options.write(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY);
    options.open(format!("/proc/self/fd/{}", fd.as_raw_fd()))
}
