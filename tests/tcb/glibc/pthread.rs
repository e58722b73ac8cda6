//! pthread keys, and the locks that record their owner.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::thread;

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::{ms, wait_for_count, wait_until};

/// The sum of the values that `add_to_sum` has received.
static DESTROYED_SUM: AtomicUsize = AtomicUsize::new(0);

extern "C" fn add_to_sum(value: *mut c_void) {
    DESTROYED_SUM.fetch_add(value.addr(), SeqCst);
}

/// A key in the descriptor's own table, and one in each of two tables on the heap.
fn create_keys() -> [Key; 3] {
    let keys = [0, Key::INLINE_COUNT, 1000].map(|min_index| Key::create(min_index, add_to_sum));
    assert!(keys[0].0 < Key::INLINE_COUNT);
    keys
}

#[test]
fn each_task_has_its_own_key_values_which_are_destroyed_once_the_process_is_idle() {
    run_in_sound_mode(|| {
        let keys = create_keys();
        let sums = run_concurrent_tasks(TASK_COUNT, move |index, barrier| {
            let values = [1, 2, 3].map(|offset| 3 * index + offset);
            assert_eq!(keys.map(Key::get), [0; 3]);
            keys.into_iter().zip(values).for_each(|(key, value)| key.set(value));
            barrier.wait();
            assert_eq!(keys.map(Key::get), values);
            values.iter().sum::<usize>()
        });
        wait_for_count(sums.iter().sum(), &DESTROYED_SUM);
    });
}

#[test]
fn thread_spawn_starts_with_null_keys_and_destroys_them_before_join_returns() {
    run_in_sound_mode(|| {
        let keys = create_keys();
        for _ in 0..TASK_COUNT {
            let set_keys = move || {
                assert_eq!(keys.map(Key::get), [0; 3]);
                keys.into_iter().zip([1, 10, 100]).for_each(|(key, value)| key.set(value));
            };
            thread::spawn(set_keys).join().unwrap();
            assert_eq!(DESTROYED_SUM.swap(0, SeqCst), 111);
        }
    });
}

#[test]
fn a_key_destructor_may_park_and_runs_again_if_it_sets_its_key() {
    static KEY: OnceLock<Key> = OnceLock::new();
    extern "C" fn decrement_value(value: *mut c_void) {
        let key = KEY.get().unwrap();
        thread::sleep(ms(1));
        assert_eq!(key.get(), 0);
        key.set(value.addr() - 1);
        add_to_sum(value);
    }
    run_in_sound_mode(|| {
        let key = *KEY.get_or_init(|| Key::create(Key::INLINE_COUNT, decrement_value));
        thread::spawn(move || key.set(3)).join().unwrap();
        assert_eq!(DESTROYED_SUM.load(SeqCst), 3 + 2 + 1);
    });
}

#[test]
fn a_key_destructor_that_always_sets_its_key_does_not_prevent_join() {
    static KEY: OnceLock<Key> = OnceLock::new();
    extern "C" fn restore_value(value: *mut c_void) {
        KEY.get().unwrap().set(value.addr());
        add_to_sum(value);
    }
    run_in_sound_mode(|| {
        let key = *KEY.get_or_init(|| Key::create(0, restore_value));
        thread::spawn(move || key.set(1)).join().unwrap();
        // POSIX requires `PTHREAD_DESTRUCTOR_ITERATIONS` rounds, and permits more.
        wait_until(|| DESTROYED_SUM.load(SeqCst) >= 4);
        thread::spawn(move || assert_eq!(key.get(), 0)).join().unwrap();
    });
}

#[test]
fn the_value_of_a_deleted_key_is_not_passed_to_a_new_key_with_its_index() {
    run_in_sound_mode(|| {
        let replace_key = || {
            let deleted = Key::create(Key::INLINE_COUNT, add_to_sum);
            let other = Key::create(0, add_to_sum);
            deleted.set(100);
            other.set(1);
            // SAFETY: the key is not used again.
            assert_eq!(unsafe { libc::pthread_key_delete(deleted.0) }, 0);
            assert_eq!(Key::create(0, add_to_sum), deleted);
        };
        thread::spawn(replace_key).join().unwrap();
        assert_eq!(DESTROYED_SUM.load(SeqCst), 1);
    });
}

