//! Reuse of TCBs, by `greenstd::spawn` and by `with_pooled_thread_locals`.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::{thread, with_pooled_thread_locals};

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Child, ms, wait_for_count};

thread_local!(static VALUE: Cell<usize> = const { Cell::new(0) });

#[test]
fn a_reused_tcb_keeps_its_values_until_the_pool_is_trimmed() {
    const CALL_COUNT: usize = 1000;
    static INITIALIZER_COUNT: AtomicUsize = AtomicUsize::new(0);
    static DESTRUCTOR_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static GUARD: OnDrop<fn()> = {
            INITIALIZER_COUNT.fetch_add(1, SeqCst);
            OnDrop(|| _ = DESTRUCTOR_COUNT.fetch_add(1, SeqCst))
        };
    }
    run_in_isolated_mode(|| {
        for _ in 0..CALL_COUNT {
            run_in_task(|| GUARD.with(|_| with_pooled_thread_locals(|| GUARD.with(|_| ()))));
        }
        let initializer_count = INITIALIZER_COUNT.load(SeqCst);
        assert!((2..CALL_COUNT / 2).contains(&initializer_count), "{initializer_count}");
        wait_for_count(initializer_count, &DESTRUCTOR_COUNT);
    });
}

#[test]
fn a_pooled_call_has_its_own_thread_locals_across_parks() {
    run_in_isolated_mode(|| {
        let addresses = run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            VALUE.set(1 + index);
            let pooled_address = with_pooled_thread_locals(|| {
                assert_eq!(VALUE.replace(1000 + index), 0);
                barrier.wait();
                thread::sleep(ms(1));
                thread::yield_now();
                greenstd::blocking(|| ());
                run_in_task(|| VALUE.set(usize::MAX));
                assert_eq!(VALUE.get(), 1000 + index);
                get_tls_address()
            });
            barrier.wait();
            assert_eq!(VALUE.get(), 1 + index);
            [get_tls_address(), pooled_address]
        });
        assert_eq!(count_distinct(addresses.concat()), 2 * TASK_COUNT);
    });
}

#[test]
fn nested_pooled_calls_each_have_their_own_thread_locals() {
    fn nest_calls(depth: usize, id: usize, barrier: &greenstd::sync::Barrier) {
        VALUE.set(id + depth);
        barrier.wait();
        if depth > 0 {
            with_pooled_thread_locals(|| nest_calls(depth - 1, id, barrier));
        }
        barrier.wait();
        assert_eq!(VALUE.get(), id + depth);
    }
    run_in_isolated_mode(|| {
        // The depth exceeds the number of TCBs that a worker caches.
        run_concurrent_tasks(10, |index, barrier| nest_calls(40, 100 * index, barrier));
    });
}

#[test]
#[cfg(panic = "unwind")]
fn the_panic_of_a_pooled_call_resumes_under_the_callers_thread_locals() {
    run_in_isolated_mode(|| {
        run_concurrent_tasks(10, |index, barrier| {
            VALUE.set(1 + index);
            let (mut inner_state, mut outer_state) = (None, None);
            let park_and_get_state = || {
                barrier.wait();
                Some((VALUE.get(), thread::panicking()))
            };
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                let _guard = OnDrop(|| outer_state = park_and_get_state());
                with_pooled_thread_locals(|| {
                    VALUE.set(1000 + index);
                    let _guard = OnDrop(|| inner_state = park_and_get_state());
                    std::panic::panic_any(index)
                })
            }));
            assert_eq!(result.unwrap_err().downcast_ref(), Some(&index));
            assert_eq!(inner_state, Some((1000 + index, true)));
            assert_eq!(outer_state, Some((1 + index, true)));
            assert!(!thread::panicking() && !with_pooled_thread_locals(thread::panicking));
        });
    });
}

#[test]
fn a_pooled_call_has_the_callers_identity_and_its_own_task_locals() {
    greenstd::task_local!(static REQUEST_ID: Cell<usize> = Cell::new(0));
    run_in_isolated_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            REQUEST_ID.set(1 + index);
            let id = with_pooled_thread_locals(|| {
                assert_eq!(REQUEST_ID.replace(1000 + index), 0);
                barrier.wait();
                assert_eq!(REQUEST_ID.get(), 1000 + index);
                thread::current().id()
            });
            assert_eq!((REQUEST_ID.get(), thread::current().id()), (1 + index, id));
            assert_eq!(with_pooled_thread_locals(|| REQUEST_ID.get()), 0);
        });
    });
}

#[test]
fn ten_thousand_live_tasks_share_a_few_pooled_tcbs() {
    run_in_isolated_mode(|| {
        let ids = run_concurrent_tasks(10_000, |_, barrier| {
            barrier.wait();
            with_pooled_thread_locals(|| std::thread::current().id())
        });
        // Each OS thread that runs tasks caches a few, and handoffs add threads on a loaded machine.
        let tcb_count = count_distinct(ids);
        assert!(tcb_count < 1000, "{tcb_count} TCBs were lent");
    });
}

#[test]
fn a_pooled_call_uses_the_callers_thread_locals_if_the_caller_is_an_os_thread() {
    let assert_same_tls =
        || assert_eq!(with_pooled_thread_locals(get_tls_address), get_tls_address());
    Child::new().env(TASK_MODE_VARIABLE, "os_thread").run(|| run_in_task(assert_same_tls));
    make_isolated_mode_child().run(|| {
        // The runtime has not started yet.
        assert_same_tls();
        assert_isolated_mode();
        assert_same_tls();
        thread::Builder::new().dedicated_thread().spawn(assert_same_tls).unwrap().join().unwrap();
    });
}
