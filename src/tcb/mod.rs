//! A thread control block (TCB) for each task.
//!
//! A TCB is what the thread pointer register addresses: the C library's thread descriptor, and the
//! static thread-local storage (TLS) of every loaded module. Switching that register along with the
//! stack makes a task a thread to Rust, to libc and to every other library.
//!
//! | Module | Holds |
//! |---|---|
//! | `arch` | The thread pointer register, and the trampoline that changes it for one call |
//! | `glibc` | All knowledge of glibc's private layout, and the checks that verify it |
//! | `slab` | The memory that TCBs are packed in |
//! | `block` | [`Tcb`]: creation, reset and destruction |
//! | `os_thread` | [`OsThread`]: activates TCBs, and caches idle ones |
//! | `pool` | The process's idle TCBs, and their trimming |
//! | `check` | The start-up check as a whole, and the check of the global allocator |
//!
//! Two rules make this sound:
//!
//! - A TCB is current on at most one OS thread at a time.
//! - The compiler assumes that the thread pointer is constant within a function. So a function that
//!   sees it change uses no TLS, and calls anything that might through `#[inline(never)]`.

cfg_select! {
    all(
        target_os = "linux",
        target_env = "gnu",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static"),
    ) => {
        mod arch;
        mod block;
        mod check;
        mod glibc;
        mod os_thread;
        mod pool;
        mod slab;

        pub(crate) use block::{Tcb, TcbKind, run_destructors};
        pub(crate) use check::{allocator_keeps_thread_state, enable};
        pub(crate) use os_thread::{OsThread, acquire_lent, call_with, call_with_os_thread_tcb, release_lent, unbind_current};
        #[cfg(feature = "tracing")]
        pub(crate) use os_thread::is_task_tcb_current;
        pub(crate) use pool::{needs_trim, trim};
        pub(crate) use slab::{live_count, release_memory, reserve};
    }
    _ => {
        mod unsupported;

        pub(crate) use unsupported::*;
    }
}
