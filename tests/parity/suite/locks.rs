use std::cell::Cell;
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use super::lib::sync::atomic::AtomicUsize;
use super::lib::sync::atomic::Ordering::SeqCst;
use super::lib::sync::{Arc, Barrier, BarrierWaitResult, Condvar, WaitTimeoutResult, Weak};
use super::lib::sync::{LockResult, Mutex, MutexGuard, PoisonError, TryLockError, TryLockResult};
use super::lib::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use super::lib::thread;
use super::{assert_waits, run_test, sleep_to_let_others_block, wait_until};
use crate::support::{catch_panic_message, ms};

fn would_block<G>(result: TryLockResult<G>) -> bool {
    matches!(result, Err(TryLockError::WouldBlock))
}

fn is_poisoned<G>(result: TryLockResult<G>) -> bool {
    matches!(result, Err(TryLockError::Poisoned(_)))
}

#[cfg(panic = "unwind")]
fn panic_with_guard<G>(guard: LockResult<G>) {
    catch_panic_message(|| {
        let _guard = guard.unwrap_or_else(PoisonError::into_inner);
        panic!("while holding a guard");
    });
}

#[test]
fn the_types_have_their_traits() {
    assert_implements!(Mutex<Cell<u8>>, RwLock<u8>, Condvar: Default);
    assert_implements!(Mutex<Cell<u8>>, RwLock<u8>, Condvar, Barrier: Debug + Send + Sync + Unpin);
    assert_implements!(Mutex<Cell<u8>>, RwLock<Cell<u8>>, Condvar: UnwindSafe + RefUnwindSafe);
    // Where it is made of pthread types, std's own is neither.
    #[cfg(not(target_vendor = "apple"))]
    assert_implements!(Barrier: UnwindSafe + RefUnwindSafe);
    assert_implements!(Mutex<&mut u8>, RwLock<&mut u8>: UnwindSafe);
    assert_implements!(Mutex<u8>, RwLock<u8>: From<u8>);
    assert_implements!(MutexGuard<'_, str>, RwLockReadGuard<'_, str>: Debug + Display + Sync);
    assert_implements!(RwLockWriteGuard<'_, str>: Debug + Display + Sync);
    assert_implements!(WaitTimeoutResult: Debug + Copy + Eq + Send + Sync);
    assert_implements!(BarrierWaitResult, Weak<u8>: Debug + Send + Sync);
    assert_not_implements!(Mutex<Rc<u8>>: Send);
    assert_not_implements!(Mutex<Rc<u8>>: Sync);
    assert_not_implements!(RwLock<Cell<u8>>: Sync);
    assert_not_implements!(MutexGuard<'_, Cell<u8>>: Sync);
    assert_not_implements!(RwLockReadGuard<'_, Cell<u8>>: Sync);
    assert_not_implements!(RwLockWriteGuard<'_, Cell<u8>>: Sync);
    assert_not_implements!(MutexGuard<'_, u8>: Send);
    assert_not_implements!(RwLockReadGuard<'_, u8>: Send);
    assert_not_implements!(RwLockWriteGuard<'_, u8>: Send);
}

#[test]
fn a_read_guard_is_covariant() {
    fn shorten<'a>(guard: RwLockReadGuard<'a, &'static str>) -> RwLockReadGuard<'a, &'a str> {
        guard
    }
    run_test(|| assert_eq!(*shorten(RwLock::new("text").read().unwrap()), "text"));
}

#[test]
fn locks_hold_unsized_values() {
    run_test(|| {
        let mutex: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
        mutex.lock().unwrap().reverse();
        assert_eq!(*mutex.lock().unwrap(), [2, 1]);
        let lock: &RwLock<dyn Display> = &RwLock::new(5);
        assert_eq!(lock.read().unwrap().to_string(), "5");
    });
}

#[test]
fn writers_exclude_each_other_across_a_yield() {
    static MUTEX: Mutex<u32> = Mutex::new(0);
    static LOCK: RwLock<u32> = RwLock::new(0);

    fn increment(count: &mut u32) {
        let before = *std::hint::black_box(&mut *count);
        thread::yield_now();
        *count = before + 1;
    }

    run_test(|| {
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..20).for_each(|_| increment(&mut MUTEX.lock().unwrap())));
                scope.spawn(|| (0..20).for_each(|_| increment(&mut LOCK.write().unwrap())));
            }
        });
        assert_eq!((*MUTEX.lock().unwrap(), *LOCK.read().unwrap()), (160, 160));
    });
}

#[test]
fn a_held_mutex_would_block() {
    run_test(|| {
        let mutex = Mutex::new(1);
        let guard = mutex.try_lock().unwrap();
        assert!(would_block(mutex.try_lock()));
        assert_eq!(format!("{guard} {guard:?}"), "1 1");
        assert_eq!(format!("{mutex:?}"), r#"Mutex { data: "<locked>", poisoned: false, .. }"#);
        thread::scope(|scope| {
            // This also has to let the holder run.
            scope.spawn(|| while mutex.try_lock().is_err() {});
            sleep_to_let_others_block();
            drop(guard);
        });
        assert_eq!(format!("{mutex:?}"), "Mutex { data: 1, poisoned: false, .. }");
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_poisons_a_mutex_until_it_is_cleared() {
    run_test(|| {
        let mut mutex = Mutex::new(1);
        panic_with_guard(mutex.lock());
        assert!(mutex.is_poisoned() && is_poisoned(mutex.try_lock()));
        assert_eq!(format!("{mutex:?}"), "Mutex { data: 1, poisoned: true, .. }");
        *mutex.lock().unwrap_err().into_inner() += 1;
        *mutex.get_mut().unwrap_err().into_inner() += 1;
        mutex.clear_poison();
        *mutex.get_mut().unwrap() += 1;
        panic_with_guard(mutex.lock());
        assert_eq!(mutex.into_inner().unwrap_err().into_inner(), 4);
        assert_eq!(Mutex::from(5).into_inner().unwrap(), 5);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_lock_taken_while_unwinding_is_not_poisoned() {
    struct Cleanup<'a>(&'a Mutex<u8>, &'a RwLock<u8>);

    impl Drop for Cleanup<'_> {
        fn drop(&mut self) {
            *self.0.lock().unwrap() += 1;
            *self.1.write().unwrap() += 1;
        }
    }

    run_test(|| {
        let (mutex, lock) = (Mutex::new(0), RwLock::new(0));
        panic_with_guard(Ok(Cleanup(&mutex, &lock)));
        assert_eq!((*mutex.lock().unwrap(), *lock.read().unwrap()), (1, 1));
    });
}

#[test]
fn readers_share_and_a_writer_does_not() {
    run_test(|| {
        let lock = RwLock::new(1);
        let (first, second) = (lock.read().unwrap(), lock.try_read().unwrap());
        assert!(would_block(lock.try_write()));
        assert_eq!(format!("{first} {second:?}"), "1 1");
        assert_eq!(format!("{lock:?}"), "RwLock { data: 1, poisoned: false, .. }");
        drop((first, second));

        let writer = lock.try_write().unwrap();
        assert!(would_block(lock.try_read()) && would_block(lock.try_write()));
        assert_eq!(format!("{lock:?}"), "RwLock { data: <locked>, poisoned: false, .. }");
        let barrier = Barrier::new(3);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| drop((lock.read().unwrap(), barrier.wait())));
            }
            sleep_to_let_others_block();
            drop(writer);
        });
    });
}

#[test]
fn a_waiting_writer_blocks_new_readers() {
    run_test(|| {
        let lock = RwLock::new(0);
        let reader = lock.read().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| *lock.write().unwrap() = 1);
            wait_until(|| would_block(lock.try_read()));
            drop(reader);
        });
        assert_eq!(lock.into_inner().unwrap(), 1);
    });
}

