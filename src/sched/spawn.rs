//! From a closure to a queued job.

use std::io;
use std::panic::Location;
use std::sync::Arc;

use once_cell::sync::Lazy;

use super::launch::{Runtime, get_runtime};
use super::park::{PendingTask, SpawnLocation, TaskContext, Work, check_time_slice};
use super::task::{self, Job, Join, Latch, TaskMode};
use crate::stack::{Size, Stack, arena};
use crate::sys;
use crate::tcb::{self, TcbKind};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum StackSize {
    /// The runtime's setting, as for `greenstd::spawn`.
    Task,
    /// What std would give a thread.
    #[default]
    Thread,
    Bytes(usize),
}

/// Where a job may run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Affinity {
    #[default]
    AnyWorker,
    SameWorker,
    DedicatedThread,
}

#[derive(Debug, Default)]
pub(crate) struct Options {
    pub(crate) name: Option<String>,
    pub(crate) stack_size: StackSize,
    pub(crate) affinity: Affinity,
    /// Whether the task may take over the thread-locals of one that has ended, as in a thread pool.
    pub(crate) inherits_thread_locals: bool,
}

impl Options {
    /// The options of `greenstd::spawn`.
    #[inline]
    pub(crate) fn for_task() -> Options {
        Options { stack_size: StackSize::Task, inherits_thread_locals: true, ..Options::default() }
    }
}

/// # Safety
///
/// Whatever `F` and `T` borrow outlives the run of `body`, and the dropping of its result.
#[inline]
#[track_caller]
pub(crate) unsafe fn spawn<F, T>(
    options: Options,
    latch: Option<Arc<Latch>>,
    body: F,
) -> io::Result<Join<T>>
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    if !matches!(options.affinity, Affinity::DedicatedThread) {
        check_time_slice();
    }
    // SAFETY: passed on to the caller.
    let (job, join) = unsafe { Job::new(options.name, latch, body) };
    launch_job(
        job,
        options.stack_size,
        options.affinity,
        options.inherits_thread_locals,
        Location::caller(),
    )?;
    Ok(join)
}

/// Spawns `body` as `greenstd::spawn` at `location` would, but never suspends the caller. On an error,
/// `body` is dropped before this returns.
pub(super) fn spawn_detached(
    location: SpawnLocation,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    // SAFETY: `body` borrows nothing.
    let (job, _) = unsafe { Job::new(None, None, body) };
    let Options { stack_size, affinity, inherits_thread_locals, .. } = Options::for_task();
    launch_job(job, stack_size, affinity, inherits_thread_locals, location)
}

fn launch_job(
    job: Job,
    stack_size: StackSize,
    affinity: Affinity,
    inherits_thread_locals: bool,
    location: SpawnLocation,
) -> io::Result<()> {
    if let Affinity::DedicatedThread = affinity {
        let (job, ()) = drop_job_on_error(job, sys::fork::check_not_forked())?;
        return task::start_thread(job, stack_size.explicit_bytes(), None);
    }
    let (job, runtime) = drop_job_on_error(job, get_runtime())?;
    let (job, size) = drop_job_on_error(job, stack_size.resolve(runtime))?;
    let task_mode = runtime.stats.task_mode;
    if task_mode == TaskMode::OsThread {
        return task::start_thread(job, Some(size.bytes()), Some(location));
    }
    if task_mode == TaskMode::Isolated {
        task::prepare_spawner();
    }
    // SAFETY: nothing from here on suspends the task while it uses the reference. A refused job may,
    // as it is dropped, but then this function returns.
    let thread = TaskContext::current().map(|parent| unsafe { parent.as_ref().thread() });
    let stack = match thread {
        Some(thread) => thread.stacks.borrow_mut().reserve(size),
        None => arena::reserve(size),
    };
    let (job, stack) =
        drop_job_on_error(job, stack.and_then(|stack| reserve_tcb(task_mode, stack)))?;
    let tcb_kind = if inherits_thread_locals { TcbKind::Task } else { TcbKind::Fresh };
    let pending = PendingTask { job: job.into_raw(), stack, location, tcb_kind };
    match (thread, affinity) {
        (Some(thread), _) if thread.worker.allows_migration => {
            thread.worker.push_spawned(Work::Job(pending))
        }
        (Some(thread), Affinity::SameWorker) => {
            // SAFETY: here tasks have no TCBs, and stay on their worker's one thread. Starting the
            // task now keeps it from being stolen.
            thread
                .worker
                .push_spawned(Work::Task(unsafe { task::create_task(thread, pending, None) }));
        }
        _ => runtime.shared.worker_set.select_worker().push_spawned(Work::Job(pending)),
    }
    Ok(())
}

/// Keeps address space for a TCB beside each stack, so that running out is the spawner's error.
#[inline]
fn reserve_tcb(task_mode: TaskMode, stack: Stack) -> io::Result<Stack> {
    if task_mode == TaskMode::Isolated
        && let Err(error) = tcb::reserve(arena::mapped_count())
    {
        arena::recycle(stack);
        return Err(error);
    }
    Ok(stack)
}

/// Passes `job` on with what it needs, or drops it before the error is returned. A bare `?` would
/// leak the error if the closure panicked on drop: unwinding does not drop a return value.
#[inline]
fn drop_job_on_error<T>(job: Job, resource: io::Result<T>) -> io::Result<(Job, T)> {
    match resource {
        Ok(resource) => Ok((job, resource)),
        Err(error) => {
            drop(job);
            Err(error)
        }
    }
}

impl StackSize {
    pub(crate) fn explicit_bytes(self) -> Option<usize> {
        if let StackSize::Bytes(bytes) = self { Some(bytes) } else { None }
    }

    #[inline]
    fn resolve(self, runtime: &Runtime) -> io::Result<Size> {
        /// Like std, this ignores a value that is not a number.
        static THREAD_STACK_BYTES: Lazy<usize> = Lazy::new(|| {
            let setting = std::env::var("RUST_MIN_STACK").ok();
            setting.and_then(|text| text.parse().ok()).unwrap_or(2 << 20)
        });
        match self {
            StackSize::Task => Ok(runtime.stack_size),
            StackSize::Thread => Size::at_least(*THREAD_STACK_BYTES),
            StackSize::Bytes(bytes) => Size::at_least(bytes),
        }
    }
}
