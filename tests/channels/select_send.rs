//! When the value of a `send` arm is evaluated, moved and dropped.

#![forbid(unsafe_code)]

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{SendError, TryRecvError};

use greenstd::sync::Chan;
use greenstd::time::Duration;
use greenstd::{select, time};

use crate::spawn_task_or_thread;
use crate::support::tasks::{Flag, run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{Child, catch_panic_message, run_with_each_worker_count};

/// Counts the drops of the values that it creates.
#[derive(Clone, Default)]
struct DropCounter(Arc<AtomicUsize>);

struct Counted(DropCounter);

impl DropCounter {
    fn create_value(&self) -> Counted {
        Counted(self.clone())
    }

    fn get_count(&self) -> usize {
        self.0.load(SeqCst)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, SeqCst);
    }
}

fn create_closed<T>() -> Chan<T> {
    let chan = Chan::new(0);
    chan.close();
    chan
}

#[test]
fn values_are_evaluated_in_arm_order_even_if_their_arms_lose() {
    let (blocked, mut order) = (Chan::new(0), Vec::new());
    let mut record = |step| order.push(step);
    select! {
        send((record(1), &blocked).1, record(2)) => unreachable!(),
        send((record(3), Chan::<()>::nil()).1, record(4)) => unreachable!(),
        default => record(5),
    }
    assert_eq!(order, [1, 2, 3, 4, 5]);
}

#[test]
fn try_recv_does_not_wait_for_a_value_that_is_being_evaluated() {
    run_without_parallelism(|| {
        let (chan, may_finish) = (Chan::new(0), Flag::new());
        let out = chan.clone();
        spawn_and_wait_until_parked(
            may_finish.bind_closure(move |flag| select! { send(out, (flag.wait(), 7).1) => {} }),
        );
        assert_eq!(chan.try_recv(), Err(TryRecvError::Empty));
        may_finish.set();
        assert_eq!(chan.recv(), Some(7));
    });
}

#[test]
fn a_receive_moves_the_value_of_a_parked_select_into_the_buffer() {
    run_without_parallelism(|| {
        let chan = Chan::new(1);
        chan.send(1);
        let out = chan.clone();
        spawn_and_wait_until_parked(move || select! { send(out, 2) => {} });
        assert_eq!((chan.try_recv(), chan.len(), chan.try_recv()), (Ok(1), 1, Ok(2)));
    });
}

#[test]
fn an_unsent_expression_is_dropped_before_the_body_runs() {
    let (counter, blocked, ready) = (DropCounter::default(), Chan::new(0), Chan::new(1));
    select! {
        send(blocked, counter.create_value()) => unreachable!(),
        send(ready, counter.create_value()) => assert_eq!(counter.get_count(), 1),
    }
    drop(ready);
    assert_eq!(counter.get_count(), 2);
}

#[test]
fn an_early_return_from_a_later_arm_sends_nothing() {
    let (counter, ready) = (DropCounter::default(), Chan::new(3));
    let send_all = |variable: Counted, missing: Option<Counted>| {
        select! {
            send(ready, variable) => Some(()),
            send(ready, counter.create_value()) => Some(()),
            send(ready, missing?) => Some(()),
        }
    };
    assert_eq!(send_all(counter.create_value(), None), None);
    assert_eq!((ready.len(), counter.get_count()), (0, 2));
}

#[test]
fn a_variable_in_two_arms_is_dropped_once_however_many_waits_time_out() {
    const VALUE_COUNT: usize = 200;
    run_with_each_worker_count(|| {
        for (index, capacity) in [0, 0, 1, 1].into_iter().enumerate() {
            let counter = DropCounter::default();
            let [left, right] = [(); 2].map(|()| Chan::new(capacity));
            let (left_end, right_end) = (left.clone(), right.clone());
            let receiver = spawn_task_or_thread(index, move || -> Vec<Counted> {
                let receive = |_| select! { recv(left_end) -> v => v, recv(right_end) -> v => v };
                (0..VALUE_COUNT).filter_map(receive).collect()
            });
            for round in 0..VALUE_COUNT as u64 {
                let value = counter.create_value();
                loop {
                    select! {
                        send(left, value) => break,
                        send(right, value) => break,
                        recv(time::after(Duration::from_micros(round % 20))) => {}
                    }
                }
            }
            let received = receiver.join().unwrap();
            assert_eq!(counter.get_count(), 0);
            drop(received);
            assert_eq!(counter.get_count(), VALUE_COUNT);
        }
    });
}

