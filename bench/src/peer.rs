//! The columns of the table.

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, ValueEnum)]
pub enum Peer {
    /// greenstd on its default back end, epoll
    Greenstd,
    /// greenstd with GREENSTD_NETPOLL=io_uring
    GreenstdUring,
    /// greenstd with Config::share_thread_locals
    GreenstdShared,
    /// greenstd, calling the row's crate through with_pooled_thread_locals
    GreenstdPooled,
    Go,
    Tokio,
    May,
    /// One OS thread for each task
    Std,
    Monoio,
    /// A bare edge-triggered epoll loop
    Epoll,
    /// The same beside an idle thread, which makes the kernel count references to descriptors
    EpollThreaded,
    /// A bare io_uring loop
    Uring,
    /// The same with multishot receives and registered files
    UringMultishot,
}

impl Peer {
    pub fn title(self) -> &'static str {
        match self {
            Peer::Greenstd => "greenstd",
            Peer::GreenstdUring => "greenstd, io_uring",
            Peer::GreenstdShared => "greenstd, shared thread-locals",
            Peer::GreenstdPooled => "greenstd, pooled thread-locals",
            Peer::Go => "Go",
            Peer::Tokio => "tokio",
            Peer::May => "may",
            Peer::Std => "std threads",
            Peer::Monoio => "monoio",
            Peer::Epoll => "bare epoll",
            Peer::EpollThreaded => "bare epoll, threaded",
            Peer::Uring => "bare ring",
            Peer::UringMultishot => "bare multishot ring",
        }
    }

    pub fn is_ours(self) -> bool {
        self <= Peer::GreenstdPooled
    }

    /// What precedes the text of a ratio or a target for this set-up of ours.
    pub fn label_prefix(self) -> &'static str {
        match self {
            Peer::GreenstdUring => "io_uring ",
            Peer::GreenstdShared => "shared ",
            Peer::GreenstdPooled => "pooled ",
            _ => "",
        }
    }

    /// Whether this peer has a set-up with more than one worker that shares tasks among them.
    pub fn takes_workers(self) -> bool {
        self <= Peer::Std
    }

    /// The runtimes of which "the best peer" is one, for this back end of ours.
    pub fn competing_peers(self) -> &'static [Peer] {
        match self {
            Peer::GreenstdUring => &[Peer::Go, Peer::Tokio, Peer::May, Peer::Monoio],
            _ => &[Peer::Go, Peer::Tokio, Peer::May],
        }
    }

    /// The bare loops that show the limit for this back end of ours.
    pub fn bare_loops(self) -> &'static [Peer] {
        match self {
            Peer::GreenstdUring => &[Peer::Uring, Peer::UringMultishot],
            _ => &[Peer::Epoll],
        }
    }
}
