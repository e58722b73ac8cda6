//! The listeners of each signal.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::{io, mem};

use super::handler::{self, Handlers};
use super::numbers::Signal;
use crate::context::Cancel;
use crate::sync::SendChan;

/// Compared by identity.
#[derive(Clone)]
pub(super) enum Listener {
    Chan(SendChan<Signal>),
    Context(Arc<Cancel>),
}

impl PartialEq for Listener {
    fn eq(&self, other: &Listener) -> bool {
        match (self, other) {
            (Listener::Chan(a), Listener::Chan(b)) => a == b,
            (Listener::Context(a), Listener::Context(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }
}

impl Eq for Listener {}

impl Hash for Listener {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Listener::Chan(chan) => chan.hash(state),
            Listener::Context(cancel) => Arc::as_ptr(cancel).hash(state),
        }
    }
}

#[derive(Default)]
pub(super) struct Registry {
    handlers: Handlers,
    /// Has an entry, which is never empty, for each signal that is caught.
    listeners: HashMap<Signal, HashSet<Listener>>,
    /// The contexts that have received a signal, and have yet to be cancelled.
    pending_cancels: Vec<Arc<Cancel>>,
}

impl Registry {
    /// Returns whether the set of caught signals has grown. After an error nothing has changed.
    pub(super) fn add_listener(
        &mut self,
        listener: &Listener,
        signals: &[Signal],
    ) -> io::Result<bool> {
        let mut new_signals = Vec::new();
        for &signal in signals {
            if !self.listeners.contains_key(&signal) && !new_signals.contains(&signal) {
                if let Err(error) = self.handlers.catch(signal) {
                    new_signals.into_iter().for_each(|signal| _ = self.handlers.release(signal));
                    return Err(error);
                }
                new_signals.push(signal);
            }
        }
        for &signal in signals {
            self.listeners.entry(signal).or_default().insert(listener.clone());
        }
        Ok(!new_signals.is_empty())
    }

    /// Removes `listener` and returns true, unless one of its signals is pending or has no other.
    pub(super) fn try_remove_listener(&mut self, listener: &Listener) -> bool {
        let needs_dispatcher = self.listeners.iter().any(|(&signal, listeners)| {
            listeners.contains(listener) && (listeners.len() == 1 || handler::is_pending(signal))
        });
        if !needs_dispatcher {
            self.listeners.values_mut().for_each(|listeners| _ = listeners.remove(listener));
        }
        !needs_dispatcher
    }

    /// Delivers the pending signals of `listener`, and removes it. Only for the dispatcher thread.
    pub(super) fn remove_listener(&mut self, listener: &Listener) {
        self.listeners.retain(|&signal, listeners| {
            if listeners.contains(listener) {
                let is_pending = match listeners.len() {
                    1 => self.handlers.release(signal),
                    _ => handler::take_pending(signal),
                };
                if is_pending {
                    deliver_signal(signal, listeners.iter(), &mut self.pending_cancels);
                }
                listeners.remove(listener);
            }
            !listeners.is_empty()
        });
    }

    /// Sends the pending signals to channels, and returns the contexts to cancel. Only for the
    /// dispatcher thread.
    pub(super) fn deliver_pending_signals(&mut self) -> Vec<Arc<Cancel>> {
        for (&signal, listeners) in &self.listeners {
            if handler::take_pending(signal) {
                deliver_signal(signal, listeners.iter(), &mut self.pending_cancels);
            }
        }
        mem::take(&mut self.pending_cancels)
    }

    pub(super) fn list_caught_signals(&self) -> Vec<Signal> {
        self.listeners.keys().copied().collect()
    }
}

fn deliver_signal<'a>(
    signal: Signal,
    listeners: impl Iterator<Item = &'a Listener>,
    pending_cancels: &mut Vec<Arc<Cancel>>,
) {
    for listener in listeners {
        match listener {
            Listener::Chan(chan) => _ = chan.try_send(signal),
            Listener::Context(cancel) => pending_cancels.push(Arc::clone(cancel)),
        }
    }
}
