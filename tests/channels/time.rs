//! Timers and tickers.

use std::collections::HashSet;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError};

use greenstd::select;
use greenstd::sync::{Chan, mpsc};
use greenstd::time::{self, Duration, Instant, Ticker, Timer};

use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{
    TEST_TIMEOUT, catch_panic_message, ms, run_with_each_worker_count, skip_in_mode,
};
use crate::{HOUR, run_in_task_and_thread, spawn_task_or_thread};

#[test]
fn after_delivers_once_and_never_early() {
    run_in_task_and_thread(|| {
        for delay in [0, 50, 500].map(Duration::from_micros) {
            let (start, timer) = (Instant::now(), time::after(delay));
            let due = timer.recv().unwrap();
            assert!(start + delay <= due && due <= Instant::now());
            assert_eq!(timer.try_recv(), Err(TryRecvError::Empty));
        }
    });
}

/// Load can only make a wait longer, so the best of many shows the timer's own resolution.
#[test]
fn a_short_timeout_is_not_rounded_up_to_a_millisecond() {
    run_in_task_and_thread(|| {
        let (idle, start) = (Chan::<()>::new(0), Instant::now());
        let wait = || {
            let start = Instant::now();
            idle.recv_timeout(Duration::from_micros(200)).unwrap_err();
            select! { recv(time::after(Duration::from_micros(50))) => start.elapsed() }
        };
        while wait() >= ms(1) {
            assert!(start.elapsed() < TEST_TIMEOUT, "no wait took less than a millisecond");
        }
    });
}

#[test]
fn the_earliest_of_several_timers_ends_a_select() {
    run_in_task_and_thread(|| {
        select! {
            recv(time::after(HOUR)) => panic!("an hour early"),
            recv(time::after(ms(1))) => {}
            recv(time::after(Duration::MAX)) => panic!("`Duration::MAX` has passed"),
        }
    });
}

#[test]
fn a_timer_that_expired_unread_leaves_no_stale_tick() {
    let timer = Timer::new(Duration::ZERO);
    assert!(timer.reset(HOUR));
    assert_eq!(timer.chan().try_recv(), Err(TryRecvError::Empty));
    timer.reset(Duration::ZERO);
    assert!(timer.stop());
    assert_eq!(timer.chan().try_recv(), Err(TryRecvError::Empty));
}

#[test]
fn stop_and_reset_tell_whether_the_timer_was_pending() {
    let timer = Timer::new(Duration::MAX);
    assert_eq!([timer.stop(), timer.stop(), timer.reset(Duration::ZERO)], [true, false, false]);
    timer.recv();
    assert!(!timer.stop());
}

#[test]
fn a_reset_wakes_a_parked_receiver() {
    run_without_parallelism(|| {
        let timer = Timer::new(HOUR);
        let waits: [fn(Timer) -> Instant; 2] =
            [|timer| timer.recv(), |timer| select! { recv(timer) -> due => due.unwrap() }];
        for wait in waits {
            let waiter = timer.clone();
            let (task, start) = (spawn_and_wait_until_parked(move || wait(waiter)), Instant::now());
            timer.reset(ms(1));
            assert!(task.join().unwrap() >= start + ms(1));
        }
    });
}

#[test]
fn a_timer_that_is_postponed_as_it_expires_does_not_fire() {
    skip_in_mode!(OsThread, "the kernel decides when a woken thread runs");
    run_without_parallelism(|| {
        let timer = Timer::new(HOUR);
        let chan = timer.chan();
        let task = spawn_and_wait_until_parked(move || chan.recv_timeout(ms(20)));
        timer.reset(Duration::ZERO);
        timer.reset(HOUR);
        assert_eq!(task.join().unwrap(), Err(RecvTimeoutError::Timeout));
    });
}

#[test]
fn each_tick_goes_to_one_receiver_and_does_not_drift() {
    run_in_task_and_thread(|| {
        let ticker = Ticker::new(ms(1));
        let tasks = [(); 4].map(|()| ticker.clone()).map(|t| greenstd::spawn(move || t.recv()));
        let mut ticks = tasks.map(|task| task.join().unwrap());
        ticks.sort_unstable();
        for pair in ticks.windows(2) {
            let gap = (pair[1] - pair[0]).as_nanos();
            assert!(gap > 0 && gap % ms(1).as_nanos() == 0, "{gap} ns between ticks");
        }
    });
}

/// Even indexes receive directly, and odd ones in a select.
fn recv_tick(ticker: &Ticker, index: usize) -> Instant {
    if index.is_multiple_of(2) {
        ticker.recv()
    } else {
        select! { recv(ticker) -> t => t.unwrap() }
    }
}

#[test]
fn ticks_go_to_waiters_in_arrival_order_and_ahead_of_a_new_receiver() {
    run_without_parallelism(|| {
        let ticker = Ticker::new(HOUR);
        let tasks = [0, 1, 2, 3, 4, 5].map(|index| {
            let ticker = ticker.clone();
            spawn_and_wait_until_parked(move || recv_tick(&ticker, index))
        });
        ticker.reset(Duration::from_nanos(1));
        let last_tick = ticker.recv();
        let mut ticks = tasks.map(|task| task.join().unwrap()).to_vec();
        ticks.push(last_tick);
        assert!(ticks.is_sorted_by(|a, b| a < b), "{ticks:?}");
    });
}

