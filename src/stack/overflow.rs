//! Turns a fault in a guard into a message that names the task, and an abort.

use std::fmt::{self, Write};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::{io, ptr};

use libc::{c_int, c_void, sigaction, siginfo_t};

use super::slab::Bounds;
use crate::sys::{cvt, write_stderr};

/// Calls its argument with the stack and the description of the task that runs on this thread, if
/// one does. It is called from a signal handler, so it may neither lock nor allocate.
pub(crate) type DescribeTask = fn(&mut dyn FnMut(Bounds, &dyn fmt::Display));

/// A guard faults with SIGBUS on macOS.
const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];

struct Chain {
    describe_task: DescribeTask,
    previous: [sigaction; 2],
}

static CHAIN: OnceLock<Chain> = OnceLock::new();

/// Puts the handler in front of whatever handles faults now. Only the first call has an effect.
pub(crate) fn install(describe_task: DescribeTask) {
    let previous = SIGNALS.map(|signal| {
        let mut action = default_action();
        // SAFETY: this only reads the current action into a valid place.
        unsafe { sigaction(signal, ptr::null(), &mut action) };
        action
    });
    if CHAIN.set(Chain { describe_task, previous }).is_ok() {
        let mut action = default_action();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        for signal in SIGNALS {
            // SAFETY: `on_fault` has the signature of `SA_SIGINFO`, and is async-signal-safe.
            unsafe { sigaction(signal, &action, ptr::null_mut()) };
        }
    }
}

fn default_action() -> sigaction {
    // SAFETY: all zeroes is `SIG_DFL` with no flags and an empty mask.
    unsafe { std::mem::zeroed() }
}

extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let Some(chain) = CHAIN.get() else { return };
    // SAFETY: the kernel passes a valid `siginfo_t`, and both signals carry an address.
    let address = unsafe { (*info).si_addr() } as usize;
    (chain.describe_task)(&mut |stack, task| {
        if stack.guard().contains(&address) {
            let _ = writeln!(
                RawStderr,
                "\ngreenstd: {task} has overflowed its stack of {} KiB\ngreenstd: raise the size \
                 with thread::Builder::stack_size, or for greenstd::spawn with GREENSTD_STACK_SIZE",
                stack.size.bytes() >> 10,
            );
            std::process::abort();
        }
    });

    let previous = &chain.previous[usize::from(signal != SIGNALS[0])];
    match previous.sa_sigaction {
        // SAFETY: this restores what was there. The raise covers a signal that was sent rather
        // than caused, which would not recur on return.
        libc::SIG_DFL | libc::SIG_IGN => unsafe {
            sigaction(signal, previous, ptr::null_mut());
            libc::raise(signal);
        },
        handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
            type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
            // SAFETY: with `SA_SIGINFO`, the handler was registered with this signature.
            let handler = unsafe { std::mem::transmute::<usize, Handler>(handler) };
            handler(signal, info, context);
        }
        handler => {
            // SAFETY: without `SA_SIGINFO`, the handler was registered with this signature.
            let handler = unsafe { std::mem::transmute::<usize, extern "C" fn(c_int)>(handler) };
            handler(signal);
        }
    }
}

struct RawStderr;

impl Write for RawStderr {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        write_stderr(text.as_bytes());
        Ok(())
    }
}

/// Runs `body` with a stack for the handler: a task that overflows has none to spare.
///
/// std gives its threads one only when Rust's `main` started the process, and a small one.
pub(crate) fn with_signal_stack(body: impl FnOnce()) {
    fn swap(new: &libc::stack_t) -> io::Result<libc::stack_t> {
        let mut old = MaybeUninit::uninit();
        // SAFETY: `new` is either the area below, which is swapped out before it goes out of
        // scope, or the stack that was in place before it.
        cvt(unsafe { libc::sigaltstack(new, old.as_mut_ptr()) })?;
        // SAFETY: the call succeeded, so it filled `old`.
        Ok(unsafe { old.assume_init() })
    }

    let mut area = Box::<[u8]>::new_uninit_slice(libc::SIGSTKSZ.max(64 << 10));
    let ours = libc::stack_t { ss_sp: area.as_mut_ptr().cast(), ss_flags: 0, ss_size: area.len() };
    let previous = swap(&ours).expect("the signal stack is large enough, and not in use");
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
    // macOS checks the size even of a stack that is being disabled.
    let size =
        if previous.ss_flags & libc::SS_DISABLE != 0 { area.len() } else { previous.ss_size };
    if outcome.is_err() || swap(&libc::stack_t { ss_size: size, ..previous }).is_err() {
        // A worker that unwinds would free stacks that other threads may be borrowing from.
        std::process::abort();
    }
}
