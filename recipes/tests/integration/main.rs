//! What the samples cannot show: that other tasks keep running, and what happens when things fail.

#[path = "../../../tests/support/mod.rs"]
mod support;

mod futures;
mod pool;
mod spans;
