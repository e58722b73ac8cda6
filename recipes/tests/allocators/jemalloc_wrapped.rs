//! jemalloc in `PerWorker`.

#![cfg(target_os = "linux")]

mod parked_tasks;
#[path = "../../../tests/support/mod.rs"]
mod support;
mod wrapped;

use greenstd::alloc::PerWorker;
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: PerWorker<Jemalloc> = PerWorker::new(Jemalloc);
