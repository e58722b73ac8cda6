//! Spinning briefly before a sleep, for as long as that saves time.
//!
//! Putting a thread to sleep and waking it takes 5 to 25 µs, a hundred times a hand-off between two
//! threads that are awake. So a thread whose waits are short spins for a while before it sleeps.
//!
//! A spin that ends within [`SPIN_BREAK_EVEN`] adds the difference to a credit, a longer
//! one draws on it, and with no credit there is no spinning until the next [`EPOCH`]. So a lightly
//! loaded server burns next to nothing. Epochs begin at the same time for every thread, because two
//! that talk only get quick answers once both spin.

use std::cell::Cell;
use std::time::Duration;

use once_cell::sync::Lazy;

use crate::sys::MonotonicTime;

const SPIN_BREAK_EVEN: Duration = Duration::from_micros(10);
/// Long enough for the other side to wake up and answer.
const MAX_SPIN_TIME: Duration = Duration::from_micros(50);
/// After a longer wait, the next is not expected to be short.
const SHORT_WAIT: Duration = Duration::from_micros(100);
const EPOCH: Duration = Duration::from_millis(4);
const CREDIT_PER_EPOCH: Duration = Duration::from_micros(80);
const MAX_CREDIT: Duration = Duration::from_micros(400);

/// On one core, whoever could end the spin cannot run.
static IS_MULTICORE: Lazy<bool> =
    Lazy::new(|| std::thread::available_parallelism().is_ok_and(|n| n.get() > 1));

/// Counting cores opens files. A worker must not do that later, at a moment of its own, when the
/// program may be relying on the descriptor that it would take.
pub(in crate::sched) fn prepare() {
    Lazy::force(&IS_MULTICORE);
}

/// It is one word, since every task has a copy of every thread-local.
#[derive(Clone, Copy)]
struct SpinState {
    credit_nanos: u32,
    epoch: u16,
    was_short: bool,
}

thread_local! {
    static SPIN_STATE: Cell<SpinState> = const { Cell::new(SpinState { credit_nanos: 0, epoch: 0, was_short: false }) };
}

/// Calls `sleep`, unless `is_ready` comes true first. A spin does not outlast `deadline`.
///
/// `sleep` gets the last reading of the clock, or [`MonotonicTime::ZERO`] if there was none.
#[inline]
pub(in crate::sched) fn spin_before_sleep<S>(
    state: &mut S,
    deadline: MonotonicTime,
    mut is_ready: impl FnMut(&mut S) -> bool,
    sleep: impl FnOnce(&mut S, MonotonicTime),
) {
    if !*IS_MULTICORE {
        return sleep(state, MonotonicTime::ZERO);
    }
    let spin_state = SPIN_STATE.get();
    let mut credit = Duration::from_nanos(spin_state.credit_nanos.into());
    let start = MonotonicTime::now();
    let epoch = (start.0 / EPOCH.as_nanos() as u64) as u16;
    if epoch != spin_state.epoch {
        credit = credit.max(CREDIT_PER_EPOCH);
    }

    let (mut now, mut is_done) = (start, false);
    if spin_state.was_short && !credit.is_zero() {
        let end = deadline.min(start + MAX_SPIN_TIME);
        while now < end && !is_done {
            std::hint::spin_loop();
            is_done = is_ready(state);
            now = MonotonicTime::now();
        }
        credit = (credit + SPIN_BREAK_EVEN).saturating_sub(now - start).min(MAX_CREDIT);
    }
    if !is_done {
        sleep(state, now);
        now = MonotonicTime::now();
    }
    SPIN_STATE.set(SpinState {
        credit_nanos: credit.as_nanos() as u32,
        epoch,
        was_short: now - start < SHORT_WAIT,
    });
}
