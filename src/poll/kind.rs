//! The kinds of descriptor that need different system calls.

use std::fs::{File, Metadata};
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use socket2::{Domain, Type};

use crate::sys::{self, kernel};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A TCP socket that this crate created, where a short read proves it empty.
    Tcp,
    /// A Unix stream socket that this crate created, where a short read can prove it empty.
    Unix,
    /// Any other stream socket.
    Stream,
    /// A socket that keeps message boundaries.
    Datagram,
    /// Not a socket, but pollable.
    Device(Device),
    /// Always ready, though a call may wait for the disk.
    File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    Pipe,
    /// A terminal that its path identifies.
    Terminal,
    /// A terminal whose path opens a different one: a pseudo-terminal's master, or `/dev/tty`.
    TerminalMultiplexer,
    /// The poller does not report its events.
    Unpollable,
    Other,
}

impl Kind {
    pub(super) fn for_new_socket(domain: Domain, ty: Type) -> Kind {
        match (ty, domain == Domain::UNIX) {
            (Type::STREAM, true) if kernel::reports_unix_urgent_data() => Kind::Unix,
            (Type::STREAM, false) if kernel::has_linux_sockets() => Kind::Tcp,
            (Type::STREAM, _) => Kind::Stream,
            _ => Kind::Datagram,
        }
    }

    #[inline]
    pub(super) fn is_socket(self) -> bool {
        self.is_stream_socket() || self == Kind::Datagram
    }

    #[inline]
    pub(super) fn is_stream_socket(self) -> bool {
        matches!(self, Kind::Tcp | Kind::Unix | Kind::Stream)
    }
}

impl Device {
    pub(super) fn classify(file: &File, metadata: &Metadata) -> Device {
        /// Linux's major number for `/dev/tty`, `/dev/console` and `/dev/ptmx`.
        const TTYAUX_MAJOR: u64 = 5;
        /// `/dev/tty0`.
        const CURRENT_CONSOLE: u64 = 4 << 8;

        let is_pipe = metadata.file_type().is_fifo();
        // On macOS, kqueue and `poll` refuse some devices, `/dev/tty` among them, and report nothing
        // when the last writer of a named pipe closes. An anonymous pipe, which has no link, works.
        let is_refused = || {
            let mut fds = [PollFd::from_borrowed_fd(file.as_fd(), PollFlags::IN | PollFlags::OUT)];
            sys::poll(&mut fds, Some(Duration::ZERO)).is_err()
                || fds[0].revents().contains(PollFlags::NVAL)
        };
        if cfg!(target_vendor = "apple")
            && if is_pipe { metadata.nlink() > 0 } else { is_refused() }
        {
            Device::Unpollable
        } else if is_pipe {
            Device::Pipe
        } else if !file.is_terminal() {
            Device::Other
        } else if metadata.rdev() >> 8 == TTYAUX_MAJOR || metadata.rdev() == CURRENT_CONSOLE {
            Device::TerminalMultiplexer
        } else {
            Device::Terminal
        }
    }
}
