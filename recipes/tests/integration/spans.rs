//! `tracing` spans in tasks, with the stock subscriber and no set-up call.
//!
//! The subscriber's registry supports 4,096 threads, and greenstd switches to a forwarding
//! dispatcher after 2,000 tasks. So every test here keeps more tasks than that alive at once.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, mem};

use greenstd::sync::Barrier;
use greenstd::thread;
use greenstd_recipes::fixtures::Log;
use tracing::span::Id;
use tracing::{Dispatch, Span, Subscriber, debug, debug_span, info, info_span, instrument, trace};
use tracing_subscriber::filter::{EnvFilter, LevelFilter, filter_fn};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{Registry, fmt, registry};

use crate::support::tasks::{Caller, Flag, run_in_task, spin_until};
use crate::support::{Child, MULTI_WORKER_COUNT, ms, skip_in_mode};

/// More than the 8,192 threads that `sharded-slab` can register, even without a shard.
const TASK_COUNT: usize = 10_000;

/// Runs `body` in a child process, which has a global subscriber of its own.
fn run_child(body: impl FnOnce()) {
    skip_in_mode!(OsThread, "the registry supports 4,096 OS threads");
    Child::new().workers(MULTI_WORKER_COUNT).timeout(Duration::from_secs(300)).run(body);
}

/// Runs `body` in `task_count` tasks, with the task's index and a barrier for all of them.
fn run_tasks<T: Send + 'static>(task_count: usize, body: fn(usize, &Barrier) -> T) -> Vec<T> {
    run_tasks_with_input(task_count, |index| index, body)
}

/// Like [`run_tasks`], and the spawner calls `make_input` just before each spawn.
fn run_tasks_with_input<I: Send + 'static, T: Send + 'static>(
    task_count: usize,
    make_input: impl Fn(usize) -> I,
    body: fn(I, &Barrier) -> T,
) -> Vec<T> {
    // A task that panics would leave the others at the barrier until the timeout.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::exit(1)
    }));
    let barrier = Arc::new(Barrier::new(task_count));
    let spawn_task = |index| {
        let (input, barrier) = (make_input(index), Arc::clone(&barrier));
        greenstd::spawn(move || body(input, &barrier))
    };
    let tasks: Vec<_> = (0..task_count).map(spawn_task).collect();
    tasks.into_iter().map(|task| task.join().unwrap()).collect()
}

/// Asserts that `lines` holds `make_expected(id)` for each id below `count`, in any order.
#[track_caller]
fn assert_line_for_each_id(lines: Vec<String>, count: usize, make_expected: fn(usize) -> String) {
    assert_eq!(lines.len(), count);
    let lines = BTreeSet::from_iter(lines);
    assert_eq!((0..count).map(make_expected).find(|line| !lines.contains(line)), None);
}

/// Counts closed spans, after it has called `on_close`.
struct CloseCounter {
    on_close: fn(),
}

static CLOSED_COUNT: AtomicUsize = AtomicUsize::new(0);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for CloseCounter {
    fn on_close(&self, id: Id, context: Context<'_, S>) {
        (self.on_close)();
        assert!(context.span(&id).is_some(), "span {id:?} was removed before on_close returned");
        CLOSED_COUNT.fetch_add(1, SeqCst);
    }
}

/// A log in memory. Clones share the text.
#[derive(Clone, Default)]
struct Buffer(Arc<Mutex<Vec<u8>>>);

