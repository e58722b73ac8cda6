//! Selection of the task mode, by `Config`, by the environment and by the start-up check.

use std::io::ErrorKind;

use greenstd::{Config, TaskMode, stats};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Child, Outcome};

/// The mode that a request for `Isolated` selects on this target.
const BEST_SOUND_MODE: TaskMode =
    if SUPPORTS_TCBS { TaskMode::Isolated } else { TaskMode::OsThread };
const DEFAULT_MODE: TaskMode =
    if cfg!(greenstd_shared) { TaskMode::SharedThreadLocals } else { BEST_SOUND_MODE };

fn make_child(task_mode: &str) -> Child {
    Child::new().workers(1).env(TASK_MODE_VARIABLE, task_mode)
}

/// Asserts that `stats` reports `expected`, and that tasks have the properties of that mode.
#[track_caller]
fn assert_task_mode(expected: TaskMode) {
    assert_eq!(stats().task_mode, expected);
    let samples = run_concurrent_tasks(TASK_COUNT, |_, barrier| {
        barrier.wait();
        let sample = (get_os_thread_id(), get_tls_address());
        barrier.wait();
        sample
    });
    let os_thread_count = count_distinct(samples.iter().map(|sample| sample.0));
    let tls_count = count_distinct(samples.iter().map(|sample| sample.1));
    assert_eq!(os_thread_count == TASK_COUNT, expected == TaskMode::OsThread, "{os_thread_count}");
    assert_eq!(stats().workers == 0, expected == TaskMode::OsThread);
    let is_shared = expected == TaskMode::SharedThreadLocals;
    assert_eq!(tls_count, if is_shared { os_thread_count } else { TASK_COUNT });
}

#[track_caller]
fn assert_no_warning(outcome: &Outcome) {
    assert!(outcome.succeeded());
    assert!(!outcome.stderr.contains("OS threads"));
}

#[test]
fn the_default_mode_applies_if_the_variable_is_unset_or_empty() {
    for child in [Child::new().workers(1).env_remove(TASK_MODE_VARIABLE), make_child("")] {
        child.run(|| {
            assert_task_mode(DEFAULT_MODE);
            assert_eq!(stats().task_mode_fallback.is_some(), DEFAULT_MODE == TaskMode::OsThread);
        });
    }
}

#[test]
fn the_environment_selects_isolated_mode_where_the_target_supports_it() {
    for value in ["isolated", " Isolated\n"] {
        make_child(value).run(|| {
            assert_task_mode(BEST_SOUND_MODE);
            assert_eq!(stats().task_mode_fallback.is_none(), SUPPORTS_TCBS);
        });
    }
}

#[test]
fn the_environment_selects_os_threads_without_a_warning() {
    for value in ["os_thread", "os-threads", "OS_THREAD"] {
        let body = || {
            assert_task_mode(TaskMode::OsThread);
            assert_eq!(stats().task_mode_fallback, None);
        };
        make_child(value).inspect(body, assert_no_warning);
    }
}

/// `SharedThreadLocals` has a safety contract, so the environment must not be able to select it.
#[test]
fn an_invalid_mode_is_an_error_that_names_the_variable_and_its_valid_values() {
    for value in ["green", "1", "shared", "shared_thread_locals"] {
        make_child(value).run(|| {
            let spawn_error = greenstd::thread::Builder::new().spawn(|| ()).unwrap_err();
            for error in [spawn_error, Config::new().install().unwrap_err()] {
                assert_eq!(error.kind(), ErrorKind::InvalidInput);
                for word in [TASK_MODE_VARIABLE, value, "isolated", "os_thread"] {
                    assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
                }
            }
        });
    }
}

#[test]
fn os_threads_overrides_the_environment() {
    for value in ["isolated", "invalid"] {
        let body = || {
            Config::new().os_threads().install().unwrap();
            assert_task_mode(TaskMode::OsThread);
            assert_eq!(stats().task_mode_fallback, None);
        };
        make_child(value).inspect(body, assert_no_warning);
    }
}

