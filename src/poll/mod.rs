//! Descriptors that park their task instead of blocking its thread.
//!
//! Every socket in [`net`](crate::net) is a thin layer over an [`Fd`]. Use one directly for a pipe,
//! a terminal, a child's standard streams or a file.

mod copy;
mod copy_end;
mod datagram;
mod descriptor;
mod device;
mod error;
mod fd;
mod fd_mutex;
mod kind;
mod operation;
mod raw;
mod semaphore;
mod shared;
mod socket;
#[cfg(target_os = "linux")]
mod splice;
mod stream;
mod syscall;

pub(crate) use copy::copy;
pub use copy_end::Destination;
pub(crate) use copy_end::{End, copy_end};
pub use error::ErrorExt;
pub(crate) use error::{closed, deadline_exceeded, iter_causes, zero_timeout};
pub use fd::Fd;
pub(crate) use kind::Kind;
pub(crate) use stream::{forward_io, write_formatted};

pub(crate) use crate::sched::netpoll::Direction;
