use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::task::{Poll, Waker};

use greenstd::{block_on, thread};

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{ms, run_with_each_worker_count};

/// Is pending once, and gives its waker to `wake`. A second poll before that wake is a fault.
async fn wait_for_wake(wake: impl FnOnce(Box<dyn FnOnce() + Send>)) {
    let (mut wake, was_woken) = (Some(wake), Arc::new(OnceLock::new()));
    poll_fn(|context| {
        let Some(wake) = wake.take() else {
            assert!(was_woken.get().is_some(), "polled again without a wake");
            return Poll::Ready(());
        };
        let (waker, was_woken) = (context.waker().clone(), Arc::clone(&was_woken));
        wake(Box::new(move || {
            was_woken.set(()).unwrap();
            waker.wake();
        }));
        Poll::Pending
    })
    .await;
}

#[test]
fn a_future_is_polled_again_when_a_task_or_a_thread_wakes_it() {
    run_with_each_worker_count(|| {
        run_concurrently(4, 2, |_| {
            block_on(async {
                for _ in 0..20 {
                    wait_for_wake(|wake| drop(greenstd::spawn(wake))).await;
                    wait_for_wake(|wake| drop(std::thread::spawn(wake))).await;
                    wait_for_wake(|wake| wake()).await;
                }
            });
        });
    });
}

#[test]
fn a_future_that_wakes_itself_starves_no_task() {
    run_without_parallelism(|| {
        let sleeper = spawn_and_wait_until_parked(|| thread::sleep(ms(2)));
        let has_slept = Arc::new(OnceLock::new());
        let flag = Arc::clone(&has_slept);
        spawn_and_wait_until_parked(move || flag.set(sleeper.join().is_ok()));
        block_on(async {
            while has_slept.get().is_none() {
                wait_for_wake(|wake| wake()).await;
            }
        });
    });
}

#[test]
fn a_wake_that_comes_during_a_nested_wait_is_kept_for_the_outer_future() {
    run_with_each_worker_count(|| {
        run_concurrently(1, 1, |_| {
            block_on(wait_for_wake(|wake_outer| {
                block_on(wait_for_wake(|wake_inner| {
                    greenstd::spawn(|| {
                        wake_outer();
                        thread::sleep(ms(1));
                        wake_inner();
                    });
                }));
                thread::sleep(ms(1));
            }));
        });
    });
}

#[test]
fn a_waker_that_outlives_its_call_disturbs_no_later_one() {
    run_without_parallelism(|| {
        let stale: Waker = block_on(poll_fn(|context| Poll::Ready(context.waker().clone())));
        block_on(wait_for_wake(|wake| {
            spawn_and_wait_until_parked(move || {
                thread::sleep(ms(1));
                stale.wake();
                thread::sleep(ms(1));
                wake();
            });
        }));
    });
}
