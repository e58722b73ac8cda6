//! loom's twins of `src/sys/primitives.rs`.
//!
//! The crate's locks have const constructors, and loom's objects have none. So a twin finds its
//! loom object when it is first used.

use std::cell::{RefCell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

pub(crate) use loom::sync::atomic::{AtomicU8, AtomicU64, Ordering};

/// loom counts the making of an atomic as a write, which must happen before every use. So these
/// are made before a model starts its threads.
macro_rules! premade_atomic {
    ($name:ident, $value:ty, $stock:ident, $count:literal) => {
        thread_local!(static $stock: RefCell<Vec<loom::sync::atomic::$name>> = RefCell::default());

        pub(crate) struct $name(OnceLock<loom::sync::atomic::$name>);

        impl $name {
            pub(crate) const fn new(value: $value) -> Self {
                assert!(value as u64 == 0, "premade atomics start at zero");
                Self(OnceLock::new())
            }

            pub(crate) fn restock() {
                $stock.set((0..$count).map(|_| Default::default()).collect());
            }
        }

        impl Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                self.0.get_or_init(|| $stock.with_borrow_mut(Vec::pop).expect("a larger stock"))
            }
        }
    };
}

premade_atomic!(AtomicBool, bool, BOOLS, 1);
premade_atomic!(AtomicUsize, usize, WORDS, 12);

#[derive(Default)]
pub(crate) struct SpinLock<T: ?Sized> {
    mutex: OnceLock<loom::sync::Mutex<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: the mutex admits one thread at a time.
unsafe impl<T: ?Sized + Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        SpinLock { mutex: OnceLock::new(), value: UnsafeCell::new(value) }
    }
}

impl<T: ?Sized> SpinLock<T> {
    pub(crate) fn lock(&self) -> SpinLockGuard<'_, T> {
        SpinLockGuard {
            lock: self,
            _held: self.mutex.get_or_init(Default::default).lock().unwrap(),
        }
    }
}

pub(crate) struct SpinLockGuard<'a, T: ?Sized> {
    lock: &'a SpinLock<T>,
    _held: loom::sync::MutexGuard<'a, ()>,
}

impl<'a, T: ?Sized> SpinLockGuard<'a, T> {
    pub(crate) fn unlock(guard: Self) -> &'a SpinLock<T> {
        guard.lock
    }
}

impl<T: ?Sized> Deref for SpinLockGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard holds the mutex.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T: ?Sized> DerefMut for SpinLockGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the mutex.
        unsafe { &mut *self.lock.value.get() }
    }
}
