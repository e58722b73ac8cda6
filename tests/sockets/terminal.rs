//! A pseudo-terminal.

use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;

/// Returns the terminal that a program reads, and the side that types into it. Input is delivered
/// by the line.
pub fn open_terminal() -> (OwnedFd, OwnedFd) {
    let (mut master, mut terminal) = (-1, -1);
    // SAFETY: both outputs are valid for writes, and the other arguments are optional.
    let status =
        unsafe { libc::openpty(&mut master, &mut terminal, null_mut(), null_mut(), null_mut()) };
    assert_eq!(status, 0, "{}", std::io::Error::last_os_error());
    // SAFETY: both descriptors are new.
    unsafe { (OwnedFd::from_raw_fd(terminal), OwnedFd::from_raw_fd(master)) }
}
