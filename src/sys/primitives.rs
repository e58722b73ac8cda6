//! The atomics and the lock under every protocol in the crate.
//!
//! Files that loom checks name these and never std's, so that `tests/loom` can compile the very
//! same files against a module of loom's twins.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
pub(crate) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

/// A lock for short sections that never park. Apart from the allocator, they run no code of users.
///
/// Unlocking is a plain store, which halves the atomic operations of a futex lock. The price is
/// that nobody wakes a waiter, so a waiter backs off: it spins, then yields, then sleeps, which
/// lets a holder that was descheduled finish whatever its priority.
pub(crate) struct SpinLock<T: ?Sized> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `held` admits one thread at a time, so the value is moved between threads, not shared.
unsafe impl<T: ?Sized + Send> Sync for SpinLock<T> {}
impl<T: ?Sized> UnwindSafe for SpinLock<T> {}
impl<T: ?Sized> RefUnwindSafe for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }
}

impl<T: Default> Default for SpinLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: ?Sized> SpinLock<T> {
    #[inline]
    pub(crate) fn lock(&self) -> SpinLockGuard<'_, T> {
        if self.held.swap(true, Ordering::Acquire) {
            lock_contended(&self.held);
        }
        // SAFETY: this thread set `held`, and only the guard's drop clears it.
        SpinLockGuard { lock: self, value: unsafe { &mut *self.value.get() }.into() }
    }
}

#[cold]
#[inline(never)]
fn lock_contended(held: &AtomicBool) {
    let mut attempt = 0u32;
    while held.load(Ordering::Relaxed) || held.swap(true, Ordering::Acquire) {
        match attempt {
            0..7 => (0..2 << attempt).for_each(|_| std::hint::spin_loop()),
            7..24 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(50)),
        }
        attempt = attempt.saturating_add(1);
    }
}

pub(crate) struct SpinLockGuard<'a, T: ?Sized> {
    lock: &'a SpinLock<T>,
    /// A pointer, since a `&mut` would claim the value until after the unlock.
    value: std::ptr::NonNull<T>,
}

impl<'a, T: ?Sized> SpinLockGuard<'a, T> {
    /// Unlocks, and returns the lock so that it can be taken again.
    #[inline]
    pub(crate) fn unlock(guard: Self) -> &'a SpinLock<T> {
        guard.lock
    }
}

impl<T: ?Sized> Deref for SpinLockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the lock is held for as long as the guard lives.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for SpinLockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is held for as long as the guard lives.
        unsafe { self.value.as_mut() }
    }
}

impl<T: ?Sized> Drop for SpinLockGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.held.store(false, Ordering::Release);
    }
}

/// Locks one of the runtime's std mutexes, which guard what may take a system call's time.
/// None of them is left inconsistent by a panic, so poison means nothing.
pub(crate) fn lock_ignoring_poison<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Keeps a value on cache lines of its own, away from what other threads write.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct CachePadded<T>(pub(crate) T);

impl<T> Deref for CachePadded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
