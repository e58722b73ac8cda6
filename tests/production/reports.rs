//! With shared thread-locals there is no handoff, so a task that holds its worker is reported, once.

use std::io::{Read, Write};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use greenstd::os::unix::net::UnixStream;
use greenstd::thread::{self, Builder};
use greenstd::{Config, Stall, StallCause, spawn};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Child, TEST_TIMEOUT, ms, run_with_workers, wait_until};

/// How long to wait before concluding that no stall is reported.
const NO_REPORT_TIMEOUT: Duration = ms(1500);

pub fn make_shared_config() -> Config {
    // SAFETY: these tests keep no reference to a thread-local across a park.
    unsafe { Config::new().share_thread_locals() }
}

fn collect_reports() -> Receiver<Stall> {
    let (sender, reports) = mpsc::channel();
    make_shared_config().on_stall(move |stall| drop(sender.send(stall.clone()))).install().unwrap();
    reports
}

/// Stalls a worker on which `other` is parked. Returns the stalling task's spawn line.
pub fn stall_worker_with_task(
    cause: StallCause,
    other: impl FnOnce() + Send + 'static,
) -> (StallGuard, u32) {
    let (guard, block_thread) = make_blocking_closure(cause);
    let body = || {
        spawn_and_wait_until_parked(other);
        block_thread();
    };
    let (_task, line) = (Builder::new().name("staller".into()).spawn(body).unwrap(), line!());
    guard.has_started.wait();
    (guard, line)
}

pub fn run_sleep_loop() {
    loop {
        thread::sleep(ms(5));
    }
}

/// Only Linux tells what a thread is doing, and an emulator tells it in the host's numbers.
fn causes_are_known() -> bool {
    let own_call = std::fs::read_to_string("/proc/thread-self/syscall").unwrap_or_default();
    #[cfg(target_os = "linux")]
    return own_call.starts_with(&format!("{} ", libc::SYS_read));
    #[cfg(not(target_os = "linux"))]
    !own_call.is_empty()
}

fn assert_reported_once(cause: StallCause, words: [&str; 2]) {
    run_with_workers(1, || {
        let reports = collect_reports();
        let (_guard, line) = stall_worker_with_task(cause, run_sleep_loop);
        let stall = reports.recv_timeout(TEST_TIMEOUT).unwrap();
        assert_eq!(stall.name(), Some("staller"));
        assert_eq!((stall.spawn_site().file(), stall.spawn_site().line()), (file!(), line));
        assert!(stall.duration() >= ms(1000));
        if causes_are_known() {
            assert_eq!(stall.cause(), cause);
            assert!(words.iter().all(|word| stall.to_string().contains(word)), "{stall}");
        }
        assert!(reports.recv_timeout(NO_REPORT_TIMEOUT).is_err());
    });
}

#[test]
fn a_spin_is_reported_once_with_its_fix() {
    assert_reported_once(StallCause::Spinning, ["spinning", "yield_now"]);
}

#[test]
fn a_blocked_syscall_is_reported_once_with_its_fix() {
    assert_reported_once(StallCause::Syscall, ["syscall", "greenstd::blocking"]);
}

#[test]
fn a_blocked_lock_is_reported_once_with_its_fix() {
    assert_reported_once(StallCause::Lock, ["lock", "greenstd::sync"]);
}

#[test]
fn a_report_goes_to_stderr_unless_there_is_a_hook() {
    Child::new().workers(1).inspect(
        || {
            make_shared_config().install().unwrap();
            let _stall = stall_worker_with_task(StallCause::Syscall, run_sleep_loop);
            wait_for_report_on_stderr();
            thread::sleep(NO_REPORT_TIMEOUT);
        },
        |outcome| {
            assert!(outcome.succeeded());
            outcome.assert_stderr_has(&["greenstd: ", "'staller'", file!(), "cause: ", "fix: "]);
            assert_eq!(outcome.stderr.matches("has stalled").count(), 1);
        },
    );
    Child::new().workers(1).inspect(
        || {
            let reports = collect_reports();
            let _stall = stall_worker_with_task(StallCause::Syscall, run_sleep_loop);
            reports.recv_timeout(TEST_TIMEOUT).unwrap();
        },
        |outcome| assert!(outcome.succeeded() && outcome.stderr.is_empty()),
    );
}

