//! The process's one runtime, which starts on first use.

use std::io;
use std::sync::mpsc;

use once_cell::sync::OnceCell;

use super::config::{Config, Settings};
use super::monitor::{self, Dump, Stats};
use super::netpoll::{Netpoll, Poller};
use super::park::{self, spin};
use super::task::{self, TaskMode};
use super::worker::{self, Shared, THREAD_POOL};
use crate::stack::{Size, overflow};
use crate::sys::{self, MainThreadState};
use crate::tcb;

static RUNTIME: OnceCell<Runtime> = OnceCell::new();

pub(super) struct Runtime {
    pub(super) stack_size: Size,
    pub(super) shared: &'static Shared,
    /// The fields that were decided at start-up.
    pub(super) stats: Stats,
}

/// The runtime, started with the default configuration if need be. A failed start can be retried.
#[inline]
pub(super) fn get_runtime() -> io::Result<&'static Runtime> {
    sys::fork::check_not_forked()?;
    RUNTIME.get_or_try_init(|| start_runtime(Config::new()))
}

impl Config {
    /// Starts the runtime with these settings.
    ///
    /// # Errors
    ///
    /// If the runtime has already started, if a setting or an environment variable is invalid, if
    /// the workers' threads or descriptors cannot be created, if green threads are
    /// [required](Self::require_green_threads) and not available, or in the child of a `fork` whose
    /// parent had started greenstd's threads.
    pub fn install(self) -> io::Result<()> {
        sys::fork::check_not_forked()?;
        let mut config = Some(self);
        RUNTIME.get_or_try_init(|| start_runtime(config.take().unwrap_or_default()))?;
        match config {
            None => Ok(()),
            Some(_) => Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "the runtime has already started: install a Config before the first spawn",
            )),
        }
    }
}

#[cold]
fn start_runtime(config: Config) -> io::Result<Runtime> {
    let main_state = MainThreadState::read();
    main_state.run_thread_creation(|| create_runtime(config, main_state))
}

/// No thread gets its work until everything that can fail has succeeded.
fn create_runtime(config: Config, main_state: MainThreadState) -> io::Result<Runtime> {
    let mut settings = config.resolve()?;
    spin::prepare();
    sys::forbid_unloading();
    let task_mode_fallback = select_task_mode(&mut settings)?;
    let Settings { task_mode, worker_count, stack_size, .. } = settings;
    let mut stats = Stats { task_mode, task_mode_fallback, ..Stats::default() };

    let pollers = create_pollers(&settings, &mut stats)?;
    THREAD_POOL.set_limits(worker_count, settings.spare_worker_count);
    let threads: Vec<_> =
        (0..worker_count).map(|_| THREAD_POOL.reserve_thread()).collect::<io::Result<_>>()?;
    let (start_signal, started) = mpsc::sync_channel(1);
    if worker_count != 0 {
        let body = move || {
            main_state.apply_to_new_thread();
            started.recv().map_or((), |shared| monitor::run_monitor(shared, settings.on_stall))
        };
        sys::start_thread(sys::runtime_thread("watch"), body)?;
        overflow::install(task::describe_current_task);
    }

    park::register_fork_handler();
    sys::fork::set_has_threads();
    let shared = Shared::publish(pollers, task_mode == TaskMode::Isolated);
    for (worker, thread) in shared.workers.iter().zip(threads) {
        thread.run(move |thread| {
            main_state.apply_to_new_thread();
            worker::run_worker(shared, worker, thread);
        });
    }
    let _ = start_signal.send(shared);
    Ok(Runtime { stack_size, shared, stats })
}

/// Starts a thread that the crate depends on from now on. It does not start the runtime.
#[cfg(feature = "signal")]
pub(crate) fn start_service_thread(
    role: &str,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    sys::forbid_unloading();
    park::register_fork_handler();
    task::start_os_thread_with_main_state(sys::runtime_thread(role), body)?;
    sys::fork::set_has_threads();
    Ok(())
}

/// Whether the caller is a task whose worker no other thread can take over if it blocks.
pub(crate) fn is_task_without_handoff() -> bool {
    RUNTIME.get().is_some_and(|runtime| runtime.stats.task_mode == TaskMode::SharedThreadLocals)
        && park::in_task()
}

/// Workers that cannot have the rings that were requested work without them.
fn create_pollers(settings: &Settings, stats: &mut Stats) -> io::Result<Vec<Poller>> {
    const CONTEXT: &str = "cannot create a worker's poller (see the descriptor limit, `ulimit -n`)";
    let pollers: io::Result<Vec<_>> = (0..settings.worker_count).map(|_| Poller::new()).collect();
    let mut pollers = pollers.map_err(|error| sys::add_context(error, CONTEXT))?;
    if settings.netpoll == Netpoll::IoUring {
        stats.netpoll_fallback = if pollers.is_empty() {
            Some("tasks are OS threads, and only workers use io_uring".to_owned())
        } else {
            let error = Poller::enable_batching(&mut pollers, settings.ring_entries).err();
            error.map(|error| format!("io_uring is not available: {error}"))
        };
        if stats.netpoll_fallback.is_none() {
            stats.netpoll = Netpoll::IoUring;
        }
    }
    Ok(pollers)
}

/// Falls back to OS threads if tasks cannot have TCBs, and returns why.
fn select_task_mode(settings: &mut Settings) -> io::Result<Option<String>> {
    let fallback =
        if settings.task_mode == TaskMode::Isolated { tcb::enable()?.err() } else { None };
    if let Some(reason) = &fallback {
        if settings.requires_green_threads {
            let message = format!("green threads are required, but not available: {reason}");
            return Err(io::Error::new(io::ErrorKind::Unsupported, message));
        }
        // Elsewhere OS threads are the default, and no surprise.
        if cfg!(all(target_os = "linux", target_env = "gnu")) {
            sys::write_stderr(format!("greenstd: tasks will be OS threads: {reason}\n").as_bytes());
        }
        settings.task_mode = TaskMode::OsThread;
    }
    if settings.task_mode == TaskMode::OsThread {
        settings.worker_count = 0;
    }
    Ok(fallback)
}

/// Lists every task, with its name, its spawn site and what it waits for.
///
/// It stops no worker and needs none, so it works from any thread, during a stall too.
///
/// ```
/// eprintln!("{}", greenstd::dump());
/// ```
#[must_use]
pub fn dump() -> Dump {
    Dump::collect(RUNTIME.get().map(|runtime| runtime.shared))
}

/// Returns the runtime's counters. It starts the runtime if need be; if that fails, all are zero.
///
/// The cost grows with the number of workers and not of tasks, so it suits a metrics endpoint.
///
/// ```
/// let stats = greenstd::stats();
/// println!("{} tasks on {} workers, using {}", stats.tasks, stats.workers, stats.netpoll);
/// ```
#[must_use]
pub fn stats() -> Stats {
    get_runtime().map_or_else(
        |_| Stats::default(),
        |runtime| runtime.stats.clone().with_counters(runtime.shared),
    )
}
