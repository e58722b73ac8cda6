//! The monitor thread, and the views of the runtime that need no help from the workers.

mod dump;
mod handoff;
mod sampler;
mod stall;
mod stats;
mod trim;

pub use dump::{Dump, TaskInfo};
pub use stall::{Stall, StallCause};
pub use stats::Stats;

pub(super) use sampler::run_monitor;
pub(super) use stall::StallHook;
