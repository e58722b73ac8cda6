//! mimalloc without `PerWorker`.

#![cfg(target_os = "linux")]

mod parked_tasks;
#[path = "../../../tests/support/mod.rs"]
mod support;
mod unwrapped;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
