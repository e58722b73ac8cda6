//! `Config` and the environment variables.

use greenstd::{Config, Netpoll, TaskMode, spawn, stats};

use crate::stacks::{overflow, use_stack};
use crate::support::tasks::*;
use crate::support::{Child, Outcome, get_task_mode, skip_in_mode};

/// Without extra threads, a handoff on a loaded machine cannot change the thread count.
fn make_child() -> Child {
    let child = Child::new().env("GREENSTD_SPARE_WORKERS", "0");
    child.env_remove("GREENSTD_WORKERS")
}

fn assert_workers(count: usize) {
    if get_task_mode() == TaskMode::OsThread {
        return assert_eq!(stats().workers, 0);
    }
    assert_eq!((stats().workers, stats().os_threads), (count, count));
}

fn make_stack_size_check(size: &str) -> impl FnOnce(&Outcome) {
    move |outcome| outcome.assert_stderr_has(&[&format!("stack of {size}")])
}

#[test]
fn there_is_a_worker_for_each_core_by_default() {
    skip_in_mode!(OsThread, "there are no workers");
    // std rounds a fractional CPU quota down, and `num_cpus` rounds it up.
    let cores = num_cpus::get().min(std::thread::available_parallelism().unwrap().get() + 1);
    make_child().run(|| assert_workers(cores));
    let empty = make_child().env("GREENSTD_WORKERS", "");
    empty.run(|| assert_workers(cores));
}

#[test]
fn the_environment_sets_the_number_of_workers() {
    skip_in_mode!(OsThread, "there are no workers");
    for (text, count) in [("1", 1), ("3", 3), (" 5 ", 5)] {
        let child = make_child().env("GREENSTD_WORKERS", text);
        child.run(|| assert_workers(count));
    }
}

#[test]
fn the_environment_sets_the_stack_size_in_the_usual_spellings() {
    skip_in_mode!(OsThread, "std's overflow report does not give the size");
    let spellings = [
        ("262144", "256 KiB"),
        ("512k", "512 KiB"),
        ("128K", "128 KiB"),
        ("192 KiB", "192 KiB"),
        ("2MiB", "2048 KiB"),
        ("3m", "3072 KiB"),
    ];
    for (text, size) in spellings {
        let child = make_child().env("GREENSTD_STACK_SIZE", text);
        child.inspect(|| run_in_task(overflow), make_stack_size_check(size));
    }
}

#[test]
fn the_environment_chooses_the_poller_and_a_fallback_gives_its_reason() {
    let default = make_child().env_remove("GREENSTD_NETPOLL");
    for child in [default, make_child().env("GREENSTD_NETPOLL", "epoll")] {
        child.run(|| {
            assert_eq!((stats().netpoll, stats().netpoll_fallback), (Netpoll::Epoll, None))
        });
    }
    make_child().env("GREENSTD_NETPOLL", "io_uring").run(|| {
        assert_eq!(stats().netpoll == Netpoll::IoUring, stats().netpoll_fallback.is_none());
    });
}

#[test]
fn an_invalid_value_gets_a_message_naming_the_variable_and_its_valid_values() {
    let sizes = ["big", "256", "-1", "12q", "k", "99999999999999999999", "9999999999999m"];
    let cases: [(_, &[_], _); 3] = [
        ("GREENSTD_WORKERS", &["0", "-2", "many", "1.5", "99999999"], "number"),
        ("GREENSTD_STACK_SIZE", &sizes, "512k"),
        ("GREENSTD_NETPOLL", &["select"], "io_uring"),
    ];
    for (variable, values, hint) in cases {
        for value in values {
            make_child().env(variable, value).inspect(
                || drop(spawn(|| ())),
                |outcome| outcome.assert_stderr_has(&[variable, value, hint]),
            );
        }
    }
}

#[test]
fn install_overrides_the_environment() {
    make_child()
        .workers(1)
        .env("GREENSTD_STACK_SIZE", "64k")
        .env("GREENSTD_NETPOLL", "io_uring")
        .run(|| {
            let config = Config::new().workers(3).stack_size(8 << 20).netpoll(Netpoll::Epoll);
            config.install().unwrap();
            assert_workers(3);
            assert_eq!((stats().netpoll, stats().netpoll_fallback), (Netpoll::Epoll, None));
            run_in_task(|| use_stack(7 << 20));
        });
}

#[test]
fn install_is_an_error_once_the_runtime_has_started() {
    make_child().workers(1).run(|| {
        run_in_task(|| ());
        let error = Config::new().workers(2).install().unwrap_err();
        assert!(error.to_string().contains("already"), "{error}");
        assert_workers(1);
    });
}

#[test]
fn install_refuses_what_cannot_work_and_can_be_tried_again() {
    make_child().run(|| {
        Config::new().workers(0).install().unwrap_err();
        Config::new().stack_size(usize::MAX).install().unwrap_err();
        Config::new().workers(2).install().unwrap();
        assert_workers(2);
    });
}

