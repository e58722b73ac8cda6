//! A panic ends one task, and no other task can tell.

use std::panic::{catch_unwind, panic_any, resume_unwind};
use std::sync::Mutex;
use std::thread::panicking;

use greenstd::{spawn, thread};

use crate::support::tasks::*;
use crate::support::{Child, ms, skip_in_mode};

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Spawns a task on this worker that panics, and parks in a destructor until `release` is set.
fn spawn_parked_in_unwind(release: &Flag) -> thread::JoinHandle<()> {
    spawn_and_wait_until_parked(release.bind_closure(|release| {
        let _guard = OnDrop(|| {
            release.wait();
            assert!(panicking(), "the task lost sight of its own panic");
        });
        panic!("on purpose");
    }))
}

#[test]
fn a_panic_comes_back_through_join_and_the_worker_goes_on() {
    run_isolated_in_task(|| {
        for n in 0..20 {
            let payload = spawn_on_same_worker(move || panic_any(n)).join().unwrap_err();
            assert_eq!(payload.downcast_ref(), Some(&n));
            drop(spawn_on_same_worker(|| resume_unwind(Box::new(()))));
        }
        assert_eq!(spawn_on_same_worker(|| 7).join().unwrap(), 7);
    });
}

#[test]
fn a_panic_is_printed_with_a_backtrace_through_the_task() {
    #[inline(never)]
    fn panic_in_named_frame() {
        panic!("the reason");
    }
    Child::new().env("RUST_BACKTRACE", "1").inspect(
        || drop(spawn(panic_in_named_frame).join().unwrap_err()),
        |outcome| {
            assert!(outcome.succeeded());
            outcome.assert_stderr_has(&["the reason", "panic_in_named_frame"]);
        },
    );
}

#[test]
fn a_task_can_catch_its_own_panic_across_a_park() {
    run_isolated_in_task(|| {
        let caught = catch_unwind(|| {
            let _guard = OnDrop(|| thread::sleep(ms(1)));
            thread::sleep(ms(1));
            panic_any(5);
        });
        assert_eq!(caught.unwrap_err().downcast_ref(), Some(&5));
        assert!(!panicking());
    });
}

#[test]
fn other_tasks_on_the_worker_of_an_unwinding_task_are_not_panicking_and_poison_nothing() {
    skip_in_mode!(SharedThreadLocals, "a task must not park while it unwinds");
    run_isolated_in_task(|| {
        let (lock, release) = (Mutex::new(()), Flag::new());
        // std poisons a lock that is taken before a panic shows and released while it does.
        let guard = lock.lock().unwrap();
        let unwinding = [(); 3].map(|()| spawn_parked_in_unwind(&release));
        drop(guard);
        assert!(!lock.is_poisoned());
        assert!(!panicking());
        assert!(!spawn_on_same_worker(panicking).join().unwrap());

        release.set();
        for task in unwinding {
            assert_eq!(task.join().unwrap_err().downcast_ref(), Some(&"on purpose"));
            assert!(!panicking());
        }
    });
}

#[test]
fn a_real_panic_on_the_worker_of_an_unwinding_task_still_poisons() {
    static LOCK: Mutex<()> = Mutex::new(());
    skip_in_mode!(SharedThreadLocals, "a task must not park while it unwinds");
    run_isolated_in_task(|| {
        let release = Flag::new();
        let unwinding = spawn_parked_in_unwind(&release);
        let holder = spawn_on_same_worker(|| {
            let _guard = LOCK.lock().unwrap();
            panic!("while holding the lock");
        });
        holder.join().unwrap_err();
        assert!(LOCK.is_poisoned());
        release.set();
        unwinding.join().unwrap_err();
    });
}

#[test]
fn a_task_parked_inside_two_panics_hides_both() {
    skip_in_mode!(SharedThreadLocals, "a task must not park while it unwinds");
    run_isolated_in_task(|| {
        let release = Flag::new();
        let unwinding = spawn_and_wait_until_parked(release.bind_closure(|release| {
            let _outer = OnDrop(|| {
                let inner = catch_unwind(|| {
                    let _inner = OnDrop(|| release.wait());
                    panic!("inner");
                });
                assert!(inner.is_err() && panicking());
            });
            panic!("outer");
        }));
        assert!(!panicking());
        release.set();
        assert_eq!(unwinding.join().unwrap_err().downcast_ref(), Some(&"outer"));
        assert!(!panicking());
    });
}

#[test]
fn a_panic_in_a_blocking_call_reaches_its_caller() {
    run_in_task_and_thread(|| {
        let caught = catch_unwind(|| greenstd::blocking(|| panic_any(3)));
        assert_eq!(caught.unwrap_err().downcast_ref(), Some(&3));
        assert_eq!(greenstd::blocking(|| 4), 4);
    });
}
