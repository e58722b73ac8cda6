use std::rc::Rc;

use crate::checker::{Data, explore, explore_within, spawn};
use crate::sched::{Claim, Node, WaitQueue, WaitReason, Waiter};
use crate::sys::MonotonicTime;
use crate::sys::primitives::SpinLock;

type Queue = SpinLock<WaitQueue<Data>>;

/// Hands a message to a waiter outside the lock, as a channel does. Returns whether there was one.
fn send(queue: &Queue) -> bool {
    let claim = queue.lock().claim();
    claim.map(|payload| payload.bump()).is_some()
}

/// Waits on both queues while a sender tries each. Returns the arm that won.
fn select(deadline: MonotonicTime) -> Option<usize> {
    let queues = [(); 2].map(|()| Rc::<Queue>::default());
    let waiter = Waiter::new();
    let nodes = [0, 1].map(|arm| Node::new(&waiter, arm, Data::default()));
    for (queue, node) in queues.iter().zip(&nodes) {
        // SAFETY: both nodes are removed below, after the wait.
        unsafe { queue.lock().push(node) };
    }
    let senders = queues.each_ref().map(|queue| spawn(queue, send));

    let winner = waiter.wait(WaitReason::Select, deadline);
    for (queue, node) in queues.iter().zip(&nodes) {
        // SAFETY: this is the queue that the node was pushed to.
        unsafe { queue.lock().remove(node) };
    }
    let received = nodes.map(|node| node.into_payload().get() == 1);
    let sent = senders.map(|sender| sender.join().unwrap());
    assert_eq!(sent, [winner == Some(0), winner == Some(1)]);
    assert_eq!(received, sent);
    winner
}

#[test]
fn of_two_queues_that_race_for_a_waiter_one_wins() {
    assert_eq!(explore(|| select(MonotonicTime::MAX)), [Some(0), Some(1)]);
}

#[test]
fn a_select_that_times_out_takes_one_message_or_none() {
    assert_eq!(explore_within(4, || select(MonotonicTime::SOON)), [None, Some(0), Some(1)]);
}

/// Returns whether a message came.
fn receive(queue: &Queue, deadline: MonotonicTime, once_queued: impl Fn()) -> bool {
    let guard = queue.lock();
    once_queued();
    let result =
        WaitQueue::wait(guard, |queue| queue, Data::default(), WaitReason::Receive, deadline);
    let was_completed = result.is_ok();
    let (Ok(payload) | Err(payload)) = result;
    assert_eq!(payload.get(), u32::from(was_completed));
    was_completed
}

#[test]
fn a_claim_that_races_a_timeout_is_delivered_or_refused() {
    let results = explore(|| {
        let queue = Rc::<Queue>::default();
        let sender = spawn(&queue, send);
        let received = receive(&queue, MonotonicTime::SOON, || ());
        let sent = sender.join().unwrap();
        assert!(queue.lock().is_empty());
        (sent, received)
    });
    assert_eq!(results, [(false, false), (true, true)]);
}

#[test]
fn claiming_all_skips_a_waiter_that_aborts() {
    let results = explore_within(3, || {
        let queue = Rc::<Queue>::default();
        let timed_waiter = spawn(&queue, |queue| receive(queue, MonotonicTime::SOON, || ()));
        let completed = receive(&queue, MonotonicTime::MAX, || {
            spawn(&queue, |queue| {
                let claims = queue.lock().claim_all();
                claims.for_each(|payload| payload.bump());
            });
        });
        (completed, timed_waiter.join().unwrap())
    });
    assert_eq!(results, [(true, false), (true, true)]);
}

/// The protocol of a timer channel: a reset wakes the head without claiming it, and the head then
/// claims itself. A lost wake would deadlock.
#[test]
fn a_head_that_is_woken_unclaimed_observes_the_new_state() {
    let results = explore(|| {
        let timer = Rc::new(SpinLock::new((false, WaitQueue::<Data>::new())));
        spawn(&timer, |timer| {
            let mut state = timer.lock();
            state.0 = true;
            let waker = state.1.get_head_waker();
            drop(state);
            waker.into_iter().for_each(|waker| waker.wake());
        });
        let waiter = Waiter::new();
        let node = Node::new(&waiter, 0, Data::default());
        let mut state = timer.lock();
        // SAFETY: the wait below returns only once the node is completed.
        unsafe { state.1.push(&node) };
        let deadline = if state.0 { MonotonicTime::SOON } else { MonotonicTime::MAX };
        drop(state);
        waiter.wait_with(WaitReason::Receive, deadline, |_| {
            let mut state = timer.lock();
            let claim = if state.0 { state.1.claim() } else { None };
            drop(state);
            claim.into_iter().for_each(Claim::complete);
            MonotonicTime::MAX
        })
    });
    assert_eq!(results, [Some(0)]);
}
