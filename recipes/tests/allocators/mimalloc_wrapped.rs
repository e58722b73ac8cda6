//! mimalloc in `PerWorker`.

#![cfg(target_os = "linux")]

mod parked_tasks;
#[path = "../../../tests/support/mod.rs"]
mod support;
mod wrapped;

use greenstd::alloc::PerWorker;
use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: PerWorker<MiMalloc> = PerWorker::new(MiMalloc);