impl Buffer {
    fn make_layer<S>(&self, span_events: FmtSpan) -> impl Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let buffer = self.clone();
        let layer = fmt::layer().without_time().with_level(false).with_target(false);
        layer.with_span_events(span_events).with_writer(move || buffer.clone())
    }

    fn take_lines(&self) -> Vec<String> {
        let text = String::from_utf8(mem::take(&mut *self.0.lock().unwrap())).unwrap();
        text.lines().map(|line| line.trim().to_owned()).collect()
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn an_instrumented_handler_that_sleeps_logs_its_own_request() {
    #[instrument(skip(barrier))]
    fn handle(id: usize, barrier: &Barrier) {
        thread::sleep(ms(1));
        barrier.wait();
        info!("handled {id}");
    }
    run_child(|| {
        let log = Log::install();
        run_tasks(TASK_COUNT, handle);
        assert_line_for_each_id(log.lines(), TASK_COUNT, |id| {
            format!("handle{{id={id}}}: handled {id}")
        });
    });
}

/// Parks `task_count` tasks inside a span each, and checks the parent of a span created after that.
fn check_parents(task_count: usize, on_close: fn()) {
    let buffer = Buffer::default();
    registry().with(buffer.make_layer(FmtSpan::NONE)).with(CloseCounter { on_close }).init();
    run_tasks(task_count, |id, barrier| {
        let _request = info_span!("request", id).entered();
        barrier.wait();
        drop(info_span!("closed"));
        let _step = info_span!("step", id).entered();
        thread::yield_now();
        info!("done {id}");
    });
    assert_line_for_each_id(buffer.take_lines(), task_count, |id| {
        format!("request{{id={id}}}:step{{id={id}}}: done {id}")
    });
    assert_eq!(CLOSED_COUNT.load(SeqCst), 3 * task_count);
}

#[test]
fn a_hundred_thousand_live_tasks_keep_their_parents() {
    run_child(|| check_parents(100_000, || ()));
}

#[test]
fn a_hundred_thousand_live_tasks_keep_their_parents_when_a_layer_parks_in_on_close() {
    run_child(|| check_parents(100_000, || thread::sleep(ms(1))));
}

/// Each task closes a span of its spawner's, and stays alive until all have.
fn check_spans_from_spawner(spawner: Caller) {
    run_child(|| {
        let buffer = Buffer::default();
        let counter = CloseCounter { on_close: || () };
        registry().with(buffer.make_layer(FmtSpan::NONE)).with(counter).init();
        let spawn_all = || {
            let make_span = |id| (id, info_span!("request", id));
            run_tasks_with_input(TASK_COUNT, make_span, |(id, span), barrier| {
                span.in_scope(|| info!("done {id}"));
                drop(span);
                barrier.wait();
                drop(info_span!("later"));
            })
        };
        spawner.start(spawn_all).wait();
        assert_line_for_each_id(buffer.take_lines(), TASK_COUNT, |id| {
            format!("request{{id={id}}}: done {id}")
        });
        assert_eq!(CLOSED_COUNT.load(SeqCst), 2 * TASK_COUNT);
    });
}

#[test]
fn tasks_close_the_spans_of_a_spawning_thread() {
    check_spans_from_spawner(Caller::Thread);
}

#[test]
fn tasks_close_the_spans_of_a_spawning_task() {
    check_spans_from_spawner(Caller::Task);
}

#[test]
fn tasks_close_the_spans_of_a_spawner_that_is_far_ahead_of_them() {
    skip_in_mode!(OsThread, "the registry supports 4,096 OS threads");
    // With one worker, held by a task, no other task starts before the last one has been spawned.
    Child::new().workers(1).env("GREENSTD_SPARE_WORKERS", "0").run(|| {
        registry().with(CloseCounter { on_close: || () }).init();
        let (is_holding, is_last_span_made) = (Flag::new(), Flag::new());
        let hold_worker = is_last_span_made.bind_closure(|flag| spin_until(|| flag.is_set()));
        greenstd::spawn(is_holding.set_before(hold_worker));
        is_holding.wait();
        let make_span = |id| {
            let span = info_span!("request", id);
            if id == TASK_COUNT - 1 {
                is_last_span_made.set();
            }
            span
        };
        run_tasks_with_input(TASK_COUNT, make_span, |span, barrier| {
            drop(span);
            barrier.wait();
            drop(info_span!("later"));
        });
        assert_eq!(CLOSED_COUNT.load(SeqCst), 2 * TASK_COUNT);
    });
}

#[test]
fn a_spawner_gets_the_forwarding_dispatcher_after_its_scoped_subscriber_has_gone() {
    run_child(|| {
        registry().with(CloseCounter { on_close: || () }).init();
        {
            let _scoped = registry().set_default();
            run_tasks(TASK_COUNT, |_, barrier| barrier.wait());
        }
        run_tasks_with_input(
            TASK_COUNT,
            |_| info_span!("request"),
            |span, barrier| {
                drop(span);
                barrier.wait();
            },
        );
        assert_eq!(CLOSED_COUNT.load(SeqCst), TASK_COUNT);
    });
}

#[test]
fn the_current_span_is_the_calling_tasks() {
    run_child(|| {
        let log = Log::install();
        run_tasks(TASK_COUNT, |id, barrier| {
            assert!(Span::current().is_none());
            let span = info_span!("request", id, status = tracing::field::Empty);
            let entered = span.enter();
            barrier.wait();
            let current = Span::current();
            assert_eq!(current, span);
            current.record("status", id);
            drop(entered);
            assert!(Span::current().is_none());
            drop(span);
            // The last handle goes to another task, which closes the span.
            run_in_task(move || current.in_scope(|| info!("done")));
        });
        assert_line_for_each_id(log.lines(), TASK_COUNT, |id| {
            format!("request{{id={id} status={id}}}: done")
        });
    });
}

/// Spans and events of several levels and targets, in orders that expose a stale filter result.
fn log_request(wait: impl Fn()) {
    debug!("before");
    let request = info_span!("request", user = "root").entered();
    wait();
    let query = debug_span!("query").entered();
    info!("querying");
    debug!("row");
    trace!("column");
    let cache = info_span!(target: "cache", "lookup").entered();
    info!(target: "cache", "miss");
    drop((cache, query));
    drop(debug_span!("unused"));
    info_span!("reply").in_scope(|| info!("replying"));
    drop(request);
    debug!("after");
}

/// Asserts that each task adds to each of `buffers` what a thread does, which is returned.
#[track_caller]
fn assert_tasks_log_as_a_thread<const N: usize>(buffers: [Buffer; N]) -> [Vec<String>; N] {
    const LOGGING_TASK_COUNT: usize = 5_000;

    log_request(|| ());
    let thread_lines = buffers.each_ref().map(Buffer::take_lines);
    run_tasks(LOGGING_TASK_COUNT, |_, barrier| log_request(|| _ = barrier.wait()));
    for (buffer, thread_lines) in buffers.iter().zip(&thread_lines) {
        let count_lines = |lines: Vec<String>, weight: usize| {
            let mut counts = HashMap::<_, usize>::new();
            lines.into_iter().for_each(|line| *counts.entry(line).or_default() += weight);
            counts
        };
        let expected = count_lines(thread_lines.clone(), LOGGING_TASK_COUNT);
        assert_eq!(count_lines(buffer.take_lines(), 1), expected);
    }
    thread_lines
}

#[test]
fn per_layer_filters_treat_every_task_as_a_thread() {
    run_child(|| {
        let buffers @ [info, debug, cache] = &[(); 3].map(|()| Buffer::default());
        let is_cache = filter_fn(|metadata| metadata.target() == "cache");
        registry()
            .with(info.make_layer(FmtSpan::FULL).with_filter(LevelFilter::INFO))
            .with(debug.make_layer(FmtSpan::FULL).with_filter(LevelFilter::DEBUG))
            .with(cache.make_layer(FmtSpan::NONE).with_filter(is_cache))
            .init();
        let [info, debug, cache] = assert_tasks_log_as_a_thread(buffers.clone());
        assert!(info.contains(&r#"request{user="root"}: querying"#.to_owned()));
        assert!(debug.contains(&r#"request{user="root"}:query: row"#.to_owned()));
        assert_eq!(cache, ["lookup: miss"]);
    });
}

#[test]
fn an_always_enabled_event_does_not_get_the_filter_result_of_a_span() {
    run_child(|| {
        let buffers @ [info, debug] = &[(); 2].map(|()| Buffer::default());
        registry()
            .with(info.make_layer(FmtSpan::NONE).with_filter(LevelFilter::INFO))
            .with(debug.make_layer(FmtSpan::NONE).with_filter(LevelFilter::DEBUG))
            .init();
        let [info, _] = assert_tasks_log_as_a_thread(buffers.clone());
        assert!(info.contains(&r#"request{user="root"}: querying"#.to_owned()));
    });
}

#[test]
fn a_global_env_filter_treats_every_task_as_a_thread() {
    run_child(|| {
        let buffer = Buffer::default();
        let filter = EnvFilter::new("info,[request{user=root}]=debug");
        registry().with(buffer.make_layer(FmtSpan::FULL)).with(filter).init();
        let [lines] = assert_tasks_log_as_a_thread([buffer]);
        assert!(lines.contains(&r#"request{user="root"}:query: row"#.to_owned()));
        assert!(!lines.contains(&"before".to_owned()));
    });
}

#[test]
fn per_layer_env_filters_treat_every_task_as_a_thread() {
    run_child(|| {
        let buffers @ [by_target, by_span] = &[(); 2].map(|()| Buffer::default());
        let filters = ["debug,cache=off", "info,[query]=trace"].map(EnvFilter::new);
        let [target_filter, span_filter] = filters;
        registry()
            .with(by_target.make_layer(FmtSpan::FULL).with_filter(target_filter))
            .with(by_span.make_layer(FmtSpan::FULL).with_filter(span_filter))
            .init();
        let [by_target, by_span] = assert_tasks_log_as_a_thread(buffers.clone());
        assert!(!by_target.iter().any(|line| line.contains("miss")));
        assert!(by_span.contains(&r#"request{user="root"}:query: column"#.to_owned()));
    });
}

#[test]
fn span_fields_are_formatted_under_the_tasks_own_thread_locals() {
    thread_local!(static TASK_ID: Cell<Option<usize>> = const { Cell::new(None) });

    struct CurrentTaskId;

    impl std::fmt::Debug for CurrentTaskId {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            TASK_ID.get().fmt(f)
        }
    }

    run_child(|| {
        let log = Log::install();
        run_tasks(TASK_COUNT, |id, barrier| {
            TASK_ID.set(Some(id));
            let error: &dyn std::error::Error = &io::Error::other("reset");
            let _request = info_span!("request", id = ?CurrentTaskId, ratio = 0.5, error).entered();
            barrier.wait();
            info!("done");
        });
        assert_line_for_each_id(log.lines(), TASK_COUNT, |id| {
            format!("request{{id=Some({id}) ratio=0.5 error=reset}}: done")
        });
    });
}

#[test]
fn a_scoped_subscriber_applies_to_its_task_only() {
    run_child(|| {
        let log = Log::install();
        run_tasks(TASK_COUNT, |id, barrier| {
            if id % 1000 != 999 {
                barrier.wait();
            } else {
                let buffer = Buffer::default();
                let scoped = registry().with(buffer.make_layer(FmtSpan::NONE)).set_default();
                barrier.wait();
                run_in_task(|| ());
                info_span!("scoped").in_scope(|| info!("private"));
                drop(scoped);
                assert_eq!(buffer.take_lines(), ["scoped: private"]);
            }
            info_span!("request", id).in_scope(|| info!("done"));
        });
        assert_line_for_each_id(log.lines(), TASK_COUNT, |id| format!("request{{id={id}}}: done"));
    });
}

#[test]
fn a_dispatcher_saved_at_start_up_downcasts_in_every_task() {
    run_child(|| {
        registry().init();
        let global = Dispatch::default();
        let clone_global = |_| global.clone();
        let names = run_tasks_with_input(TASK_COUNT, clone_global, |global, barrier| {
            let span = info_span!("request");
            barrier.wait();
            Some(global.downcast_ref::<Registry>()?.span(&span.id()?)?.name())
        });
        assert!(names.into_iter().all(|name| name == Some("request")));
    });
}
