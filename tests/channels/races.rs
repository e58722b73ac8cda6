//! Tasks and OS threads at once: nothing is lost, doubled or left waiting.

use greenstd::sync::Chan;
use greenstd::time::{self, Duration};
use greenstd::{select, thread};

use crate::spawn_task_or_thread;
use crate::support::run_with_each_worker_count;

const VALUES_PER_SENDER: usize = 400;

/// Short enough to expire just as the other side arrives.
fn get_short_timeout(n: usize) -> Duration {
    Duration::from_micros(n as u64 % 40)
}

fn send_by_variant([a, b]: &[Chan<usize>; 2], n: usize) -> bool {
    match n % 4 {
        0 => a.checked_send(n).is_ok(),
        1 => b.send_timeout(n, get_short_timeout(n)).is_ok(),
        2 => select! { send(a, n) => true, send(b, n) => true },
        _ => select! { send(b, n) => true, recv(time::after(get_short_timeout(n))) => false },
    }
}

fn recv_by_variant([a, b]: &[Chan<usize>; 2], n: usize) -> Option<usize> {
    match n % 4 {
        0 => a.recv_timeout(get_short_timeout(n)).ok(),
        1 => b.try_recv().ok(),
        2 => select! { recv(a) -> got => got, recv(b) -> got => got },
        _ => select! { recv(b) -> got => got, recv(time::after(get_short_timeout(n))) => None },
    }
}

#[test]
fn a_send_that_races_a_timeout_is_delivered_once() {
    run_with_each_worker_count(|| {
        for capacities in [[0, 0], [0, 1], [3, 1]] {
            let chans = capacities.map(Chan::new);
            let senders = [0, 1, 2, 3].map(|index| {
                let (chans, values) =
                    (chans.clone(), index * VALUES_PER_SENDER..(index + 1) * VALUES_PER_SENDER);
                spawn_task_or_thread(index, move || -> Vec<_> {
                    values.filter(|&n| send_by_variant(&chans, n)).collect()
                })
            });
            let receivers = [0, 1, 2].map(|index| {
                let chans = chans.clone();
                spawn_task_or_thread(index, move || -> Vec<_> {
                    let rounds = (0..).take_while(|_| !chans[0].is_closed());
                    rounds.filter_map(|n| recv_by_variant(&chans, n)).collect()
                })
            });
            let sent = senders.map(|task| task.join().unwrap()).concat();
            chans.iter().for_each(Chan::close);
            let mut received = receivers.map(|task| task.join().unwrap()).concat();
            received.extend(chans.iter().flatten());
            received.sort_unstable();
            assert!(sent.len() >= 2 * VALUES_PER_SENDER);
            assert_eq!(received, sent);
        }
    });
}

#[test]
fn two_selects_that_each_send_and_receive_on_one_channel_always_meet() {
    run_with_each_worker_count(|| {
        for pair in [[0, 0], [0, 1], [1, 1]] {
            let chan = Chan::new(0);
            let [left, right] = pair.map(|index| {
                let chan = chan.clone();
                spawn_task_or_thread(index, move || -> Vec<_> {
                    let run_round = |n| select! { send(chan, n) => None, recv(chan) -> got => got };
                    (0..VALUES_PER_SENDER).map(run_round).collect()
                })
            });
            let rounds = left.join().unwrap().into_iter().zip(right.join().unwrap());
            assert!(
                rounds.map(|(left, right)| left.xor(right)).eq((0..VALUES_PER_SENDER).map(Some))
            );
        }
    });
}

#[test]
fn a_send_that_races_a_close_is_either_received_or_refused() {
    run_with_each_worker_count(|| {
        for round in 0..120 {
            let chan = Chan::new(round % 3);
            let (out, closer) = (chan.clone(), chan.clone());
            let sender = spawn_task_or_thread(round, move || {
                (0..).take_while(|&n| select! { send(out, n) -> sent => sent.is_ok() }).count()
            });
            greenstd::spawn(move || {
                thread::sleep(get_short_timeout(round));
                closer.close();
            });
            let received: Vec<usize> = chan.iter().collect();
            assert!(received.into_iter().eq(0..sender.join().unwrap()));
        }
    });
}
