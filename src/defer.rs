//! Go's `defer` statement.

/// Runs statements when the enclosing block ends, by whatever path: Go's `defer`.
///
/// Several run last to first, and they run during a panic too. They may wait. Unlike Go's, they
/// belong to the block and not to the function, so one in a loop runs at the end of each turn. They
/// borrow what they use until then, and evaluate nothing sooner.
///
/// ```
/// use greenstd::defer;
/// use std::cell::RefCell;
///
/// let steps = RefCell::new(Vec::new());
/// {
///     defer!(steps.borrow_mut().push("close"));
///     defer! {
///         steps.borrow_mut().push("flush");
///     }
///     steps.borrow_mut().push("write");
/// }
/// assert_eq!(*steps.borrow(), ["write", "flush", "close"]);
/// ```
///
/// The value of a last expression is dropped, so `defer!(conn.close())` ignores an error as Go does.
#[macro_export]
macro_rules! defer {
    ($($body:tt)*) => {
        let _deferred = $crate::Deferred::new(|| {
            let _ = { $($body)* };
        });
    };
}

/// What [`defer!`] leaves in its block.
#[doc(hidden)]
pub struct Deferred<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Deferred<F> {
    #[inline]
    pub fn new(action: F) -> Self {
        Deferred(Some(action))
    }
}

impl<F: FnOnce()> Drop for Deferred<F> {
    #[inline]
    fn drop(&mut self) {
        if let Some(action) = self.0.take() {
            action();
        }
    }
}
