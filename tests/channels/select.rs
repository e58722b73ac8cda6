//! What `select!` commits, and what it leaves alone.

use std::sync::Arc;
use std::sync::mpsc::{SendError, TrySendError};

use greenstd::sync::Chan;
use greenstd::{select, thread, time};

use crate::run_in_task_and_thread;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{catch_panic_message, ms};

fn create_filled<T>(value: T) -> Chan<T> {
    let chan = Chan::new(1);
    chan.send(value);
    chan
}

#[test]
fn of_two_ready_arms_one_is_taken_and_the_other_message_stays() {
    let (a, b) = (create_filled(1), create_filled(2));
    let taken = select! { recv(a) -> n => n, recv(b) -> n => n };
    let left: Vec<_> = a.try_iter().chain(b.try_iter()).collect();
    assert_eq!(left, [3 - taken.unwrap()]);
}

#[test]
fn a_parked_select_is_won_by_the_first_of_two_sends() {
    run_without_parallelism(|| {
        let (a, b) = (Chan::new(0), Chan::new(0));
        let (x, y) = (a.clone(), b.clone());
        let task =
            spawn_and_wait_until_parked(move || select! { recv(x) -> n => n, recv(y) -> n => n });
        assert_eq!((b.try_send(2), a.try_send(1)), (Ok(()), Err(TrySendError::Full(1))));
        assert_eq!(task.join().unwrap(), Some(2));
    });
}

#[test]
fn a_parked_select_takes_the_close_that_woke_it() {
    run_without_parallelism(|| {
        for _ in 0..30 {
            let (done, out) = (Chan::<()>::new(0), Chan::new(0));
            let (x, y) = (done.clone(), out.clone());
            let task = spawn_and_wait_until_parked(
                move || select! { send(y, 1) => false, recv(x) => true },
            );
            done.close();
            out.close();
            assert!(task.join().unwrap());
        }
    });
}

/// Arms that are not ready lie between the others, which would skew a scan from a random start.
#[test]
fn ready_arms_win_equally_often() {
    let (closed, empty, unbounded) =
        (Chan::<()>::new(0), Chan::<()>::new(0), Chan::new(usize::MAX));
    closed.close();
    let mut wins = [0; 3];
    for _ in 0..30_000 {
        wins[select! {
            recv(closed) => 0,
            send(unbounded, ()) => 1,
            recv(empty) => unreachable!(),
            send(empty, ()) => unreachable!(),
            recv(closed) => 2,
            default => unreachable!(),
        }] += 1;
    }
    // The standard deviation is 82.
    assert!(wins.iter().all(|count| (9_300..10_700).contains(count)), "{wins:?}");
}

#[test]
fn bodies_break_continue_and_return_in_the_caller() {
    fn sum(words: &[&'static str]) -> Result<u32, std::num::ParseIntError> {
        let (chan, mut total) = (Chan::new(8), 0);
        words.iter().for_each(|word| chan.send(*word));
        loop {
            total += select! {
                recv(chan) -> word => match word.unwrap() {
                    "skip" => continue,
                    "quit" => return Ok(0),
                    number => number.parse::<u32>()?,
                },
                default => break,
            };
        }
        Ok(total)
    }
    assert_eq!((sum(&["1", "skip", "2"]), sum(&["1", "quit"])), (Ok(3), Ok(0)));
    assert!(sum(&["x"]).is_err());
}

#[test]
fn a_value_is_moved_only_if_its_arm_wins() {
    let (out, event, value) =
        (create_filled(String::new()), create_filled(()), String::from("mine"));
    loop {
        select! {
            send(out, value) => break,
            recv(event) => assert!(value == "mine" && out.recv().is_some()),
        }
    }
    assert_eq!(out.recv().unwrap(), "mine");
}

#[test]
fn an_arm_may_reassign_its_own_channel() {
    let (mut from, mut to, mut order) = (create_filled(1), Some(Chan::new(2)), Vec::new());
    loop {
        select! {
            recv(from) => {
                from = Chan::nil();
                order.push("recv");
            }
            send(to, 2) => order.push(to.take().map_or("nil", |_| "send")),
            default => break,
        }
    }
    order.sort_unstable();
    assert_eq!(order, ["recv", "send"]);
}

#[test]
fn channels_are_evaluated_once_and_in_order_through_any_pointer() {
    let (mut order, chan) = (Vec::new(), create_filled(5));
    let mut record = |n| order.push(n);
    let got = select! {
        default => None,
        recv((record(1), Chan::<u8>::nil()).1) => None,
        send((record(2), &&chan).1, 6) => None,
        recv((record(3), Arc::new(chan.receiver())).1) -> n => n
    };
    assert_eq!((got, order), (Some(5), vec![1, 2, 3]));
}

#[test]
fn any_of_twenty_arms_can_wake_a_select() {
    macro_rules! select_over {
        ($chans:ident: $($n:literal)*) => { select! { $(recv($chans[$n]) -> got => ($n, got),)* } };
    }
    run_without_parallelism(|| {
        let chans: [Chan<usize>; 20] = std::array::from_fn(|_| Chan::new(0));
        for (n, chan) in chans.iter().enumerate() {
            let chans = chans.clone();
            let task = spawn_and_wait_until_parked(
                move || select_over!(chans: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19),
            );
            chan.send(n);
            assert_eq!(task.join().unwrap(), (n, Some(n)));
        }
    });
}

#[test]
fn a_select_does_not_pair_with_itself() {
    run_in_task_and_thread(|| {
        let chan = Chan::new(0);
        select! {
            send(chan, 1) => panic!("sent to itself"),
            recv(chan) => panic!("received from itself"),
            recv(time::after(ms(2))) => {}
        }
    });
}

#[test]
fn a_send_arm_on_a_closed_channel_panics_or_reports() {
    let chan = Chan::new(1);
    chan.close();
    #[cfg(panic = "unwind")]
    assert_eq!(catch_panic_message(|| select! { send(chan, 1) => {} }), "send on a closed channel");
    assert_eq!(select! { send(chan, 2) -> result => result }, Err(SendError(2)));
}

#[test]
fn try_recv_gets_the_value_of_a_parked_send_arm() {
    run_without_parallelism(|| {
        let chan = Chan::new(0);
        let out = chan.clone();
        spawn_and_wait_until_parked(move || select! { send(out, 7) => {} });
        assert_eq!(chan.try_recv(), Ok(7));
    });
}

#[test]
fn an_empty_select_waits_for_ever() {
    run_without_parallelism(|| {
        let task = spawn_and_wait_until_parked(|| select! {});
        thread::sleep(ms(1));
        assert!(!task.is_finished());
    });
}
