//! Stack sizes, guards and the overflow report.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use greenstd::TaskMode;
use greenstd::thread::{self, Builder};

use crate::support::tasks::*;
use crate::support::{Child, MULTI_WORKER_COUNT, Outcome, get_task_mode};

/// Writes to the stack until it is `bytes` deeper than at the call.
pub fn use_stack(bytes: usize) {
    descend(bytes, || ());
}

/// Like [`use_stack`], and calls `bottom` at the deepest point.
pub fn descend(bytes: usize, bottom: impl FnOnce()) {
    #[inline(never)]
    fn down_to(floor: usize, bottom: impl FnOnce()) {
        let frame = [0xa5u8; 2048];
        if black_box(&frame).as_ptr().addr() > floor {
            down_to(floor, bottom);
        } else {
            bottom();
        }
        black_box(&frame);
    }
    let here = (&raw const bytes).addr();
    down_to(here.saturating_sub(bytes), bottom);
}

pub fn overflow() {
    use_stack(usize::MAX);
}

fn defaults() -> Child {
    let child = Child::new().env_remove("GREENSTD_STACK_SIZE");
    child.env_remove("RUST_MIN_STACK")
}

#[track_caller]
fn assert_aborted_by_overflow(outcome: &Outcome, kib: usize) {
    assert!(outcome.aborted());
    outcome.assert_stderr_has(&["has overflowed its stack"]);
    // For an OS thread the report is std's.
    if get_task_mode() != TaskMode::OsThread {
        outcome.assert_stderr_has(&[&format!("stack of {kib} KiB"), "stack_size"]);
    }
}

/// Checks that what `start` spawns can use nearly `kib` of stack, and that it has no more.
fn assert_stack_size(child: fn() -> Child, kib: usize, start: fn(Box<dyn FnOnce() + Send>)) {
    child().inspect(
        || {
            start(Box::new(move || use_stack((kib - 24) << 10)));
            eprintln!("nearly all of it is usable");
            start(Box::new(move || use_stack((kib + 4) << 10)));
        },
        |outcome| {
            outcome.assert_stderr_has(&["is usable"]);
            assert_aborted_by_overflow(outcome, kib);
        },
    );
}

#[test]
fn spawn_gives_256_kib_and_1_mib_in_debug_builds() {
    let kib = if cfg!(debug_assertions) { 1024 } else { 256 };
    assert_stack_size(defaults, kib, run_in_task);
}

#[test]
fn thread_spawn_gives_2_mib_or_rust_min_stack() {
    let start = |body| thread::spawn(body).join().unwrap();
    assert_stack_size(defaults, 2048, start);
    assert_stack_size(|| defaults().env("RUST_MIN_STACK", "3145728"), 3072, start);
}

#[test]
fn the_builder_sets_the_size() {
    assert_stack_size(defaults, 8192, |body| {
        let builder = Builder::new().stack_size(8 << 20);
        builder.spawn(body).unwrap().join().unwrap();
    });
}

#[test]
fn a_tiny_size_is_rounded_up_and_an_absurd_one_is_an_error() {
    run_in_task_and_thread(|| {
        for size in [0, 1, 4097] {
            let task = Builder::new().stack_size(size).spawn(|| use_stack(4096));
            task.unwrap().join().unwrap();
        }
        for size in [1 << 60, usize::MAX] {
            let error = Builder::new().stack_size(size).spawn(|| ()).unwrap_err();
            assert!(error.to_string().contains("stack"), "{error}");
        }
    });
}

fn assert_overflow_is_reported(body: fn()) {
    for workers in [1, MULTI_WORKER_COUNT] {
        Child::new().workers(workers).inspect(
            || {
                let builder = || Builder::new().stack_size(128 << 10);
                // With live stacks on both sides, a missing guard would not fault.
                let park = |_| builder().spawn(|| thread::sleep(Duration::MAX)).unwrap();
                (0..40).map(park).for_each(drop);
                let _ = builder().name("deep".into()).spawn(body).unwrap().join();
            },
            |outcome| {
                outcome.assert_stderr_has(&["deep"]);
                assert_aborted_by_overflow(outcome, 128);
            },
        );
    }
}

