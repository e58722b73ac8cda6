//! Guarded stacks for tasks.
//!
//! ```text
//! slab:  | guard | stack 0 | guard | stack 1 | guard | stack 2 | ...     addresses grow →
//!                ^ limit   ^ base (a stack grows towards its own guard)
//! ```
//!
//! A [`Stack`] is allocated in a slab once, and then circulates between a task, a worker's [`StackCache`]
//! and the process-wide [`arena`], which gives what stays unused back to the system.

pub(crate) mod arena;
mod cache;
mod guard;
pub(crate) mod overflow;
mod size;
mod slab;

pub(crate) use cache::StackCache;
pub(crate) use size::Size;
pub(crate) use slab::{Bounds, Stack};
