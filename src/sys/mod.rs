//! The lowest layer: system calls, the clock, fork detection, the notifier and the spin lock.

mod clock;
pub(crate) mod fork;
mod free_list;
pub(crate) mod interface;
pub(crate) mod kernel;
pub(crate) mod limit;
mod main_thread;
mod map_count;
mod memory;
mod notifier;
pub(crate) mod primitives;
mod process;
#[cfg(any(target_os = "linux", feature = "signal"))]
mod signal_set;
mod syscall;
pub(crate) mod thread;
mod thread_exit;

pub(crate) use clock::MonotonicTime;
pub(crate) use free_list::FreeList;
pub(crate) use main_thread::MainThreadState;
pub(crate) use map_count::{MappingReservation, MappingUse};
pub(crate) use memory::{CACHE_LINE_SIZE, Mapping, decommit, page_size, prefetch};
pub(crate) use notifier::Notifier;
#[allow(unused_imports, reason = "only `tcb` uses it, on some platforms")]
pub(crate) use process::add_thread_limits;
pub(crate) use process::{
    drop_or_abort, forbid_unloading, runtime_thread, start_thread, write_stderr,
    write_stderr_if_ready,
};
#[cfg(feature = "signal")]
pub(crate) use signal_set::SignalSet;
#[cfg(target_os = "linux")]
pub(crate) use syscall::timespec;
pub(crate) use syscall::{add_context, cvt, poll};
pub(crate) use thread_exit::CleanupOnExit;
