//! Tasks, workers, timers and stacks.

#![cfg_attr(any(panic = "abort", greenstd_asan), allow(unused, reason = "some tests are left out"))]

#[cfg(greenstd_asan)]
#[path = "../support/real_stacks.rs"]
mod real_stacks;
#[path = "../support/mod.rs"]
mod support;

mod blocking;
mod config;
mod fairness;
mod harness;
#[cfg(target_os = "linux")]
mod limits;
mod locals;
// The sanitizer's shadow memory and quarantine would be counted.
#[cfg(all(target_os = "linux", not(greenstd_asan)))]
mod memory;
#[cfg(panic = "unwind")]
mod panics;
mod placement;
mod sleep;
mod spawn;
mod stacks;
