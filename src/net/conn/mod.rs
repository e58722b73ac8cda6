//! `Conn`, the `Connection` trait for user-defined connections, and the in-memory `pipe`.

mod handle;
mod pipe;
mod serial_writer;

pub use handle::{Conn, Connection};
pub use pipe::pipe;
