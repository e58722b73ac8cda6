//! Runs lookups on a thread pool, and merges concurrent lookups of one name: Go's `singleflight`.
//!
//! A call to the system's resolver cannot be interrupted. So a lookup that has started stays in the
//! table until it returns, with or without waiters, and a name that gets no response occupies one
//! thread however often it is retried. A lookup that is still queued is aborted when its last waiter
//! leaves. Results are not cached.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use slab::Slab;

use super::error::DnsError;
use crate::net::dial_context::DialContext;
use crate::sched::{AbortOnDrop, ThreadPool, WaitReason, Waker, in_task, park};
use crate::sys::fork::check_not_forked;
use crate::sys::primitives::lock_ignoring_poison;

/// Go's limit on concurrent calls to the system's resolver.
const MAX_THREAD_COUNT: usize = 500;

/// Separate from the general pool, so that a resolver that hangs cannot starve `blocking`.
static RESOLVER_POOL: ThreadPool = ThreadPool::new("lookup", MAX_THREAD_COUNT);

type LookupResult<T> = Result<T, DnsError>;

/// Receives the result of one lookup. Its address identifies that lookup.
type ResultSlot<T> = Arc<OnceLock<LookupResult<T>>>;

pub(super) struct SingleFlight<T> {
    /// Must not panic: its entry would stay in `in_flight`, and block later lookups of the name.
    lookup: fn(&str) -> LookupResult<T>,
    /// By name. An entry is removed, under this lock, when its result is set or it is aborted.
    in_flight: Mutex<BTreeMap<String, InFlightLookup<T>>>,
}

struct InFlightLookup<T> {
    result_slot: ResultSlot<T>,
    waiters: Slab<Waker>,
    has_started: bool,
    _job: AbortOnDrop,
}

impl<T: Clone + Send + Sync> SingleFlight<T> {
    pub(super) const fn new(lookup: fn(&str) -> LookupResult<T>) -> SingleFlight<T> {
        SingleFlight { lookup, in_flight: Mutex::new(BTreeMap::new()) }
    }

    /// Waits for the result of a lookup of `name`, or until `dial_context` ends.
    pub(super) fn run_lookup(
        &'static self,
        name: &str,
        dial_context: DialContext<'_>,
    ) -> LookupResult<T> {
        let result = if in_task() || dial_context.can_end() {
            self.wait_for_lookup(name, dial_context)
        } else {
            // `run` calls the closure on a non-worker thread itself. As in std, such a lookup needs
            // no other thread, and so it also works after a `fork`.
            RESOLVER_POOL.run(WaitReason::Lookup, || (self.lookup)(name))
        };
        result.map_err(|error| DnsError::from_io_error(name, error))?
    }

    fn wait_for_lookup(
        &'static self,
        name: &str,
        dial_context: DialContext<'_>,
    ) -> io::Result<LookupResult<T>> {
        dial_context.check_active()?;
        // After a `fork`, no thread would complete the entries of `in_flight`.
        check_not_forked()?;
        let (result_slot, waiter_key) = self.register_waiter(name)?;
        crate::defer!(self.unregister_waiter(name, &result_slot, waiter_key));
        dial_context.context.waking_on_cancel(|| {
            loop {
                dial_context.check_active()?;
                if let Some(result) = result_slot.get() {
                    return Ok(result.clone());
                }
                park(WaitReason::Lookup, dial_context.deadline);
            }
        })
    }

    /// Adds the caller to the lookup of `name`, which is queued first if none is in flight.
    fn register_waiter(&'static self, name: &str) -> io::Result<(ResultSlot<T>, usize)> {
        let waker = Waker::current();
        let mut in_flight = lock_ignoring_poison(&self.in_flight);
        if let Some(entry) = in_flight.get_mut(name) {
            return Ok((Arc::clone(&entry.result_slot), entry.waiters.insert(waker)));
        }
        let result_slot = ResultSlot::default();
        let job = RESOLVER_POOL.start({
            let (name, result_slot) = (name.to_owned(), Arc::clone(&result_slot));
            move || self.run_job(&name, &result_slot)
        })?;
        let mut waiters = Slab::new();
        let waiter_key = waiters.insert(waker);
        let entry = InFlightLookup {
            result_slot: Arc::clone(&result_slot),
            waiters,
            has_started: false,
            _job: job,
        };
        in_flight.insert(name.to_owned(), entry);
        Ok((result_slot, waiter_key))
    }

    fn unregister_waiter(&self, name: &str, result_slot: &ResultSlot<T>, waiter_key: usize) {
        if result_slot.get().is_some() {
            return;
        }
        let mut in_flight = lock_ignoring_poison(&self.in_flight);
        let Some(entry) = find_entry(&mut in_flight, name, result_slot) else { return };
        entry.waiters.remove(waiter_key);
        if entry.waiters.is_empty() && !entry.has_started {
            let aborted_entry = in_flight.remove(name);
            drop(in_flight);
            drop(aborted_entry);
        }
    }

    fn run_job(&self, name: &str, result_slot: &ResultSlot<T>) {
        match find_entry(&mut lock_ignoring_poison(&self.in_flight), name, result_slot) {
            Some(entry) => entry.has_started = true,
            // The last waiter left after the pool had dequeued this job.
            None => return,
        }
        let result = (self.lookup)(name);

        let mut in_flight = lock_ignoring_poison(&self.in_flight);
        result_slot.get_or_init(|| result);
        let entry = in_flight.remove(name).expect("only its job removes a started lookup");
        drop(in_flight);
        entry.waiters.iter().for_each(|(_, waker)| waker.wake());
    }
}

/// Returns the entry that owns `result_slot`. One of a later lookup of `name` does not match.
fn find_entry<'a, T>(
    in_flight: &'a mut BTreeMap<String, InFlightLookup<T>>,
    name: &str,
    result_slot: &ResultSlot<T>,
) -> Option<&'a mut InFlightLookup<T>> {
    in_flight.get_mut(name).filter(|entry| Arc::ptr_eq(&entry.result_slot, result_slot))
}
