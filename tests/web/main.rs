//! The `http` and `compat` modules, on real loopback sockets.

#![cfg(feature = "http")]

#[cfg(feature = "tls")]
#[path = "../support/pki.rs"]
mod pki;
#[path = "../support/mod.rs"]
mod support;

mod client;
mod compat;
mod files;
mod fixtures;
mod handlers;
mod lifecycle;
mod mux;
mod proxy;
#[cfg(feature = "tls")]
mod tls;
mod wire;
