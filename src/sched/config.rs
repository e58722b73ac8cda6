//! The runtime's settings, from code and from the environment.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::{env, fmt, io};

use super::monitor::{Stall, StallHook};
use super::netpoll::Netpoll;
use super::task::TaskMode;
use crate::stack::Size;

/// Debug builds have frames several times as large.
const DEFAULT_STACK_SIZE: usize = if cfg!(debug_assertions) { 1 << 20 } else { 256 << 10 };
/// `--cfg greenstd_shared` exists so that the tests can run in that mode.
const DEFAULT_TASK_MODE: TaskMode =
    if cfg!(greenstd_shared) { TaskMode::SharedThreadLocals } else { TaskMode::Isolated };
const DEFAULT_SPARE_WORKERS: usize = 10_000;
const MAX_SPARE_WORKERS: usize = 1_000_000;
const DEFAULT_RING_ENTRIES: u32 = 512;
const MAX_WORKERS: usize = 1024;

/// Settings for the runtime. Installing them is optional: the first spawn starts the runtime.
///
/// A value set here overrides its environment variable, which overrides the default.
///
/// ```standalone_crate
/// greenstd::Config::new().workers(2).stack_size(512 << 10).install()?;
/// assert!(greenstd::Config::new().install().is_err());
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a Config has no effect until it is installed"]
pub struct Config {
    task_mode: Option<TaskMode>,
    requires_green_threads: bool,
    workers: Option<usize>,
    spare_workers: Option<usize>,
    stack_size: Option<usize>,
    netpoll: Option<Netpoll>,
    ring_entries: Option<u32>,
    on_stall: Option<StallHook>,
}

/// A [`Config`] with the environment and the defaults applied.
pub(super) struct Settings {
    pub(super) task_mode: TaskMode,
    pub(super) worker_count: usize,
    pub(super) spare_worker_count: usize,
    pub(super) netpoll: Netpoll,
    pub(super) ring_entries: u32,
    pub(super) requires_green_threads: bool,
    pub(super) stack_size: Size,
    pub(super) on_stall: Option<StallHook>,
}

impl Config {
    /// Returns a configuration that leaves everything to the environment and the defaults.
    pub fn new() -> Config {
        Config::default()
    }

    /// Makes every task an OS thread: [`TaskMode::OsThread`].
    ///
    /// The default is `GREENSTD_TASK_MODE`, or else [`TaskMode::Isolated`] wherever it is available.
    pub fn os_threads(self) -> Config {
        Config { task_mode: Some(TaskMode::OsThread), ..self }
    }

    /// Makes [`install`](Self::install) fail where tasks would fall back to OS threads. This
    /// overrides `GREENSTD_TASK_MODE`.
    pub fn require_green_threads(self) -> Config {
        Config { requires_green_threads: true, ..self }
    }

    /// Makes tasks green threads that share their worker's thread-local storage:
    /// [`TaskMode::SharedThreadLocals`].
    ///
    /// This is how to have green threads on macOS, the BSDs and musl, and under sanitizers. It also
    /// halves a task's memory, and makes a switch faster. But a started task then stays on its worker,
    /// and a worker on its thread, so a task that blocks or computes holds up the others there,
    /// unless it does so in [`blocking`](crate::blocking). A std lock held across a wait can deadlock.
    ///
    /// ```standalone_crate
    /// // SAFETY: this program's only task never waits.
    /// unsafe { greenstd::Config::new().share_thread_locals() }.install()?;
    /// assert_eq!(greenstd::spawn(|| 6 * 7).join().unwrap(), 42);
    /// # std::io::Result::Ok(())
    /// ```
    ///
    /// # Safety
    ///
    /// Every task in the process, and every library that one calls, must be sound when another task
    /// uses the same thread-locals during any greenstd call that can wait or yield. In particular,
    /// no task may make such a call:
    ///
    /// - in the initializer or the destructor of a `thread_local!`;
    /// - inside a scope that a thread-local records, as in `scoped-tls`, `stacker::maybe_grow` or an
    ///   entered `tracing` span;
    /// - while it holds a re-entrant lock, such as `stdout().lock()`, that another task may take;
    /// - while it unwinds from a panic, if any code relies on [`std::thread::panicking`] for
    ///   soundness. The other tasks on its worker appear to be panicking meanwhile, and poison the
    ///   locks that they release.
    pub unsafe fn share_thread_locals(self) -> Config {
        Config { task_mode: Some(TaskMode::SharedThreadLocals), ..self }
    }

