use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use super::lib::sync::Arc;
use super::lib::sync::mpsc::{IntoIter, Iter, Receiver, Sender, SyncSender, TryIter};
use super::lib::sync::mpsc::{RecvError, RecvTimeoutError, SendError, TryRecvError, TrySendError};
use super::lib::sync::mpsc::{channel, sync_channel};
use super::lib::thread;
use super::{assert_waits, run_test, sleep_to_let_others_block, wait_until};
use crate::support::ms;

#[test]
fn the_types_have_their_traits() {
    type T = Cell<u8>;
    assert_implements!(Sender<T>, SyncSender<T>: Clone + Debug + Send + Sync);
    assert_implements!(Sender<T>, SyncSender<T>, Receiver<T>: Send + Unpin + UnwindSafe + RefUnwindSafe);
    assert_implements!(Iter<'_, T>, TryIter<'_, T>, IntoIter<T>: Debug + Iterator<Item = T>);
    assert_implements!(Receiver<T>, &Receiver<T>: Debug + IntoIterator<Item = T>);
    assert_not_implements!(Sender<Rc<u8>>: Send);
    assert_not_implements!(SyncSender<Rc<u8>>: Sync);
    assert_not_implements!(Receiver<Rc<u8>>: Send);
}

#[test]
fn messages_outlive_their_senders() {
    run_test(|| {
        let (sender, receiver) = channel();
        let clone = sender.clone();
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        (0..100_000).for_each(|n| sender.send(n).unwrap());
        drop(sender);
        assert!(receiver.try_iter().eq(0..100_000));
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
        (1..=3).for_each(|n| clone.send(n).unwrap());
        drop(clone);
        assert_eq!((receiver.recv(), receiver.try_recv()), (Ok(1), Ok(2)));
        assert_eq!(receiver.recv_timeout(ms(0)), Ok(3));
        assert_eq!(receiver.recv(), Err(RecvError));
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Disconnected));
        assert_eq!(receiver.recv_timeout(ms(0)), Err(RecvTimeoutError::Disconnected));
    });
}

#[test]
fn each_producers_messages_arrive_in_order() {
    run_test(|| {
        for bound in [0, 1, 7, 100_000] {
            let (sender, receiver) = sync_channel(bound);
            for producer in 0..4 {
                let sender = sender.clone();
                thread::spawn(move || (0..100).for_each(|n| sender.send((producer, n)).unwrap()));
            }
            drop(sender);
            let mut next = [0; 4];
            for (producer, n) in receiver {
                assert_eq!(n, next[producer]);
                next[producer] += 1;
            }
            assert_eq!(next, [100; 4]);
        }
    });
}

#[test]
fn a_timed_receive_ends_by_timeout_message_or_disconnection() {
    run_test(|| {
        let (sender, receiver) = channel();
        assert_eq!(receiver.recv_timeout(ms(0)), Err(RecvTimeoutError::Timeout));
        assert_eq!(assert_waits(|| receiver.recv_timeout(ms(30))), Err(RecvTimeoutError::Timeout));
        thread::spawn(move || {
            sleep_to_let_others_block();
            sender.send(()).unwrap();
            sleep_to_let_others_block();
        });
        assert_eq!(receiver.recv_timeout(Duration::MAX), Ok(()));
        assert_eq!(receiver.recv_timeout(Duration::MAX), Err(RecvTimeoutError::Disconnected));
    });
}

#[test]
fn a_full_channel_blocks_its_sender() {
    run_test(|| {
        let (sender, receiver) = sync_channel(2);
        assert_eq!((sender.try_send(1), sender.send(2)), (Ok(()), Ok(())));
        assert_eq!(sender.try_send(3), Err(TrySendError::Full(3)));
        let blocked_sender = thread::spawn(move || sender.send(4));
        sleep_to_let_others_block();
        assert!(!blocked_sender.is_finished());
        assert_eq!(receiver.recv(), Ok(1));
        blocked_sender.join().unwrap().unwrap();
        assert!(receiver.iter().eq([2, 4]));
    });
}

#[test]
fn a_rendezvous_needs_both_sides() {
    run_test(|| {
        let (sender, receiver) = sync_channel(0);
        assert_eq!(sender.try_send(1), Err(TrySendError::Full(1)));
        let other = thread::spawn(move || {
            wait_until(|| sender.try_send(2).is_ok());
            sender.send(3).unwrap();
        });
        assert_eq!(receiver.recv(), Ok(2));
        sleep_to_let_others_block();
        assert!(!other.is_finished());
        wait_until(|| receiver.try_recv() == Ok(3));
    });
}

#[test]
fn without_a_receiver_a_send_returns_its_message() {
    run_test(|| {
        let (unbounded, _) = channel();
        assert_eq!(unbounded.send(0), Err(SendError(0)));
        for bound in [0, 1] {
            let (sender, receiver) = sync_channel(bound);
            (0..bound).for_each(|n| sender.send(n).unwrap());
            thread::scope(|scope| {
                let blocked_sender = scope.spawn(|| sender.send(7));
                sleep_to_let_others_block();
                drop(receiver);
                assert_eq!(blocked_sender.join().unwrap(), Err(SendError(7)));
            });
            assert_eq!(sender.try_send(8), Err(TrySendError::Disconnected(8)));
        }
    });
}

#[test]
fn dropping_the_receiver_drops_the_queue() {
    run_test(|| {
        let counted = Arc::new(());
        let ((unbounded, first), (bounded, second)) = (channel(), sync_channel(1));
        unbounded.send(Arc::clone(&counted)).unwrap();
        bounded.send(Arc::clone(&counted)).unwrap();
        drop((first, second));
        assert_eq!(Arc::strong_count(&counted), 1);
    });
}

#[test]
fn a_queued_message_may_hold_its_own_channels_sender() {
    struct Request(#[expect(dead_code)] Sender<Request>, #[expect(dead_code)] Sender<()>);

    run_test(|| {
        let ((sender, receiver), (reply, replies)) = (channel(), channel());
        assert!(sender.send(Request(sender.clone(), reply)).is_ok());
        drop((sender, receiver));
        assert_eq!(replies.recv(), Err(RecvError));
    });
}

#[test]
fn debug_output_hides_the_contents() {
    run_test(|| {
        let ((sender, receiver), (bounded, _)) = (channel::<u8>(), sync_channel::<u8>(1));
        assert_eq!(format!("{sender:?} {bounded:?}"), "Sender { .. } SyncSender { .. }");
        assert_eq!(format!("{:?}", receiver.iter()), "Iter { rx: Receiver { .. } }");
        assert_eq!(format!("{:?}", receiver.try_iter()), "TryIter { rx: Receiver { .. } }");
        assert_eq!(format!("{:?}", receiver.into_iter()), "IntoIter { rx: Receiver { .. } }");
    });
}
