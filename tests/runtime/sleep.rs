//! Timers.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use greenstd::{spawn, thread};

use crate::support::tasks::*;
use crate::support::{
    assert_submillisecond_resolution, ms, read_cpu_time, run_with_each_worker_count, skip_in_mode,
};

#[test]
fn no_sleep_among_thousands_ends_early_or_is_lost() {
    run_with_each_worker_count(|| {
        let sleeper = |n: u64| {
            spawn(move || {
                for round in 0..3 {
                    let time = Duration::from_micros((n * 7919 + round * 104_729) % 20_000);
                    let start = Instant::now();
                    thread::sleep(time);
                    assert!(start.elapsed() >= time);
                }
            })
        };
        let tasks: Vec<_> = (0..3000).map(sleeper).collect();
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn a_sleep_below_a_millisecond_is_kept() {
    run_in_task_and_thread(|| {
        assert_submillisecond_resolution(Duration::from_micros(50), thread::sleep)
    });
}

#[test]
fn sleepers_that_are_all_overdue_wake_in_the_order_of_their_deadlines() {
    skip_in_mode!(OsThread, "the kernel decides the order");
    run_without_parallelism(|| {
        let (woke, order) = mpsc::channel();
        // A deadline lies between the clock readings on either side of the call that sets it.
        let bounds = [30, 10, 50, 20, 40].map(|millis| {
            let (woke, earliest) = (woke.clone(), Instant::now() + ms(millis));
            let task = spawn_and_wait_until_parked(move || {
                thread::sleep(ms(millis));
                woke.send(earliest).unwrap();
            });
            (earliest, Instant::now() + ms(millis), task)
        });
        std::thread::sleep(ms(60));
        let bounds = bounds.map(|(earliest, latest, task)| {
            task.join().unwrap();
            (earliest, latest)
        });

        let order: Vec<_> = order.try_iter().collect();
        assert_eq!(order.len(), bounds.len());
        for pair in order.windows(2) {
            let (_, latest) = bounds.iter().find(|bound| bound.0 == pair[1]).unwrap();
            assert!(pair[0] <= *latest);
        }
    });
}

#[test]
fn a_short_sleep_is_not_held_up_by_an_endless_one() {
    run_isolated_in_task(|| {
        let times = [Duration::MAX, Duration::from_nanos(u64::MAX), ms(1 << 32)];
        let sleepers = times.map(|time| spawn_and_wait_until_parked(move || thread::sleep(time)));
        thread::sleep(Duration::ZERO);
        thread::sleep(ms(20));
        assert!(sleepers.iter().all(|sleeper| !sleeper.is_finished()));
    });
}

#[test]
fn sleeping_uses_no_processor_time() {
    run_in_task_and_thread(|| {
        let before = read_cpu_time();
        thread::sleep(ms(300));
        let used = read_cpu_time() - before;
        assert!(used < ms(60), "{used:?}");
    });
}
