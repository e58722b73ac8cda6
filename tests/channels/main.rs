//! Channels, `select!`, timers, contexts and signals.

#![cfg_attr(panic = "abort", allow(unused, reason = "what catches a panic is left out"))]

#[path = "../support/mod.rs"]
mod support;

mod after_func;
mod chan;
mod context;
mod heap;
mod model;
mod mpsc;
mod races;
mod select;
mod select_send;
#[cfg(feature = "signal")]
mod signal;
mod syntax;
mod time;

use std::time::Duration;

use greenstd::thread::{self, JoinHandle};
use support::tasks::run_in_task_and_thread;

const HOUR: Duration = Duration::from_secs(3600);

/// Starts a task for an even `index`, and an OS thread for an odd one.
fn spawn_task_or_thread<T: Send + 'static>(
    index: usize,
    body: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let builder = thread::Builder::new();
    if index.is_multiple_of(2) { builder } else { builder.dedicated_thread() }.spawn(body).unwrap()
}
