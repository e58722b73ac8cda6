use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::{Duration, Instant};

use super::lib::sync::Arc;
use super::lib::sync::atomic::Ordering::SeqCst;
use super::lib::sync::atomic::{AtomicBool, AtomicUsize};
use super::lib::thread::{self, AccessError, Builder, JoinHandle, ScopedJoinHandle};
use super::lib::thread::{Scope, Thread, ThreadId};
use super::{assert_waits, run_test, sleep_to_let_others_block, wait_until};
use crate::support::{catch_panic_message, ms, panic_message};

#[test]
fn the_types_have_their_traits() {
    assert_implements!(Thread, ThreadId: Clone + Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    assert_implements!(ThreadId: Copy + Eq + Hash);
    assert_implements!(Builder: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    assert_implements!(JoinHandle<RefCell<u8>>, ScopedJoinHandle<'_, RefCell<u8>>: Debug + Send + Sync);
    assert_implements!(JoinHandle<std::marker::PhantomPinned>: Unpin);
    assert_implements!(Scope<'_, '_>: Debug + Send + Sync + RefUnwindSafe);
    assert_implements!(AccessError: std::error::Error + Copy + Eq + Send + Sync);
}

#[test]
fn join_returns_the_value_or_the_panic() {
    run_test(|| {
        let large = [7u64; 4096];
        assert_eq!(thread::spawn(move || large).join().unwrap(), large);
        if cfg!(panic = "unwind") {
            let result: thread::Result<()> = thread::spawn(|| panic!("at {}", 1)).join();
            assert_eq!(panic_message(result.unwrap_err()), "at 1");
            let payload = thread::spawn(|| std::panic::panic_any(5u8)).join().unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&5u8));
        }
    });
}

#[test]
fn a_detached_thread_runs_on_and_drops_its_result() {
    run_test(|| {
        let shared = Arc::new(AtomicBool::new(false));
        let shared_clone = Arc::clone(&shared);
        drop(thread::spawn(move || {
            sleep_to_let_others_block();
            shared_clone.store(true, SeqCst);
            shared_clone
        }));
        wait_until(|| shared.load(SeqCst) && Arc::strong_count(&shared) == 1);
    });
}

#[test]
fn is_finished_turns_true_at_the_end() {
    run_test(|| {
        let may_finish = Arc::new(AtomicBool::new(false));
        let shared_clone = Arc::clone(&may_finish);
        let handle = thread::spawn(move || wait_until(|| shared_clone.load(SeqCst)));
        assert!(!handle.is_finished());
        may_finish.store(true, SeqCst);
        while !handle.is_finished() {}
        handle.join().unwrap();
    });
}

#[test]
fn a_thread_knows_its_name_and_its_own_id() {
    run_test(|| {
        let mut ids = HashSet::from([thread::current().id()]);
        for name in [None, Some(""), Some("\u{e9}"), Some(&"long".repeat(100))] {
            let builder = name.map_or_else(Builder::new, |name| Builder::new().name(name.into()));
            let handle = builder.spawn(thread::current).unwrap();
            let (outside, inside) = (handle.thread().clone(), handle.join().unwrap());
            assert_eq!((outside.name(), inside.name()), (name, name));
            assert_eq!(outside.id(), inside.id());
            assert!(ids.insert(inside.id()));
        }
        assert!(!ids.insert(thread::current().id()));
        if cfg!(panic = "unwind") {
            let error = catch_panic_message(|| Builder::new().name("a\0".into()).spawn(|| ()));
            assert!(error.starts_with("thread name may not contain interior null bytes"));
        }
    });
}

#[test]
fn stacks_are_as_large_as_asked() {
    /// Uses about `kib` KiB of stack.
    fn consume_stack(kib: usize) {
        let mut frame = [0u8; 16 << 10];
        if kib > 16 {
            consume_stack(kib - 16);
        }
        std::hint::black_box(&mut frame);
    }

    run_test(|| {
        thread::spawn(|| consume_stack(1500)).join().unwrap();
        Builder::new()
            .stack_size(16 << 20)
            .spawn(|| consume_stack(12_000))
            .unwrap()
            .join()
            .unwrap();
        for tiny in [0, 1, 4097] {
            assert_eq!(Builder::new().stack_size(tiny).spawn(|| 1).unwrap().join().unwrap(), 1);
        }
        assert!(Builder::new().stack_size(1 << 60).spawn(|| ()).is_err());
    });
}

#[test]
fn spawn_unchecked_may_borrow() {
    run_test(|| {
        let mut count = 0;
        // SAFETY: the thread is joined before `count` is used again.
        unsafe { Builder::new().spawn_unchecked(|| count += 1) }.unwrap().join().unwrap();
        assert_eq!(count, 1);
    });
}

#[test]
#[expect(deprecated)]
fn sleep_lasts_its_whole_time_even_if_unparked() {
    run_test(|| {
        thread::sleep(Duration::ZERO);
        thread::yield_now();
        assert_waits(|| thread::sleep_ms(30));
        let sleeper = thread::spawn(|| {
            let start = Instant::now();
            thread::sleep(ms(40));
            let slept = start.elapsed();
            thread::park();
            slept
        });
        sleep_to_let_others_block();
        sleeper.thread().unpark();
        assert!(sleeper.join().unwrap() >= ms(40));

        let forever = thread::spawn(|| thread::sleep(Duration::MAX));
        sleep_to_let_others_block();
        assert!(!forever.is_finished());
    });
}

#[test]
#[expect(deprecated)]
fn there_is_one_park_token() {
    run_test(|| {
        let parker = thread::spawn(|| {
            thread::park_timeout(Duration::ZERO);
            thread::current().unpark();
            thread::current().unpark();
            thread::park_timeout(Duration::MAX);
            assert_waits(|| thread::park_timeout(ms(30)));
            assert_waits(|| thread::park_timeout_ms(30));
            thread::current()
        });
        // The thread has ended, and its handle still takes a token.
        parker.join().unwrap().unpark();
    });
}

#[test]
fn unpark_wakes_a_parked_thread() {
    run_test(|| {
        let turn = AtomicUsize::new(0);
        let take_turns = |first, other: &Thread| {
            for own_turn in (first..1000).step_by(2) {
                while turn.load(SeqCst) != own_turn {
                    thread::park();
                }
                turn.store(own_turn + 1, SeqCst);
                other.unpark();
            }
        };
        let main_thread = thread::current();
        thread::scope(|scope| take_turns(0, scope.spawn(|| take_turns(1, &main_thread)).thread()));
        assert_eq!(turn.into_inner(), 1000);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn panicking_is_true_only_while_unwinding() {
    struct PanicProbe<'a>(&'a mut [bool; 2]);

    impl Drop for PanicProbe<'_> {
        fn drop(&mut self) {
            let is_other_panicking = thread::spawn(thread::panicking).join().unwrap();
            *self.0 = [thread::panicking(), is_other_panicking];
        }
    }

    crate::support::skip_in_mode!(SharedThreadLocals, "a task must not park while it unwinds");
    run_test(|| {
        let mut seen = [false, true];
        catch_panic_message(|| {
            let _probe = PanicProbe(&mut seen);
            panic!("unwind");
        });
        assert_eq!((seen, thread::panicking()), ([true, false], false));
    });
}

#[test]
fn a_scope_waits_for_threads_that_its_threads_spawn() {
    run_test(|| {
        let ended = AtomicUsize::new(0);
        let value = thread::scope(|scope| {
            let outer = Builder::new().name("outer".into()).spawn_scoped(scope, || {
                scope.spawn(|| {
                    sleep_to_let_others_block();
                    ended.fetch_add(1, SeqCst);
                });
                "value"
            });
            let outer = outer.unwrap();
            assert_eq!(outer.thread().name(), Some("outer"));
            wait_until(|| outer.is_finished());
            outer.join().unwrap()
        });
        assert_eq!((value, ended.into_inner()), ("value", 1));
        assert_eq!(thread::scope(|_| 3), 3);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_scope_panics_for_an_unjoined_panic() {
    run_test(|| {
        thread::scope(|scope| scope.spawn(|| panic!("seen")).join().unwrap_err());
        let unseen =
            catch_panic_message(|| thread::scope(|scope| drop(scope.spawn(|| panic!("unseen")))));
        assert_eq!(unseen, "a scoped thread panicked");

        let ended = AtomicBool::new(false);
        let own = catch_panic_message(|| {
            thread::scope(|scope| {
                scope.spawn(|| {
                    sleep_to_let_others_block();
                    ended.store(true, SeqCst);
                    panic!("theirs");
                });
                panic!("own");
            })
        });
        assert_eq!((&*own, ended.into_inner()), ("own", true));
    });
}

#[test]
fn debug_output_has_the_same_shape() {
    run_test(|| {
        let builder = Builder::new().name("n".into()).stack_size(1 << 20);
        let debug_text = format!("{builder:?}");
        assert!(debug_text.starts_with(r#"Builder { name: Some("n"), stack_size: Some(1048576)"#));
        let handle = builder.spawn(|| ()).unwrap();
        assert_eq!(format!("{handle:?}"), "JoinHandle { .. }");
        let id = format!("{:?}", handle.thread().id());
        id.strip_prefix("ThreadId(").unwrap().strip_suffix(')').unwrap().parse::<u64>().unwrap();
        let expected = format!(r#"Thread {{ id: {id}, name: Some("n"), .. }}"#);
        assert_eq!(format!("{:?}", handle.thread()), expected);
        thread::scope(|scope| {
            let debug_text = format!("{scope:?}");
            assert!(
                debug_text.starts_with("Scope { num_running_threads: 0, a_thread_panicked: false")
            );
            assert_eq!(format!("{:?}", scope.spawn(|| ())), "ScopedJoinHandle { .. }");
        });
    });
}

#[test]
fn available_parallelism_is_the_machines() {
    run_test(|| {
        let reference = std::thread::available_parallelism().unwrap();
        assert_eq!(thread::available_parallelism().unwrap(), reference);
    });
}
