//! What the ends of an `mpsc` channel do to each other.

use std::sync::Arc;

use greenstd::select;
use greenstd::sync::mpsc::{self, RecvError, SendError};

use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::{run_in_task_and_thread, spawn_task_or_thread};

#[test]
fn dropping_the_last_sender_wakes_the_receiver() {
    run_without_parallelism(|| {
        let (first, receiver) = mpsc::channel();
        let second = first.clone();
        let task = spawn_and_wait_until_parked(move || [receiver.recv(), receiver.recv()]);
        drop(first);
        second.send(1).unwrap();
        drop(second);
        assert_eq!(task.join().unwrap(), [Ok(1), Err(RecvError)]);
    });
}

#[test]
fn dropping_the_receiver_drops_the_queue_and_fails_parked_senders() {
    run_without_parallelism(|| {
        let (sender, receiver) = mpsc::sync_channel(1);
        let queued = Arc::new(1);
        sender.send(queued.clone()).unwrap();
        let task = spawn_and_wait_until_parked(move || sender.send(Arc::new(2)));
        drop(receiver);
        assert_eq!(Arc::strong_count(&queued), 1);
        assert_eq!(task.join().unwrap(), Err(SendError(Arc::new(2))));
    });
}

#[test]
fn a_queued_value_may_use_its_own_channel_as_it_is_dropped() {
    struct SendsOnDrop(Option<mpsc::Sender<SendsOnDrop>>);
    impl Drop for SendsOnDrop {
        fn drop(&mut self) {
            self.0.iter().for_each(|sender| assert!(sender.send(SendsOnDrop(None)).is_err()));
        }
    }
    run_in_task_and_thread(|| {
        let (sender, receiver) = mpsc::channel();
        sender.send(SendsOnDrop(Some(sender.clone()))).unwrap();
        drop((sender, receiver));
    });
}

#[test]
fn each_senders_values_arrive_in_order_from_tasks_and_threads() {
    run_in_task_and_thread(|| {
        for bound in [0, 3, usize::MAX] {
            let (sender, receiver) = mpsc::sync_channel(bound);
            for (sender_index, sender) in vec![sender; 4].into_iter().enumerate() {
                spawn_task_or_thread(sender_index, move || {
                    (0..200).for_each(|n| sender.send((sender_index, n)).unwrap())
                });
            }
            let mut next = [0; 4];
            for (sender_index, n) in receiver {
                assert_eq!(n, next[sender_index]);
                next[sender_index] += 1;
            }
            assert_eq!(next, [200; 4]);
        }
    });
}

#[test]
fn both_ends_work_in_a_select() {
    let (sender, receiver) = mpsc::sync_channel(1);
    select! { send(sender, 1) => {} }
    drop(sender);
    assert_eq!([(); 2].map(|()| select! { recv(receiver) -> got => got }), [Some(1), None]);

    let (sender, _) = mpsc::channel();
    assert_eq!(select! { send(sender, 2) -> result => result }, Err(SendError(2)));
}

#[test]
fn a_select_can_send_through_the_last_sender() {
    run_in_task_and_thread(|| {
        let (sender, receiver) = mpsc::channel();
        let mut replies = vec![sender];
        select! { send(replies.pop(), 7) -> sent => assert_eq!(sent, Ok(())) }
        assert_eq!([receiver.recv(), receiver.recv()], [Ok(7), Err(RecvError)]);
    });
}
