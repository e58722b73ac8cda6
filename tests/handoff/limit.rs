//! What happens when no more threads can be had.

use std::sync::mpsc;

use greenstd::{Config, StallCause, blocking, spawn, stats, thread};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Outcome, TEST_TIMEOUT, ms, sandbox, wait_until};

#[track_caller]
fn assert_one_report(outcome: &Outcome, words: &[&str]) {
    assert!(outcome.succeeded());
    assert_eq!(outcome.stderr.lines().count(), 1);
    outcome.assert_stderr_has(words);
}

#[test]
fn at_the_limit_one_report_names_it_and_queued_tasks_run_later() {
    let body = || {
        // Three lose their workers, and the fourth keeps its own.
        let holders = Holders::start(4, Hold::Sleeping);
        wait_until(|| stats().stalled_workers == 1);
        assert_eq!((stats().spare_workers, stats().os_threads), (3, 4));
        let queued = Caller::Task.start(|| thread::sleep(ms(1)));
        queued.assert_still_waiting();
        assert!(greenstd::dump().to_string().contains("stalling its worker"));

        drop(holders);
        queued.wait();
        wait_until(|| stats().stalled_workers == 0);
    };
    let child = make_child(1).env("GREENSTD_SPARE_WORKERS", "3");
    child.inspect(body, |outcome| assert_one_report(outcome, &["limit of 3", "spare_workers"]));
}

#[test]
fn at_the_limit_another_worker_takes_the_queued_tasks() {
    make_child(2).env("GREENSTD_SPARE_WORKERS", "0").run(|| {
        run_in_task(|| {
            let has_run = Flag::new();
            let child = spawn(has_run.set_before(get_os_thread_id));
            wait_until(|| has_run.is_set());
            let own_thread = get_os_thread_id();
            assert_ne!(child.join().unwrap(), own_thread);
        });
    });
}

#[test]
fn a_stalled_worker_is_handed_off_as_soon_as_a_thread_is_free() {
    make_child(1).env("GREENSTD_SPARE_WORKERS", "1").run(|| {
        let first = Holders::start(1, Hold::Sleeping);
        let _second = Holders::start(1, Hold::Sleeping);
        wait_until(|| stats().stalled_workers == 1);
        drop(first);
        assert_runtime_responds();
    });
}

#[test]
fn a_hook_learns_which_task_stalls_a_worker_at_the_limit() {
    make_child(1).run(|| {
        let (sender, reports) = mpsc::channel();
        let report = move |stall: &greenstd::Stall| drop(sender.send(stall.clone()));
        Config::new().spare_workers(0).on_stall(report).install().unwrap();
        let (_release, released) = mpsc::channel::<()>();
        thread::Builder::new().name("holder".into()).spawn(move || released.recv()).unwrap();
        spawn(|| ());
        let stall = reports.recv_timeout(TEST_TIMEOUT).unwrap();
        assert_eq!((stall.name(), stall.cause()), (Some("holder"), StallCause::Lock));
        assert!(stall.to_string().contains("spare_workers"), "{stall}");
    });
}

#[test]
fn blocking_calls_wait_their_turn_at_the_limit_and_run_in_place_without_threads() {
    for limit in [0, 2] {
        make_child(1).env("GREENSTD_SPARE_WORKERS", limit.to_string()).run(|| {
            let call = |index| spawn(move || blocking(|| (std::thread::sleep(ms(2)), index).1));
            assert!(join_all((0..20).map(call)).into_iter().eq(0..20));
            assert!(stats().spare_workers <= limit);
        });
    }
}

#[test]
fn when_the_system_refuses_a_thread_one_report_names_its_limits() {
    let body = || {
        let (release, released) = mpsc::channel();
        let go = Flag::new();
        let holder = Caller::Task.park(go.bind_closure(move |go| {
            go.wait();
            released.recv().unwrap()
        }));
        assert!(sandbox::deny_threads(), "the kernel has no seccomp");
        wait_until(|| stats().spare_workers == 0);
        go.set();
        wait_until(|| stats().stalled_workers == 1);
        release.send(7).unwrap();
        assert_eq!(holder.wait(), 7);
    };
    make_child(1).inspect(body, |outcome| assert_one_report(outcome, &["ulimit -u", "ulimit -v"]));
}

#[test]
fn no_blocking_call_waits_beside_an_idle_thread() {
    make_child(2).env("GREENSTD_SPARE_WORKERS", "1").run(|| {
        // Such a call would run only when the thread's keep-alive time ends, after five seconds.
        for _ in 0..3000 {
            let start = std::time::Instant::now();
            join_all((0..4).map(|_| spawn(|| blocking(|| ()))));
            assert!(start.elapsed() < ms(4500));
        }
    });
}
