//! Go's API in `net`: addresses, listening, dialling, `Conn` and `copy_to`.

#[path = "../support/mod.rs"]
mod support;

mod addresses;
mod conn;
mod copy;
mod dial;
mod fixtures;
mod listen;
mod lookup;
mod pipe;
mod resolver;
#[cfg(target_os = "linux")]
mod splice;
#[cfg(target_os = "linux")]
mod syscalls;
#[cfg(target_os = "linux")]
mod unresponsive;
