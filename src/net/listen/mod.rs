//! Go's `Listen`: listening on an address that is a string, and the `Listener` that it returns.

mod config;
mod listener;
mod socket_file;
mod socket_listener;

pub use config::{ListenConfig, listen, listen_packet};
pub use listener::{Acceptor, Conns, Listener};
