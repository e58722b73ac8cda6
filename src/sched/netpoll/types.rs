//! The vocabulary of the back ends.

use std::fmt;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use crate::sys;

/// How workers wait for sockets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Netpoll {
    /// Readiness events: epoll on Linux, kqueue elsewhere. This is the default.
    #[default]
    Epoll,
    /// As `Epoll`, and the stream reads and writes of each round are made in one system call, through
    /// an io_uring. A write may then park its task. Where the ring cannot be had, each call is direct.
    IoUring,
}

impl fmt::Display for Netpoll {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Netpoll::Epoll => "epoll",
            Netpoll::IoUring => "io_uring",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy)]
pub(super) enum Interest {
    Only(Direction),
    Both,
}

/// Names a registration in events: a generation above an index. It is never the descriptor's
/// number, which may be another socket's by the time that an event is handled. The two highest
/// values are left to the back end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Token(pub(super) u64);

impl Token {
    pub(super) fn index(self) -> usize {
        self.0 as u32 as usize
    }
}

pub(super) struct Event {
    pub(super) token: Token,
    /// An error or a hang-up counts as both.
    pub(super) readable: bool,
    pub(super) writable: bool,
    /// There may be urgent data, the end of the stream or an error: a read can stop short of these.
    pub(super) exceptional: bool,
}

impl Direction {
    pub(super) fn opposite(self) -> Direction {
        match self {
            Direction::Read => Direction::Write,
            Direction::Write => Direction::Read,
        }
    }

    pub(super) fn poll_events(self) -> PollFlags {
        match self {
            Direction::Read => PollFlags::IN,
            Direction::Write => PollFlags::OUT,
        }
    }

    /// Asks the kernel whether a call in this direction would return at once.
    pub(crate) fn is_ready(self, fd: BorrowedFd<'_>) -> bool {
        let fd = PollFd::from_borrowed_fd(fd, self.poll_events());
        sys::poll(&mut [fd], Some(Duration::ZERO)).is_ok_and(|ready| ready > 0)
    }
}
