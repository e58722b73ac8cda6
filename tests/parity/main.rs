//! greenstd against its reference.
//!
//! `suite` is written once and compiled twice, with `lib` naming `std` and then `greenstd`. So std
//! itself checks each expectation, and greenstd has to meet it from a non-worker thread and in a task.
//! `random` compares the two on generated programs.

#![cfg_attr(panic = "abort", allow(unused, reason = "what catches a panic is left out"))]
#![expect(clippy::duplicate_mod, reason = "one source runs on both libraries")]

#[path = "../support/mod.rs"]
mod support;

mod kv;
mod random;

#[path = "."]
mod on_std {
    use std as lib;

    fn run_test(body: fn()) {
        crate::support::Child::new().run(body);
    }

    mod fixtures;
    pub mod interpreter;
    mod suite;
}

#[path = "."]
mod on_greenstd {
    use greenstd as lib;

    use crate::support::run_isolated_in_task_and_thread as run_test;

    mod fixtures;
    pub mod interpreter;
    mod suite;
}
