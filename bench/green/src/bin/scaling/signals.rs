//! Cases on `signal`. Each subscribes `count` times, sends one `SIGUSR1` to its own process, checks
//! every subscription, and stops them in random order.

use std::time::Duration;

use greenstd::context::Context;
use greenstd::signal::{self, SIGUSR1};
use greenstd::sync::Chan;
use kit::os::raise_sigusr1;
use kit::work::shuffle;

use crate::Case;
use crate::contexts::check_cancelled;
use crate::timing::time_call;

pub const CASES: &[Case] =
    &[("signal-notify", time_notify), ("signal-notify-context", time_notify_context)];

/// Keeps the start of the delivery thread and the installation of the handler out of the time.
fn warm_up() {
    signal::notify(&Chan::new(1), &[SIGUSR1]).expect("notify");
}

fn time_notify(count: usize) -> Duration {
    warm_up();
    let chans: Vec<_> = (0..count).map(|_| Chan::new(1)).collect();
    time_call(|| {
        chans.iter().for_each(|chan| signal::notify(chan, &[SIGUSR1]).expect("notify"));
        raise_sigusr1();
        chans.iter().for_each(|chan| assert_eq!(chan.recv(), Some(SIGUSR1)));
        shuffle(chans).iter().for_each(signal::stop);
    })
}

fn time_notify_context(count: usize) -> Duration {
    warm_up();
    let subscribe = |_| signal::notify_context(&Context::background(), &[SIGUSR1]).expect("notify");
    time_call(|| {
        let subscriptions: Vec<_> = (0..count).map(subscribe).collect();
        raise_sigusr1();
        for (context, _) in &subscriptions {
            context.done().recv();
            check_cancelled(context);
        }
        shuffle(subscriptions).iter().for_each(|(_, stop)| stop.cancel());
    })
}
