//! Jobs that have an OS thread to themselves: dedicated threads, and tasks in `TaskMode::OsThread`.

use std::io;
use std::sync::{Arc, Mutex};

use slab::Slab;

use super::current::with_locals;
use super::job::Job;
use crate::sched::park::{SpawnLocation, ThreadParker, WaitReason, current_parker};
use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, CleanupOnExit};
use crate::tcb;

static THREAD_TASKS: Mutex<ThreadTasks> =
    Mutex::new(ThreadTasks { live: Slab::new(), finished_count: 0 });

/// The tasks of `TaskMode::OsThread`, for `stats` and `dump`.
pub(in crate::sched) struct ThreadTasks {
    pub(in crate::sched) live: Slab<ThreadTask>,
    pub(in crate::sched) finished_count: u64,
}

pub(in crate::sched) struct ThreadTask {
    pub(in crate::sched) name: Option<Arc<str>>,
    pub(in crate::sched) location: SpawnLocation,
    /// Set once the thread has started.
    parker: Option<&'static ThreadParker>,
}

impl ThreadTask {
    pub(in crate::sched) fn has_started(&self) -> bool {
        self.parker.is_some()
    }

    pub(in crate::sched) fn wait_reason(&self) -> Option<WaitReason> {
        self.parker?.wait_reason()
    }
}

pub(in crate::sched) fn with_thread_tasks<R>(f: impl FnOnce(&mut ThreadTasks) -> R) -> R {
    f(&mut lock_ignoring_poison(&THREAD_TASKS))
}

/// A task's entry in the list. Dropping it removes the entry.
struct Listing(usize);

impl Drop for Listing {
    fn drop(&mut self) {
        with_thread_tasks(|tasks| {
            tasks.finished_count += u64::from(tasks.live.remove(self.0).has_started())
        });
    }
}

/// Starts a thread from the calling OS thread's own TCB. glibc registers a thread for restartable
/// sequences only if its creator is registered, and a task is not.
///
/// Dropping `body` must not run the user's code.
pub(in crate::sched) fn start_os_thread(
    builder: std::thread::Builder,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    // SAFETY: creating a thread neither parks nor unwinds, given a name without a null byte.
    unsafe { tcb::call_with_os_thread_tcb(|| sys::start_thread(builder, body)) }
}

/// As [`start_os_thread`], with the main thread's affinity, signal mask and scheduling policy rather than
/// the caller's.
pub(in crate::sched) fn start_os_thread_with_main_state(
    builder: std::thread::Builder,
    body: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let main_state = sys::MainThreadState::read();
    main_state.run_thread_creation(|| {
        start_os_thread(builder, move || {
            main_state.apply_to_new_thread();
            body();
        })
    })
}

/// Runs `job` on a new thread, which is listed as a task if it has a `location`.
///
/// The job finishes after the thread's thread-locals have been destroyed, as a std thread does.
pub(in crate::sched) fn start_thread(
    job: Job,
    stack_size: Option<usize>,
    location: Option<SpawnLocation>,
) -> io::Result<()> {
    let mut builder = std::thread::Builder::new();
    if let Some(name) = job.name() {
        builder = builder.name(name.to_string());
    }
    if let Some(bytes) = stack_size {
        builder = builder.stack_size(bytes);
    }
    let listing = location.map(|location| {
        let task = ThreadTask { name: job.name().cloned(), location, parker: None };
        Listing(with_thread_tasks(|tasks| tasks.live.insert(task)))
    });
    // If the thread cannot start, the job is dropped here, under the caller's own TCB.
    let slot = Arc::new(Mutex::new(Some(job)));
    let thread_slot = Arc::clone(&slot);
    start_os_thread(builder, move || {
        let job = lock_ignoring_poison(&thread_slot).take().expect("only this thread takes it");
        if let Some(Listing(key)) = listing {
            let parker = current_parker();
            with_thread_tasks(|tasks| tasks.live[key].parker = Some(parker));
        }
        let returned = with_locals(|locals| job.run(locals)).expect("the thread has just started");
        returned.release_result();
        drop(listing);
        CleanupOnExit::register(returned);
    })
}
