//! Cases on `Context`.

use std::time::Duration;

use greenstd::context::{Cancel, Context, Error};
use kit::work::shuffle;

use crate::Case;
use crate::timers::time_delays;
use crate::timing::{
    IndexSum, LONG_TIMEOUT, create_wait_group, time_call, time_callers, time_waiters,
};

pub const CASES: &[Case] = &[
    ("context-children", time_children),
    ("context-cancel-each", time_cancel_each),
    ("context-depth", time_depth),
    ("context-waiters", time_done_waiters),
    ("context-timeouts", |count| time_delays(count, wait_for_timeout)),
    ("context-after-func-fire", time_after_func_fire),
    ("context-after-func-stop", time_after_func_stop),
    ("context-values", time_values),
    ("context-cancellers", time_cancellers),
];

fn create_root() -> (Context, Cancel) {
    Context::background().with_cancel()
}

pub fn check_cancelled(context: &Context) {
    assert_eq!(context.err(), Some(Error::Canceled));
}

fn time_children(count: usize) -> Duration {
    time_call(|| {
        let (parent, cancel) = create_root();
        let children: Vec<_> = (0..count).map(|_| parent.with_cancel().0).collect();
        cancel.cancel();
        children.iter().for_each(check_cancelled);
    })
}

/// Children with timeouts are cancelled one by one, in random order.
fn time_cancel_each(count: usize) -> Duration {
    time_call(|| {
        let (parent, _) = create_root();
        let children = shuffle((0..count).map(|_| parent.with_timeout(LONG_TIMEOUT)).collect());
        for (child, cancel) in children {
            cancel.cancel();
            check_cancelled(&child);
        }
    })
}

/// Each context is the child of the previous one.
fn time_depth(count: usize) -> Duration {
    time_call(|| {
        let (mut leaf, cancel) = create_root();
        for _ in 0..count {
            leaf = leaf.with_cancel().0;
            assert_eq!((leaf.err(), leaf.deadline()), (None, None));
        }
        cancel.cancel();
        check_cancelled(&leaf);
    })
}

fn time_done_waiters(count: usize) -> Duration {
    let (context, cancel) = create_root();
    let wait = move |_| {
        context.done().recv();
        check_cancelled(&context);
    };
    time_waiters(count, wait, || cancel.cancel())
}

fn wait_for_timeout(timeout: Duration) {
    let (context, _) = Context::background().with_timeout(timeout);
    context.done().recv();
    assert_eq!(context.err(), Some(Error::DeadlineExceeded));
}

fn time_after_func_fire(count: usize) -> Duration {
    let (finished, sum) = (create_wait_group(count), IndexSum::create());
    time_call(|| {
        let (context, cancel) = create_root();
        for index in 0..count {
            context.after_func(move || {
                sum.add(index);
                finished.done();
            });
        }
        cancel.cancel();
        finished.wait();
        sum.check(count);
    })
}

/// The registrations are stopped in random order.
fn time_after_func_stop(count: usize) -> Duration {
    time_call(|| {
        let (context, _cancel) = create_root();
        let register = |index| context.after_func::<()>(move || panic!("function {index} ran"));
        let registrations = shuffle((0..count).map(register).collect());
        registrations.into_iter().for_each(|registration| assert!(registration.stop()));
    })
}

/// A chain of values. As in Go, a lookup is linear in the value's depth, so the oldest is read once.
fn time_values(count: usize) -> Duration {
    time_call(|| {
        let mut context = Context::background().with_value("oldest");
        for index in 0..count {
            context = context.with_value(index);
            assert_eq!(context.value(), Some(&index));
        }
        assert_eq!(context.value(), Some(&"oldest"));
    })
}

/// Each task has a child of one context, and cancels that context.
fn time_cancellers(count: usize) -> Duration {
    let (parent, cancel) = create_root();
    let children: Vec<_> = (0..count).map(|_| parent.with_cancel().0).collect();
    time_callers(count, move |index| {
        cancel.cancel();
        check_cancelled(&children[index]);
    })
}
