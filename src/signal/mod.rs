//! Go's `os/signal`: signals as values on a channel, or as the end of a context.
//!
//! A signal is caught for as long as it has a listener, even if the process ignores or blocks it.
//! After that its previous action applies again: most terminate the process, one that was ignored,
//! as `SIGHUP` is under `nohup`, is ignored, and one that was blocked is blocked. A process with
//! PID 1, which the kernel does not terminate, exits with status 128 plus the signal's number.
//!
//! A handler that another library installed earlier is still called.
//!
//! The first call starts a thread. In the child of a later `fork`, every signal has its previous
//! action, and greenstd cannot be used: a daemon must fork first.
//!
//! ```
//! use greenstd::context::Context;
//! use greenstd::signal::{self, SIGINT, SIGTERM};
//!
//! let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGINT, SIGTERM])?;
//! # signal_hook::low_level::raise(SIGTERM)?;
//! ctx.done().recv();
//! // A second Ctrl-C now ends the process, however long the shutdown takes.
//! stop.cancel();
//! # Ok::<(), std::io::Error>(())
//! ```

mod dispatcher;
mod handler;
mod numbers;
mod registry;

use std::io;
use std::sync::Arc;

pub use libc::{
    SIGABRT, SIGALRM, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGIO, SIGPIPE, SIGPROF, SIGQUIT, SIGSYS,
    SIGTERM, SIGTRAP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGUSR1, SIGUSR2, SIGVTALRM, SIGWINCH,
    SIGXCPU, SIGXFSZ,
};
pub use numbers::Signal;
use registry::Listener;

use crate::context::{Cancel, Context};
use crate::sync::{CanSend, Chan};

/// Sends each of `signals` to `chan` as it arrives, until [`stop`]. An empty list means every
/// signal that this module names.
///
/// The send never waits, so a full channel misses the signal: give it a buffer. Another
/// call adds to the channel's signals, and every channel that asks for a signal gets it.
///
/// ```
/// use greenstd::signal::{self, SIGHUP};
/// use greenstd::sync::Chan;
///
/// let reloads = Chan::new(1);
/// signal::notify(&reloads, &[SIGHUP])?;
/// # signal_hook::low_level::raise(SIGHUP)?;
/// assert_eq!(reloads.recv(), Some(SIGHUP));
/// signal::stop(&reloads);
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// `InvalidInput` for a nil channel, a number that is no signal, `SIGKILL` and `SIGSTOP`, and the
/// faults `SIGBUS`, `SIGFPE`, `SIGILL` and `SIGSEGV`. `Unsupported` in the child of a `fork`. The
/// first call also fails if it cannot create a thread or a descriptor. After an error nothing has
/// changed.
pub fn notify<D: CanSend>(chan: &Chan<Signal, D>, signals: &[Signal]) -> io::Result<()> {
    if chan.is_nil() {
        let message = "cannot deliver signals to a nil channel";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    subscribe(&Listener::Chan(chan.sender()), signals)
}

/// Undoes every [`notify`] on `chan`. Nothing is sent to it after this returns.
///
/// A signal that arrives before or during the call is either sent to `chan`, or treated as if it
/// had arrived after the call.
pub fn stop<D: CanSend>(chan: &Chan<Signal, D>) {
    dispatcher::unsubscribe(&Listener::Chan(chan.sender()));
}

/// Makes a child of `parent` that is cancelled when one of `signals` arrives.
///
/// The signals stay caught, even after the first, until the [`Cancel`] is used.
///
/// # Errors
///
/// As for [`notify`].
pub fn notify_context(parent: &Context, signals: &[Signal]) -> io::Result<(Context, Cancel)> {
    let (context, cancel) = parent.with_cancel();
    let listener = Listener::Context(Arc::new(cancel.clone()));
    subscribe(&listener, signals)?;
    Ok((context, cancel.preceded_by(move || dispatcher::unsubscribe(&listener))))
}

fn subscribe(listener: &Listener, signals: &[Signal]) -> io::Result<()> {
    dispatcher::subscribe(
        listener,
        if signals.is_empty() { numbers::NAMED_SIGNALS } else { signals },
    )
}
