//! `std::net` over green threads that behave as threads, with Go's semantics and a safe [`spawn`].
//!
//! ```no_run
//! use greenstd::io;
//! use greenstd::net::TcpListener;
//!
//! let listener = TcpListener::bind("127.0.0.1:8080")?;
//! for stream in listener.incoming().flatten() {
//!     greenstd::spawn(move || io::copy(&mut &stream, &mut &stream));
//! }
//! # io::Result::Ok(())
//! ```
//!
//! A call of this crate that would block parks only its task, and the task's worker runs another.
//! Any other blocking call, std lock or long computation works too: the task keeps its OS thread, and
//! another one takes over the worker. Each task has its own `thread_local!` values.
//!
//! The runtime starts on first use, and every call also works on a plain thread such as `main`.
//!
//! | To | Use |
//! |---|---|
//! | Switch from std | [`net`], [`os`], [`thread`], [`sync`], [`time`] and [`io`], under std's names |
//! | Port Go | [`net::listen`], [`net::dial`], [`sync::Chan`], [`select!`], [`defer!`], [`context`], `signal`, `tls` |
//! | Serve or call HTTP | `http` |
//! | Wait for a future or a descriptor | [`block_on`], [`block_on_context`], `compat`, [`poll::Fd`] |
//! | Use crates with per-thread caches | [`with_pooled_thread_locals`], [`alloc::PerWorker`] |
//! | Set up and look inside | [`Config`], [`TaskMode`], [`stats`], [`dump`] |
//!
//! # What to know
//!
//! - Tasks are green threads on x86-64 and aarch64 Linux with dynamically linked glibc 2.34 or later.
//!   Elsewhere they are OS threads by default. See [`TaskMode`].
//! - What a crate keeps for each thread, it keeps for each task. Wrap a custom allocator in
//!   [`alloc::PerWorker`], and call crates such as `arc-swap` through [`with_pooled_thread_locals`].
//! - A task that blocks outside this crate occupies an OS thread, up to [`Config::spare_workers`].
//! - A task can change OS thread whenever it waits. Code that relies on the kernel's per-thread state
//!   needs a [`dedicated_thread`](thread::Builder::dedicated_thread).
//!
//! # Features
//!
//! `signal`, `tracing` and `io-uring` are on by default, and `http`, `tls` and `tokio-compat` are off.
//! `tracing` lifts `tracing-subscriber`'s limit of 4,096 threads.

pub mod alloc;
#[cfg(feature = "tokio-compat")]
pub mod compat;
pub mod context;
mod defer;
#[cfg(greenstd_faults)]
pub mod faults;
#[cfg(not(greenstd_faults))]
#[path = "faults/none.rs"]
mod faults;
mod future;
mod go;
#[cfg(feature = "http")]
pub mod http;
pub mod io;
pub mod net;
pub mod os;
pub mod poll;
mod sched;
#[cfg(feature = "signal")]
pub mod signal;
mod stack;
pub mod sync;
mod sys;
mod tcb;
pub mod thread;
pub mod time;
#[cfg(feature = "tls")]
pub mod tls;

#[doc(hidden)]
pub use defer::Deferred;
pub use future::{block_on, block_on_context};
pub use go::spawn;
pub use sched::{
    Config, Dump, Netpoll, Stall, StallCause, Stats, TaskInfo, TaskMode, blocking, dump, stats,
    with_pooled_thread_locals,
};

/// Compiles and runs the samples in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[cfg(feature = "http")]
    #[doc = include_str!("../docs/http.md")]
    mod http {}
    #[cfg(feature = "signal")]
    #[doc = include_str!("../docs/porting.md")]
    mod porting {}
    #[cfg(feature = "signal")]
    #[doc = include_str!("../docs/production.md")]
    mod production {}
    #[doc = include_str!("../docs/switching.md")]
    mod switching {}
}

#[cfg(test)]
#[path = "../tests/production/two_copies.rs"]
mod two_copies;
