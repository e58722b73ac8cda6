//! Readiness of descriptors: one poller per worker.
//!
//! A back end provides two types, and reports each change of readiness once (edge-triggered):
//!
//! | type | used by | operations |
//! |---|---|---|
//! | `Selector` | any thread | `add`, `modify` and `delete` a descriptor; `notifier`; `as_fd` |
//! | `Poll` | its worker | `new`, which also makes the selector; `wait` until a deadline |
//!
//! A descriptor's side of this is its [`Source`]. A worker may also have an io_uring, through which it
//! makes the reads and writes of a round in one system call.

#[cfg(all(target_os = "linux", not(greenstd_mio)))]
#[path = "epoll.rs"]
mod backend;
#[cfg(any(not(target_os = "linux"), greenstd_mio))]
#[path = "mio.rs"]
mod backend;
mod batch;
mod poller;
mod registry;
#[cfg(all(target_os = "linux", feature = "io-uring", not(greenstd_mio)))]
mod ring;
#[cfg(not(all(target_os = "linux", feature = "io-uring", not(greenstd_mio))))]
#[path = "no_ring.rs"]
mod ring;
mod source;
mod types;
mod wait;

pub(super) use batch::set_write_batching;
pub(super) use poller::Poller;

pub(crate) use source::Source;
pub(crate) use types::Direction;
pub use types::Netpoll;
pub(crate) use wait::{recv_in_batch, send_in_batch};