#[test]
fn a_downgrade_lets_no_writer_in_between() {
    run_test(|| {
        let lock = RwLock::new(0);
        let mut writer = lock.write().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| *lock.write().unwrap() = 2);
            sleep_to_let_others_block();
            *writer = 1;
            let reader = RwLockWriteGuard::downgrade(writer);
            sleep_to_let_others_block();
            assert_eq!(*reader, 1);
        });
        assert_eq!(*lock.read().unwrap(), 2);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn only_a_writers_panic_poisons_a_rwlock() {
    run_test(|| {
        let mut lock = RwLock::new(1);
        panic_with_guard(lock.read());
        assert!(!lock.is_poisoned());
        panic_with_guard(lock.write());
        assert!(lock.is_poisoned() && lock.read().is_err() && lock.write().is_err());
        assert!(is_poisoned(lock.try_read()) && is_poisoned(lock.try_write()));
        assert_eq!(format!("{lock:?}"), "RwLock { data: 1, poisoned: true, .. }");
        *lock.get_mut().unwrap_err().into_inner() += 1;
        lock.clear_poison();
        *lock.get_mut().unwrap() += 1;
        panic_with_guard(lock.write());
        assert_eq!(lock.into_inner().unwrap_err().into_inner(), 3);
    });
}

#[test]
fn notify_one_and_notify_all_wake_waiters() {
    static TICKETS: Mutex<u32> = Mutex::new(0);
    static ISSUED: Condvar = Condvar::new();

    run_test(|| {
        let served = AtomicUsize::new(0);
        thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(|| {
                    *ISSUED.wait_while(TICKETS.lock().unwrap(), |n| *n == 0).unwrap() -= 1;
                    served.fetch_add(1, SeqCst);
                });
            }
            sleep_to_let_others_block();
            *TICKETS.lock().unwrap() = 1;
            ISSUED.notify_one();
            wait_until(|| served.load(SeqCst) == 1);
            *TICKETS.lock().unwrap() = 4;
            ISSUED.notify_all();
        });
        assert_eq!(format!("{ISSUED:?}"), "Condvar { .. }");
    });
}

