//! Choosing among a name's addresses: Happy Eyeballs, as in RFC 6555.
//!
//! The caller tries the first family itself, and one task tries the other. A success cancels the
//! other attempt, and the caller joins that task, so no socket outlives the dial.

use std::io;
use std::net::SocketAddr;
use std::panic::resume_unwind;
use std::time::Duration;

use crate::net::dial_context::DialContext;
use crate::poll::Fd;
use crate::sys::MonotonicTime;
use crate::thread::{self, Builder};

/// Connects to one of `targets`, which is not empty, or returns the error of the first.
pub(super) fn dial_parallel(
    targets: &[SocketAddr],
    fallback_delay: Option<Duration>,
    dial_context: DialContext<'_>,
    connect: impl Fn(SocketAddr, DialContext<'_>) -> io::Result<Fd> + Sync,
) -> io::Result<Fd> {
    let is_primary = |addr: &SocketAddr| addr.is_ipv4() == targets[0].is_ipv4();
    let Some(fallback_delay) = fallback_delay.filter(|_| !targets.iter().all(is_primary)) else {
        return dial_serial(targets, dial_context, &connect);
    };
    let (primaries, fallbacks): (Vec<_>, Vec<_>) = targets.iter().copied().partition(is_primary);

    let (race_context, cancel_race) = dial_context.context.with_cancel();
    let (fallback_timer, start_fallback) = race_context.with_timeout(fallback_delay);
    let dial_family = |targets| {
        dial_serial(targets, DialContext { context: &race_context, ..dial_context }, &connect)
            .inspect(|_| cancel_race.cancel())
    };
    thread::scope(|scope| {
        // If a user's hook panics, the scope must not wait for the whole of the other attempt.
        let _cancel_guard = cancel_race.on_drop();
        let second = Builder::for_task().same_worker().spawn_scoped(scope, || {
            fallback_timer.done().recv();
            dial_family(&fallbacks)
        });
        let Ok(second) = second else { return dial_serial(targets, dial_context, &connect) };
        let first = dial_family(&primaries);
        start_fallback.cancel();
        let second = second.join().unwrap_or_else(|panic| resume_unwind(panic));
        or_fallback(first, dial_context, || second)
    })
}

fn dial_serial(
    targets: &[SocketAddr],
    dial_context: DialContext<'_>,
    connect: impl Fn(SocketAddr, DialContext<'_>) -> io::Result<Fd>,
) -> io::Result<Fd> {
    let attempt = |index: usize| {
        let deadline = partial_deadline(dial_context.deadline, targets.len() - index);
        connect(targets[index], DialContext { deadline, ..dial_context })
    };
    (1..targets.len())
        .fold(attempt(0), |result, index| or_fallback(result, dial_context, || attempt(index)))
}

/// Calls `next` if `first` is an error. If both fail this returns `first`, unless `dial_context` has
/// ended, which the error of `next` reports.
fn or_fallback(
    first: io::Result<Fd>,
    dial_context: DialContext<'_>,
    next: impl FnOnce() -> io::Result<Fd>,
) -> io::Result<Fd> {
    first.or_else(|first| {
        next().map_err(|next| if dial_context.check_active().is_ok() { first } else { next })
    })
}

/// Returns the deadline for the next of `address_count` addresses, so that one that does not respond
/// leaves time for the rest.
fn partial_deadline(deadline: MonotonicTime, address_count: usize) -> MonotonicTime {
    /// Enough for a handshake whose first packet is lost.
    const MIN_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(2);

    match deadline.remaining() {
        Some(remaining) => deadline
            .min(MonotonicTime::after((remaining / address_count as u32).max(MIN_ATTEMPT_TIMEOUT))),
        None => deadline,
    }
}