    /// Sets the number of workers, from 1 to 1,024. Each runs one task at a time. Tasks that block or
    /// compute continue on other threads, so even with one worker, tasks can run in parallel.
    ///
    /// The default is `GREENSTD_WORKERS`, or else the number of CPUs that the main thread may run on.
    /// A cgroup's CPU quota, rounded up, lowers that.
    pub fn workers(self, count: usize) -> Config {
        Config { workers: Some(count), ..self }
    }

    /// Sets the limit on OS threads beyond the workers, from 0 to 1,000,000. Each task that blocks or
    /// computes takes one for that time, and so does each call of [`blocking`](crate::blocking).
    ///
    /// At the limit, a task that blocks stalls its worker, and one line on standard error says so.
    /// Tasks that wait for each other through std's locks can then deadlock.
    ///
    /// The default is `GREENSTD_SPARE_WORKERS`, or else 10,000.
    pub fn spare_workers(self, count: usize) -> Config {
        Config { spare_workers: Some(count), ..self }
    }

    /// Sets the stack size of [`spawn`](crate::spawn), in bytes. It is rounded up to whole pages
    /// and to at least 32 KiB. Only the pages that a task touches use memory.
    ///
    /// The default is `GREENSTD_STACK_SIZE`, or else 256 KiB (1 MiB in debug builds).
    pub fn stack_size(self, bytes: usize) -> Config {
        Config { stack_size: Some(bytes), ..self }
    }

    /// Chooses how workers wait for sockets.
    ///
    /// The default is `GREENSTD_NETPOLL`, or else [`Netpoll::Epoll`].
    pub fn netpoll(self, netpoll: Netpoll) -> Config {
        Config { netpoll: Some(netpoll), ..self }
    }

    /// Sets how many transfers a worker submits to its io_uring at once, from 2 to 16,384. More
    /// than that take several calls, so this limits nothing but the size of a batch.
    ///
    /// The default is `GREENSTD_RING_ENTRIES`, or else 512.
    pub fn ring_entries(self, count: u32) -> Config {
        Config { ring_entries: Some(count), ..self }
    }

    /// Sends each report of a [`Stall`] to `hook`, which runs on a thread of its own and may block.
    ///
    /// Without a hook, reports go to standard error in [`TaskMode::SharedThreadLocals`], and nowhere
    /// in the other modes.
    pub fn on_stall(self, hook: impl Fn(&Stall) + Send + Sync + 'static) -> Config {
        Config { on_stall: Some(StallHook(Arc::new(hook))), ..self }
    }