#[test]
fn a_timed_wait_says_whether_it_timed_out() {
    run_test(|| {
        let (mutex, condvar) = (Mutex::new(false), Condvar::new());
        // Nobody waits, so this is forgotten.
        condvar.notify_one();
        let (guard, result) =
            assert_waits(|| condvar.wait_timeout(mutex.lock().unwrap(), ms(30))).unwrap();
        assert_eq!(format!("{result:?}"), "WaitTimeoutResult(true)");
        #[expect(deprecated)]
        let (guard, notified) = condvar.wait_timeout_ms(guard, 0).unwrap();
        assert!(!notified);
        let (guard, result) =
            assert_waits(|| condvar.wait_timeout_while(guard, ms(30), |_| true)).unwrap();
        assert!(result.timed_out());
        let (guard, result) = condvar.wait_timeout_while(guard, ms(0), |_| false).unwrap();
        assert!(!result.timed_out());
        thread::scope(|scope| {
            scope.spawn(|| {
                *mutex.lock().unwrap() = true;
                condvar.notify_one();
            });
            let (guard, result) = condvar.wait_timeout(guard, Duration::MAX).unwrap();
            assert!(*guard && !result.timed_out());
        });
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_wait_reports_poison_with_the_lock_held() {
    run_test(|| {
        let (mutex, condvar) = (Mutex::new(()), Condvar::new());
        let guard = mutex.lock().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                panic_with_guard(mutex.lock());
                condvar.notify_one();
            });
            let guard = condvar.wait(guard).unwrap_err().into_inner();
            assert!(would_block(mutex.try_lock()));
            let (guard, _) = condvar.wait_timeout(guard, ms(1)).unwrap_err().into_inner();
            assert!(condvar.wait_while(guard, |()| false).is_ok());
        });
    });
}

#[test]
fn a_barrier_has_one_leader_each_round() {
    static BARRIER: Barrier = Barrier::new(4);

    run_test(|| {
        let [arrived, leaders] = [0, 0].map(AtomicUsize::new);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for round in 1..=25 {
                        arrived.fetch_add(1, SeqCst);
                        leaders.fetch_add(BARRIER.wait().is_leader().into(), SeqCst);
                        assert!(arrived.load(SeqCst) >= 4 * round);
                    }
                });
            }
        });
        assert_eq!(leaders.into_inner(), 25);
        assert_eq!(format!("{BARRIER:?}"), "Barrier { .. }");
        for thread_count in [0, 1] {
            let result = Barrier::new(thread_count).wait();
            assert_eq!(format!("{result:?}"), "BarrierWaitResult { is_leader: true }");
        }
    });
}
