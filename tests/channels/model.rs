//! Random operations on a channel, beside a model that is plain enough to be right.

use std::collections::VecDeque;
use std::sync::mpsc::{TryRecvError, TrySendError};

use greenstd::sync::Chan;
use greenstd::{select, thread};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::support::skip_in_mode;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};

#[derive(Clone, Copy, Debug)]
enum Step {
    TrySend,
    TryRecv,
    /// These two run in a task of their own, which may stay parked.
    Send,
    Recv,
    Close,
}

/// An operation is known by its index, which a send also uses for its value.
#[derive(Debug, PartialEq)]
enum Outcome {
    Sent,
    Received(usize),
    Closed,
    NotReady,
}

#[derive(Default)]
struct Model {
    capacity: usize,
    /// What is buffered, and after that what parked senders hold.
    values: VecDeque<usize>,
    receivers: VecDeque<usize>,
    is_closed: bool,
    outcomes: Vec<Outcome>,
}

impl Model {
    fn apply(&mut self, step: Step) {
        let id = self.outcomes.len();
        let outcome = match step {
            Step::TrySend | Step::Send if self.is_closed => Outcome::Closed,
            Step::TrySend | Step::Send => self.send(id, matches!(step, Step::Send)),
            Step::TryRecv | Step::Recv => self.recv(id, matches!(step, Step::Recv)),
            Step::Close => {
                self.is_closed = true;
                let senders = self.values.split_off(self.len());
                for waiter in self.receivers.drain(..).chain(senders) {
                    self.outcomes[waiter] = Outcome::Closed;
                }
                Outcome::Closed
            }
        };
        self.outcomes.push(outcome);
    }

    fn send(&mut self, id: usize, waits: bool) -> Outcome {
        match self.receivers.pop_front() {
            Some(receiver) => self.outcomes[receiver] = Outcome::Received(id),
            None if waits || self.values.len() < self.capacity => self.values.push_back(id),
            None => return Outcome::NotReady,
        }
        Outcome::Sent
    }

    fn recv(&mut self, id: usize, waits: bool) -> Outcome {
        match self.values.pop_front() {
            Some(value) => Outcome::Received(value),
            None if self.is_closed => Outcome::Closed,
            None => {
                self.receivers.extend(waits.then_some(id));
                Outcome::NotReady
            }
        }
    }

    fn len(&self) -> usize {
        self.values.len().min(self.capacity)
    }
}

fn run_step(chan: &Chan<usize>, id: usize, step: Step, by_select: bool) -> Outcome {
    let sent = |is_ok| if is_ok { Outcome::Sent } else { Outcome::Closed };
    let received = |value: Option<usize>| value.map_or(Outcome::Closed, Outcome::Received);
    match (step, by_select) {
        (Step::Send, true) => select! { send(chan, id) -> result => sent(result.is_ok()) },
        (Step::Send, false) => sent(chan.checked_send(id).is_ok()),
        (Step::Recv, true) => select! { recv(chan) -> value => received(value) },
        (Step::Recv, false) => received(chan.recv()),
        (Step::TrySend, true) => select! {
            send(chan, id) -> result => sent(result.is_ok()),
            default => Outcome::NotReady,
        },
        (Step::TrySend, false) => match chan.try_send(id) {
            Err(TrySendError::Full(_)) => Outcome::NotReady,
            result => sent(result.is_ok()),
        },
        (Step::TryRecv, true) => select! {
            recv(chan) -> value => received(value),
            default => Outcome::NotReady,
        },
        (Step::TryRecv, false) => match chan.try_recv() {
            Err(TryRecvError::Empty) => Outcome::NotReady,
            result => received(result.ok()),
        },
        (Step::Close, _) => {
            chan.try_close();
            Outcome::Closed
        }
    }
}

fn check_steps((capacity, steps): (usize, Vec<(Step, bool)>)) -> Result<(), TestCaseError> {
    let (chan, mut model) = (Chan::new(capacity), Model { capacity, ..Model::default() });
    let mut tasks = Vec::new();
    for (id, (step, by_select)) in steps.into_iter().chain([(Step::Close, false)]).enumerate() {
        let handle = chan.clone();
        tasks.push(spawn_and_wait_until_parked(move || run_step(&handle, id, step, by_select)));
        // Whoever the step woke gets to finish, and so does whoever that one wakes.
        (0..3).for_each(|_| thread::yield_now());
        model.apply(step);
        prop_assert_eq!((chan.len(), chan.is_closed()), (model.len(), model.is_closed));
    }
    let outcomes: Vec<_> = tasks.into_iter().map(|task| task.join().unwrap()).collect();
    prop_assert_eq!(outcomes, model.outcomes);
    Ok(())
}

#[test]
fn a_channel_agrees_with_its_model() {
    skip_in_mode!(OsThread, "the kernel decides when a woken thread runs");
    run_without_parallelism(|| {
        let step = prop_oneof![
            10 => Just(Step::TrySend),
            10 => Just(Step::TryRecv),
            15 => Just(Step::Send),
            15 => Just(Step::Recv),
            1 => Just(Step::Close),
        ];
        let cases = (0..4usize, prop::collection::vec((step, any::<bool>()), 0..60));
        let config = Config { failure_persistence: None, ..Config::default() };
        let seeded = TestRng::deterministic_rng(RngAlgorithm::default());
        TestRunner::new_with_rng(config, seeded).run(&cases, check_steps).unwrap();
    });
}
