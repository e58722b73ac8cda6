//! Stalls, exhaustion, introspection, io_uring's hazards, and injected faults.

#![cfg_attr(greenstd_asan, allow(unused, reason = "some tests are left out"))]

#[cfg(greenstd_asan)]
#[path = "../support/real_stacks.rs"]
mod real_stacks;
#[path = "../support/mod.rs"]
mod support;

mod dump;
#[cfg(target_os = "linux")]
mod exhaustion;
#[cfg(greenstd_faults)]
mod faults;
mod fixtures;
#[cfg(target_os = "linux")]
mod footprint;
mod reports;
#[cfg(all(target_os = "linux", feature = "io-uring", not(greenstd_mio)))]
mod ring;
mod stats;
