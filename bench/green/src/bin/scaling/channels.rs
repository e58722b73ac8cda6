//! Cases on `Chan`, `mpsc` and `select!`. A channel with waiters has no buffer.

use std::time::Duration;

use greenstd::select;
use greenstd::sync::{Chan, mpsc};
use kit::work::shuffle;
use on_greenstd::leak;

use crate::Case;
use crate::timing::{IndexSum, check_indices, time_call, time_waiters};

pub const CASES: &[Case] = &[
    ("chan-receivers", time_chan_receivers),
    ("chan-senders", time_chan_senders),
    ("chan-items", time_chan_items),
    ("chan-close", time_chan_close),
    ("mpsc-senders", time_mpsc_senders),
    ("mpsc-items", time_mpsc_items),
    ("select-receivers", time_select_receivers),
    ("select-senders", time_select_senders),
];

fn time_chan_receivers(count: usize) -> Duration {
    let (chan, sum) = (leak(Chan::new(0)), IndexSum::create());
    let wait = |_| sum.add(chan.recv().expect("recv"));
    let elapsed = time_waiters(count, wait, || (0..count).for_each(|index| chan.send(index)));
    sum.check(count);
    elapsed
}

fn time_chan_senders(count: usize) -> Duration {
    let chan = leak(Chan::new(0));
    time_waiters(count, |index| chan.send(index), || check_indices(count, chan.iter().take(count)))
}

fn time_chan_items(count: usize) -> Duration {
    time_call(|| {
        let chan = Chan::new(count);
        (0..count).for_each(|index| chan.send(index));
        check_indices(count, chan.try_iter());
    })
}

fn time_chan_close(count: usize) -> Duration {
    let chan = leak(Chan::<()>::new(0));
    time_waiters(count, |_| assert_eq!(chan.recv(), None), || chan.close())
}

fn time_mpsc_senders(count: usize) -> Duration {
    let (sender, receiver) = mpsc::sync_channel(0);
    let wait = move |index| sender.clone().send(index).expect("send");
    time_waiters(count, wait, || check_indices(count, receiver.iter().take(count)))
}

fn time_mpsc_items(count: usize) -> Duration {
    time_call(|| {
        let (sender, receiver) = mpsc::channel();
        (0..count).for_each(|index| sender.send(index).expect("send"));
        check_indices(count, receiver.try_iter());
    })
}

/// Each task waits on its own channel and on `done`. They are woken in random order, so each is
/// removed from the middle of the wait queue of `done`.
fn time_select_receivers(count: usize) -> Duration {
    let chans: &Vec<_> = leak((0..count).map(|_| Chan::new(0)).collect());
    let (done, indices) = (Chan::<()>::new(0), shuffle((0..count).collect()));
    let wait = move |index: usize| {
        select! {
            recv(chans[index]) -> received => assert_eq!(received, Some(index)),
            recv(done) => unreachable!("`done` has no sender"),
        }
    };
    time_waiters(count, wait, || indices.into_iter().for_each(|index| chans[index].send(index)))
}

fn time_select_senders(count: usize) -> Duration {
    let (chan, done) = leak((Chan::new(0), Chan::<()>::new(0)));
    let wait = move |index: usize| {
        select! {
            send(chan, index) => {}
            recv(done) => unreachable!("`done` has no sender"),
        }
    };
    time_waiters(count, wait, || check_indices(count, chan.iter().take(count)))
}
