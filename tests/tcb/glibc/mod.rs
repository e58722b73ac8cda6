//! Tests for the targets that have `TaskMode::Isolated`: 64-bit Linux with dynamically linked glibc.

mod cdylib;
mod dlopen;
mod fixtures;
mod fork;
mod gdb;
mod libc_state;
mod memory;
mod pool;
mod pthread;
mod setuid;