/// Waking every waiter for each tick would take 50 million wakes.
#[test]
fn ten_thousand_waiters_on_one_ticker_each_get_a_tick() {
    skip_in_mode!(OsThread, "it would take 10,000 threads");
    run_without_parallelism(|| {
        let ticker = Ticker::new(HOUR);
        let spawn_waiter = |index| {
            let ticker = ticker.clone();
            greenstd::spawn(move || recv_tick(&ticker, index))
        };
        let tasks: Vec<_> = (0..10_000).map(spawn_waiter).collect();
        greenstd::thread::yield_now();
        ticker.reset(Duration::from_micros(10));
        let ticks: HashSet<_> = tasks.into_iter().map(|task| task.join().unwrap()).collect();
        assert_eq!(ticks.len(), 10_000);
    });
}

/// The first waiter leaves for another channel, and the second must then park with the expiry.
#[test]
fn the_next_waiter_gets_the_tick_after_the_first_has_left() {
    run_without_parallelism(|| {
        for index in 0..2 {
            let (ticker, interrupt) = (Ticker::new(HOUR), Chan::<()>::new(0));
            let (first_ticker, second_ticker) = (ticker.clone(), ticker.clone());
            let incoming = interrupt.clone();
            let first = spawn_and_wait_until_parked(
                move || select! { recv(first_ticker) => false, recv(incoming) => true },
            );
            let second = spawn_and_wait_until_parked(move || recv_tick(&second_ticker, index));
            interrupt.close();
            let start = Instant::now();
            ticker.reset(ms(2));
            assert!(first.join().unwrap());
            assert!(second.join().unwrap() >= start + ms(2));
        }
    });
}

#[test]
fn receivers_that_time_out_duplicate_no_tick_and_block_no_other_waiter() {
    run_with_each_worker_count(|| {
        let ticker = Ticker::new(Duration::from_micros(50));
        let receivers = [0, 1, 2, 3, 4, 5].map(|index| {
            let ticker = ticker.clone();
            spawn_task_or_thread(index, move || -> Vec<_> {
                let receive = |round: u64| match index {
                    0..3 => ticker.chan().recv_timeout(Duration::from_micros(round % 80)).ok(),
                    _ => Some(recv_tick(&ticker, index)),
                };
                (0..).filter_map(receive).take(30).collect()
            })
        });
        let ticks: HashSet<_> = receivers.into_iter().flat_map(|r| r.join().unwrap()).collect();
        assert_eq!(ticks.len(), 6 * 30);
    });
}

#[test]
fn a_ticker_drops_the_ticks_that_were_missed() {
    let ticker = Ticker::new(ms(1));
    time::sleep(ms(10));
    let late = Instant::now();
    assert!(ticker.recv() < late);
    assert!(ticker.recv() > late);
}

#[test]
fn a_stopped_ticker_has_no_tick_until_it_is_reset() {
    let ticker = Ticker::new(Duration::from_nanos(1));
    ticker.stop();
    assert_eq!(ticker.chan().recv_timeout(ms(1)), Err(RecvTimeoutError::Timeout));
    let start = Instant::now();
    ticker.reset(ms(2));
    assert!(ticker.recv() >= start + ms(2) && ticker.recv() >= start + ms(4));
}

#[cfg(panic = "unwind")]
#[test]
fn a_period_of_zero_is_refused() {
    assert!(catch_panic_message(|| Ticker::new(Duration::ZERO)).contains("more than zero"));
    assert!(
        catch_panic_message(|| Ticker::new(HOUR).reset(Duration::ZERO)).contains("more than zero")
    );
}

#[test]
fn after_func_calls_once_for_each_time_that_it_is_set() {
    run_in_task_and_thread(|| {
        let ((called, calls), start) = (mpsc::channel(), Instant::now());
        let timer = time::after_func(ms(1), move || called.send(Instant::now()).unwrap());
        assert!(calls.recv().unwrap() >= start + ms(1));
        assert!(!timer.reset(HOUR));
        assert!(timer.stop());
        assert!(!timer.reset(HOUR));
        assert!(timer.reset(ms(1)));
        drop(timer);
        assert_eq!(calls.iter().count(), 1);
    });
}

#[test]
fn a_stopped_after_func_ends_at_once_without_its_call() {
    run_in_task_and_thread(|| {
        let (called, calls) = mpsc::channel();
        assert!(time::after_func(HOUR, move || called.send(()).unwrap()).stop());
        assert_eq!(calls.iter().count(), 0);
    });
}

#[test]
fn after_func_is_either_stopped_or_called() {
    run_in_task_and_thread(|| {
        for micros in 0..100 {
            let (called, calls) = mpsc::channel();
            let call = move || called.send(()).unwrap();
            let timer = time::after_func(Duration::from_micros(micros), call);
            time::sleep(Duration::from_micros(30));
            let was_stopped = timer.stop();
            drop(timer);
            assert_eq!(calls.iter().count(), usize::from(!was_stopped));
        }
    });
}
