//! The `Debug` format of Unix sockets.

use std::fmt;

use super::addr;
use crate::poll::Fd;

/// Formats a Unix socket as std's `Debug` does.
pub(super) fn fmt_unix_socket(f: &mut fmt::Formatter<'_>, name: &str, fd: &Fd) -> fmt::Result {
    let mut fields = f.debug_struct(name);
    let raw_fd = fd.number().unwrap_or(-1);
    fields.field("fd", &format_args!("FileDesc(OwnedFd {{ fd: {raw_fd} }})"));
    for (name, address) in [("local", fd.local_addr()), ("peer", fd.peer_addr())] {
        if let Ok(address) = address.and_then(addr::to_std) {
            fields.field(name, &address);
        }
    }
    fields.finish()
}