/// A pthread lock that never moves.
struct Lock<T>(UnsafeCell<T>);

// SAFETY: only pthread functions access the contents.
unsafe impl<T> Sync for Lock<T> {}

impl<T> Lock<T> {
    fn call(&'static self, function: unsafe extern "C" fn(*mut T) -> c_int) -> c_int {
        // SAFETY: the lock is initialized, and each test uses only operations that its type defines.
        unsafe { function(self.0.get()) }
    }

    /// Calls a timed lock function with a deadline that has passed, so that it does not block.
    fn call_with_expired_deadline(
        &'static self,
        function: unsafe extern "C" fn(*mut T, *const libc::timespec) -> c_int,
    ) -> c_int {
        // SAFETY: as in `call`.
        unsafe { function(self.0.get(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) }
    }
}

/// Calls `acquire` in one task, then `contend` in the others, and then `release` in the first.
/// There are more tasks than one slab has TCBs, since thread ids derive from the slab.
fn contend_with_parked_owner(acquire: fn(), contend: fn(), release: fn()) {
    run_in_sound_mode(|| {
        run_concurrent_tasks(600, move |index, barrier| {
            for (phase, is_owners) in [(acquire, true), (contend, false), (release, true)] {
                if is_owners == (index == 0) {
                    phase();
                }
                barrier.wait();
            }
        });
    });
}

#[test]
fn a_recursive_mutex_is_reentrant_only_for_the_task_that_owns_it() {
    static MUTEX: Lock<libc::pthread_mutex_t> =
        Lock(UnsafeCell::new(libc::PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP));
    contend_with_parked_owner(
        || assert_eq!(MUTEX.call(libc::pthread_mutex_lock), 0),
        || {
            assert_eq!(MUTEX.call(libc::pthread_mutex_trylock), libc::EBUSY);
            assert_eq!(MUTEX.call(libc::pthread_mutex_unlock), libc::EPERM);
        },
        || {
            assert_eq!(MUTEX.call(libc::pthread_mutex_trylock), 0);
            let results = [(); 3].map(|()| MUTEX.call(libc::pthread_mutex_unlock));
            assert_eq!(results, [0, 0, libc::EPERM]);
        },
    );
}

#[test]
fn an_error_checking_mutex_reports_a_deadlock_only_to_the_task_that_owns_it() {
    static MUTEX: Lock<libc::pthread_mutex_t> =
        Lock(UnsafeCell::new(libc::PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP));
    fn lock_mutex() -> c_int {
        MUTEX.call_with_expired_deadline(libc::pthread_mutex_timedlock)
    }
    contend_with_parked_owner(
        || assert_eq!(lock_mutex(), 0),
        || {
            assert_eq!(lock_mutex(), libc::ETIMEDOUT);
            assert_eq!(MUTEX.call(libc::pthread_mutex_unlock), libc::EPERM);
        },
        || {
            assert_eq!(lock_mutex(), libc::EDEADLK);
            assert_eq!(MUTEX.call(libc::pthread_mutex_unlock), 0);
        },
    );
}

#[test]
fn a_rwlock_reports_a_deadlock_only_to_the_task_that_is_its_writer() {
    static RWLOCK: Lock<libc::pthread_rwlock_t> =
        Lock(UnsafeCell::new(libc::PTHREAD_RWLOCK_INITIALIZER));
    unsafe extern "C" {
        fn pthread_rwlock_timedrdlock(
            lock: *mut libc::pthread_rwlock_t,
            deadline: *const libc::timespec,
        ) -> c_int;
    }
    fn lock_for_reading() -> c_int {
        RWLOCK.call_with_expired_deadline(pthread_rwlock_timedrdlock)
    }
    contend_with_parked_owner(
        || assert_eq!(RWLOCK.call(libc::pthread_rwlock_wrlock), 0),
        || assert_eq!(lock_for_reading(), libc::ETIMEDOUT),
        || {
            assert_eq!(lock_for_reading(), libc::EDEADLK);
            // glibc releases a read lock instead, unless the caller's thread id is the writer's.
            assert_eq!(RWLOCK.call(libc::pthread_rwlock_unlock), 0);
            assert_eq!(RWLOCK.call(libc::pthread_rwlock_trywrlock), 0);
        },
    );
}
