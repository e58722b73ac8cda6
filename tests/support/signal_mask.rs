//! The calling OS thread's signal mask.

use std::ffi::c_int;
use std::{mem, ptr};

fn make_signal_set(signal: c_int) -> libc::sigset_t {
    // SAFETY: all zeros is a valid `sigset_t`, and both calls only write to `set`.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        set
    }
}

pub fn set_blocked(signal: c_int, is_blocked: bool) {
    let how = if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    // SAFETY: the set is initialized, and the output pointer may be null.
    assert_eq!(unsafe { libc::pthread_sigmask(how, &make_signal_set(signal), ptr::null_mut()) }, 0);
}

pub fn is_blocked(signal: c_int) -> bool {
    let mut mask = make_signal_set(signal);
    // SAFETY: without a new set, the first call only writes to `mask`.
    unsafe {
        assert_eq!(libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask), 0);
        libc::sigismember(&mask, signal) == 1
    }
}

/// Calls `sigwait` for `signal`, which the caller blocks.
pub fn wait_for_signal(signal: c_int) {
    let mut received = 0;
    // SAFETY: the set is initialized, and `received` is valid for writes.
    assert_eq!(unsafe { libc::sigwait(&make_signal_set(signal), &mut received) }, 0);
    assert_eq!(received, signal);
}

/// Unlike with `raise`, any thread that does not block `signal` may receive it.
pub fn send_to_own_process(signal: c_int) {
    // SAFETY: the calls take no pointers.
    assert_eq!(unsafe { libc::kill(libc::getpid(), signal) }, 0);
}