/// The runtime's threads have the main thread's state, whichever thread starts them.
#[cfg(target_os = "linux")]
mod first_caller {
    use libc::{SIGUSR1, SIGUSR2};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

    use super::*;
    use crate::support::signal_mask::*;
    use crate::support::{run_in_forked_child, wait_until};

    fn run_on_main_thread(body: fn()) {
        make_child()
            .env_remove("GREENSTD_SPARE_WORKERS")
            .run(|| assert!(run_in_forked_child(body).success()));
    }

    /// Calls `read` on a worker and on a pool thread.
    fn read_on_runtime_threads<T: Send + 'static>(read: fn() -> T) -> [T; 2] {
        run_in_task(move || [read(), greenstd::blocking(read)])
    }

    #[test]
    fn its_affinity_limits_neither_the_workers_nor_their_number() {
        skip_in_mode!(OsThread, "a task inherits from its spawner, as a thread does");
        run_on_main_thread(|| {
            let get_affinity = || sched_getaffinity(None).unwrap();
            let first_caller = std::thread::spawn(move || {
                let mut one_cpu = CpuSet::new();
                one_cpu.set(sched_getcpu());
                sched_setaffinity(None, &one_cpu).unwrap();
                Config::new().install().unwrap();
                assert_eq!(get_affinity(), one_cpu);
            });
            first_caller.join().unwrap();
            assert_eq!(read_on_runtime_threads(get_affinity), [get_affinity(); 2]);
            assert!(stats().workers >= std::thread::available_parallelism().unwrap().get());
        });
    }

    #[test]
    fn its_affinity_does_not_limit_the_timer_thread() {
        run_on_main_thread(|| {
            let first_caller = std::thread::spawn(|| {
                let mut one_cpu = CpuSet::new();
                one_cpu.set(sched_getcpu());
                sched_setaffinity(None, &one_cpu).unwrap();
                greenstd::time::after_func(std::time::Duration::from_secs(3600), || ())
            });
            let _timer = first_caller.join().unwrap();
            let find_timer_thread = || {
                std::fs::read_dir("/proc/self/task").unwrap().flatten().find_map(|entry| {
                    let name = std::fs::read_to_string(entry.path().join("comm")).ok()?;
                    let id = entry.file_name().to_str()?.parse().ok()?;
                    rustix::process::Pid::from_raw(id).filter(|_| name == "greenstd-timer\n")
                })
            };
            wait_until(|| find_timer_thread().is_some());
            assert_eq!(sched_getaffinity(find_timer_thread()), sched_getaffinity(None));
        });
    }

    #[test]
    fn its_scheduling_policy_is_not_inherited() {
        skip_in_mode!(OsThread, "a task inherits from its spawner, as a thread does");
        run_on_main_thread(|| {
            // SAFETY: the call takes no pointers.
            let get_policy = || unsafe { libc::syscall(libc::SYS_sched_getscheduler, 0) };
            let first_caller = std::thread::spawn(|| {
                let priority: libc::c_int = 0;
                // SAFETY: the kernel's `sched_param` is one `int`.
                let status = unsafe {
                    libc::syscall(
                        libc::SYS_sched_setscheduler,
                        0,
                        libc::SCHED_BATCH,
                        &raw const priority,
                    )
                };
                assert_eq!(status, 0);
                Config::new().install().unwrap();
            });
            first_caller.join().unwrap();
            assert_eq!(read_on_runtime_threads(get_policy), [get_policy(); 2]);
        });
    }

    #[test]
    fn its_signal_mask_is_not_inherited() {
        skip_in_mode!(OsThread, "a task inherits from its spawner, as a thread does");
        run_on_main_thread(|| {
            let get_mask = || [SIGUSR1, SIGUSR2].map(is_blocked);
            set_blocked(SIGUSR1, true);
            let first_caller = std::thread::spawn(move || {
                set_blocked(SIGUSR1, false);
                set_blocked(SIGUSR2, true);
                Config::new().install().unwrap();
                assert_eq!(get_mask(), [false, true]);
            });
            first_caller.join().unwrap();
            assert_eq!(read_on_runtime_threads(get_mask), [[true, false]; 2]);
        });
    }

    #[test]
    fn a_signal_stays_blocked_if_the_main_thread_is_in_sigwait() {
        run_on_main_thread(|| {
            set_blocked(SIGUSR1, true);
            let first_caller = std::thread::spawn(|| {
                // During `sigwait`, the kernel reports the signal as unblocked.
                wait_until(|| {
                    let status = std::fs::read_to_string("/proc/self/status").unwrap();
                    let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
                    u128::from_str_radix(mask.unwrap().trim(), 16).unwrap() >> (SIGUSR1 - 1) & 1
                        == 0
                });
                let results = read_on_runtime_threads(|| is_blocked(SIGUSR1));
                send_to_own_process(SIGUSR1);
                results
            });
            wait_for_signal(SIGUSR1);
            assert_eq!(first_caller.join().unwrap(), [true; 2]);
        });
    }
}
