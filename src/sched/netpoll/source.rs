//! A descriptor's side of the poller: a wait slot for each direction, and who watches it.
//!
//! A direction is registered when a task first waits on it, with that task's worker, and moves when
//! a task elsewhere waits. So a task that was stolen takes its descriptors along, and from then on is
//! woken on its new worker. Registering reports the current state, so no edge is lost in a move.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::types::{Direction, Event, Interest, Token};
use crate::sched::wait::{self, WaitSlot};
use crate::sys::fork;
use crate::sys::primitives::lock_ignoring_poison;

pub(super) type Registry = super::registry::Registry<Source>;

const UNREGISTERED: u64 = 0;

/// One caller at a time may wait in each direction, and the descriptor stays open meanwhile.
/// `poll::Fd` sees to both.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Source {
    slots: [WaitSlot; 2],
    /// The id of the registry in `registrations`, for a look without the lock.
    registry_ids: [AtomicU64; 2],
    saw_exceptional_event: AtomicBool,
    /// A hint, which only tasks on pool threads maintain.
    pub(super) was_last_wait_short: AtomicBool,
    registrations: Mutex<[Option<Registration>; 2]>,
}

/// Two directions with the same registry share one registration.
#[derive(Clone)]
struct Registration {
    registry: Arc<Registry>,
    token: Token,
}

impl Source {
    #[inline]
    pub(super) fn register_waiter(&self, direction: Direction) -> Option<wait::Registration<'_>> {
        self.slots[direction as usize].register()
    }

    /// Makes the waiter, if there is one, look at its deadline and its descriptor again.
    pub(crate) fn interrupt(&self, direction: Direction) {
        self.slots[direction as usize].interrupt();
    }

    /// Ends the current or the next wait, as an event does.
    #[inline]
    pub(crate) fn notify(&self, direction: Direction) {
        self.slots[direction as usize].notify();
    }

    /// Forgets events so far. The call that follows sees whatever they announced.
    #[inline]
    pub(crate) fn reset(&self, direction: Direction) {
        self.slots[direction as usize].take();
    }

    /// Whether every arrival of data has an event, and no event has told of anything but data.
    #[inline]
    pub(crate) fn can_skip_read(&self) -> bool {
        !self.saw_exceptional_event.load(Relaxed)
    }

    /// Leaves every poller. Nobody may be waiting.
    pub(crate) fn deregister(&self, fd: BorrowedFd<'_>) {
        // The child of a fork shares its parent's pollers, and must leave them as they are.
        if fork::is_forked() {
            return;
        }
        let [read, write] = std::mem::take(&mut *lock_ignoring_poison(&self.registrations));
        let write =
            write.filter(|write| read.as_ref().is_none_or(|read| !read.is_at(&write.registry)));
        for registration in read.iter().chain(&write) {
            registration.registry.deregister(fd, registration.token);
        }
    }

    pub(super) fn deliver(&self, event: &Event) {
        if event.exceptional {
            self.saw_exceptional_event.store(true, Relaxed);
        }
        if event.readable {
            self.notify(Direction::Read);
        }
        if event.writable {
            self.notify(Direction::Write);
        }
    }

    #[inline]
    pub(super) fn ensure_registered(
        self: &Arc<Self>,
        to: Option<&Arc<Registry>>,
        fd: BorrowedFd<'_>,
        direction: Direction,
    ) -> io::Result<()> {
        let id = to.map_or(UNREGISTERED, |registry| registry.id);
        if self.registry_ids[direction as usize].load(Relaxed) == id {
            return Ok(());
        }
        self.reregister(to, fd, direction)
    }

    #[cold]
    fn reregister(
        self: &Arc<Self>,
        to: Option<&Arc<Registry>>,
        fd: BorrowedFd<'_>,
        direction: Direction,
    ) -> io::Result<()> {
        let mut registrations = lock_ignoring_poison(&self.registrations);
        let opposite = registrations[direction.opposite() as usize].clone();
        let shared_at =
            |registry| opposite.as_ref().filter(|registration| registration.is_at(registry));

        let old = registrations[direction as usize].clone();
        if let Some(Registration { registry, token }) = &old {
            match shared_at(registry) {
                Some(_) => {
                    registry.selector.modify(fd, *token, Interest::Only(direction.opposite()))?
                }
                None => registry.deregister(fd, *token),
            }
            registrations[direction as usize] = None;
            self.registry_ids[direction as usize].store(UNREGISTERED, Relaxed);
        }
        if let Some(registry) = to {
            let token = match shared_at(registry) {
                Some(registration) => registry
                    .selector
                    .modify(fd, registration.token, Interest::Both)
                    .map(|()| registration.token)?,
                None => registry.register(fd, self, Interest::Only(direction))?,
            };
            registrations[direction as usize] =
                Some(Registration { registry: Arc::clone(registry), token });
            self.registry_ids[direction as usize].store(registry.id, Relaxed);
        }
        Ok(())
    }
}

impl Registration {
    fn is_at(&self, registry: &Arc<Registry>) -> bool {
        Arc::ptr_eq(&self.registry, registry)
    }
}
