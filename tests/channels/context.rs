//! How contexts end, and what they carry.

use std::io;

use greenstd::context::{Context, Error};
use greenstd::select;
use greenstd::time::{Duration, Instant};

use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked, spin_until};
use crate::support::{ms, run_with_each_worker_count};
use crate::{HOUR, run_in_task_and_thread, spawn_task_or_thread};

#[test]
fn the_background_never_ends() {
    let ctx = Context::background();
    assert!(ctx.done().is_nil());
    assert_eq!((ctx.err(), ctx.deadline()), (None, None));
}

#[test]
fn a_cancel_goes_down_the_tree_and_neither_up_nor_across() {
    let (root, _) = Context::background().with_cancel();
    let ((left, cancel), (right, _)) = (root.with_cancel(), root.with_cancel());
    let (leaf, _) = left.with_value(1u8).with_timeout(HOUR);
    let detached = leaf.without_cancel();
    cancel.clone().cancel();
    let (late, _) = left.with_cancel();
    for ended in [left, leaf, late] {
        assert_eq!((ended.err(), ended.done().recv()), (Some(Error::Canceled), None));
    }
    assert_eq!([root.err(), right.err(), detached.err()], [None; 3]);
    assert_eq!(detached.value(), Some(&1u8));
}

#[test]
fn a_done_channel_closes_even_if_its_context_was_dropped() {
    run_without_parallelism(|| {
        let (root, cancel) = Context::background().with_cancel();
        let done = root.with_cancel().0.with_timeout(HOUR).0.done();
        let task = spawn_and_wait_until_parked(move || done.recv());
        cancel.cancel();
        assert_eq!(task.join().unwrap(), None);
    });
}

#[test]
fn a_deadline_ends_every_descendant_and_is_never_early() {
    run_in_task_and_thread(|| {
        let deadline = Instant::now() + ms(2);
        let (parent, _) = Context::background().with_deadline(deadline);
        let (child, _) = parent.with_timeout(HOUR);
        assert_eq!(child.deadline(), Some(deadline));
        let other = greenstd::spawn(move || parent.done().recv());
        select! { recv(child.done()) => assert!(Instant::now() >= deadline) }
        assert_eq!(child.err(), Some(Error::DeadlineExceeded));
        assert_eq!(other.join().unwrap(), None);
    });
}

#[test]
fn the_first_cause_stays_even_if_it_was_not_observed() {
    let (parent, cancel) = Context::background().with_cancel();
    let (expired, _) = parent.with_timeout(Duration::ZERO);
    cancel.cancel();
    assert_eq!(expired.err(), Some(Error::DeadlineExceeded));
    assert_eq!(parent.with_timeout(Duration::ZERO).0.err(), Some(Error::Canceled));
}

#[test]
fn a_timeout_too_long_to_represent_is_none() {
    let (ctx, _) = Context::background().with_timeout(Duration::MAX);
    assert_eq!((ctx.deadline(), ctx.err()), (None, None));
}

#[test]
fn the_nearest_value_of_a_type_is_found() {
    let outer = Context::background().with_value(1u8).with_value("name");
    let inner = outer.with_cancel().0.with_value(2u8);
    assert_eq!((outer.value(), inner.value()), (Some(&1u8), Some(&2u8)));
    assert_eq!((inner.value(), inner.value::<u16>()), (Some(&"name"), None));
}

#[test]
fn a_deep_chain_is_cancelled_and_dropped_on_a_small_stack() {
    run_without_parallelism(|| {
        let (root, cancel) = Context::background().with_value("root").with_cancel();
        let chain = || (0..50_000).fold(root.clone(), |ctx, n| ctx.with_value(n).with_cancel().0);
        drop(chain());
        let leaf = chain();
        cancel.cancel();
        assert_eq!((leaf.err(), leaf.value()), (Some(Error::Canceled), Some(&"root")));
    });
}

#[test]
fn a_child_made_during_a_cancel_is_not_missed() {
    run_with_each_worker_count(|| {
        for round in 0..50 {
            let (root, cancel) = Context::background().with_cancel();
            let creator = spawn_task_or_thread(round, move || {
                let children: Vec<_> = (0..200).map(|_| root.with_cancel().0).collect();
                children.iter().all(|child| child.done().recv().is_none())
            });
            greenstd::time::sleep(Duration::from_micros(5 * round as u64));
            cancel.cancel();
            assert!(creator.join().unwrap());
        }
    });
}

/// The first canceller closes the root before its descendants, which releases the second.
#[test]
fn a_second_concurrent_cancel_returns_only_after_every_descendant_has_ended() {
    run_with_each_worker_count(|| {
        for depth in [1, 1, 50, 50] {
            let (root, cancel) = Context::background().with_cancel();
            let create_leaf = |_| (0..depth).fold(root.clone(), |ctx, _| ctx.with_cancel().0);
            let leaves: Vec<_> = (0..5000 / depth).map(create_leaf).collect();
            let first_cancel = cancel.clone();
            let first = std::thread::spawn(move || first_cancel.cancel());
            spin_until(|| root.err().is_some());
            cancel.cancel();
            let has_ended = |leaf: &Context| leaf.done().is_closed();
            assert!(has_ended(&leaves[0]) && leaves.iter().rev().all(has_ended));
            first.join().unwrap();
        }
    });
}

#[test]
fn a_deadline_wakes_every_receiver_and_every_select() {
    run_in_task_and_thread(|| {
        let (ctx, _) = Context::background().with_timeout(ms(5));
        let waiters = [0, 1, 2, 3].map(|index| {
            let ctx = ctx.clone();
            spawn_task_or_thread(index, move || {
                let value = if index < 2 {
                    ctx.done().recv()
                } else {
                    select! { recv(ctx.done()) -> v => v }
                };
                (value, ctx.err())
            })
        });
        let results = waiters.map(|waiter| waiter.join().unwrap());
        assert_eq!(results, [(None, Some(Error::DeadlineExceeded)); 4]);
    });
}

#[test]
fn errors_convert_to_io_errors_and_back() {
    let kinds = [io::ErrorKind::Other, io::ErrorKind::TimedOut];
    for (error, kind) in [Error::Canceled, Error::DeadlineExceeded].into_iter().zip(kinds) {
        let converted = io::Error::from(error);
        assert_eq!((converted.kind(), converted.to_string()), (kind, error.to_string()));
        assert_eq!(converted.downcast().ok(), Some(error));
    }
}

#[test]
fn after_func_runs_once_its_context_ends_unless_it_was_stopped_first() {
    run_with_each_worker_count(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        let (expiring, _) = Context::background().with_timeout(ms(1));
        let calls = greenstd::sync::Chan::new(4);
        let register = |ctx: &Context, name| {
            let calls = calls.clone();
            ctx.after_func(move || calls.send(name))
        };
        let (stopped, kept) = (register(&ctx, "stopped"), register(&ctx, "cancelled"));
        assert_eq!([stopped.stop(), stopped.stop()], [true, false]);

        register(&expiring, "expired");
        assert_eq!(calls.recv(), Some("expired"));
        cancel.cancel();
        assert!(!kept.stop());
        assert_eq!(calls.recv(), Some("cancelled"));
        register(&ctx, "late");
        assert_eq!(calls.recv(), Some("late"));
        assert!(calls.is_empty());
    });
}
