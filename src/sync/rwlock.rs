//! A value under a [`RawLock`], with std's poisoning. `Mutex` is this without the readers.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};
use std::{fmt, thread};

use super::raw::{Access, RawLock};
use crate::sched::{WaitReason, check_time_slice, consume_budget};

/// [`std::sync::RwLock`] for tasks and threads: many readers or one writer. Waiting parks only the
/// caller, and a guard may be held across any wait.
///
/// Neither side starves. New readers queue behind a waiting writer, so, as in std, taking a second
/// read lock while holding one can deadlock.
///
/// ```
/// use greenstd::sync::RwLock;
///
/// static ROUTES: RwLock<Vec<&str>> = RwLock::new(Vec::new());
///
/// ROUTES.write().unwrap().push("/health");
/// let routes = ROUTES.read().unwrap();
/// let reader = greenstd::spawn(|| ROUTES.read().unwrap().len());
/// assert_eq!(reader.join().unwrap(), routes.len());
/// ```
pub struct RwLock<T: ?Sized> {
    raw: RawLock,
    /// Ordered by the lock, where order matters.
    is_poisoned: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: a writer may move the value to its thread, and readers share it between theirs.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}
impl<T: ?Sized> UnwindSafe for RwLock<T> {}
impl<T: ?Sized> RefUnwindSafe for RwLock<T> {}

impl<T> RwLock<T> {
    /// Returns an unlocked lock.
    #[inline]
    pub const fn new(value: T) -> RwLock<T> {
        RwLock {
            raw: RawLock::new(),
            is_poisoned: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// Returns the value, inside an error if the lock is poisoned.
    pub fn into_inner(self) -> LockResult<T> {
        to_lock_result(self.is_poisoned(), self.value.into_inner())
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for shared access. If the lock is poisoned, the guard comes inside an error.
    #[inline]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        consume_budget();
        let guard = RwLockReadGuard::lock(self);
        to_lock_result(self.is_poisoned(), guard)
    }

    /// As [`read`](Self::read), but fails with `WouldBlock` rather than wait.
    #[inline]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        check_time_slice();
        let guard = RwLockReadGuard::try_lock(self).ok_or(TryLockError::WouldBlock)?;
        Ok(to_lock_result(self.is_poisoned(), guard)?)
    }

    /// Waits for exclusive access. If the lock is poisoned, the guard comes inside an error.
    #[inline]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        consume_budget();
        let guard = RwLockWriteGuard::lock(self, WaitReason::RwLock);
        to_lock_result(self.is_poisoned(), guard)
    }

    /// As [`write`](Self::write), but fails with `WouldBlock` rather than wait.
    #[inline]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        check_time_slice();
        let guard = RwLockWriteGuard::try_lock(self).ok_or(TryLockError::WouldBlock)?;
        Ok(to_lock_result(self.is_poisoned(), guard)?)
    }

    /// Returns whether a writer has panicked while it held the lock.
    #[inline]
    pub fn is_poisoned(&self) -> bool {
        cfg!(panic = "unwind") && self.is_poisoned.load(Relaxed)
    }

    /// Declares the value sound again after a panic.
    #[inline]
    pub fn clear_poison(&self) {
        self.is_poisoned.store(false, Relaxed);
    }

    /// Borrows the value without locking, inside an error if the lock is poisoned.
    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        to_lock_result(self.is_poisoned(), self.value.get_mut())
    }
}

#[inline]
pub(super) fn to_lock_result<T>(is_poisoned: bool, value: T) -> LockResult<T> {
    if is_poisoned { Err(PoisonError::new(value)) } else { Ok(value) }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> RwLock<T> {
        RwLock::new(T::default())
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> RwLock<T> {
        RwLock::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("RwLock");
        match RwLockReadGuard::try_lock(self) {
            Some(guard) => fields.field("data", &guard),
            None => fields.field("data", &format_args!("<locked>")),
        };
        fields.field("poisoned", &self.is_poisoned()).finish_non_exhaustive()
    }
}

/// Shared access to the value of a [`RwLock`], until this is dropped.
///
/// Like std's, it is not `Send`:
///
/// ```compile_fail,E0277
/// static LOCK: greenstd::sync::RwLock<u8> = greenstd::sync::RwLock::new(0);
/// let guard = LOCK.read().unwrap();
/// greenstd::spawn(move || drop(guard));
/// ```
#[must_use = "if unused the RwLock will immediately unlock"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized + 'a> {
    raw: &'a RawLock,
    /// A pointer, since a reference would claim the value until after the unlock.
    value: NonNull<T>,
}

