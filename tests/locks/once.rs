use greenstd::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use greenstd::sync::{Barrier, LazyLock, Once, OnceLock};
use greenstd::thread;

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{catch_panic_message, ms, run_with_each_worker_count};

#[test]
fn an_initialiser_that_parks_runs_once_while_the_others_wait() {
    run_with_each_worker_count(|| {
        let runs = AtomicUsize::new(0);
        let run = || {
            thread::sleep(ms(2));
            runs.fetch_add(1, Relaxed) + 1
        };
        let (once, cell, lazy) = (Once::new(), OnceLock::new(), LazyLock::new(run));
        run_concurrently(20, 2, |_| {
            once.call_once(|| _ = run());
            assert!(runs.load(Relaxed) >= 1);
            assert_eq!(*cell.get_or_init(run), 2);
            assert_eq!(*lazy, 3);
        });
        assert_eq!(runs.into_inner(), 3);
    });
}

#[test]
fn the_waiters_of_a_cell_get_the_one_value_that_was_set() {
    run_with_each_worker_count(|| {
        let (cell, winners) = (OnceLock::new(), AtomicUsize::new(0));
        run_concurrently(10, 2, |index| {
            if index % 2 == 0 && cell.set(index).is_ok() {
                winners.fetch_add(1, Relaxed);
            }
            assert_eq!(cell.wait() % 2, 0);
        });
        assert_eq!(winners.into_inner(), 1);
    });
}

#[cfg(panic = "unwind")]
static BARRIER: Barrier = Barrier::new(2);

#[cfg(panic = "unwind")]
fn panic_after_barrier<T>() -> T {
    BARRIER.wait();
    panic!("expected");
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_reaches_the_waiters_of_a_once_unless_they_force() {
    static ONCE: Once = Once::new();
    run_without_parallelism(|| {
        spawn_and_wait_until_parked(|| ONCE.call_once(panic_after_barrier));
        let waits: [fn(); 2] = [|| ONCE.call_once(|| ()), || ONCE.wait()];
        let refused =
            waits.map(|wait| spawn_and_wait_until_parked(move || catch_panic_message(wait)));
        let forcing_waiter = spawn_and_wait_until_parked(|| ONCE.wait_force());
        BARRIER.wait();
        for waiter in refused {
            assert_eq!(waiter.join().unwrap(), "Once instance has previously been poisoned");
        }
        assert!(!forcing_waiter.is_finished());
        ONCE.call_once_force(|state| assert!(state.is_poisoned()));
        forcing_waiter.join().unwrap();
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_waiter_takes_over_from_a_cell_initialiser_that_panics() {
    static CELL: OnceLock<u8> = OnceLock::new();
    run_without_parallelism(|| {
        spawn_and_wait_until_parked(|| CELL.get_or_init(panic_after_barrier));
        let successor = spawn_and_wait_until_parked(|| *CELL.get_or_init(|| 2));
        BARRIER.wait();
        assert_eq!(successor.join().unwrap(), 2);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_reaches_the_waiters_of_a_lazy_value() {
    static LAZY: LazyLock<u8> = LazyLock::new(panic_after_barrier);
    run_without_parallelism(|| {
        spawn_and_wait_until_parked(|| *LAZY);
        let waiter =
            spawn_and_wait_until_parked(|| catch_panic_message(|| _ = LazyLock::force(&LAZY)));
        BARRIER.wait();
        assert_eq!(waiter.join().unwrap(), "LazyLock instance has previously been poisoned");
    });
}