#[test]
fn a_close_during_the_wait_returns_the_variable_once() {
    run_without_parallelism(|| {
        let (counter, chan) = (DropCounter::default(), Chan::new(0));
        let (value, out) = (counter.create_value(), chan.clone());
        let task = spawn_and_wait_until_parked(move || select! { send(out, value) -> r => r });
        chan.close();
        let Err(SendError(value)) = task.join().unwrap() else { panic!("the value was sent") };
        assert_eq!(counter.get_count(), 0);
        drop(value);
        assert_eq!(counter.get_count(), 1);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn the_panic_for_a_closed_channel_drops_the_variable_once() {
    let counter = DropCounter::default();
    let value = counter.create_value();
    let message = catch_panic_message(|| select! { send(create_closed(), value) => {} });
    assert_eq!((&*message, counter.get_count()), ("send on a closed channel", 1));
}

#[test]
fn a_variable_is_read_after_every_arm_has_been_evaluated() {
    let (chan, mut line) = (Chan::new(1), String::from("old"));
    select! {
        send(chan, line) => {}
        recv({ line = line.replace("old", "new"); Chan::<()>::nil() }) => unreachable!(),
    }
    assert_eq!(chan.recv().unwrap(), "new");
}

#[test]
fn an_identifier_may_be_a_constant_a_keyword_or_self() {
    const EMPTY: String = String::new();
    static LIMIT: u8 = 7;

    #[derive(Debug, PartialEq)]
    struct Request(String);

    impl Request {
        fn try_submit(self, chan: &Chan<Request>) -> Option<Request> {
            select! { send(chan, self) => None, default => Some(self) }
        }
    }

    macro_rules! round_trip {
        ($value:ident) => {{
            let chan = Chan::new(1);
            select! { send(chan, $value) => chan.recv().unwrap() }
        }};
    }
    assert_eq!((round_trip!(EMPTY), round_trip!(LIMIT)), (String::new(), 7));
    assert_eq!((round_trip!(None), round_trip!(true)), (None::<String>, true));

    let chan = Chan::new(1);
    assert_eq!(Request("first".into()).try_submit(&chan), None);
    assert_eq!(Request("second".into()).try_submit(&chan), Some(Request("second".into())));
    assert_eq!(chan.recv(), Some(Request("first".into())));
}

#[test]
fn an_expression_is_coerced_to_the_type_of_the_channel() {
    let (chan, boxed) = (Chan::<Box<dyn Display>>::new(1), Box::new(7));
    select! { send(chan, { boxed }) => {} }
    assert_eq!(chan.recv().unwrap().to_string(), "7");
}

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic!("a destructor");
    }
}

#[cfg(panic = "unwind")]
#[test]
fn a_panicking_destructor_unwinds_if_the_variable_was_not_sent() {
    let counter = DropCounter::default();
    let value = counter.create_value();
    let message = catch_panic_message(|| {
        select! {
            send(Chan::new(0), value) => {}
            send(Chan::new(0), (PanicsOnDrop,)) => {}
            default => {}
        }
    });
    assert_eq!((&*message, counter.get_count()), ("a destructor", 1));
}

#[cfg(panic = "unwind")]
#[test]
fn a_panicking_destructor_aborts_rather_than_drop_a_sent_variable_twice() {
    Child::new().inspect(
        || {
            let line = String::from("sent");
            select! {
                send(Chan::new(1), line) => {}
                send(Chan::new(0), (PanicsOnDrop,)) => {}
            }
        },
        |outcome| {
            outcome.assert_stderr_has(&["a destructor panicked in a `select!`"]);
            assert!(outcome.aborted());
        },
    );
}
