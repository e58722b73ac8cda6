//! The tree through which a cancellation propagates.
//!
//! A scope's state is attached to its `done` channel, so the scope stays in the tree for as long as
//! anyone can observe that channel. A child has a strong reference to its parent, and a parent has weak
//! references to its children. A child is unlinked when it is dropped, or once its whole subtree has
//! ended. So every concurrent `cancel` visits the scopes that may still be running.
//!
//! A deadline needs no tree: each child's channel has the earliest deadline of its ancestors.
//!
//! A scope with `after_func` callbacks has a timer at its deadline, which also keeps the scope alive.
//! The callbacks and the timer are dropped as soon as the scope can no longer end.

use std::sync::atomic::{AtomicUsize, Ordering::*};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Instant;
use std::{io, iter};

use slab::Slab;

use super::error::Error;
use crate::sched::Callback;
use crate::sync::{DoneChannel, Flavor, RecvChan};
use crate::sys::MonotonicTime;
use crate::sys::primitives::lock_ignoring_poison;

/// A table of children up to this capacity is not deallocated when it empties.
const MAX_RETAINED_CAPACITY: usize = 64;

#[derive(Clone)]
pub(super) struct Scope(Arc<DoneChannel<()>>);

struct Node {
    deadline: Option<Instant>,
    /// The number of this scope's [`Canceller`]s, plus one while its parent is cancellable.
    canceller_count: AtomicUsize,
    /// Two are locked at once only for a new child, which no other thread can reach.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Once this is set, no child or callback is added, so a stale key finds nothing.
    error: Option<Error>,
    /// Cleared for good after `canceller_count` has reached zero.
    is_cancellable: bool,
    /// With this scope's key in the parent's `children`.
    parent: Option<(Scope, usize)>,
    children: Slab<Weak<DoneChannel<()>>>,
    /// `None` rather than empty.
    callbacks: Option<Box<Callbacks>>,
}

struct Callbacks {
    entries: Slab<Arc<Callback>>,
    /// Ends the scope at its deadline. It is scheduled even without a deadline, so that the timer
    /// thread exists to retry the spawns that fail.
    timer: Arc<Callback>,
}

impl Drop for Callbacks {
    fn drop(&mut self) {
        self.timer.unschedule();
    }
}

impl Scope {
    pub(super) fn new(parent: Option<&Scope>, deadline: Option<Instant>) -> (Scope, Canceller) {
        let deadline = deadline.into_iter().chain(parent.and_then(Scope::deadline)).min();
        let state = Mutex::new(State { is_cancellable: true, ..State::default() });
        let node = Node { deadline, canceller_count: AtomicUsize::new(1), state };
        let scope = Scope(Arc::new(DoneChannel::new(deadline.into(), node)));
        if let Some(parent) = parent {
            let mut parent_state = parent.lock_state();
            if parent_state.error.is_some() {
                scope.lock_state().error = parent_state.error;
                scope.0.close();
            } else {
                let canceller_count = 1 + usize::from(parent_state.is_cancellable);
                get_node(&scope.0).canceller_count.store(canceller_count, Relaxed);
                let key = parent_state.children.insert(Arc::downgrade(&scope.0));
                scope.lock_state().parent = Some((parent.clone(), key));
            }
        }
        (scope.clone(), Canceller(scope))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        get_node(&self.0).deadline
    }

    #[inline]
    pub(super) fn done(&self) -> RecvChan<()> {
        RecvChan::from_flavor(Flavor::Done(Arc::clone(&self.0)))
    }

    /// The channel decides whether there is an error, so the two never disagree.
    #[inline]
    pub(super) fn error(&self) -> Option<Error> {
        self.0.is_closed().then(|| *self.lock_state().error.get_or_insert(Error::DeadlineExceeded))
    }

    /// Runs `f`, and wakes the caller if the scope is cancelled meanwhile.
    pub(super) fn wake_on_cancel<T>(&self, f: impl FnOnce() -> T) -> T {
        self.0.wake_on_close(f)
    }

    /// Arranges for `callback` to be called once the scope has ended. Returns its key, unless the
    /// scope has already ended or never can.
    #[track_caller]
    pub(super) fn add_callback(&self, callback: &Arc<Callback>) -> io::Result<Option<usize>> {
        let mut state = self.lock_state();
        if state.error.is_some() {
            return callback.schedule(MonotonicTime::ZERO).map(|_| None);
        }
        if !state.is_cancellable && !self.has_deadline() {
            return Ok(None);
        }
        let callbacks = match &mut state.callbacks {
            Some(callbacks) => callbacks,
            empty => {
                let scope = self.clone();
                let timer = Callback::new(move || scope.end_subtree());
                timer.schedule(self.0.deadline())?;
                empty.insert(Box::new(Callbacks { entries: Slab::with_capacity(1), timer }))
            }
        };
        Ok(Some(callbacks.entries.insert(Arc::clone(callback))))
    }

