//! What belongs to one task or non-worker thread: its identity and its `task_local!` values.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::OnceLock;

use super::thread::Thread;

/// The identity that a job shares with its join handle. Most jobs never need one, so whichever side
/// asks first makes it.
pub(super) type SharedIdentity = OnceLock<Thread>;

type Value = Rc<dyn Any>;

#[derive(Default)]
pub(crate) struct Locals {
    shared: Cell<Option<NonNull<SharedIdentity>>>,
    thread: OnceCell<Thread>,
    /// By the address of their key. A value is `None` once it has been destroyed.
    values: RefCell<Vec<(usize, Option<Value>)>>,
}

impl Locals {
    /// Runs a job's body under the job's identity, and then destroys its values.
    #[inline]
    pub(super) fn run_as<R>(&self, identity: &SharedIdentity, body: impl FnOnce() -> R) -> R {
        struct Forget<'a>(&'a Locals);
        impl Drop for Forget<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.shared.set(None);
            }
        }

        self.shared.set(Some(identity.into()));
        let _forget = Forget(self);
        let result = body();
        self.destroy_values();
        result
    }

    fn shared(&self) -> Option<&SharedIdentity> {
        // SAFETY: the pointer is set only while `run_as` borrows the identity, and both callers
        // are done with it before they return to the body.
        self.shared.get().map(|identity| unsafe { identity.as_ref() })
    }

    pub(super) fn thread(&self) -> &Thread {
        self.thread.get_or_init(|| match self.shared() {
            Some(identity) => identity.get_or_init(|| Thread::new(None)).clone(),
            None => Thread::new(std::thread::current().name().map(str::to_owned)),
        })
    }

    /// The job's name. A signal handler may call this.
    pub(super) fn with_name<R>(&self, f: impl FnOnce(Option<&str>) -> R) -> R {
        f(self.shared().and_then(OnceLock::get).and_then(Thread::name))
    }

    /// The value for `key`, made by `init` if there is none. Returns `None` once it is destroyed.
    pub(crate) fn value(&self, key: usize, init: impl FnOnce() -> Value) -> Option<Value> {
        let find = || self.values.borrow().iter().find(|(k, _)| *k == key).map(|(_, v)| v.clone());
        find().unwrap_or_else(|| {
            let value = init();
            // The initialiser may have used this very key.
            find().unwrap_or_else(|| {
                self.values.borrow_mut().push((key, Some(Rc::clone(&value))));
                Some(value)
            })
        })
    }

    /// Newest first. A destructor may use the other values, and even make new ones.
    #[inline]
    pub(super) fn destroy_values(&self) {
        let next = || self.values.borrow_mut().iter_mut().rev().find_map(|(_, value)| value.take());
        while let Some(value) = next() {
            crate::sys::drop_or_abort(value, "a task-local value");
        }
    }

    /// Calls `f` with no values, and destroys those that it creates. `f` does not unwind.
    pub(super) fn with_own_values<R>(&self, f: impl FnOnce() -> R) -> R {
        let outer_values = self.values.take();
        let result = f();
        self.destroy_values();
        self.values.replace(outer_values);
        result
    }

    /// Destroys the values, and lets each key have a new one.
    pub(in crate::sched) fn reset_values(&self) {
        self.destroy_values();
        self.values.borrow_mut().clear();
    }
}
