//! Plays random operations on a connection, and compares each result with a simple model.
//!
//! The model relies on loopback delivering a small write before the call returns, as Linux does.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use greenstd::net::{ErrorExt, TcpStream};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::fixtures::*;
use crate::support::run_with_each_worker_count;
use crate::support::tasks::*;

#[derive(Clone, Debug)]
enum Step {
    PeerSends(Vec<u8>),
    PeerFinishes,
    Read(usize),
    Peek(usize),
    /// A read that, if it has to wait, gets these bytes while it is parked.
    ReadAwaiting(Vec<u8>),
    Write(Vec<u8>),
    Deadline(Option<Duration>),
    Close,
}

#[derive(Debug, PartialEq)]
enum Failure {
    Closed,
    Kind(ErrorKind),
}

/// What the stream should know.
#[derive(Default)]
struct Model {
    unread: VecDeque<u8>,
    finished: bool,
    expired: bool,
    closed: bool,
}

impl Model {
    fn check_usable(&self) -> Result<(), Failure> {
        match self {
            Model { closed: true, .. } => Err(Failure::Closed),
            Model { expired: true, .. } => Err(Failure::Kind(ErrorKind::TimedOut)),
            _ => Ok(()),
        }
    }

    fn peek(&self, most: usize) -> Result<Vec<u8>, Failure> {
        self.check_usable()?;
        if self.unread.is_empty() && !self.finished {
            return Err(Failure::Kind(ErrorKind::WouldBlock));
        }
        Ok(self.unread.iter().copied().take(most).collect())
    }

    fn read(&mut self, most: usize) -> Result<Vec<u8>, Failure> {
        let bytes = self.peek(most)?;
        self.unread.drain(..bytes.len());
        Ok(bytes)
    }
}

fn classify_error(error: io::Error) -> Failure {
    match error.is_closed() {
        true => Failure::Closed,
        false => Failure::Kind(error.kind()),
    }
}

type Receive = fn(&TcpStream, &mut [u8]) -> io::Result<usize>;
const READ: Receive = |mut stream, buffer| stream.read(buffer);

/// A closure that receives once. It waits only briefly if it is meant to get nothing.
fn wait_for_expected(
    expected: Result<Vec<u8>, Failure>,
    stream: &TcpStream,
    most: usize,
    receive: Receive,
) -> impl FnOnce() + use<> {
    let stream = stream.clone();
    move || {
        let timeout = expected.is_err().then_some(Duration::from_micros(50));
        let mut buffer = vec![0; most];
        let result = stream.set_read_timeout(timeout);
        let result = result.and_then(|()| receive(&stream, &mut buffer));
        let bytes = result.map(|count| buffer[..count].to_vec());
        assert_eq!(bytes.map_err(classify_error), expected);
    }
}

/// Each step has a caller of its own, so the socket moves between workers and plain threads.
fn run_steps(steps: Vec<(Caller, Step)>) {
    let (stream, mut peer) = connect_to_peer();
    stream.set_nodelay(true).unwrap();
    let mut model = Model::default();
    for (caller, step) in steps {
        let (mut clone, open) = (stream.clone(), !model.finished && !model.closed);
        match step {
            Step::ReadAwaiting(bytes) if open && model.unread.is_empty() => {
                model.unread.extend(&bytes);
                let reader = caller.park(wait_for_expected(model.read(64), &stream, 64, READ));
                peer.write_all(&bytes).unwrap();
                reader.wait();
            }
            Step::PeerSends(bytes) if open => {
                model.unread.extend(&bytes);
                peer.write_all(&bytes).unwrap();
            }
            Step::PeerFinishes if open => {
                model.finished = true;
                peer.shutdown(Shutdown::Write).unwrap();
            }
            Step::ReadAwaiting(_) | Step::PeerSends(_) | Step::PeerFinishes => {}
            Step::Read(most) => {
                let read = wait_for_expected(model.read(most), &stream, most, READ);
                caller.start(read).wait();
            }
            Step::Peek(most) => {
                let peek = wait_for_expected(model.peek(most), &stream, most, TcpStream::peek);
                caller.start(peek).wait();
            }
            Step::Write(bytes) => {
                let sent = bytes.clone();
                let result = caller.start(move || clone.write_all(&sent)).wait();
                assert_eq!(result.map_err(classify_error), model.check_usable());
                if model.check_usable().is_ok() {
                    assert_eq!(read_some(&peer).unwrap(), bytes);
                }
            }
            Step::Deadline(delay) => {
                let set = caller.start(move || clone.set_deadline(delay.and_then(deadline_after)));
                assert_eq!(set.wait().is_err(), model.closed);
                model.expired = delay == Some(Duration::ZERO);
            }
            Step::Close => {
                let result = caller.start(move || clone.close()).wait();
                assert_eq!(result.is_err(), model.closed);
                model.closed = true;
            }
        }
    }
}

fn generate_steps() -> impl Strategy<Value = Vec<(Caller, Step)>> {
    let bytes = || vec(any::<u8>(), 1..100);
    let delays = [None, Some(Duration::ZERO), Some(Duration::from_secs(3600))];
    let step = prop_oneof![
        12 => bytes().prop_map(Step::PeerSends),
        1 => Just(Step::PeerFinishes),
        24 => (1..200usize).prop_map(Step::Read),
        6 => (1..200usize).prop_map(Step::Peek),
        12 => bytes().prop_map(Step::ReadAwaiting),
        6 => bytes().prop_map(Step::Write),
        6 => proptest::sample::select(delays.to_vec()).prop_map(Step::Deadline),
        1 => Just(Step::Close),
    ];
    let caller = prop_oneof![3 => Just(Caller::Task), 1 => Just(Caller::Thread)];
    vec((caller, step), 1..60)
}

/// `PROPTEST_RNG_SEED` chooses other sequences.
#[test]
fn any_sequence_of_operations_matches_the_model() {
    run_with_each_worker_count(|| {
        let mut config = Config::with_cases(100);
        config.failure_persistence = None;
        if config.rng_seed == RngSeed::Random {
            config.rng_seed = RngSeed::Fixed(1);
        }
        let outcome = TestRunner::new(config).run(&generate_steps(), |steps| {
            run_steps(steps);
            Ok(())
        });
        outcome.unwrap();
    });
}
