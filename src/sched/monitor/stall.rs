//! The report of a task that starves the other tasks on its worker.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::sched::park::{SpawnLocation, WorkerHandle, header_pool};
use crate::sched::task::TaskLabel;
use crate::sys;

/// A task that has held its worker for a second, while there were other tasks.
///
/// That happens only where the worker cannot be handed to another thread: at the limit of
/// [`Config::spare_workers`](crate::Config::spare_workers), and in
/// [`TaskMode::SharedThreadLocals`](crate::TaskMode::SharedThreadLocals). Each stall goes once to
/// [`Config::on_stall`](crate::Config::on_stall), or in the shared mode by default to standard
/// error. `Display` gives the whole report, with the fix.
#[derive(Clone, Debug)]
pub struct Stall {
    name: Option<Arc<str>>,
    location: SpawnLocation,
    worker: usize,
    duration: Duration,
    queued_count: usize,
    is_at_thread_limit: bool,
    cause: StallCause,
}

/// What a stalled task's thread was doing when it was reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StallCause {
    /// It was computing, or spinning.
    Spinning,
    /// It was blocked on a lock, a channel or a join of std's or another library's.
    Lock,
    /// It was blocked in any other system call.
    Syscall,
    /// The system does not say. Only Linux does, through `/proc`.
    Unknown,
}

impl Stall {
    /// Returns the task's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Returns where the task was spawned.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        self.location
    }

    /// Returns how long the task had held its worker.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// Returns what the task was doing.
    pub fn cause(&self) -> StallCause {
        self.cause
    }

    /// Describes the run in progress on `worker`, whose thread is `thread_id`.
    pub(super) fn new(worker: &WorkerHandle, thread_id: u32, duration: Duration) -> Option<Stall> {
        let task = worker.current_task()?;
        Some(Stall {
            name: header_pool::get_name(task),
            location: task.location()?,
            worker: worker.index,
            duration,
            queued_count: worker.snapshot().queued_count(),
            is_at_thread_limit: worker.allows_migration,
            cause: StallCause::detect(thread_id),
        })
    }

    /// Delivers the report on a thread of its own. The hook, or a full pipe on standard error, may
    /// block for as long as the stall does, and the monitor must go on.
    pub(super) fn report(self, hook: Option<StallHook>) {
        let text = format!("greenstd: {self}\n");
        let fallback_text = text.clone();
        let deliver = move || match hook {
            Some(hook) => hook.0(&self),
            None => sys::write_stderr(text.as_bytes()),
        };
        if sys::start_thread(sys::runtime_thread("report"), deliver).is_err() {
            sys::write_stderr_if_ready(fallback_text.as_bytes());
        }
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOVE_IT: &str = "in greenstd::blocking, or on thread::Builder::dedicated_thread";
        let Stall { worker, duration, queued_count, .. } = self;
        let task = TaskLabel { name: self.name(), location: self.location };
        let seconds = duration.as_secs_f32();
        writeln!(f, "{task} has stalled worker {worker} for {seconds:.1} s")?;
        writeln!(
            f,
            "  delayed: {queued_count} ready task(s), and that worker's timers and sockets"
        )?;
        if self.is_at_thread_limit {
            return write!(
                f,
                "  fix: no thread could take the worker over, so raise Config::spare_workers, or the system's limit on threads"
            );
        }
        match self.cause {
            StallCause::Spinning => write!(
                f,
                "  cause: it is spinning or computing, and never waits\n  \
                 fix: call thread::yield_now in the loop, or run the work {MOVE_IT}"
            ),
            StallCause::Lock => write!(
                f,
                "  cause: it is blocked on a lock, probably a std::sync one that a parked task \
                 holds, which is a deadlock\n  \
                 fix: use the locks and channels of greenstd::sync, or wait {MOVE_IT}"
            ),
            StallCause::Syscall => write!(
                f,
                "  cause: it is blocked in a syscall\n  \
                 fix: use greenstd's sockets and sleep in place of std's, or make the call {MOVE_IT}"
            ),
            StallCause::Unknown => write!(
                f,
                "  cause: it spins, or is blocked in a syscall or on a lock\n  \
                 fix: use greenstd's locks, sockets and sleep, or run the work {MOVE_IT}"
            ),
        }
    }
}

impl StallCause {
    #[cfg(target_os = "linux")]
    fn detect(thread: u32) -> StallCause {
        let text = std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall"));
        match text.as_deref().ok().and_then(|text| text.split_whitespace().next()) {
            None => StallCause::Unknown,
            // The number is -1 in a page fault.
            Some("running" | "-1") => StallCause::Spinning,
            Some(number) if number.parse() == Ok(libc::SYS_futex) => StallCause::Lock,
            Some(_) => StallCause::Syscall,
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn detect(_: u32) -> StallCause {
        StallCause::Unknown
    }
}

/// The user's receiver of reports.
#[derive(Clone)]
pub(in crate::sched) struct StallHook(pub(in crate::sched) Arc<dyn Fn(&Stall) + Send + Sync>);

impl fmt::Debug for StallHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("StallHook")
    }
}
