//! Model checks of the crate's protocols, on the source files that ship.
//!
//! `sched`, `poll` and `sync` stand where the crate's own modules do, and include its files by
//! path. What those files build on is replaced: atomics and the lock by loom's, tasks by loom's
//! threads. loom then runs each model under every schedule and every stale read that it can tell
//! apart. It fails one that deadlocks, which is how a lost wake shows, or that races on a `Data`.

mod checker;
mod models;
mod poll;
mod sched;
mod sync;
mod sys;
