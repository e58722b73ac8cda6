//! `setuid` and its relatives, beside tasks.
//!
//! Linux changes credentials for one thread. So glibc signals every thread, and waits until each
//! one's handler has cleared a flag in its own descriptor. Under a task's TCB the handler would
//! clear the wrong flag, and the call would never return.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::*};

use super::symbols::{CheckResult, ensure};
use crate::faults;

/// glibc's `sigaction` refuses this signal, hence the raw system call.
const SIGSETXID: c_int = 33;

type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The kernel's `struct sigaction`, on both architectures.
#[derive(Default)]
#[repr(C)]
struct KernelAction {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// glibc's handler, or that of another copy of this crate.
static PREVIOUS_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// A `CallOnOsThread`.
static CALL_ON_OS_THREAD: AtomicUsize = AtomicUsize::new(0);

/// Calls its argument under the OS thread's own TCB, and is async-signal-safe.
type CallOnOsThread = fn(&dyn Fn());

/// Puts a handler in front of glibc's, which the first `pthread_create` has installed. This is
/// called once.
pub(in crate::tcb) fn wrap_setxid_handler(call_on_os_thread: CallOnOsThread) -> CheckResult {
    let change_action = |new: *const KernelAction, old: *mut KernelAction| {
        let signal = faults::replace_check_input("setxid", SIGSETXID, libc::SIGRTMAX());
        // SAFETY: each pointer is null or valid, and the last argument is the size of `mask`.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, old, size_of::<u64>()) == 0 }
    };
    let mut action = KernelAction::default();
    let has_handler = change_action(std::ptr::null(), &mut action)
        && action.handler > libc::SIG_IGN
        && action.flags & libc::SA_SIGINFO as u64 != 0;
    ensure(has_handler, "glibc's signal handler for setuid was not found")?;

    CALL_ON_OS_THREAD.store(call_on_os_thread as usize, Release);
    PREVIOUS_HANDLER.store(action.handler, Release);
    action.handler = handle_signal as Handler as usize;
    ensure(
        change_action(&action, std::ptr::null_mut()),
        "glibc's signal handler for setuid cannot be replaced",
    )
}

/// Uses no TLS: in a shared library, the first access to a thread-local allocates.
unsafe extern "C" fn handle_signal(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: both were stored from these types before the handler was installed.
    unsafe {
        let call_on_os_thread =
            std::mem::transmute::<usize, CallOnOsThread>(CALL_ON_OS_THREAD.load(Acquire));
        let previous = std::mem::transmute::<usize, Handler>(PREVIOUS_HANDLER.load(Acquire));
        call_on_os_thread(&|| previous(signal, info, context));
    }
}
