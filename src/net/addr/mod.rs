//! Address types, network names and address syntax. Nothing here resolves a name.

mod endpoint;
mod host_port;
mod network;
mod unix_path;

pub use endpoint::Addr;
pub(super) use endpoint::{format_host, to_canonical, to_unspecified};
pub use host_port::{join_host_port, split_host_port};
pub(super) use network::{Family, Network, Transport, invalid_network_error};
pub(super) use unix_path::parse_unix_path;
