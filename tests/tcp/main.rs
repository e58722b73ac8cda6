//! TCP on real loopback sockets.

#![cfg_attr(panic = "abort", allow(unused, reason = "what catches a panic is left out"))]

#[path = "../support/mod.rs"]
mod support;

mod accept;
mod allocation;
mod close;
mod connect;
mod deadline;
mod fixtures;
mod load;
#[cfg(target_os = "linux")]
mod model;
mod read;
mod write;
