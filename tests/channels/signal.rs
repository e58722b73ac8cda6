//! Signals, each raised by a child process at itself.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use greenstd::context::{Context, Error};
use greenstd::signal::{self, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use greenstd::sync::Chan;
use signal_hook::low_level::raise;

use crate::support::signal_mask::{is_blocked, send_to_own_process, set_blocked, wait_for_signal};
use crate::support::tasks::{run_in_task, run_in_task_and_thread, run_without_parallelism};
use crate::support::{Child, TEST_TIMEOUT, run_in_forked_child, run_with_workers};

/// Checks that SIGTERM, raised after `body` has returned, ends the process.
fn assert_sigterm_kills_after(body: fn()) {
    let child = || {
        body();
        eprint!("still alive");
        raise(SIGTERM).unwrap();
    };
    Child::new().inspect(child, |outcome| {
        outcome.assert_stderr_has(&["still alive"]);
        assert_eq!(outcome.status.signal(), Some(SIGTERM));
    });
}

#[test]
fn every_channel_that_subscribes_gets_a_signal_once() {
    run_in_task_and_thread(|| {
        let (both, one) = (Chan::new(4), Chan::new(4));
        signal::notify(&both, &[SIGUSR1, SIGUSR1]).unwrap();
        signal::notify(&both.sender(), &[SIGUSR1, SIGUSR2]).unwrap();
        signal::notify(&one, &[SIGUSR2]).unwrap();
        for number in [SIGUSR1, SIGUSR2] {
            raise(number).unwrap();
            assert_eq!(both.recv(), Some(number));
        }
        assert_eq!(one.recv(), Some(SIGUSR2));
    });
}

#[test]
fn a_full_closed_or_stopped_channel_misses_a_signal_and_blocks_no_other() {
    run_without_parallelism(|| {
        let [full, closed, stopped, ready] = [0, 1, 1, 1].map(Chan::new);
        for chan in [&full, &closed, &stopped, &ready] {
            signal::notify(chan, &[SIGHUP]).unwrap();
        }
        closed.close();
        signal::stop(&stopped);
        raise(SIGHUP).unwrap();
        assert_eq!(ready.recv(), Some(SIGHUP));
        assert!([full, closed, stopped].iter().all(|chan| chan.try_recv().is_err()));
    });
}

#[test]
fn after_stop_the_default_action_applies_again() {
    assert_sigterm_kills_after(|| {
        let chan = Chan::new(1);
        for _ in 0..2 {
            signal::notify(&chan, &[SIGTERM]).unwrap();
            raise(SIGTERM).unwrap();
            assert_eq!(chan.recv(), Some(SIGTERM));
            signal::stop(&chan);
        }
    });
}

#[test]
fn a_signal_that_was_ignored_is_ignored_again_after_stop() {
    run_with_workers(1, || {
        let chan = Chan::new(1);
        signal::notify(&chan, &[]).unwrap();
        // Rust ignores the first at start-up, and the system ignores the second.
        for number in [SIGPIPE, SIGWINCH] {
            raise(number).unwrap();
            assert_eq!(chan.recv(), Some(number));
        }
        signal::stop(&chan);
        raise(SIGPIPE).and(raise(SIGWINCH)).unwrap();
    });
}

#[test]
fn a_signal_ends_a_context_and_stays_caught_until_the_cancel() {
    assert_sigterm_kills_after(|| {
        let (ctx, stop) =
            signal::notify_context(&Context::background(), &[SIGINT, SIGTERM]).unwrap();
        assert_eq!(ctx.err(), None);
        raise(SIGTERM).unwrap();
        assert_eq!((ctx.done().recv(), ctx.err()), (None, Some(Error::Canceled)));
        raise(SIGTERM).unwrap();
        stop.cancel();
    });
}

#[test]
fn what_cannot_be_caught_is_refused_by_name_and_changes_nothing() {
    assert_sigterm_kills_after(|| {
        let invalid_signals =
            [(libc::SIGKILL, "SIGKILL"), (libc::SIGSEGV, "SIGSEGV"), (0, "0"), (-1, "-1")];
        for (number, name) in
            invalid_signals.into_iter().chain([(libc::SIGBUS, "SIGBUS"), (999, "999")])
        {
            let error = signal::notify(&Chan::new(1), &[SIGTERM, number]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().starts_with(name), "{error}");
        }
        assert!(signal::notify(&Chan::<i32>::nil(), &[SIGTERM]).is_err());
    });
}

#[test]
fn a_signal_just_before_stop_is_delivered() {
    run_in_task_and_thread(|| {
        // The first removal leaves another listener, and the second leaves none.
        for _ in 0..20 {
            let chans = [Chan::new(1), Chan::new(2)];
            chans.iter().for_each(|chan| signal::notify(chan, &[SIGTERM]).unwrap());
            for (index, chan) in chans.iter().enumerate() {
                raise(SIGTERM).unwrap();
                signal::stop(chan);
                assert_eq!(chan.len(), index + 1);
            }
        }
    });
}

#[test]
fn a_blocked_signal_is_delivered_until_stop_and_other_signals_are_left_to_sigwait() {
    let body = || {
        set_blocked(SIGTERM, true);
        let chan = Chan::new(1);
        signal::notify(&chan, &[SIGTERM]).unwrap();
        send_to_own_process(SIGTERM);
        assert_eq!(chan.recv_timeout(TEST_TIMEOUT), Ok(SIGTERM));
        // The dispatcher thread exists already, so it does not inherit this.
        set_blocked(SIGUSR1, true);
        send_to_own_process(SIGUSR1);
        wait_for_signal(SIGUSR1);

        signal::stop(&chan);
        send_to_own_process(SIGTERM);
        wait_for_signal(SIGTERM);
    };
    Child::new().run(|| assert!(run_in_forked_child(body).success()));
}

#[test]
fn a_task_that_a_signal_starts_has_the_programs_signal_mask() {
    run_with_workers(1, || {
        let (ctx, _stop) = signal::notify_context(&Context::background(), &[SIGTERM]).unwrap();
        let results = Chan::new(1);
        let sender = results.sender();
        ctx.after_func(move || sender.send(is_blocked(SIGINT)));
        raise(SIGTERM).unwrap();
        assert_eq!(results.recv(), Some(false));
    });
}

#[test]
fn a_child_process_inherits_an_ignored_signal_after_stop() {
    run_with_workers(1, || {
        // SAFETY: ignoring a signal installs no code.
        unsafe { libc::signal(SIGHUP, libc::SIG_IGN) };
        let chan = Chan::new(1);
        signal::notify(&chan, &[SIGHUP]).unwrap();
        raise(SIGHUP).unwrap();
        assert_eq!(chan.recv(), Some(SIGHUP));
        signal::stop(&chan);
        let status = Command::new("sh").args(["-c", "kill -HUP $$"]).status().unwrap();
        assert!(status.success(), "{status}");
    });
}

#[test]
fn an_earlier_handler_is_called_and_restored() {
    static CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn count_call(_: libc::c_int) {
        CALL_COUNT.fetch_add(1, SeqCst);
    }
    run_with_workers(1, || {
        let handler = count_call as *const () as usize;
        // SAFETY: the handler only changes an atomic.
        unsafe { libc::signal(SIGUSR1, handler) };
        let has_run = Arc::new(AtomicBool::new(false));
        signal_hook::flag::register(SIGUSR2, Arc::clone(&has_run)).unwrap();
        let chan = Chan::new(1);
        signal::notify(&chan, &[SIGUSR1, SIGUSR2]).unwrap();
        for number in [SIGUSR1, SIGUSR2] {
            raise(number).unwrap();
            assert_eq!(chan.recv(), Some(number));
        }
        assert_eq!((CALL_COUNT.load(SeqCst), has_run.load(SeqCst)), (1, true));
        signal::stop(&chan);
        // SAFETY: the default action installs no code.
        assert_eq!(unsafe { libc::signal(SIGUSR1, libc::SIG_DFL) }, handler);
    });
}

#[test]
fn a_later_handler_stays_after_stop_and_notify_works_again() {
    run_with_workers(1, || {
        let (chan, has_run) = (Chan::new(1), Arc::new(AtomicBool::new(false)));
        signal::notify(&chan, &[SIGTERM]).unwrap();
        signal_hook::flag::register(SIGTERM, Arc::clone(&has_run)).unwrap();
        signal::stop(&chan);
        raise(SIGTERM).unwrap();
        assert!(has_run.swap(false, SeqCst) && chan.is_empty());

        signal::notify(&chan, &[SIGTERM]).unwrap();
        raise(SIGTERM).unwrap();
        assert_eq!((chan.recv(), has_run.load(SeqCst)), (Some(SIGTERM), true));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn as_pid_1_a_sigterm_after_stop_is_an_ordinary_exit() {
    const SKIPPED: &str = "skipped: cannot create a user and a PID namespace";
    let run_as_pid_1 = || {
        assert_eq!(std::process::id(), 1);
        let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGTERM]).unwrap();
        raise(SIGTERM).unwrap();
        ctx.done().recv();
        stop.cancel();
        eprint!("still alive");
        raise(SIGTERM).unwrap();
    };
    // Only a process with one thread can enter a user namespace.
    let run_in_namespace = || {
        // SAFETY: the call takes no pointers.
        if unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWPID) } != 0 {
            return eprintln!("{SKIPPED}: {}", std::io::Error::last_os_error());
        }
        assert_eq!(run_in_forked_child(run_as_pid_1).code(), Some(128 + SIGTERM));
    };
    Child::new().inspect(
        || assert!(run_in_forked_child(run_in_namespace).success()),
        |outcome| {
            assert!(outcome.succeeded());
            assert!(outcome.stderr.contains("still alive") || outcome.stderr.contains(SKIPPED));
        },
    );
}