#[test]
fn share_thread_locals_overrides_the_environment_and_counts_as_green_threads() {
    for config in [Config::new(), Config::new().require_green_threads()] {
        let body = || {
            // SAFETY: no task here waits while it uses a thread-local.
            unsafe { config.share_thread_locals() }.install().unwrap();
            assert_task_mode(TaskMode::SharedThreadLocals);
            assert_eq!(stats().task_mode_fallback, None);
        };
        make_child("os_thread").inspect(body, assert_no_warning);
    }
}

#[test]
fn require_green_threads_overrides_the_environment_or_fails() {
    make_child("os_thread").run(|| {
        let result = Config::new().require_green_threads().install();
        if DEFAULT_MODE == TaskMode::OsThread {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::Unsupported);
        } else {
            result.unwrap();
        }
        assert_task_mode(DEFAULT_MODE);
    });
}

#[test]
fn os_threads_with_require_green_threads_is_an_error() {
    make_child("isolated").run(|| {
        let new = Config::new;
        for config in
            [new().os_threads().require_green_threads(), new().require_green_threads().os_threads()]
        {
            let error = config.install().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().contains("Config::os_threads"), "{error}");
        }
        assert_task_mode(BEST_SOUND_MODE);
    });
}

/// Asserts that a request for `Isolated` falls back to `OsThread`, for a reason that contains
/// `expected_reason`. `environment` is set in each child.
#[cfg(all(target_env = "gnu", any(greenstd_faults, target_feature = "crt-static")))]
fn assert_fallback(environment: &[(&str, &str)], expected_reason: &str) {
    let make_child = || {
        let child = make_child("isolated");
        environment.iter().fold(child, |child, (name, value)| child.env(name, value))
    };
    let body = || {
        assert_task_mode(TaskMode::OsThread);
        let reason = stats().task_mode_fallback.unwrap();
        assert!(reason.contains(expected_reason), "{reason}");
    };
    make_child().inspect(body, |outcome| {
        assert!(outcome.succeeded());
        assert_eq!(outcome.stderr.lines().count(), 1);
        outcome.assert_stderr_has(&["greenstd: tasks will be OS threads: ", expected_reason]);
    });

    // With `greenstd_shared`, `require_green_threads` selects a mode that has no start-up check.
    if !cfg!(greenstd_shared) {
        let body = || {
            let error = Config::new().require_green_threads().install().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Unsupported);
            assert!(error.to_string().contains(expected_reason), "{error}");
            Config::new().os_threads().install().unwrap();
            assert_task_mode(TaskMode::OsThread);
        };
        make_child().inspect(body, assert_no_warning);
    }
}

#[test]
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn a_static_glibc_build_falls_back_to_os_threads() {
    assert_fallback(&[], "glibc is linked statically");
}

/// `GREENSTD_FAIL_CHECK` gives the start-up check that it names a wrong input.
#[cfg(all(greenstd_faults, target_env = "gnu", not(target_feature = "crt-static")))]
mod a_failed_check_falls_back_to_os_threads {
    macro_rules! define_tests {
        ($($check:ident => $reason:literal,)*) => {$(
            #[test]
            fn $check() {
                super::assert_fallback(&[("GREENSTD_FAIL_CHECK", stringify!($check))], $reason);
            }
        )*};
    }

    define_tests! {
        processor => "FSGSBASE",
        version => "glibc 2.31 is older than 2.34",
        symbols => "does not export _dl_missing",
        list_lock => "the lock of glibc's thread list",
        interposer => "pthread_create is intercepted",
        descriptor => "thread descriptor is not where",
        thread_list => "a new thread is not in glibc's thread list",
        unknown_field => "the contents of a new thread's descriptor",
        resolver => "the resolver state",
        malloc => "malloc's thread cache and arena",
        getrandom => "the state of getrandom",
        buffers => "the buffers of strerror and strsignal",
        setxid => "signal handler for setuid",
        behaviour => "does not behave as a thread's",
    }
}
