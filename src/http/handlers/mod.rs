//! The handlers that come with the crate.

mod file_server;
mod listing;
mod reverse_proxy;
mod strip_prefix;
mod timeout;

pub use file_server::FileServer;
pub use reverse_proxy::ReverseProxy;
pub use strip_prefix::StripPrefix;
pub use timeout::TimeoutHandler;