#[test]
fn after_a_fork_sigterm_terminates_the_child_and_greenstd_fails_clearly() {
    run_with_workers(1, || {
        let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGTERM]).unwrap();
        assert_eq!(run_in_forked_child(|| raise(SIGTERM).unwrap()).signal(), Some(SIGTERM));
        let status = run_in_forked_child(|| {
            let errors = [
                signal::notify(&Chan::new(1), &[SIGINT]).unwrap_err(),
                greenstd::thread::Builder::new().spawn(|| ()).unwrap_err(),
                greenstd::Config::new().install().unwrap_err(),
            ];
            assert!(errors.iter().all(|error| error.to_string().contains("fork")), "{errors:?}");
            stop.cancel();
        });
        assert!(status.success());

        assert_eq!(run_in_task(move || ctx.err()), None);
        raise(SIGTERM).unwrap();
    });
}

#[test]
fn each_of_30_000_channels_gets_a_signal() {
    assert_sigterm_kills_after(|| {
        let chans: Vec<_> = (0..30_000).map(|_| Chan::new(1)).collect();
        chans.iter().for_each(|chan| signal::notify(chan, &[SIGTERM]).unwrap());
        raise(SIGTERM).unwrap();
        chans.iter().for_each(signal::stop);
        assert!(chans.iter().all(|chan| chan.try_recv() == Ok(SIGTERM)));
    });
}
