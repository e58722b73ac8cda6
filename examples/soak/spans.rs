//! `tracing` spans in tracing-subscriber's registry, which keeps the entered ones in a thread-local.

use std::fmt::Debug;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use greenstd::spawn;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Span, Subscriber, info, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use crate::audit;
use crate::handoff::wait_randomly;
use crate::rng::Rng;

/// More than the tasks and threads that are alive at once in a run.
const SHARD_COUNT: usize = 768;
const MAX_DEPTH: usize = 4;
/// No span has this id.
const NO_PARENT: u64 = 0;

static OPEN_SPAN_COUNT: AtomicUsize = AtomicUsize::new(0);

pub fn count_open_spans() -> usize {
    OPEN_SPAN_COUNT.load(Relaxed)
}

/// Installs the global subscriber.
///
/// The registry never frees the shard that it allocates for a thread, but passes it on when that
/// thread exits. Allocating them all now keeps them from being reported as a leak.
pub fn install_subscriber() {
    let subscriber = tracing_subscriber::registry().with(ParentCheck);
    tracing::subscriber::set_global_default(subscriber).unwrap();
    let (barrier, thread_count) = (Barrier::new(SHARD_COUNT), audit::count_threads());
    let allocate_shard = || {
        let _span = info_span!("shard", expected_parent = NO_PARENT).entered();
        barrier.wait();
    };
    std::thread::scope(|scope| {
        for _ in 0..SHARD_COUNT {
            let builder = std::thread::Builder::new().stack_size(128 << 10);
            builder.spawn_scoped(scope, allocate_shard).unwrap();
        }
    });
    // A scope ends before its threads have exited.
    while audit::count_threads() > thread_count {
        std::thread::yield_now();
    }
}

/// Nests spans, waits inside them, and passes some to other tasks, which may close them.
pub fn nest_spans(mut rng: Rng) -> &'static str {
    enter_child_spans(NO_PARENT, 1 + rng.below(MAX_DEPTH), &mut rng);
    "spans"
}

fn enter_child_spans(parent_id: u64, depth: usize, rng: &mut Rng) {
    check_current_span(parent_id);
    if depth == 0 {
        return;
    }
    let span = info_span!("nested", expected_parent = parent_id).entered();
    let id = span.id().expect("the span is disabled").into_u64();
    let task = rng.one_in(3).then(|| {
        let (span, mut rng) = (Span::clone(&span), rng.split());
        spawn(move || {
            check_current_span(NO_PARENT);
            let _span = span.entered();
            wait_randomly(&mut rng);
            enter_child_spans(id, depth - 1, &mut rng);
        })
    });
    wait_randomly(rng);
    enter_child_spans(id, depth - 1, rng);
    drop(span);
    task.into_iter().for_each(|task| task.join().unwrap());
    check_current_span(parent_id);
}

fn check_current_span(expected_id: u64) {
    let id = Span::current().id().map_or(NO_PARENT, |id| id.into_u64());
    assert_eq!(id, expected_id, "the current span is not the one that this task entered");
    info!(expected_parent = expected_id);
}

/// Compares the parent that the registry gives each span and event with its `expected_parent` field.
struct ParentCheck;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ParentCheck {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        OPEN_SPAN_COUNT.fetch_add(1, Relaxed);
        let parent = context.span(id).expect("a new span is not in the registry").parent();
        attributes.record(&mut ActualParent(parent.map(|span| span.id())));
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        event.record(&mut ActualParent(context.event_span(event).map(|span| span.id())));
    }

    fn on_close(&self, _: Id, _: Context<'_, S>) {
        OPEN_SPAN_COUNT.fetch_sub(1, Relaxed);
    }
}

struct ActualParent(Option<Id>);

impl Visit for ActualParent {
    fn record_u64(&mut self, _: &Field, expected_id: u64) {
        let id = self.0.as_ref().map_or(NO_PARENT, Id::into_u64);
        assert_eq!(id, expected_id, "a span or an event has the wrong parent");
    }

    fn record_debug(&mut self, field: &Field, _: &dyn Debug) {
        panic!("the field {field} is not a u64");
    }
}
