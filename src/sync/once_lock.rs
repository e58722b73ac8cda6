//! std's cell behind a [`Once`], so that nobody ever waits inside std's.

use std::fmt;

use super::once::Once;

/// [`std::sync::OnceLock`] for tasks and threads. The initialiser may wait, and other callers park
/// meanwhile.
///
/// ```
/// use greenstd::sync::OnceLock;
///
/// static PORT: OnceLock<u16> = OnceLock::new();
///
/// greenstd::spawn(|| PORT.set(8080));
/// assert_eq!(*PORT.wait(), 8080);
/// assert_eq!(*PORT.get_or_init(|| 80), 8080);
/// ```
pub struct OnceLock<T> {
    /// Matters only while `value` is empty.
    once: Once,
    value: std::sync::OnceLock<T>,
}

impl<T> OnceLock<T> {
    /// Returns an empty cell.
    #[inline]
    #[must_use]
    pub const fn new() -> OnceLock<T> {
        OnceLock { once: Once::new(), value: std::sync::OnceLock::new() }
    }

    /// Returns the value if it is there, without waiting.
    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.value.get()
    }

    /// Borrows the value mutably, if it is there.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut()
    }

    /// Waits until the cell has a value.
    #[inline]
    pub fn wait(&self) -> &T {
        self.get_after(Once::wait_force)
    }

    /// Fills the cell, or gives `value` back if it is full. Waits for a running initialiser.
    #[inline]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        self.get_or_init(|| value.take().expect("an initialiser runs once"));
        value.map_or(Ok(()), Err)
    }

    /// Returns the value, from `f` if the cell is empty. If `f` panics the cell stays empty, and
    /// if it uses the cell in turn it waits for ever.
    #[inline]
    pub fn get_or_init<F>(&self, f: F) -> &T
    where
        F: FnOnce() -> T,
    {
        self.get_after(|once| once.call_once_force(|_| _ = self.value.set(f())))
    }

    #[inline]
    fn get_after(&self, complete: impl FnOnce(&Once)) -> &T {
        self.get().unwrap_or_else(|| {
            complete(&self.once);
            self.get().expect("a completed initialiser leaves a value")
        })
    }

    /// Returns the value, if there is one.
    #[inline]
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner()
    }

    /// Empties the cell, and returns what it held.
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        std::mem::take(self).into_inner()
    }
}

impl<T> Default for OnceLock<T> {
    fn default() -> OnceLock<T> {
        OnceLock::new()
    }
}

impl<T> From<T> for OnceLock<T> {
    fn from(value: T) -> OnceLock<T> {
        OnceLock { once: Once::new(), value: value.into() }
    }
}

impl<T: Clone> Clone for OnceLock<T> {
    fn clone(&self) -> OnceLock<T> {
        OnceLock { once: Once::new(), value: self.value.clone() }
    }
}

impl<T: PartialEq> PartialEq for OnceLock<T> {
    fn eq(&self, other: &OnceLock<T>) -> bool {
        self.value == other.value
    }
}

impl<T: Eq> Eq for OnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
