//! Lifts `tracing-subscriber`'s limit of 4,096 threads.
//!
//! Its registry keeps spans in a `sharded-slab`, which gives a shard to each thread that creates or
//! closes one, and panics when it has none left. The first [`MAX_DIRECT_TCBS`] TCBs use the
//! subscriber directly. The others get a default dispatcher that forwards everything to it, but
//! creates and closes spans under one of at most [`MAX_LENT_TCBS`] lent ones. Entering a span and
//! logging an event stay under the task's own TCB, so each task keeps its own stack of spans.
//!
//! docs/recipes.md lists the limits that remain.

use std::cell::{Cell, OnceCell};
use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tracing_core::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::subscriber::{Interest, NoSubscriber};
use tracing_core::{Event, LevelFilter, Metadata, Subscriber};

use super::lend::call_with_tcb;
use super::span_fields::OwnedFields;
use crate::sched::park::{WaitReason, in_task};
use crate::sched::wait::WaitQueue;
use crate::stack::arena;
use crate::sys::MonotonicTime;
use crate::sys::primitives::SpinLock;
use crate::tcb::{self, Tcb};

/// The two leave about a thousand shards to OS threads.
const MAX_DIRECT_TCBS: usize = 2000;
const MAX_LENT_TCBS: usize = 1024;

static DIRECT_TCB_COUNT: AtomicUsize = AtomicUsize::new(0);
static FORWARDER: OnceLock<Dispatch> = OnceLock::new();

thread_local! {
    static DIRECT_PERMIT: OnceCell<DirectPermit> = const { OnceCell::new() };
    static FORWARDER_GUARD: OnceCell<DefaultGuard> = const { OnceCell::new() };
    static IS_LENT: Cell<bool> = const { Cell::new(false) };
    /// Whether the subscriber's last `enabled` call under this TCB was for a span. Per-layer filters
    /// keep that verdict in a thread-local, for the `new_span` or `event` call that follows.
    static HAS_SPAN_VERDICT: Cell<bool> = const { Cell::new(false) };
}

/// Counts one TCB that uses the subscriber directly, until that TCB is destroyed.
struct DirectPermit;

impl Drop for DirectPermit {
    fn drop(&mut self) {
        DIRECT_TCB_COUNT.fetch_sub(1, Relaxed);
    }
}

/// Is called under a TCB before the user's code. Returns whether that TCB is past the limit.
///
/// A span keeps the dispatcher that made it, so such a TCB can still take a shard, by closing a span
/// from another thread. It must therefore be reset when its task ends, which frees the shard.
#[inline]
pub(super) fn prepare_tcb() -> bool {
    #[cold]
    fn choose_dispatcher() -> bool {
        let increment = |count| (count < MAX_DIRECT_TCBS).then_some(count + 1);
        let is_direct = DIRECT_PERMIT.with(|permit| {
            permit.get().is_some()
                || DIRECT_TCB_COUNT.try_update(Relaxed, Relaxed, increment).is_ok()
                    && permit.set(DirectPermit).is_ok()
        });
        !is_direct && install_forwarder()
    }
    dispatcher::has_been_set() && choose_dispatcher()
}

/// Is called before the spawn of a task that gets a TCB. Past the limit, the spawner's spans go
/// through the forwarder too, since a task often takes over a span from its spawner, and closes it.
///
/// This counts stacks, which a spawn reserves. A spawner can be any number of tasks ahead of
/// [`DIRECT_TCB_COUNT`], which rises only when they start.
#[inline]
pub(in crate::sched) fn prepare_spawner() {
    if dispatcher::has_been_set() && arena::mapped_count() >= MAX_DIRECT_TCBS {
        install_forwarder();
    }
}

/// Makes the forwarder the caller's default, if that is now the global subscriber. Returns whether
/// the caller has the forwarder.
#[cold]
fn install_forwarder() -> bool {
    let install = |guard: &OnceCell<DefaultGuard>| {
        if guard.get().is_none()
            && let Some(global) = dispatcher::get_default(clone_if_global)
        {
            let forwarder = FORWARDER.get().unwrap_or_else(|| {
                // This runs the subscriber's code, which may park, so it is outside the `OnceLock`.
                let forwarder = Dispatch::new(Forwarder(global));
                FORWARDER.get_or_init(|| forwarder)
            });
            guard.get_or_init(|| dispatcher::set_default(forwarder));
        }
        guard.get().is_some()
    };
    FORWARDER_GUARD.try_with(install).unwrap_or(false)
}

