//! Two copies of the crate in one binary, as when two versions are in one dependency graph.
//!
//! This is a unit test of the library, where `crate` is one copy. The other is `greenstd`, the
//! package's development dependency on itself.

#[path = "../support/mod.rs"]
mod support;

use std::io::{Read, Write};

use support::tasks::*;
use support::{Child, ms, run_with_each_worker_count};

#[test]
fn each_copy_has_its_own_workers_and_tasks() {
    run_with_each_worker_count(|| {
        let ours = crate::spawn(|| {
            (get_os_thread_id(), crate::dump().tasks().len(), greenstd::stats().tasks)
        });
        let (our_worker, our_tasks, their_tasks) = ours.join().unwrap();
        assert_eq!((our_tasks, their_tasks), (1, 0));
        assert_ne!(our_worker, run_in_task(get_os_thread_id));
    });
}

#[test]
fn each_copy_treats_the_others_tasks_as_non_worker_threads() {
    run_with_each_worker_count(|| {
        let (mut ours, mut our_peer) = crate::os::unix::net::UnixStream::pair().unwrap();
        let theirs = greenstd::sync::Chan::new(0);
        let their_peer = theirs.clone();
        // Each waits only on what belongs to the other copy.
        let our_task = crate::spawn(move || {
            greenstd::thread::sleep(ms(1));
            assert_eq!(greenstd::blocking(get_os_thread_id), get_os_thread_id());
            (0..100).for_each(|byte| their_peer.send(byte));
            greenstd::spawn(|| 7).join().unwrap()
        });
        let their_task = greenstd::spawn(move || {
            crate::thread::sleep(ms(1));
            assert_eq!(crate::blocking(get_os_thread_id), get_os_thread_id());
            let mut bytes = Vec::new();
            ours.read_to_end(&mut bytes).unwrap();
            (bytes, our_task.join().unwrap())
        });
        theirs.iter().take(100).for_each(|byte| our_peer.write_all(&[byte]).unwrap());
        drop(our_peer);
        assert_eq!(their_task.join().unwrap(), ((0..100).collect(), 7));
    });
}

#[test]
fn either_copy_names_its_task_when_a_stack_overflows() {
    fn recurse(depth: usize) -> usize {
        if depth == usize::MAX { 0 } else { std::hint::black_box(recurse(depth + 1)) + 1 }
    }
    let overflows: [fn(); 2] = [
        || {
            drop(
                crate::thread::Builder::new()
                    .name("deep".into())
                    .spawn(|| recurse(0))
                    .unwrap()
                    .join(),
            )
        },
        || {
            drop(
                greenstd::thread::Builder::new()
                    .name("deep".into())
                    .spawn(|| recurse(0))
                    .unwrap()
                    .join(),
            )
        },
    ];
    for overflow in overflows {
        let body = || {
            crate::spawn(|| run_in_task(|| ())).join().unwrap();
            overflow();
        };
        Child::new().inspect(body, |outcome| {
            assert!(outcome.aborted());
            outcome.assert_stderr_has(&["'deep'", "overflow"]);
        });
    }
}

/// Each copy builds its own TCBs, and wraps the signal handler of `setuid`.
#[cfg(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(any(target_feature = "crt-static", greenstd_asan)),
))]
mod isolated_mode {
    use std::cell::Cell;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::support::tasks::*;
    use super::support::{Child, MULTI_WORKER_COUNT, ms, wait_for_count};

    /// Runs `body` with both runtimes started, in each order: the second runs its start-up check
    /// in a task of the first.
    fn run_with_both_runtimes(body: fn()) {
        let start_orders: [fn(); 2] = [
            || drop(crate::spawn(greenstd::stats).join().unwrap()),
            || drop(greenstd::spawn(crate::stats).join().unwrap()),
        ];
        for start_runtimes in start_orders {
            for worker_count in [1, MULTI_WORKER_COUNT] {
                Child::new().workers(worker_count).env("GREENSTD_TASK_MODE", "isolated").run(
                    || {
                        start_runtimes();
                        assert_eq!(crate::stats().task_mode, crate::TaskMode::Isolated);
                        assert_eq!(greenstd::stats().task_mode, greenstd::TaskMode::Isolated);
                        body();
                    },
                );
            }
        }
    }

    #[test]
    fn the_tasks_of_both_copies_have_their_own_thread_locals() {
        const TASKS_PER_COPY: usize = 100;
        static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static VALUE: Cell<Option<usize>> = const { Cell::new(None) });

        fn keep_value_across_parks(sleep: fn(std::time::Duration)) {
            let index = STARTED_COUNT.fetch_add(1, SeqCst);
            assert_eq!(VALUE.replace(Some(index)), None);
            while STARTED_COUNT.load(SeqCst) < 2 * TASKS_PER_COPY {
                sleep(ms(1));
            }
            assert_eq!(VALUE.get(), Some(index));
        }
        run_with_both_runtimes(|| {
            let start_pair = |_| {
                let ours = crate::thread::spawn(|| {
                    // To the other copy this is not a task, so it lends no TCB.
                    greenstd::with_pooled_thread_locals(|| {
                        keep_value_across_parks(crate::thread::sleep)
                    });
                    assert!(VALUE.get().is_some());
                });
                (ours, greenstd::thread::spawn(|| keep_value_across_parks(greenstd::thread::sleep)))
            };
            for (ours, theirs) in (0..TASKS_PER_COPY).map(start_pair).collect::<Vec<_>>() {
                ours.join().unwrap();
                theirs.join().unwrap();
            }
        });
    }

    #[test]
    fn setuid_returns_while_tasks_of_both_copies_are_running() {
        static SPINNING_COUNT: AtomicUsize = AtomicUsize::new(0);

        fn set_current_uid() {
            // SAFETY: neither call has preconditions.
            assert_eq!(unsafe { libc::setuid(libc::getuid()) }, 0);
        }
        run_with_both_runtimes(|| {
            let is_done = Flag::new();
            let spin = |is_done: Flag| {
                set_current_uid();
                SPINNING_COUNT.fetch_add(1, SeqCst);
                spin_until(|| is_done.is_set());
            };
            let ours = crate::spawn(is_done.bind_closure(spin));
            let theirs = greenstd::spawn(is_done.bind_closure(spin));
            wait_for_count(2, &SPINNING_COUNT);
            set_current_uid();
            crate::spawn(set_current_uid).join().unwrap();
            run_in_task(set_current_uid);
            is_done.set();
            ours.join().unwrap();
            theirs.join().unwrap();
        });
    }
}
