//! Name resolution. A literal is parsed by the caller, and a name is resolved on a thread pool.

mod error;
mod host;
mod service;
mod single_flight;
mod system;
mod to_socket_addrs;

pub use error::DnsError;
pub(super) use host::resolve_address;
pub use host::{lookup_host, lookup_ip};
pub use to_socket_addrs::ToSocketAddrs;
pub(super) use to_socket_addrs::try_each_addr;