fn clone_if_global(dispatch: &Dispatch) -> Option<Dispatch> {
    // Only the `Debug` text tells the global dispatcher from a scoped one.
    let is_global =
        !dispatch.is::<NoSubscriber>() && format!("{dispatch:?}").starts_with("Dispatch::Global");
    is_global.then(|| dispatch.clone())
}

/// The lent TCBs are never destroyed, as their shards keep their memory anyway.
struct LentPool {
    idle: Vec<Tcb>,
    created_count: usize,
    /// Tasks wait here only while every TCB is held by a task that has parked in a layer.
    waiters: WaitQueue<Option<Tcb>>,
}

static LENT_POOL: SpinLock<LentPool> =
    SpinLock::new(LentPool { idle: Vec::new(), created_count: 0, waiters: WaitQueue::new() });

fn acquire_lent_tcb() -> Option<Tcb> {
    let mut pool = LENT_POOL.lock();
    if let Some(tcb) = pool.idle.pop() {
        return Some(tcb);
    }
    if pool.created_count == MAX_LENT_TCBS {
        let get_waiters: fn(&mut LentPool) -> &mut WaitQueue<_> = |pool| &mut pool.waiters;
        return WaitQueue::wait(pool, get_waiters, None, WaitReason::Span, MonotonicTime::MAX)
            .ok()?;
    }
    pool.created_count += 1;
    drop(pool);
    Tcb::new().inspect_err(|_| LENT_POOL.lock().created_count -= 1).ok()
}

fn release_lent_tcb(tcb: Tcb) {
    let mut pool = LENT_POOL.lock();
    let Some(mut waiter) = pool.waiters.claim() else { return pool.idle.push(tcb) };
    drop(pool);
    *waiter = Some(tcb);
}

fn can_borrow_tcb() -> bool {
    in_task() && !IS_LENT.get() && tcb::is_task_tcb_current()
}

fn call_with_lent_tcb<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    let Some(mut tcb) = can_borrow_tcb().then(acquire_lent_tcb).flatten() else { return f() };
    let result = call_with_tcb(&mut tcb, || {
        IS_LENT.set(true);
        f()
    });
    release_lent_tcb(tcb);
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Forwards to the global subscriber. `Dispatch` cannot forward `downcast_raw`.
struct Forwarder(Dispatch);

impl Subscriber for Forwarder {
    fn new_span(&self, attributes: &Attributes<'_>) -> Id {
        if !can_borrow_tcb() {
            return self.0.new_span(attributes);
        }
        let (metadata, fields) = (attributes.metadata(), OwnedFields::new(attributes));
        // The current span is the task's, so it is looked up before the TCB changes.
        let current = attributes.is_contextual().then(|| self.0.current_span());
        let is_contextual = current.as_ref().is_some_and(|current| !current.is_known());
        let parent = attributes.parent().or(current.as_ref().and_then(Current::id)).cloned();
        let has_verdict = HAS_SPAN_VERDICT.get();
        call_with_lent_tcb(|| {
            let values = fields.to_values();
            let values = metadata.fields().value_set_all(&values);
            if has_verdict {
                self.0.enabled(metadata);
            }
            self.0.new_span(&match parent {
                Some(parent) => Attributes::child_of(parent, metadata, &values),
                None if is_contextual => Attributes::new(metadata, &values),
                None => Attributes::new_root(metadata, &values),
            })
        })
    }

    fn try_close(&self, id: Id) -> bool {
        call_with_lent_tcb(|| self.0.try_close(id))
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        HAS_SPAN_VERDICT.set(metadata.is_span());
        self.0.enabled(metadata)
    }

    fn event(&self, event: &Event<'_>) {
        // An event that is always enabled skips `enabled`, and must not get a span's verdict.
        if !HAS_SPAN_VERDICT.take() || self.0.enabled(event.metadata()) {
            self.0.event(event);
        }
    }

    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        self.0.register_callsite(metadata)
    }

    /// The maximum over all dispatchers counts, and the global one gives its own.
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::OFF)
    }

    fn record(&self, id: &Id, values: &Record<'_>) {
        self.0.record(id, values);
    }

    fn record_follows_from(&self, id: &Id, follows: &Id) {
        self.0.record_follows_from(id, follows);
    }

    fn enter(&self, id: &Id) {
        self.0.enter(id);
    }

    fn exit(&self, id: &Id) {
        self.0.exit(id);
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.0.clone_span(id)
    }

    fn current_span(&self) -> Current {
        self.0.current_span()
    }
}
