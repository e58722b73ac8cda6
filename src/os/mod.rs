//! [`std::os`], with Unix sockets that park only their task. The rest is std's own.

#[cfg(target_os = "linux")]
pub mod linux;
pub mod unix;

pub use std::os::*;
