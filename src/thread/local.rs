//! Values of which each task has its own.

use std::cell::{Cell, RefCell};
use std::error::Error;
use std::fmt;
use std::rc::Rc;

use crate::sched::with_locals;

/// Declares values of which each task, and each plain thread, has its own.
///
/// The syntax and the methods are those of `thread_local!`. A value is made on first use, and dropped
/// before its task can be joined. That holds in every [`TaskMode`](crate::TaskMode), and also for
/// [`spawn`](crate::spawn), whose task may get the `thread_local!` values of a finished one.
///
/// ```
/// use std::cell::Cell;
///
/// greenstd::task_local! {
///     static REQUEST: Cell<u64> = const { Cell::new(0) };
/// }
///
/// REQUEST.set(7);
/// assert_eq!(greenstd::spawn(|| REQUEST.get()).join().unwrap(), 0);
/// assert_eq!(REQUEST.get(), 7);
/// ```
#[macro_export]
macro_rules! task_local {
    () => {};
    ($(#[$attr:meta])* $vis:vis static $name:ident: $t:ty = $init:expr $(; $($rest:tt)*)?) => {
        $(#[$attr])*
        $vis static $name: $crate::thread::LocalKey<$t> = $crate::thread::LocalKey::new(|| $init);
        $($crate::task_local!($($rest)*);)?
    };
}

/// The key to a value declared by [`task_local!`](crate::task_local).
pub struct LocalKey<T: 'static> {
    init: fn() -> T,
    /// A key is known by its address. A static that may change is never merged with another.
    _unique: std::sync::atomic::AtomicBool,
}

/// The value has been dropped, because its task or thread is ending.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessError;

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(init: fn() -> T) -> LocalKey<T> {
        LocalKey { init, _unique: std::sync::atomic::AtomicBool::new(false) }
    }

    /// Calls `f` with the caller's value.
    ///
    /// # Panics
    ///
    /// If the value is being dropped, or has been.
    #[track_caller]
    pub fn with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> R {
        f(&self.expect(self.init))
    }

    /// As [`with`](Self::with), with an error in place of the panic.
    pub fn try_with<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> Result<R, AccessError> {
        self.value(self.init).map(|value| f(&value))
    }

    fn value(&'static self, init: impl FnOnce() -> T) -> Result<Rc<T>, AccessError> {
        let key = std::ptr::from_ref(self).addr();
        let value = with_locals(|locals| locals.value(key, || Rc::new(init())));
        value.flatten().and_then(|value| value.downcast().ok()).ok_or(AccessError)
    }

    #[track_caller]
    fn expect(&'static self, init: impl FnOnce() -> T) -> Rc<T> {
        self.value(init).expect("cannot access a task-local value during or after its destruction")
    }

    /// Makes `new` the value without running the initialiser, or else passes both to `assign`.
    #[track_caller]
    fn set_with(&'static self, new: T, assign: impl FnOnce(&T, T)) {
        let mut new = Some(new);
        let value = self.expect(|| new.take().expect("initialised once"));
        if let Some(new) = new {
            assign(&value, new);
        }
    }
}

impl<T: 'static> LocalKey<Cell<T>> {
    /// Sets the value, without running the initialiser.
    pub fn set(&'static self, value: T) {
        self.set_with(Cell::new(value), |cell, new| cell.set(new.into_inner()));
    }

    /// Returns a copy of the value.
    pub fn get(&'static self) -> T
    where
        T: Copy,
    {
        self.with(Cell::get)
    }

    /// Takes the value, and leaves the default.
    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(Cell::take)
    }

    /// Replaces the value, and returns the old one.
    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }

    /// Replaces the value with what `f` makes of it.
    pub fn update(&'static self, f: impl FnOnce(T) -> T)
    where
        T: Copy,
    {
        self.with(|cell| cell.update(f));
    }
}

impl<T: 'static> LocalKey<RefCell<T>> {
    /// Calls `f` with the value borrowed.
    pub fn with_borrow<F: FnOnce(&T) -> R, R>(&'static self, f: F) -> R {
        self.with(|cell| f(&cell.borrow()))
    }

    /// Calls `f` with the value borrowed mutably.
    pub fn with_borrow_mut<F: FnOnce(&mut T) -> R, R>(&'static self, f: F) -> R {
        self.with(|cell| f(&mut cell.borrow_mut()))
    }

    /// Sets the value, without running the initialiser.
    pub fn set(&'static self, value: T) {
        self.set_with(RefCell::new(value), |cell, new| *cell.borrow_mut() = new.into_inner());
    }

    /// Takes the value, and leaves the default.
    pub fn take(&'static self) -> T
    where
        T: Default,
    {
        self.with(RefCell::take)
    }

    /// Replaces the value, and returns the old one.
    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }
}

impl<T: 'static> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

impl fmt::Debug for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AccessError").finish()
    }
}

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("already destroyed")
    }
}

impl Error for AccessError {}
