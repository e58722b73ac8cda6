//! The resources of a pending `time::after_func` or `Context::after_func`, and when they are freed.

use std::sync::Arc;

use greenstd::context::{Context, Error};
use greenstd::sync::{Chan, mpsc};
use greenstd::time::{self, Duration};

use crate::HOUR;
use crate::support::tasks::{Flag, run_in_task_and_thread};
use crate::support::{TEST_TIMEOUT, ms, run_with_workers, wait_until};

#[test]
fn a_pending_call_has_no_task_and_a_due_call_has_the_spawn_site_of_its_caller() {
    run_with_workers(1, || {
        let ((ctx, cancel), release) = (Context::background().with_cancel(), Chan::<()>::new(0));
        let create_body = || {
            let release = release.clone();
            move || _ = release.recv()
        };
        let (timer, first_line) = (time::after_func(HOUR, create_body()), line!());
        let (_, second_line) = (ctx.after_func(create_body()), line!());
        assert_eq!(greenstd::dump().tasks().len(), 0);

        timer.reset(Duration::ZERO);
        cancel.cancel();
        wait_until(|| {
            let dump = greenstd::dump();
            let sites = dump.tasks().iter().map(|task| task.spawn_site());
            let mut sites: Vec<_> = sites.map(|site| (site.file(), site.line())).collect();
            sites.sort_unstable();
            sites == [(file!(), first_line), (file!(), second_line)]
        });
    });
}

#[test]
fn a_call_that_blocks_or_panics_delays_no_other() {
    run_in_task_and_thread(|| {
        let (sender, receiver) = mpsc::channel();
        let _distant = time::after_func(HOUR, || unreachable!());
        time::after_func(Duration::ZERO, || _ = Chan::<()>::nil().recv());
        #[cfg(panic = "unwind")]
        time::after_func(Duration::ZERO, || panic!("expected"));
        time::after_func(ms(2), move || sender.send(()).unwrap());
        assert_eq!(receiver.recv_timeout(TEST_TIMEOUT), Ok(()));
    });
}

#[test]
fn a_call_runs_although_its_context_and_its_handle_were_dropped() {
    run_in_task_and_thread(|| {
        let (sender, receiver) = mpsc::channel();
        let register = |ctx: Context, name| {
            let sender = sender.clone();
            drop(ctx.after_func(move || sender.send(name)));
        };
        let (root, cancel) = Context::background().with_cancel();
        register(root.with_cancel().0.with_cancel().0, "cancelled");
        register(Context::background().with_timeout(ms(1)).0.with_cancel().0, "expired");
        let last_cancel = cancel.clone();
        drop((root, cancel));
        assert_eq!(receiver.recv_timeout(TEST_TIMEOUT), Ok("expired"));
        last_cancel.cancel();
        assert_eq!(receiver.recv_timeout(TEST_TIMEOUT), Ok("cancelled"));
    });
}

#[test]
fn a_function_is_dropped_with_the_last_cancel_that_could_have_started_it() {
    run_with_workers(1, || {
        for drops_parent_first in [false, true] {
            let (parent, parent_cancel) = Context::background().with_cancel();
            let (child, child_cancel) = parent.with_cancel().0.with_cancel();
            let capture = Arc::new(());
            let captures = (Arc::clone(&capture), child.clone());
            let handle = child.after_func(move || panic!("called with {captures:?}"));

            let mut cancels = vec![parent_cancel, child_cancel];
            cancels.remove(usize::from(!drops_parent_first));
            assert_eq!(Arc::strong_count(&capture), 2);
            drop(cancels);
            assert_eq!(Arc::strong_count(&capture), 1);
            assert_eq!([handle.stop(), handle.stop()], [true, false]);
        }
    });
}

#[test]
fn a_context_that_can_never_end_keeps_no_function() {
    let orphan = Context::background().with_cancel().0;
    let child = orphan.with_cancel().0;
    for ctx in [Context::background(), orphan, child] {
        let capture = Arc::new(());
        let clone = Arc::clone(&capture);
        let handle = ctx.after_func(move || panic!("called with {clone:?}"));
        assert_eq!(Arc::strong_count(&capture), 1);
        assert_eq!([handle.stop(), handle.stop()], [true, false]);
    }
}

#[test]
fn a_second_stop_leaves_a_later_function_registered() {
    run_with_workers(1, || {
        let ((ctx, cancel), has_run) = (Context::background().with_cancel(), Flag::new());
        let stopped = ctx.after_func(|| unreachable!());
        assert!(stopped.stop());
        ctx.after_func(has_run.set_before(|| ()));
        assert!(!stopped.stop());
        cancel.cancel();
        has_run.wait();
    });
}

#[test]
fn a_stop_that_races_the_deadline_either_prevents_the_call_or_returns_false() {
    run_in_task_and_thread(|| {
        for micros in 0..100 {
            let (ctx, _) = Context::background().with_timeout(Duration::from_micros(micros * 2));
            let ((sender, receiver), clone) = (mpsc::channel(), ctx.clone());
            let handle = ctx.after_func(move || sender.send(clone.err()));
            time::sleep(Duration::from_micros(30));
            let expected = (!handle.stop()).then_some(Some(Error::DeadlineExceeded));
            assert!(receiver.iter().eq(expected));
        }
    });
}

/// Tests in which no stack of the default size can be mapped.
#[cfg(target_os = "linux")]
mod spawn_failure {
    use greenstd::thread::Builder;

    use super::*;
    use crate::support::{Child, read_proc_status, set_soft_limit};

    /// Registers both kinds of call, makes them due while spawns fail, and then runs `body`.
    fn assert_calls_run_after(body: fn()) {
        Child::new().workers(1).env("GREENSTD_STACK_SIZE", "4g").run(|| {
            let ((ctx, cancel), (sender, receiver)) =
                (Context::background().with_cancel(), mpsc::channel());
            let clone = sender.clone();
            let timer = time::after_func(HOUR, move || clone.send(()).unwrap());
            ctx.after_func(move || sender.send(()).unwrap());

            set_soft_limit(libc::RLIMIT_AS as _, read_proc_status("VmSize") + (1 << 30));
            if Builder::new().stack_size(4 << 30).spawn(|| ()).is_ok() {
                return println!("skipped: RLIMIT_AS is not enforced, as under an emulator");
            }
            timer.reset(Duration::ZERO);
            cancel.cancel();
            drop(timer);
            body();
            assert_eq!(receiver.iter().count(), 2);
        });
    }

    #[test]
    fn a_call_runs_once_when_spawns_succeed_again() {
        assert_calls_run_after(|| {
            time::sleep(ms(30));
            set_soft_limit(libc::RLIMIT_AS as _, usize::MAX);
        });
    }

    #[test]
    fn a_call_runs_once_even_if_no_spawn_ever_succeeds() {
        assert_calls_run_after(|| ());
    }
}