// SAFETY: a shared guard gives out nothing but `&T`.
unsafe impl<T: ?Sized + Sync> Sync for RwLockReadGuard<'_, T> {}

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    #[inline]
    fn lock(lock: &'a RwLock<T>) -> Self {
        lock.raw.lock(Access::Shared, WaitReason::RwLock);
        Self::from_locked(lock)
    }

    #[inline]
    fn try_lock(lock: &'a RwLock<T>) -> Option<Self> {
        lock.raw.try_lock(Access::Shared).then(|| Self::from_locked(lock))
    }

    /// The caller has locked `lock` for shared access.
    #[inline]
    fn from_locked(lock: &'a RwLock<T>) -> Self {
        let value = NonNull::new(lock.value.get()).expect("a field is never at null");
        RwLockReadGuard { raw: &lock.raw, value }
    }
}

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard borrows the lock, and keeps writers out.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Drop for RwLockReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.raw.unlock_shared();
    }
}

/// Exclusive access to the value of a [`RwLock`], until this is dropped.
///
/// Like std's, it is not `Send`:
///
/// ```compile_fail,E0277
/// static LOCK: greenstd::sync::RwLock<u8> = greenstd::sync::RwLock::new(0);
/// let guard = LOCK.write().unwrap();
/// greenstd::spawn(move || drop(guard));
/// ```
#[must_use = "if unused the RwLock will immediately unlock"]
#[clippy::has_significant_drop]
pub struct RwLockWriteGuard<'a, T: ?Sized + 'a> {
    lock: &'a RwLock<T>,
    /// A panic that began before the lock was taken cannot have cut an update short.
    was_panicking: bool,
    not_send: PhantomData<*const ()>,
}

// SAFETY: a shared guard gives out nothing but `&T`.
unsafe impl<T: ?Sized + Sync> Sync for RwLockWriteGuard<'_, T> {}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns exclusive access into shared access, with no writer in between. Readers that are ahead of
    /// every waiting writer come in too.
    ///
    /// ```
    /// use greenstd::sync::{RwLock, RwLockWriteGuard};
    ///
    /// let version = RwLock::new(1);
    /// let mut writing = version.write().unwrap();
    /// *writing += 1;
    /// let reading = RwLockWriteGuard::downgrade(writing);
    /// assert_eq!((*reading, *version.read().unwrap()), (2, 2));
    /// ```
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let lock = ManuallyDrop::new(guard).lock;
        lock.raw.downgrade();
        RwLockReadGuard::from_locked(lock)
    }

    #[inline]
    pub(super) fn lock(lock: &'a RwLock<T>, reason: WaitReason) -> Self {
        lock.raw.lock(Access::Exclusive, reason);
        Self::from_locked(lock)
    }

    #[inline]
    pub(super) fn try_lock(lock: &'a RwLock<T>) -> Option<Self> {
        lock.raw.try_lock(Access::Exclusive).then(|| Self::from_locked(lock))
    }

    /// The caller has locked `lock` for exclusive access.
    #[inline]
    fn from_locked(lock: &'a RwLock<T>) -> Self {
        RwLockWriteGuard { lock, was_panicking: thread::panicking(), not_send: PhantomData }
    }

    /// Releases the lock while `wait` runs.
    pub(super) fn run_unlocked(guard: Self, reason: WaitReason, wait: impl FnOnce()) -> Self {
        let guard = ManuallyDrop::new(guard);
        guard.lock.raw.unlock_exclusive();
        wait();
        guard.lock.raw.lock(Access::Exclusive, reason);
        ManuallyDrop::into_inner(guard)
    }

    pub(super) fn is_poisoned(guard: &Self) -> bool {
        guard.lock.is_poisoned()
    }
}

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard keeps everyone else out.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard keeps everyone else out.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T: ?Sized> Drop for RwLockWriteGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if !self.was_panicking && thread::panicking() {
            self.lock.is_poisoned.store(true, Relaxed);
        }
        self.lock.raw.unlock_exclusive();
    }
}

/// Makes a guard print as the value that it guards.
macro_rules! format_as_value {
    ($guard:ident) => {
        format_as_value!($guard, Debug);
        format_as_value!($guard, Display);
    };
    ($guard:ident, $format:ident) => {
        impl<T: ?Sized + fmt::$format> fmt::$format for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}
pub(super) use format_as_value;

format_as_value!(RwLockReadGuard);
format_as_value!(RwLockWriteGuard);
