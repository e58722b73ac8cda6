//! Locks, wait groups, `defer!` and `block_on`, between tasks and OS threads.

#![cfg_attr(panic = "abort", allow(unused, reason = "what catches a panic is left out"))]

#[path = "../support/mod.rs"]
mod support;

mod condvar;
mod defer;
mod fixtures;
mod future;
mod mutex;
mod once;
mod rwlock;
#[cfg(panic = "unwind")]
mod unwinding;
mod wait_group;