    /// Drops the callback with `key`. Returns `false` instead if the scope has ended.
    pub(super) fn remove_callback(&self, key: Option<usize>) -> bool {
        let mut state = self.lock_state();
        if state.error.is_some() || self.0.is_closed() {
            return false;
        }
        let callback = state.callbacks.as_mut().and_then(|all| all.entries.try_remove(key?));
        let emptied = state.callbacks.take_if(|callbacks| callbacks.entries.is_empty());
        drop(state);
        drop((emptied, callback));
        true
    }

    /// Ends this scope and its descendants, and then spawns their callbacks.
    fn end_subtree(&self) {
        let now = self.has_deadline().then(MonotonicTime::now);
        let mut descendants = Vec::new();
        let mut callbacks = Vec::from_iter(self.end(now, &mut descendants));
        let mut ended_count = 0;
        while let Some(scope) = descendants.get(ended_count).cloned() {
            callbacks.extend(scope.end(now, &mut descendants));
            ended_count += 1;
        }
        for scope in iter::once(self).chain(&descendants) {
            get_node(&scope.0).unlink();
        }
        for mut callbacks in callbacks {
            callbacks.entries.drain().for_each(|callback| _ = callback.spawn());
        }
    }

    /// Ends only this scope, appends its children to `descendants`, and returns its callbacks.
    fn end(
        &self,
        now: Option<MonotonicTime>,
        descendants: &mut Vec<Scope>,
    ) -> Option<Box<Callbacks>> {
        let has_expired =
            self.has_deadline() && self.0.deadline() <= now.unwrap_or_else(MonotonicTime::now);
        let mut state = self.lock_state();
        state.error.get_or_insert(if has_expired {
            Error::DeadlineExceeded
        } else {
            Error::Canceled
        });
        descendants.extend(state.iter_children());
        let callbacks = state.callbacks.take();
        // Under the lock, so that whoever reads `error` also finds the channel closed.
        self.0.close();
        drop(state);
        callbacks
    }

    /// Decrements `canceller_count`. At zero, it appends the children to `pending`, and returns the
    /// callbacks if they can never be called.
    fn release_canceller(&self, pending: &mut Vec<Scope>) -> Option<Box<Callbacks>> {
        if get_node(&self.0).canceller_count.fetch_sub(1, AcqRel) != 1 {
            return None;
        }
        let mut state = self.lock_state();
        state.is_cancellable = false;
        pending.extend(state.iter_children());
        state.callbacks.take_if(|_| !self.has_deadline())
    }

    fn has_deadline(&self) -> bool {
        self.0.deadline() != MonotonicTime::MAX
    }

    fn lock_state(&self) -> MutexGuard<'_, State> {
        lock_ignoring_poison(&get_node(&self.0).state)
    }
}

/// A counted handle that can cancel a scope.
pub(super) struct Canceller(Scope);

impl Canceller {
    pub(super) fn cancel(&self) {
        self.0.end_subtree();
    }
}

impl Clone for Canceller {
    fn clone(&self) -> Canceller {
        get_node(&self.0.0).canceller_count.fetch_add(1, Relaxed);
        Canceller(self.0.clone())
    }
}

impl Drop for Canceller {
    /// Drops the callbacks last, so that a panic of a destructor leaves no count too high.
    fn drop(&mut self) {
        let mut pending = Vec::new();
        let mut unreachable_callbacks = Vec::from_iter(self.0.release_canceller(&mut pending));
        while let Some(scope) = pending.pop() {
            unreachable_callbacks.extend(scope.release_canceller(&mut pending));
        }
    }
}

fn get_node(channel: &DoneChannel<()>) -> &Node {
    channel.get_attachment().expect("the attachment of a scope's channel is a `Node`")
}

impl State {
    /// The caller must unlock before it drops a child, which locks its parent.
    fn iter_children(&self) -> impl Iterator<Item = Scope> {
        self.children.iter().filter_map(|(_, child)| child.upgrade().map(Scope))
    }
}

impl Node {
    /// Removes this scope from its parent's children, and returns that parent.
    fn unlink(&self) -> Option<Scope> {
        let (parent, key) = lock_ignoring_poison(&self.state).parent.take()?;
        let mut parent_state = parent.lock_state();
        let children = &mut parent_state.children;
        children.remove(key);
        if children.is_empty() && children.capacity() > MAX_RETAINED_CAPACITY {
            *children = Slab::new();
        }
        drop(parent_state);
        Some(parent)
    }
}

impl Drop for Node {
    /// Frees the ancestors that only this scope referenced. It iterates, since a chain may be of any
    /// length.
    fn drop(&mut self) {
        let mut parent = self.unlink();
        while let Some(channel) = parent.and_then(|scope| Arc::into_inner(scope.0)) {
            parent = get_node(&channel).unlink();
        }
    }
}