/// A child's standard error is a file, and a report is one write.
pub fn wait_for_report_on_stderr() {
    use std::os::fd::AsFd;
    let stderr = std::fs::File::from(std::io::stderr().as_fd().try_clone_to_owned().unwrap());
    wait_until(|| stderr.metadata().unwrap().len() > 0);
}

#[test]
fn the_only_task_may_hold_its_worker_without_a_report() {
    run_with_workers(1, || {
        let reports = collect_reports();
        let _guard = stall_one_worker(StallCause::Lock);
        assert!(reports.recv_timeout(NO_REPORT_TIMEOUT).is_err());
        spawn(|| ());
        reports.recv_timeout(TEST_TIMEOUT).unwrap();
    });
}

#[test]
fn a_long_computation_that_yields_is_no_stall() {
    run_with_workers(1, || {
        let reports = collect_reports();
        spawn(|| {
            spawn_on_same_worker(run_sleep_loop);
            loop {
                std::thread::sleep(ms(50));
                thread::yield_now();
            }
        });
        assert!(reports.recv_timeout(NO_REPORT_TIMEOUT).is_err());
    });
}

#[test]
fn each_stall_gets_its_report_even_if_the_hook_blocks_or_panics() {
    run_with_workers(1, || {
        let (sender, reports) = mpsc::channel();
        let is_later = Flag::new();
        let hook = move |_: &Stall| {
            let panics = cfg!(panic = "unwind") && !is_later.is_set();
            is_later.set();
            sender.send(()).unwrap();
            assert!(!panics, "the hook fails");
            thread::sleep(Duration::MAX);
        };
        make_shared_config().on_stall(hook).install().unwrap();
        for _ in 0..3 {
            let stall = stall_worker_with_task(StallCause::Syscall, run_sleep_loop);
            reports.recv_timeout(TEST_TIMEOUT).unwrap();
            drop(stall);
            run_in_task(|| ());
        }
    });
}

#[test]
fn a_std_mutex_held_across_a_read_gets_one_report_and_new_work_goes_to_another_worker() {
    static LOCK: Mutex<()> = Mutex::new(());
    run_with_workers(2, || {
        let reports = collect_reports();
        let (_near, mut far) = UnixStream::pair().unwrap();
        spawn(move || {
            let _guard = LOCK.lock().unwrap();
            let builder = Builder::new().name("locker".into()).same_worker();
            builder.spawn(move || drop(LOCK.lock())).unwrap();
            far.read(&mut [0])
        });
        let stall = reports.recv_timeout(TEST_TIMEOUT).unwrap();
        assert_eq!(stall.name(), Some("locker"));
        if causes_are_known() {
            let words = ["std::sync", "deadlock", "greenstd::sync"];
            assert!(words.iter().all(|word| stall.to_string().contains(word)), "{stall}");
        }
        (0..10).for_each(|_| Echo::start().assert_echoes());
        assert!(reports.recv_timeout(NO_REPORT_TIMEOUT).is_err());
    });
}

#[test]
fn a_write_under_a_std_mutex_never_parks_without_need() {
    static LOCK: Mutex<()> = Mutex::new(());
    Child::new().workers(1).env("GREENSTD_NETPOLL", "io_uring").run(|| {
        make_shared_config().install().unwrap();
        let (near, _far) = UnixStream::pair().unwrap();
        let write = || {
            let _guard = LOCK.lock().unwrap();
            (&near).write_all(b"x").unwrap();
        };
        thread::scope(|scope| {
            scope.spawn(|| thread::scope(|scope| (0..10).for_each(|_| drop(scope.spawn(write)))));
        });
    });
}
