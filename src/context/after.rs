//! Running a function when a context ends.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Context;
use super::scope::Scope;
use crate::sched::Callback;
use crate::sys::primitives::lock_ignoring_poison;

impl Context {
    /// Calls `f` in a task of its own once this context has ended: Go's `context.AfterFunc`. This is
    /// how a cancellation reaches a call that takes no context.
    ///
    /// No task exists until then, and `f` is called even if this handle on the context is dropped. `f`
    /// is dropped without a call by [`AfterFunc::stop`], or once the context can no longer end: when
    /// it has no deadline, and no [`Cancel`](super::Cancel) of it or of an ancestor is left, counting
    /// any that `f` owns. A failed spawn is handled as in [`time::after_func`](crate::time::after_func).
    ///
    /// ```
    /// use greenstd::context::Context;
    /// use greenstd::net::{self, ErrorExt};
    ///
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// let listener = net::listen("tcp", "127.0.0.1:0")?;
    /// let handle = listener.clone();
    /// ctx.after_func(move || handle.close());
    ///
    /// cancel.cancel();
    /// assert!(listener.accept().unwrap_err().is_closed());
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the runtime or its timer thread cannot be started.
    #[track_caller]
    pub fn after_func<T>(&self, f: impl FnOnce() -> T + Send + 'static) -> AfterFunc {
        let f = Mutex::new(Some(f));
        let callback = Callback::new(move || {
            let f = lock_ignoring_poison(&f).take();
            drop(f.map(|f| f()));
        });
        let result = match &self.scope {
            Some(scope) => scope.add_callback(&callback),
            None => Ok(None),
        };
        let key = match result {
            Ok(key) => key,
            Err(error) => panic!("failed to schedule after_func: {error}"),
        };
        AfterFunc { scope: self.scope.clone(), key, is_stopped: AtomicBool::new(false) }
    }
}

/// Stops a [`Context::after_func`]. Dropping it does nothing, as in Go.
pub struct AfterFunc {
    scope: Option<Scope>,
    key: Option<usize>,
    /// Once this is set, `key` may belong to another callback.
    is_stopped: AtomicBool,
}

impl AfterFunc {
    /// Drops the function without calling it. Returns `false` if the context has already ended, or
    /// after an earlier `stop`. It does not wait for a function that has started.
    pub fn stop(&self) -> bool {
        !self.is_stopped.swap(true, Relaxed)
            && self.scope.as_ref().is_none_or(|scope| scope.remove_callback(self.key))
    }
}

impl fmt::Debug for AfterFunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AfterFunc").finish_non_exhaustive()
    }
}
