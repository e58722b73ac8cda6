//! What std has no word on, for UDP, Unix sockets, `poll::Fd` and standard input.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code, reason = "the rest is for TCP")]
#[path = "../tcp/fixtures.rs"]
mod fixtures;

mod descriptors;
#[cfg(target_os = "linux")]
mod kernel;
mod lost_errors;
mod rules;
mod sharing;
mod stdin;
mod terminal;
mod unix;
