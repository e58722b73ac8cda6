//! A task may block or compute anywhere, and the others go on. Nothing here uses `blocking` to hide
//! a blocking call from the scheduler.

#![cfg(all(target_os = "linux", target_env = "gnu", not(greenstd_asan)))]

#[path = "../support/mod.rs"]
mod support;

mod blocking_calls;
mod computing;
mod fixtures;
mod limit;
mod std_locks;
mod stealing;
