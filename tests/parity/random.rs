//! Runs random programs of socket calls on std and on greenstd, and compares every result.
//!
//! The seed is fixed. `PROPTEST_RNG_SEED` chooses another, and `PROPTEST_CASES` a longer run.

use std::net::Shutdown;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::run_isolated_in_task_and_thread;
use crate::{on_greenstd, on_std};

#[derive(Clone, Copy, Debug)]
pub enum Family {
    Tcp,
    Udp,
    UnixStream,
    UnixDatagram,
}

/// A call on one end of a connected pair. The numbers are the lengths of buffers.
#[derive(Clone, Debug)]
pub enum Call {
    Send(usize),
    SendVectored(Vec<usize>),
    Receive(usize),
    ReceiveVectored(Vec<usize>),
    Peek(usize),
    Shutdown(Shutdown),
    SetNonblocking(bool),
    TakeError,
    HasPeer,
    /// Continues with a clone, and drops the original.
    Clone,
    /// Continues with the socket that its descriptor converts back to.
    Convert,
    Drop,
}

/// Which end makes the call, and the call.
pub type Step = (usize, Call);

/// The most steps in a program. With the lengths below, no send can fill a socket: how much fits
/// varies from one connection to the next.
const MAX_STEP_COUNT: usize = 40;

fn make_step_strategy() -> impl Strategy<Value = Step> {
    let len = || prop_oneof![Just(0), 1..4usize, 1..200usize];
    let how = proptest::sample::select(&[Shutdown::Read, Shutdown::Write, Shutdown::Both][..]);
    let call = prop_oneof![
        12 => len().prop_map(Call::Send),
        4 => vec(len(), 0..4).prop_map(Call::SendVectored),
        12 => len().prop_map(Call::Receive),
        4 => vec(len(), 0..4).prop_map(Call::ReceiveVectored),
        4 => len().prop_map(Call::Peek),
        2 => how.prop_map(Call::Shutdown),
        5 => any::<bool>().prop_map(Call::SetNonblocking),
        1 => Just(Call::TakeError),
        1 => Just(Call::HasPeer),
        2 => Just(Call::Clone),
        1 => Just(Call::Convert),
        1 => Just(Call::Drop),
    ];
    (0..2usize, call)
}

fn compare_with_std(family: Family) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = 64;
    }
    let outcome =
        TestRunner::new(config).run(&vec(make_step_strategy(), 1..=MAX_STEP_COUNT), |program| {
            let expected = on_std::interpreter::run_program(family, &program);
            prop_assert_eq!(on_greenstd::interpreter::run_program(family, &program), expected);
            Ok(())
        });
    outcome.unwrap_or_else(|difference| panic!("greenstd (left) differs from std: {difference}"));
}

#[test]
fn tcp_streams_agree() {
    run_isolated_in_task_and_thread(|| compare_with_std(Family::Tcp));
}

#[test]
fn udp_sockets_agree() {
    run_isolated_in_task_and_thread(|| compare_with_std(Family::Udp));
}

#[test]
fn unix_streams_agree() {
    run_isolated_in_task_and_thread(|| compare_with_std(Family::UnixStream));
}

#[test]
fn unix_datagrams_agree() {
    run_isolated_in_task_and_thread(|| compare_with_std(Family::UnixDatagram));
}
