//! Go's rules for a channel.

use std::collections::HashSet;
use std::sync::mpsc::{RecvTimeoutError, SendError, TryRecvError, TrySendError};

use greenstd::sync::{Chan, RecvChan, SendChan, SendTimeoutError};
use greenstd::time::{Duration, Instant};
use greenstd::{select, thread};

use crate::run_in_task_and_thread;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{catch_panic_message, ms};

#[test]
fn a_rendezvous_send_ends_only_when_its_value_is_received() {
    run_without_parallelism(|| {
        let chan = Chan::new(0);
        let out = chan.clone();
        let sender = spawn_and_wait_until_parked(move || out.send(1));
        thread::yield_now();
        assert!(!sender.is_finished());
        assert_eq!(chan.len(), 0);
        assert_eq!(chan.try_recv(), Ok(1));
        sender.join().unwrap();
    });
}

#[test]
fn parked_senders_and_receivers_are_completed_in_fifo_order() {
    run_without_parallelism(|| {
        for capacity in [0, 2] {
            let chan = Chan::new(capacity);
            for n in 0..6 {
                let chan = chan.clone();
                spawn_and_wait_until_parked(move || chan.send(n));
            }
            assert!(chan.try_iter().eq(0..6));

            let receivers = [(); 6]
                .map(|()| chan.clone())
                .map(|chan| spawn_and_wait_until_parked(move || chan.recv()));
            (0..6).for_each(|n| chan.try_send(n).unwrap());
            assert!(receivers.into_iter().map(|task| task.join().unwrap().unwrap()).eq(0..6));
        }
    });
}

#[test]
fn close_wakes_every_parked_receiver() {
    run_without_parallelism(|| {
        let chan = Chan::<u8>::new(1);
        let receivers = [(); 5]
            .map(|()| chan.clone())
            .map(|chan| spawn_and_wait_until_parked(move || chan.recv()));
        chan.close();
        receivers.into_iter().for_each(|task| assert_eq!(task.join().unwrap(), None));
    });
}

#[test]
fn close_fails_parked_senders_and_keeps_what_is_buffered() {
    run_without_parallelism(|| {
        let chan = Chan::new(1);
        chan.send(1);
        let out = chan.clone();
        let checked = spawn_and_wait_until_parked(move || out.checked_send(2));
        #[cfg(panic = "unwind")]
        let plain = {
            let out = chan.clone();
            spawn_and_wait_until_parked(move || catch_panic_message(|| out.send(3)))
        };
        chan.close();
        assert_eq!([chan.recv(), chan.recv(), chan.recv()], [Some(1), None, None]);
        assert_eq!(checked.join().unwrap(), Err(SendError(2)));
        #[cfg(panic = "unwind")]
        assert_eq!(plain.join().unwrap(), "send on a closed channel");
    });
}

#[cfg(panic = "unwind")]
#[test]
fn closing_twice_or_closing_nil_panics() {
    let chan = Chan::<u8>::new(0);
    chan.close();
    assert_eq!(catch_panic_message(|| chan.close()), "close of a closed channel");
    assert_eq!(catch_panic_message(|| Chan::<u8>::nil().close()), "close of a nil channel");
}

#[test]
fn dropping_every_other_handle_does_not_close() {
    let incoming = Chan::<u8>::new(1).receiver();
    assert_eq!(incoming.try_recv(), Err(TryRecvError::Empty));
}

#[test]
fn nil_is_never_ready() {
    run_in_task_and_thread(|| {
        let nil = Chan::<u8>::nil();
        assert_eq!((nil.len(), nil.capacity(), nil.is_closed()), (0, 0, false));
        assert_eq!(nil.try_send(1), Err(TrySendError::Full(1)));
        assert_eq!(nil.try_recv(), Err(TryRecvError::Empty));
        assert_eq!(nil.send_timeout(1, ms(1)), Err(SendTimeoutError::Timeout(1)));
        assert_eq!(nil.recv_timeout(ms(1)), Err(RecvTimeoutError::Timeout));
    });
}

#[test]
fn handles_and_views_are_equal_when_their_channel_is() {
    let (chan, other) = (Chan::<u8>::new(1), Chan::<u8>::new(1));
    let (out, incoming): (SendChan<u8>, RecvChan<u8>) = (chan.sender(), chan.clone().into());
    assert!(out == chan && incoming == chan && chan != other && chan != Chan::<u8>::nil());
    assert_eq!(HashSet::from([chan.clone(), chan, other]).len(), 2);
    out.send(9);
    out.close();
    assert!(incoming.into_iter().eq([9]));
}

#[test]
fn a_timeout_is_never_early_and_gives_the_value_back() {
    run_in_task_and_thread(|| {
        let (chan, limit) = (Chan::new(0), Duration::from_micros(500));
        let start = Instant::now();
        assert_eq!(chan.send_timeout(4, limit), Err(SendTimeoutError::Timeout(4)));
        assert!(start.elapsed() >= limit);
        assert_eq!(chan.recv_timeout(limit), Err(RecvTimeoutError::Timeout));
        assert!(start.elapsed() >= 2 * limit);
    });
}

#[test]
fn a_deadline_that_has_passed_still_takes_what_is_ready() {
    let (chan, past) = (Chan::new(1), Instant::now());
    assert_eq!(chan.send_deadline(1, past), Ok(()));
    assert_eq!(chan.send_deadline(2, past), Err(SendTimeoutError::Timeout(2)));
    assert_eq!(chan.recv_deadline(past), Ok(1));
    assert_eq!(chan.recv_deadline(past), Err(RecvTimeoutError::Timeout));
}

#[test]
fn a_loop_that_never_waits_still_lets_a_sleeper_wake() {
    run_without_parallelism(|| {
        let steps: [fn(&Chan<()>); 4] = [
            |chan| _ = (chan.send(()), chan.recv()),
            |chan| _ = chan.try_recv(),
            |chan| select! { recv(chan) => {} send(chan, ()) => {} },
            |chan| select! { recv(chan) => {} default => {} },
        ];
        for step in steps {
            let (sleeper, chan) =
                (spawn_and_wait_until_parked(|| thread::sleep(ms(1))), Chan::new(1));
            while !sleeper.is_finished() {
                step(&chan);
            }
        }
    });
}
