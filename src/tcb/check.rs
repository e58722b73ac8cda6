//! The start-up check: whether tasks can have TCBs in this process.

use std::cell::Cell;
use std::ffi::c_void;
use std::hint::black_box;
use std::io;

use once_cell::sync::OnceCell;

use super::arch::{self, ThreadPointer};
use super::block::Tcb;
use super::glibc::{self, CheckResult, ensure};
use super::os_thread::{OsThread, call_with_os_thread_tcb};
use super::slab::{LAYOUT, get_layout};
use crate::faults::replace_check_input;

/// Verifies every assumption about the processor and glibc, once. The inner error says which one
/// does not hold. The outer one is a lack of threads or memory, and a later call tries again.
pub(crate) fn enable() -> io::Result<CheckResult> {
    static RESULT: OnceCell<CheckResult> = OnceCell::new();
    let run_checks = || {
        if !replace_check_input("processor", arch::is_writable(), false) {
            return Ok(Err("the kernel has not enabled the FSGSBASE instructions".to_owned()));
        }
        if LAYOUT.get().is_none() {
            let result = glibc::discover_layout()?.and_then(|layout| {
                // SAFETY: glibc's handler makes system calls only.
                glibc::wrap_setxid_handler(|handler| unsafe { call_with_os_thread_tcb(handler) })?;
                LAYOUT.get_or_init(|| layout);
                Ok(())
            });
            if result.is_err() {
                return Ok(result);
            }
        }
        check_behaviour()
    };
    RESULT.get_or_try_init(run_checks).cloned()
}

/// Builds a TCB, uses it as a thread would, and destroys it.
fn check_behaviour() -> io::Result<CheckResult> {
    thread_local!(static VALUE: Cell<u32> = const { Cell::new(7) });

    unsafe extern "C" fn set_flag(flag: *mut c_void) {
        // SAFETY: the key's value is the flag below, which outlives the TCB.
        unsafe { *flag.cast::<bool>() = true };
    }

    let (os_thread, mut tcb) = (OsThread::new(), Tcb::new()?);
    let (mut key, mut has_destructor_run) = (0, false);
    // SAFETY: `key` is valid for writes.
    let has_key = unsafe { libc::pthread_key_create(&mut key, Some(set_flag)) } == 0;
    let flag = (&raw mut has_destructor_run).cast();
    let block = tcb.pointer.offset::<()>(get_layout().block().start).addr()
        ..tcb.pointer.offset::<()>(get_layout().block().end).addr();
    VALUE.set(0);
    let behaves_as_thread = os_thread.call(&mut tcb, || {
        // SAFETY: these calls take no pointer but the flag's.
        unsafe {
            VALUE.get() == 7
                && block.contains(&ThreadPointer::current().0)
                && block.contains(&libc::__errno_location().addr())
                && block.contains(&(libc::pthread_self() as usize))
                && libc::toupper(black_box(b'a').into()) == b'A'.into()
                && (!has_key || libc::pthread_setspecific(key, flag) == 0)
        }
    });
    os_thread.destroy(tcb);
    if has_key {
        // SAFETY: the key exists, and no thread has a value for it.
        unsafe { libc::pthread_key_delete(key) };
    }
    let is_correct = behaves_as_thread && has_destructor_run == has_key;
    Ok(ensure(
        replace_check_input("behaviour", is_correct, false),
        "a new thread control block does not behave as a thread's",
    ))
}

/// Whether an allocation through the global allocator changes thread-local state outside libc, as
/// it does for mimalloc and jemalloc unless they are wrapped in `PerWorker`.
pub(crate) fn allocator_keeps_thread_state() -> bool {
    let Ok(mut tcb) = Tcb::new() else { return false };
    let os_thread = OsThread::new();
    let mut before = vec![0; get_layout().block().len() / size_of::<usize>()];
    let mut after = before.clone();
    os_thread.call(&mut tcb, || {
        get_layout().copy_library_state(&mut before);
        drop(black_box(Box::new(0u64)));
        get_layout().copy_library_state(&mut after);
    });
    os_thread.destroy(tcb);
    before != after
}
