//! The descriptors that one poller watches.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use slab::Slab;

use super::backend::Selector;
use super::types::{Event, Interest, Token};
use crate::sys::primitives::lock_ignoring_poison;

/// Maps the token in each event to the `S` that was registered with it.
pub(super) struct Registry<S> {
    /// Unique in the process, and never zero.
    pub(super) id: u64,
    pub(super) selector: Selector,
    sources: Mutex<Sources<S>>,
    len: AtomicUsize,
}

struct Sources<S> {
    by_index: Slab<(Token, Arc<S>)>,
    generation: u32,
}

impl<S> Registry<S> {
    pub(super) fn new(selector: Selector) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Registry {
            id: LAST_ID.fetch_add(1, Relaxed) + 1,
            selector,
            sources: Mutex::new(Sources { by_index: Slab::new(), generation: 0 }),
            len: AtomicUsize::new(0),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len.load(Relaxed) == 0
    }

    /// Drains `events`, and passes each to `deliver` with its source.
    pub(super) fn dispatch(&self, events: &mut Vec<Event>, deliver: impl Fn(&S, &Event)) {
        if events.is_empty() {
            return;
        }
        let sources = lock_ignoring_poison(&self.sources);
        for event in events.drain(..) {
            match sources.by_index.get(event.token.index()) {
                Some((token, source)) if *token == event.token => deliver(source, &event),
                // The descriptor was closed after the kernel had reported the event.
                _ => {}
            }
        }
    }

    pub(super) fn register(
        &self,
        fd: BorrowedFd<'_>,
        source: &Arc<S>,
        interest: Interest,
    ) -> io::Result<Token> {
        crate::faults::inject_enomem()?;
        let token = {
            let mut sources = lock_ignoring_poison(&self.sources);
            sources.generation = sources.generation.wrapping_add(1);
            let token =
                Token(u64::from(sources.generation) << 32 | sources.by_index.vacant_key() as u64);
            sources.by_index.insert((token, Arc::clone(source)));
            self.len.store(sources.by_index.len(), Relaxed);
            token
        };
        self.selector.add(fd, token, interest).inspect_err(|_| self.remove_source(token))?;
        Ok(token)
    }

    /// Must come before the descriptor is closed: a duplicate would keep the registration alive.
    pub(super) fn deregister(&self, fd: BorrowedFd<'_>, token: Token) {
        self.selector.delete(fd);
        self.remove_source(token);
    }

    fn remove_source(&self, token: Token) {
        let mut sources = lock_ignoring_poison(&self.sources);
        sources.by_index.remove(token.index());
        self.len.store(sources.by_index.len(), Relaxed);
        if sources.by_index.is_empty() && sources.by_index.capacity() > 1024 {
            sources.by_index = Slab::new();
        }
    }
}
