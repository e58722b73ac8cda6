//! Go's `context`: a cancellation, a deadline and some values, passed down a tree of calls.
//!
//! ```
//! use greenstd::context::{Context, Error};
//! use greenstd::sync::Chan;
//! use greenstd::{select, time::Duration};
//!
//! fn next_job(ctx: &Context, jobs: &Chan<u32>) -> Result<Option<u32>, Error> {
//!     select! {
//!         recv(jobs) -> job => Ok(job),
//!         recv(ctx.done()) => Err(ctx.err().unwrap()),
//!     }
//! }
//!
//! let (ctx, _cancel) = Context::background().with_timeout(Duration::from_millis(5));
//! assert_eq!(next_job(&ctx, &Chan::new(0)), Err(Error::DeadlineExceeded));
//! ```

mod after;
mod error;
mod scope;

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, iter};

pub use after::AfterFunc;
pub use error::Error;
use scope::{Canceller, Scope};

use crate::sched::check_time_slice;
use crate::sync::RecvChan;

/// Tells work when to stop. A clone is the same context, and the default is the
/// [`background`](Self::background).
///
/// A context ends when it is cancelled, when its deadline passes, or when its parent ends. One that
/// is dropped leaves nothing behind in its parent or in the scheduler, cancelled or not.
#[derive(Clone, Default)]
pub struct Context {
    scope: Option<Scope>,
    values: Option<Arc<Value>>,
}

impl UnwindSafe for Context {}
impl RefUnwindSafe for Context {}

impl Context {
    /// The root: it never ends, and has no values.
    #[must_use]
    pub const fn background() -> Context {
        Context { scope: None, values: None }
    }

    /// Makes a child that can be cancelled.
    #[must_use]
    pub fn with_cancel(&self) -> (Context, Cancel) {
        self.create_child(None)
    }

    /// Makes a child that ends after `timeout` at the latest.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> (Context, Cancel) {
        self.create_child(Instant::now().checked_add(timeout))
    }

    /// Makes a child that ends at `deadline` at the latest.
    #[must_use]
    pub fn with_deadline(&self, deadline: Instant) -> (Context, Cancel) {
        self.create_child(Some(deadline))
    }

    /// Makes a child that carries `value`. The type is the key, so give each value one of its own.
    ///
    /// ```
    /// # use greenstd::context::Context;
    /// struct RequestId(u64);
    ///
    /// let ctx = Context::background().with_value(RequestId(7));
    /// assert_eq!(ctx.value::<RequestId>().map(|id| id.0), Some(7));
    /// ```
    #[must_use]
    pub fn with_value<T: Any + Send + Sync>(&self, value: T) -> Context {
        let value = Value { value: Box::new(value), outer: self.values.clone() };
        Context { scope: self.scope.clone(), values: Some(Arc::new(value)) }
    }

    /// Makes a context with the same values that never ends.
    #[must_use]
    pub fn without_cancel(&self) -> Context {
        Context { scope: None, values: self.values.clone() }
    }

    /// The nearest value of type `T`.
    #[must_use]
    pub fn value<T: Any>(&self) -> Option<&T> {
        iter::successors(self.values.as_deref(), |entry| entry.outer.as_deref())
            .find_map(|entry| entry.value.downcast_ref())
    }

    /// The earliest deadline of this context and its ancestors.
    #[must_use]
    pub fn deadline(&self) -> Option<Instant> {
        self.scope.as_ref()?.deadline()
    }

    /// A channel that closes when the context ends. It is nil if the context never can.
    #[inline]
    #[must_use]
    pub fn done(&self) -> RecvChan<()> {
        self.scope.as_ref().map_or(RecvChan::nil(), Scope::done)
    }

    /// Why the context has ended, if it has. The answer never changes after that.
    ///
    /// A loop that polls this yields to other tasks periodically, as it does with a `try_` call.
    #[inline]
    #[must_use]
    pub fn err(&self) -> Option<Error> {
        check_time_slice();
        self.scope.as_ref()?.error()
    }

    /// Runs `f`, and wakes the caller if the context is cancelled meanwhile. `f` must check
    /// [`err`](Self::err) before each park, and park no later than the context's deadline.
    pub(crate) fn waking_on_cancel<T>(&self, f: impl FnOnce() -> T) -> T {
        match &self.scope {
            Some(scope) => scope.wake_on_cancel(f),
            None => f(),
        }
    }

    fn create_child(&self, deadline: Option<Instant>) -> (Context, Cancel) {
        let (scope, canceller) = Scope::new(self.scope.as_ref(), deadline);
        let context = Context { scope: Some(scope), values: self.values.clone() };
        (context, Cancel { canceller, hook: None })
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context")
            .field("deadline", &self.deadline())
            .field("err", &self.scope.as_ref().and_then(Scope::error))
            .finish_non_exhaustive()
    }
}

struct Value {
    value: Box<dyn Any + Send + Sync>,
    outer: Option<Arc<Value>>,
}

impl Drop for Value {
    /// Iterates, since a chain may be of any length.
    fn drop(&mut self) {
        while let Some(mut outer) = self.outer.take().and_then(Arc::into_inner) {
            self.outer = outer.outer.take();
        }
    }
}

/// Ends a context and its descendants: Go's `CancelFunc`. A clone cancels the same context.
///
/// **Dropping it does not cancel**, as in Go, so `let (ctx, _) = parent.with_timeout(limit)` runs its
/// full time. Go's `defer cancel()` is [`on_drop`](Self::on_drop).
#[derive(Clone)]
pub struct Cancel {
    canceller: Canceller,
    hook: Option<Arc<dyn Fn() + Send + Sync + RefUnwindSafe>>,
}

impl Cancel {
    /// Ends the context, unless it has already ended. When this returns, every descendant has ended
    /// too, even if another caller began the cancellation. It does not wait for any task.
    pub fn cancel(&self) {
        if let Some(hook) = &self.hook {
            hook();
        }
        self.canceller.cancel();
    }

    /// Returns a guard that cancels when it is dropped.
    ///
    /// ```
    /// # use greenstd::context::{Context, Error};
    /// let (ctx, cancel) = Context::background().with_cancel();
    /// {
    ///     let _guard = cancel.on_drop();
    ///     assert_eq!(ctx.err(), None);
    /// }
    /// assert_eq!(ctx.err(), Some(Error::Canceled));
    /// ```
    pub fn on_drop(&self) -> CancelGuard {
        CancelGuard(self.clone())
    }

    /// Makes every cancellation through this handle call `hook` first.
    #[cfg(feature = "signal")]
    pub(crate) fn preceded_by(
        self,
        hook: impl Fn() + Send + Sync + RefUnwindSafe + 'static,
    ) -> Cancel {
        Cancel { hook: Some(Arc::new(hook)), ..self }
    }
}

impl fmt::Debug for Cancel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cancel").finish_non_exhaustive()
    }
}

/// Cancels a context when it is dropped. [`Cancel::on_drop`] makes one.
#[derive(Debug)]
#[must_use = "a guard that is not kept cancels at once"]
pub struct CancelGuard(Cancel);

impl Drop for CancelGuard {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