    pub(super) fn resolve(self) -> io::Result<Settings> {
        let stack_size = STACK_SIZE.read(self.stack_size)?.unwrap_or(DEFAULT_STACK_SIZE);
        let task_mode = match (self.task_mode, self.requires_green_threads) {
            (Some(TaskMode::OsThread), true) => {
                let message = "Config::os_threads contradicts Config::require_green_threads";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            (None, true) => DEFAULT_TASK_MODE,
            (mode, _) => TASK_MODE.read(mode)?.unwrap_or(DEFAULT_TASK_MODE),
        };
        Ok(Settings {
            task_mode,
            requires_green_threads: self.requires_green_threads,
            worker_count: WORKERS.read(self.workers)?.unwrap_or_else(get_default_worker_count),
            spare_worker_count: SPARE_WORKERS
                .read(self.spare_workers)?
                .unwrap_or(DEFAULT_SPARE_WORKERS),
            stack_size: Size::at_least(stack_size)?,
            netpoll: NETPOLL.read(self.netpoll)?.unwrap_or_default(),
            ring_entries: RING_ENTRIES.read(self.ring_entries)?.unwrap_or(DEFAULT_RING_ENTRIES),
            on_stall: self.on_stall,
        })
    }
}

/// std rounds a cgroup's quota down, which would leave 0.9 of 1.9 CPUs unused. `num_cpus` rounds it
/// up, but ignores the quotas of the cgroup's ancestors.
fn get_default_worker_count() -> usize {
    let rounded_down = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    num_cpus::get().clamp(rounded_down, rounded_down + 1).min(MAX_WORKERS)
}

struct Setting<T> {
    method: &'static str,
    variable: &'static str,
    expected: &'static str,
    /// Gets the text trimmed and in lower case.
    parse: fn(&str) -> Option<T>,
    is_valid: fn(&T) -> bool,
}

const TASK_MODE: Setting<TaskMode> = Setting {
    method: "os_threads",
    variable: "GREENSTD_TASK_MODE",
    expected: "isolated or os_thread",
    parse: |text| match text.replace('-', "_").as_str() {
        "isolated" => Some(TaskMode::Isolated),
        "os_thread" | "os_threads" => Some(TaskMode::OsThread),
        _ => None,
    },
    is_valid: |_| true,
};

const WORKERS: Setting<usize> = Setting {
    method: "workers",
    variable: "GREENSTD_WORKERS",
    expected: "a whole number from 1 to 1024",
    parse: |text| text.parse().ok(),
    is_valid: |count| (1..=MAX_WORKERS).contains(count),
};

const SPARE_WORKERS: Setting<usize> = Setting {
    method: "spare_workers",
    variable: "GREENSTD_SPARE_WORKERS",
    expected: "a whole number from 0 to 1000000",
    parse: |text| text.parse().ok(),
    is_valid: |count| *count <= MAX_SPARE_WORKERS,
};

/// A size below a page is a forgotten unit, which rounding up would hide.
const STACK_SIZE: Setting<usize> = Setting {
    method: "stack_size",
    variable: "GREENSTD_STACK_SIZE",
    expected: "a size in bytes from 4 KiB to 64 GiB, such as 262144, 512k or 2MiB",
    parse: parse_size,
    is_valid: |&bytes| bytes >= 4096 && Size::at_least(bytes).is_ok(),
};

const NETPOLL: Setting<Netpoll> = Setting {
    method: "netpoll",
    variable: "GREENSTD_NETPOLL",
    expected: "epoll or io_uring",
    parse: |text| match text {
        "epoll" | "kqueue" => Some(Netpoll::Epoll),
        "io_uring" | "io-uring" | "iouring" | "uring" => Some(Netpoll::IoUring),
        _ => None,
    },
    is_valid: |_| true,
};

const RING_ENTRIES: Setting<u32> = Setting {
    method: "ring_entries",
    variable: "GREENSTD_RING_ENTRIES",
    expected: "a whole number from 2 to 16384",
    parse: |text| text.parse().ok(),
    is_valid: |count| (2..=16_384).contains(count),
};

impl<T: fmt::Debug> Setting<T> {
    /// An empty variable counts as unset, as shells and container files often leave one.
    fn read(&self, from_code: Option<T>) -> io::Result<Option<T>> {
        let Setting { method, variable, expected, .. } = self;
        let invalid = |message| io::Error::new(io::ErrorKind::InvalidInput, message);
        if let Some(value) = from_code {
            return match (self.is_valid)(&value) {
                true => Ok(Some(value)),
                false => Err(invalid(format!("Config::{method} takes {expected}, not {value:?}"))),
            };
        }
        let raw_value = env::var_os(variable).unwrap_or_default();
        let text = raw_value.to_string_lossy().trim().to_ascii_lowercase();
        match (self.parse)(&text).filter(self.is_valid) {
            None if !text.is_empty() => {
                Err(invalid(format!("{variable} takes {expected}, not {raw_value:?}")))
            }
            value => Ok(value),
        }
    }
}

/// Every unit is a power of two: `512k` is 524,288 bytes.
fn parse_size(text: &str) -> Option<usize> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: usize = match unit {
        "" | "b" => 1,
        "k" | "kb" | "ki" | "kib" => 1 << 10,
        "m" | "mb" | "mi" | "mib" => 1 << 20,
        "g" | "gb" | "gi" | "gib" => 1 << 30,
        _ => return None,
    };
    let number: f64 = number.trim_end().replace('_', "").parse().ok()?;
    // The cast saturates, and both extremes are refused later.
    Some((number * unit as f64) as usize)
}
