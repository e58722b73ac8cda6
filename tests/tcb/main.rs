//! A task is a thread to Rust, to libc and to other libraries. Also the selection of a task mode.

// The sanitizer intercepts `pthread_create`, so tasks cannot have TCBs under it.
#![cfg(not(greenstd_asan))]
#![cfg_attr(panic = "abort", allow(unused, reason = "some tests are left out"))]

#[path = "../support/mod.rs"]
mod support;

mod destructors;
mod fixtures;
mod modes;
mod thread_locals;

// The condition of `fixtures::SUPPORTS_TCBS`.
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(target_feature = "crt-static"),
))]
mod glibc;
