//! A list of every task, made without any help from the workers.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::sched::park::{Activity, PendingTask, SpawnLocation, header_pool};
use crate::sched::task::{Job, with_thread_tasks};
use crate::sched::worker::{Shared, Worker};

const RUNNING: &str = "running";
const STALLED: &str = "stalling its worker";
const NOT_STARTED: &str = "not started";
const NAMES_SHOWN: usize = 3;

fn list_pending_tasks(worker: &Worker, tasks: &mut Vec<TaskInfo>) {
    let describe = |pending: &PendingTask| TaskInfo {
        // SAFETY: only a spawn makes a `PendingTask`, with `into_raw`.
        name: unsafe { Job::get_raw_name(&pending.job) },
        location: pending.location,
        state: NOT_STARTED,
        worker: worker.handle.index,
    };
    tasks.reserve(worker.handle.snapshot().job_count);
    tasks.extend(worker.handle.queue.lock().jobs().map(describe));
}

fn list_thread_tasks(tasks: &mut Vec<TaskInfo>) {
    with_thread_tasks(|threads| {
        tasks.extend(threads.live.iter().map(|(_, task)| TaskInfo {
            name: task.name.clone(),
            location: task.location,
            state: match task.wait_reason() {
                Some(reason) => reason.describe(),
                None if task.has_started() => RUNNING,
                None => NOT_STARTED,
            },
            worker: 0,
        }));
    });
}

fn list_started_tasks(shared: &Shared, tasks: &mut Vec<TaskInfo>) {
    for header in header_pool::list_headers().filter(|header| header.location().is_some()) {
        let name = header_pool::get_name(header);
        let Some(location) = header.location() else { continue };
        let worker = &shared.workers[header.worker_index()];
        let holds_worker =
            worker.handle.current_task().is_some_and(|task| std::ptr::eq(task, header));
        let state = match header.wait_reason() {
            Some(reason) => reason.describe(),
            None if !header.has_activity(Activity::Running) => "runnable",
            None if holds_worker && worker.is_stalled.load(Relaxed) => STALLED,
            None => RUNNING,
        };
        // Headers are reused meanwhile. A name belongs to this task only if it was there throughout.
        let name = name.filter(|name| {
            header_pool::get_name(header).is_some_and(|later| Arc::ptr_eq(name, &later))
        });
        tasks.push(TaskInfo { name, location, state, worker: worker.handle.index });
    }
}

/// The result of [`dump`](crate::dump). `Display` prints one line for each spawn site and state, the running
/// tasks first and then the largest groups.
#[derive(Clone, Debug)]
pub struct Dump {
    tasks: Vec<TaskInfo>,
}

/// One task in a [`Dump`].
#[derive(Clone, Debug)]
pub struct TaskInfo {
    name: Option<Arc<str>>,
    location: SpawnLocation,
    state: &'static str,
    worker: usize,
}

impl Dump {
    pub(in crate::sched) fn collect(shared: Option<&Shared>) -> Dump {
        let mut tasks = Vec::new();
        if let Some(shared) = shared {
            list_started_tasks(shared, &mut tasks);
            shared.workers.iter().for_each(|worker| list_pending_tasks(worker, &mut tasks));
        }
        list_thread_tasks(&mut tasks);
        Dump { tasks }
    }

    /// Returns the tasks one by one.
    pub fn tasks(&self) -> &[TaskInfo] {
        &self.tasks
    }
}

impl TaskInfo {
    /// Returns the task's name, if it has one.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Returns where the task was spawned.
    pub fn spawn_site(&self) -> &'static Location<'static> {
        self.location
    }

    /// Returns what the task waits for, such as `read` or `channel receive`; or else `running`,
    /// `runnable`, `stalling its worker` or `not started`.
    pub fn state(&self) -> &'static str {
        self.state
    }

    /// Returns the number of the worker on which the task ran last, which is 0 in [`TaskMode::OsThread`](crate::TaskMode::OsThread).
    pub fn worker(&self) -> usize {
        self.worker
    }
}

impl fmt::Display for Dump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups: BTreeMap<_, Vec<&TaskInfo>> = BTreeMap::new();
        for task in &self.tasks {
            groups.entry((task.location, task.state)).or_default().push(task);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|((_, state), tasks)| {
            (*state != STALLED, *state != RUNNING, Reverse(tasks.len()))
        });

        write!(f, "greenstd: {} task(s)", self.tasks.len())?;
        for ((location, state), tasks) in groups {
            write!(f, "\n{:>8}  {state:<19}  spawned at {location}", tasks.len())?;
            let mut names: Vec<_> = tasks.iter().filter_map(|task| task.name()).collect();
            names.sort_unstable();
            names.dedup();
            for (index, name) in names.iter().take(NAMES_SHOWN).enumerate() {
                write!(f, "{} '{name}'", if index == 0 { ", named" } else { "," })?;
            }
            if names.len() > NAMES_SHOWN {
                write!(f, " and {} more", names.len() - NAMES_SHOWN)?;
            }
        }
        Ok(())
    }
}
