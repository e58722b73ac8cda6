//! Cases on sleeps and timers.

use std::time::{Duration, Instant};

use greenstd::thread;
use greenstd::time::{self, Ticker, Timer};
use kit::work::shuffle;
use on_greenstd::leak;

use crate::Case;
use crate::timing::{
    IndexSum, LONG_TIMEOUT, create_wait_group, time_call, time_callers, time_waiters,
};

/// A delay is proportional to the count, so that it adds the same time per item at every count.
const DELAY_PER_ITEM: Duration = Duration::from_nanos(250);

pub const CASES: &[Case] = &[
    ("sleep", |count| time_delays(count, thread::sleep)),
    ("time-after", |count| time_delays(count, |delay| _ = time::after(delay).recv())),
    ("timer-reset", time_timer_reset),
    ("ticker-waiters", time_ticker_waiters),
    ("after-func-fire", time_after_func_fire),
    ("after-func-stop", time_after_func_stop),
];

/// Times `count` tasks that each call `wait` with the same delay.
pub fn time_delays(count: usize, wait: fn(Duration)) -> Duration {
    let delay = DELAY_PER_ITEM * count as u32;
    time_callers(count, move |_| {
        let start = Instant::now();
        wait(delay);
        assert!(start.elapsed() >= delay, "a wait of {delay:?} ended early");
    })
}

/// Each timer has a waiter, and is reset twice: to a later deadline, and then to fire.
fn time_timer_reset(count: usize) -> Duration {
    let timers: &Vec<_> = leak((0..count).map(|_| Timer::new(LONG_TIMEOUT)).collect());
    let indices: Vec<usize> = shuffle((0..count).collect());
    let reset_all = || {
        for delay in [LONG_TIMEOUT, Duration::ZERO] {
            indices.iter().for_each(|&index| assert!(timers[index].reset(delay)));
        }
    };
    time_waiters(count, |index| _ = timers[index].recv(), reset_all)
}

/// Each waiter receives one tick.
fn time_ticker_waiters(count: usize) -> Duration {
    let ticker = leak(Ticker::new(LONG_TIMEOUT));
    let wait = |_| assert!(ticker.recv() <= Instant::now(), "a tick arrived before it was due");
    time_waiters(count, wait, || ticker.reset(DELAY_PER_ITEM))
}

fn time_after_func_fire(count: usize) -> Duration {
    let (finished, sum) = (create_wait_group(count), IndexSum::create());
    time_call(|| {
        for index in 0..count {
            time::after_func(DELAY_PER_ITEM * count as u32, move || {
                sum.add(index);
                finished.done();
            });
        }
        finished.wait();
        sum.check(count);
    })
}

/// The timers are stopped in random order.
fn time_after_func_stop(count: usize) -> Duration {
    time_call(|| {
        let start_timer =
            |index| time::after_func(LONG_TIMEOUT, move || panic!("timer {index} fired"));
        let timers = shuffle((0..count).map(start_timer).collect());
        timers.into_iter().for_each(|timer| assert!(timer.stop()));
    })
}
