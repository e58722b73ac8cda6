//! A reader-writer lock that is only ever written.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{LockResult, TryLockError, TryLockResult};

use super::rwlock::{RwLock, RwLockWriteGuard, format_as_value, to_lock_result};
use crate::sched::{WaitReason, check_time_slice, consume_budget};

/// [`std::sync::Mutex`] for tasks and threads. Waiting parks only the caller, and the guard may be
/// held across any wait.
///
/// A new caller may take a free lock ahead of the waiters, which keeps a busy lock fast. No waiter
/// starves: one that is bypassed after a millisecond is handed the lock next. Waiters go in
/// order, so one whose worker is [stalled](crate::Stall) delays those behind it.
///
/// ```
/// use greenstd::sync::{Arc, Mutex};
///
/// let log = Arc::new(Mutex::new(Vec::new()));
/// let tasks = ["a", "b"].map(|name| {
///     let log = Arc::clone(&log);
///     greenstd::spawn(move || {
///         let mut log = log.lock().unwrap();
///         log.push(name);
///         greenstd::thread::yield_now();
///         log.push(name);
///     })
/// });
/// tasks.into_iter().for_each(|task| task.join().unwrap());
/// assert!(["aabb", "bbaa"].contains(&&*log.lock().unwrap().concat()));
/// ```
#[derive(Default)]
pub struct Mutex<T: ?Sized>(RwLock<T>);

// SAFETY: the inner lock is never read-locked, so the value moves between threads unshared.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    /// Returns an unlocked mutex.
    #[inline]
    pub const fn new(value: T) -> Mutex<T> {
        Mutex(RwLock::new(value))
    }

    /// Returns the value, inside an error if the mutex is poisoned.
    pub fn into_inner(self) -> LockResult<T> {
        self.0.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock. If the mutex is poisoned, the guard comes inside an error.
    ///
    /// A caller that holds the lock already waits for ever.
    #[inline]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        consume_budget();
        let guard = RwLockWriteGuard::lock(&self.0, WaitReason::Mutex);
        to_lock_result(self.is_poisoned(), MutexGuard(guard))
    }

    /// Locks before a write, and so yields only when a write would. Poison is ignored.
    #[inline]
    pub(crate) fn lock_with_time_slice(&self) -> MutexGuard<'_, T> {
        check_time_slice();
        MutexGuard(RwLockWriteGuard::lock(&self.0, WaitReason::Mutex))
    }

    /// As [`lock`](Self::lock), but fails with `WouldBlock` rather than wait.
    #[inline]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        check_time_slice();
        let guard = RwLockWriteGuard::try_lock(&self.0).ok_or(TryLockError::WouldBlock)?;
        Ok(to_lock_result(self.is_poisoned(), MutexGuard(guard))?)
    }

    /// Returns whether a task or thread has panicked while it held the lock.
    #[inline]
    pub fn is_poisoned(&self) -> bool {
        self.0.is_poisoned()
    }

    /// Declares the value sound again after a panic.
    #[inline]
    pub fn clear_poison(&self) {
        self.0.clear_poison();
    }

    /// Borrows the value without locking, inside an error if the mutex is poisoned.
    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.0.get_mut()
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Mutex<T> {
        Mutex::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Mutex");
        match RwLockWriteGuard::try_lock(&self.0) {
            Some(guard) => fields.field("data", &guard),
            None => fields.field("data", &"<locked>"),
        };
        fields.field("poisoned", &self.is_poisoned()).finish_non_exhaustive()
    }
}

/// Access to the value of a [`Mutex`], until this is dropped.
///
/// Like std's, it is not `Send`:
///
/// ```compile_fail,E0277
/// static LOCK: greenstd::sync::Mutex<u8> = greenstd::sync::Mutex::new(0);
/// let guard = LOCK.lock().unwrap();
/// greenstd::spawn(move || drop(guard));
/// ```
///
/// And it can be shared only if the value can:
///
/// ```compile_fail,E0277
/// let lock = greenstd::sync::Mutex::new(std::cell::Cell::new(0));
/// let guard = lock.lock().unwrap();
/// greenstd::thread::scope(|scope| drop(scope.spawn(|| guard.set(1))));
/// ```
#[must_use = "if unused the Mutex will immediately unlock"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized + 'a>(RwLockWriteGuard<'a, T>);

impl<T: ?Sized> MutexGuard<'_, T> {
    /// Releases the lock while `wait` runs.
    pub(super) fn run_unlocked(guard: Self, wait: impl FnOnce()) -> Self {
        MutexGuard(RwLockWriteGuard::run_unlocked(guard.0, WaitReason::Mutex, wait))
    }

    pub(super) fn is_poisoned(guard: &Self) -> bool {
        RwLockWriteGuard::is_poisoned(&guard.0)
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

format_as_value!(MutexGuard);
