//! Runs test code in a task, on the worker of another task, or on a non-worker thread.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use greenstd::thread::{self, JoinHandle};

use super::{Child, TEST_TIMEOUT, ms, run_with_each_worker_count, wait_until_with_sleep};

/// Runs `body` in a task, and returns its result or resumes its panic.
pub fn run_in_task<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> T {
    let result = greenstd::spawn(body).join();
    result.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Runs `body` in a task, on one worker and on several.
pub fn run_isolated_in_task(body: fn()) {
    run_with_each_worker_count(|| run_in_task(body));
}

/// Runs `body` in a task on the only worker, so that tasks take turns in a known order. A handoff,
/// which a loaded machine can cause at any time, would let two of them run at once.
pub fn run_without_parallelism(body: impl FnOnce() + Send + 'static) {
    Child::new().workers(1).env("GREENSTD_SPARE_WORKERS", "0").run(|| run_in_task(body));
}

/// Runs `body` in a task and then on a non-worker thread, on one worker and on several.
pub fn run_in_task_and_thread(body: fn()) {
    for_each_caller(|caller| caller.start(body).wait());
}

/// Runs `body` on a non-worker thread for each kind of caller, on one worker and on several.
pub fn for_each_caller(body: impl Fn(Caller)) {
    run_with_each_worker_count(|| {
        for caller in [Caller::Task, Caller::Thread] {
            println!("the caller is a {caller:?}");
            body(caller);
        }
    });
}

/// Identifies the OS thread that runs the caller. To std and to libc, each task is a thread.
pub fn get_os_thread_id() -> usize {
    cfg_select! {
        // SAFETY: `gettid` has no preconditions.
        target_os = "linux" => unsafe { libc::syscall(libc::SYS_gettid) as usize },
        // SAFETY: `pthread_self` has no preconditions.
        _ => unsafe { libc::pthread_self() as usize },
    }
}

/// Starts a task on the calling task's worker. Only with shared thread-locals does it stay there.
pub fn spawn_on_same_worker<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    thread::Builder::new().same_worker().spawn(body).unwrap()
}

/// Spawns `body` on the calling task's worker, and returns once it has parked or ended. It may run
/// in parallel with its spawner, so this looks up its state in the task dump.
pub fn spawn_and_wait_until_parked<T: Send + 'static>(
    body: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    static NEXT_SERIAL: AtomicUsize = AtomicUsize::new(0);
    let name = format!("parked {}", NEXT_SERIAL.fetch_add(1, Ordering::Relaxed));
    let has_started = Flag::new();
    let builder = thread::Builder::new().name(name.clone()).same_worker();
    let task = builder.spawn(has_started.set_before(body)).unwrap();
    let is_parked = || {
        let dump = greenstd::dump();
        let info = dump.tasks().iter().find(|info| info.name() == Some(&name));
        info.is_none_or(|info| {
            !matches!(info.state(), "runnable" | "running" | "stalling its worker")
        })
    };
    spin_until(|| {
        thread::yield_now();
        has_started.is_set() && is_parked()
    });
    task
}

/// Stalls the worker until `done` returns true, as CPU-bound or blocking code does.
#[track_caller]
pub fn spin_until(done: impl Fn() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < TEST_TIMEOUT, "spun for {TEST_TIMEOUT:?}");
        std::thread::yield_now();
    }
}

/// The two kinds of code that wait, which the library serves in different ways.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    Task,
    Thread,
}

impl Caller {
    pub fn start<T: Send + 'static>(self, call: impl FnOnce() -> T + Send + 'static) -> Call<T> {
        let (job, call) = Call::wrap(call);
        match self {
            Caller::Task => drop(greenstd::spawn(job)),
            Caller::Thread => drop(std::thread::spawn(job)),
        }
        call
    }

    /// Starts `call`, and returns once it is waiting. That is certain for a task. For a thread
    /// it is only very likely, so the test must also hold if the call comes a little later.
    pub fn park<T: Send + 'static>(self, call: impl FnOnce() -> T + Send + 'static) -> Call<T> {
        let (job, call) = Call::wrap(call);
        match self {
            Caller::Task => run_in_task(|| drop(spawn_and_wait_until_parked(job))),
            Caller::Thread => {
                let started = Flag::new();
                std::thread::spawn(started.set_before(job));
                started.wait();
                thread::sleep(ms(3));
            }
        }
        call
    }
}

/// A call in progress, whose result a non-worker thread receives.
pub struct Call<T>(mpsc::Receiver<T>);

impl<T> Call<T> {
    fn wrap(call: impl FnOnce() -> T) -> (impl FnOnce(), Call<T>) {
        let (sender, receiver) = mpsc::channel();
        (move || drop(sender.send(call())), Call(receiver))
    }

    #[track_caller]
    pub fn wait(self) -> T {
        match self.0.recv_timeout(2 * TEST_TIMEOUT) {
            Ok(result) => result,
            Err(RecvTimeoutError::Timeout) => panic!("the call never returned"),
            Err(RecvTimeoutError::Disconnected) => panic!("the call panicked"),
        }
    }

    #[track_caller]
    pub fn assert_still_waiting(&self) {
        let error = self.0.recv_timeout(ms(20)).err();
        assert_eq!(error, Some(RecvTimeoutError::Timeout), "the call ended");
    }
}

/// A set-once flag that does not depend on the library's locks and channels.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn new() -> Flag {
        Flag::default()
    }

    pub fn set(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }

    /// Parks only the caller.
    #[track_caller]
    pub fn wait(&self) {
        wait_until_with_sleep(thread::sleep, || self.is_set());
    }

    /// Makes a closure that sets this flag and then runs `body`.
    pub fn set_before<T, F: FnOnce() -> T>(&self, body: F) -> impl FnOnce() -> T + use<T, F> {
        let flag = self.clone();
        move || {
            flag.set();
            body()
        }
    }

    /// Makes a closure that runs `body` with this flag.
    pub fn bind_closure<T, F: FnOnce(Flag) -> T>(&self, body: F) -> impl FnOnce() -> T + use<T, F> {
        let flag = self.clone();
        move || body(flag)
    }
}
