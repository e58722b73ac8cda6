//! Signal numbers: their names, and their default actions.

use std::ffi::c_int;

/// A signal's number, such as [`SIGTERM`](super::SIGTERM).
pub type Signal = c_int;

/// The highest signal number of any supported system.
pub(super) const MAX_SIGNAL: Signal = 128;

/// The signals that `notify` takes an empty list to mean.
#[rustfmt::skip]
pub(super) const NAMED_SIGNALS: &[Signal] = {
    use libc::*;
    &[
        SIGABRT, SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGIO, SIGPIPE, SIGPROF, SIGQUIT, SIGSYS,
        SIGTERM, SIGTRAP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH,
        SIGXCPU, SIGXFSZ,
    ]
};

/// The kernel allows no handler for the first two. After a fault, a handler that returns would
/// repeat the instruction.
pub(super) const UNCATCHABLE_SIGNALS: [(Signal, &str); 6] = [
    (libc::SIGKILL, "SIGKILL"),
    (libc::SIGSTOP, "SIGSTOP"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGSEGV, "SIGSEGV"),
];

#[derive(PartialEq)]
pub(super) enum DefaultAction {
    Ignore,
    Stop,
    Terminate,
}

pub(super) fn get_default_action(signal: Signal) -> DefaultAction {
    match signal {
        libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH => DefaultAction::Ignore,
        #[cfg(any(
            target_vendor = "apple",
            target_os = "freebsd",
            target_os = "netbsd",
            target_os = "openbsd",
            target_os = "dragonfly"
        ))]
        libc::SIGINFO | libc::SIGIO => DefaultAction::Ignore,
        libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => DefaultAction::Stop,
        _ => DefaultAction::Terminate,
    }
}