#[test]
fn endless_recursion_names_the_task_and_its_stack_size_and_aborts() {
    assert_overflow_is_reported(overflow);
}

// rustc emits no stack probes under the sanitizer.
#[cfg(not(greenstd_asan))]
#[test]
fn a_frame_larger_than_the_guard_cannot_jump_over_it() {
    #[inline(never)]
    fn one_large_frame() {
        let mut frame = std::mem::MaybeUninit::<[u8; 300 << 10]>::uninit();
        black_box(&mut frame);
    }
    assert_overflow_is_reported(one_large_frame);
}

#[test]
fn an_overflow_is_reported_while_the_task_holds_stderr() {
    assert_overflow_is_reported(|| {
        let _stderr = std::io::stderr().lock();
        thread::yield_now();
        overflow();
    });
}

// The sanitizer takes the signal, and std then installs no handler.
#[cfg(not(greenstd_asan))]
#[test]
fn a_non_worker_thread_that_overflows_still_gets_the_report_from_std() {
    Child::new().inspect(
        || {
            run_in_task(|| ());
            let builder = std::thread::Builder::new().name("plain".into());
            let _ = builder.spawn(overflow).unwrap().join();
        },
        |outcome| {
            assert!(outcome.aborted() && !outcome.stderr.contains("greenstd"));
            outcome.assert_stderr_has(&["plain", "overflowed"]);
        },
    );
}

/// Reads a page that has been mapped without access.
fn fault() {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: the mapping is new, and the read traps before it yields a value.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0);
        page.cast::<u8>().read_volatile();
    }
}

// The sanitizer takes the signal, and exits with a report of its own.
#[cfg(not(greenstd_asan))]
#[test]
fn another_fault_in_a_task_is_not_called_an_overflow() {
    Child::new().inspect(
        || run_in_task(fault),
        |outcome| {
            let signal = outcome.status.signal();
            assert!(matches!(signal, Some(libc::SIGSEGV | libc::SIGBUS)));
            assert!(!outcome.stderr.contains("overflow"));
        },
    );
}

#[test]
fn another_fault_goes_to_the_handler_that_was_there_before() {
    extern "C" fn handler(_: libc::c_int) {
        // SAFETY: `_exit` may be called from a signal handler.
        unsafe { libc::_exit(17) }
    }
    Child::new().inspect(
        || {
            for signal in [libc::SIGSEGV, libc::SIGBUS] {
                // SAFETY: the handler has the right signature, and only exits.
                unsafe { libc::signal(signal, handler as *const () as libc::sighandler_t) };
            }
            run_in_task(fault);
        },
        |outcome| assert_eq!(outcome.status.code(), Some(17)),
    );
}

#[test]
fn the_stack_of_a_forgotten_task_is_never_reused_under_a_scoped_thread() {
    run_isolated_in_task(|| {
        let (churned, checked) = (Flag::new(), Flag::new());
        let flags = (churned.clone(), checked.clone());
        let lender = spawn_and_wait_until_parked(move || {
            let lent = [const { AtomicU64::new(0x600d) }; 512];
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    flags.0.wait();
                    assert!(lent.iter().all(|word| word.load(SeqCst) == 0x600d));
                    flags.1.set();
                });
                thread::sleep(Duration::MAX);
            });
        });
        std::mem::forget(lender);

        for _ in 0..5 {
            let scribblers =
                [(); 100].map(|()| spawn_on_same_worker(|| descend(32 << 10, thread::yield_now)));
            scribblers.into_iter().for_each(|task| task.join().unwrap());
        }
        churned.set();
        checked.wait();
    });
}
