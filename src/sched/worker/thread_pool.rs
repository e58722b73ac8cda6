//! OS threads that start on demand, up to a limit, and exit when they have been idle for a while.

use std::collections::VecDeque;
use std::io;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use slab::Slab;

use super::pool_thread::PoolThread;
use crate::sched::park::{self, WaitReason, in_task};
use crate::sched::task::{
    Job, Locals, start_os_thread, start_os_thread_with_main_state, with_locals,
};
use crate::sched::wait::WaitSlot;
use crate::stack::overflow;
use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, MonotonicTime};

const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// Runs the workers, the tasks that have lost theirs, and the calls of `blocking`.
pub(in crate::sched) static THREAD_POOL: ThreadPool = ThreadPool::new("worker", 0);

pub(crate) struct ThreadPool {
    role: &'static str,
    state: Mutex<State>,
}

struct State {
    /// The threads that run workers. They are always busy, and do not count towards the limit.
    worker_count: usize,
    max_extra_threads: usize,
    threads: Slab<Arc<Slot>>,
    /// The last to become idle gets the next work. Taking turns would let a trickle of calls keep
    /// all the threads of a burst alive.
    idle: VecDeque<Arc<Slot>>,
    /// By rising id.
    jobs: VecDeque<(u64, Job)>,
    last_job_id: u64,
    running_job_count: usize,
    /// A thread has been woken or started for `jobs`, and has yet to check them.
    is_wake_pending: bool,
    /// A refusal has been reported, and the pool has not shrunk to half of its size since.
    reported_size: Option<usize>,
}

#[derive(Default)]
struct Slot {
    thread: Arc<PoolThread>,
    message: Mutex<Option<Message>>,
    has_message: WaitSlot,
}

type ThreadBody = Box<dyn FnOnce(&Arc<PoolThread>) + Send>;

enum Message {
    Run(ThreadBody),
    CheckJobs { was_wake_pending: bool },
}

/// A thread that waits to be given work. Dropping this returns it to the pool.
#[must_use]
pub(in crate::sched) struct Reservation(Option<Arc<Slot>>);

impl Reservation {
    pub(in crate::sched) fn run(mut self, work: impl FnOnce(&Arc<PoolThread>) + Send + 'static) {
        self.send(Message::Run(Box::new(work)));
    }

    fn send(&mut self, message: Message) {
        if let Some(slot) = self.0.take() {
            *lock_ignoring_poison(&slot.message) = Some(message);
            slot.has_message.notify();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.send(Message::CheckJobs { was_wake_pending: false });
    }
}

/// A pool's threads and calls at one moment.
pub(in crate::sched) struct PoolSize {
    pub(in crate::sched) extra_thread_count: usize,
    pub(in crate::sched) running_job_count: usize,
    pub(in crate::sched) queued_job_count: usize,
}

impl ThreadPool {
    pub(crate) const fn new(role: &'static str, max_extra_threads: usize) -> ThreadPool {
        let state = State {
            worker_count: 0,
            max_extra_threads,
            threads: Slab::new(),
            idle: VecDeque::new(),
            jobs: VecDeque::new(),
            last_job_id: 0,
            running_job_count: 0,
            is_wake_pending: false,
            reported_size: None,
        };
        ThreadPool { role, state: Mutex::new(state) }
    }

    pub(in crate::sched) fn set_limits(&self, worker_count: usize, max_extra_threads: usize) {
        let mut state = self.lock();
        (state.worker_count, state.max_extra_threads) = (worker_count, max_extra_threads);
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock_ignoring_poison(&self.state)
    }

    /// Takes an idle thread, or starts one.
    pub(in crate::sched) fn reserve_thread(&'static self) -> io::Result<Reservation> {
        let result = self.take_thread(&mut self.lock());
        result.inspect_err(|error| self.report_refusal(error))
    }

    /// The lock is held across the start, so that no job counts on a thread that then fails to start.
    fn take_thread(&'static self, state: &mut State) -> io::Result<Reservation> {
        if let Some(slot) = state.idle.pop_back() {
            return Ok(Reservation(Some(slot)));
        }
        let limit = state.max_extra_threads;
        if state.threads.len() >= state.worker_count + limit {
            let message = format!(
                "the limit of {limit} extra threads is reached (see Config::spare_workers)"
            );
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, message));
        }
        let slot = Arc::<Slot>::default();
        self.start_thread(state.threads.vacant_key(), Arc::clone(&slot))?;
        state.threads.insert(Arc::clone(&slot));
        Ok(Reservation(Some(slot)))
    }

    fn start_thread(&'static self, key: usize, slot: Arc<Slot>) -> io::Result<()> {
        park::register_fork_handler();
        let body = move || {
            slot.thread.record_start();
            overflow::with_signal_stack(|| self.run_thread(key, &slot));
        };
        // Any thread may start a timer or a lookup, and the new thread then serves the whole process.
        match in_task() || std::ptr::eq(self, &THREAD_POOL) {
            true => start_os_thread(sys::runtime_thread(self.role), body),
            false => start_os_thread_with_main_state(sys::runtime_thread(self.role), body),
        }
    }

    /// Says once that tasks will now wait for threads. Only the pool that runs workers does, and only
    /// after they have all started.
    fn report_refusal(&self, error: &io::Error) {
        let mut state = self.lock();
        if state.worker_count != 0
            && state.threads.len() >= state.worker_count
            && state.reported_size.is_none()
        {
            state.reported_size = Some(state.threads.len() - state.worker_count);
            drop(state);
            let report = format!(
                "greenstd: {error}: a task that blocks or computes now stalls its worker\n"
            );
            sys::write_stderr_if_ready(report.as_bytes());
        }
    }

    fn run_thread(&'static self, key: usize, slot: &Arc<Slot>) {
        let mut deadline = MonotonicTime::MAX;
        loop {
            if !slot.has_message.wait(WaitReason::Blocking, deadline) {
                let mut state = self.lock();
                match state.idle.iter().position(|idle| Arc::ptr_eq(idle, slot)) {
                    Some(index) => drop(state.idle.remove(index)),
                    // It has been reserved, and its message is on the way.
                    None => {
                        deadline = MonotonicTime::MAX;
                        continue;
                    }
                }
                return self.remove_thread(state, key);
            }
            slot.thread.begin_detached_run();
            let message = lock_ignoring_poison(&slot.message).take();
            let mut state = match message.expect("the slot is notified after each message") {
                Message::Run(work) => {
                    work(&slot.thread);
                    slot.thread.finish_detached_run();
                    self.lock()
                }
                Message::CheckJobs { was_wake_pending } => {
                    let mut state = self.lock();
                    state.is_wake_pending &= !was_wake_pending;
                    state
                }
            };
            while let Some((_, job)) = state.jobs.pop_front() {
                state.running_job_count += 1;
                let _ = self.notify_or_spawn_thread(state);
                slot.thread.begin_detached_run();
                drop(job.run(&Locals::default()));
                // The next call may be on behalf of somebody else.
                with_locals(Locals::reset_values);
                slot.thread.finish_detached_run();
                state = self.lock();
                state.running_job_count -= 1;
            }
            slot.thread.finish_detached_run();
            state.idle.push_back(Arc::clone(slot));
            deadline = MonotonicTime::after(KEEP_ALIVE);
        }
    }

    fn remove_thread(&'static self, mut state: MutexGuard<'_, State>, key: usize) {
        state.threads.remove(key);
        let extra_count = state.threads.len().saturating_sub(state.worker_count);
        state.reported_size.take_if(|&mut size| extra_count <= size / 2);
        if extra_count == 0 {
            state.jobs.shrink_to_fit();
        }
        // This may have been the thread that the queued jobs were waiting for.
        let _ = self.notify_or_spawn_thread(state);
    }

    /// Runs `f` and waits for it. A non-worker thread stalls no task, and calls `f` itself.
    pub(crate) fn run<T: Send>(
        &'static self,
        reason: WaitReason,
        f: impl FnOnce() -> T + Send,
    ) -> io::Result<T> {
        if !in_task() {
            return Ok(park::current_parker().with_wait_reason(reason, f));
        }
        // SAFETY: if `submit` fails it has dropped the job. Otherwise the join below, which cannot
        // be cut short, waits for the job and takes its result.
        let (job, join) = unsafe { Job::new(None, None, f) };
        self.submit(job)?;
        Ok(join.join(reason).unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// Queues `f` and does not wait for it. `f` delivers its own result, by a channel for example.
    pub(crate) fn start(
        &'static self,
        f: impl FnOnce() + Send + 'static,
    ) -> io::Result<AbortOnDrop> {
        // SAFETY: the closure borrows nothing.
        let (job, _) = unsafe { Job::new(None, None, f) };
        Ok(AbortOnDrop { pool: self, job_id: self.submit(job)? })
    }

    /// Fails only if the pool has no thread that could ever run the job.
    fn submit(&'static self, job: Job) -> io::Result<u64> {
        sys::fork::check_not_forked()?;
        sys::fork::set_has_threads();
        let mut state = self.lock();
        state.last_job_id += 1;
        let job_id = state.last_job_id;
        state.jobs.push_back((job_id, job));
        if state.is_wake_pending {
            return Ok(job_id);
        }
        match self.notify_thread(state) {
            Err(error) => {
                let mut state = self.lock();
                let refused =
                    (state.threads.len() <= state.worker_count).then(|| state.remove_job(job_id));
                drop(state);
                refused.flatten().map_or(Ok(job_id), |_| Err(error))
            }
            Ok(()) => Ok(job_id),
        }
    }

    /// Ensures that a thread will check the queued jobs, and unlocks.
    ///
    /// One is enough, since it does the same once it has taken its job. So short calls are served
    /// by a few threads, and calls that block still get a thread each.
    fn notify_or_spawn_thread(&'static self, state: MutexGuard<'_, State>) -> io::Result<()> {
        if state.jobs.is_empty() || state.is_wake_pending {
            Ok(())
        } else {
            self.notify_thread(state)
        }
    }

    fn notify_thread(&'static self, mut state: MutexGuard<'_, State>) -> io::Result<()> {
        let result = self.take_thread(&mut state);
        state.is_wake_pending |= result.is_ok();
        drop(state);
        let mut reservation = result.inspect_err(|error| self.report_refusal(error))?;
        reservation.send(Message::CheckJobs { was_wake_pending: true });
        Ok(())
    }

    pub(in crate::sched) fn size(&self) -> PoolSize {
        let state = self.lock();
        PoolSize {
            extra_thread_count: state.threads.len().saturating_sub(state.worker_count),
            running_job_count: state.running_job_count,
            queued_job_count: state.jobs.len(),
        }
    }

    /// Lists up to `max_count` threads from `cursor` on, and advances it, unless all run workers or
    /// are idle.
    pub(in crate::sched) fn list_threads(
        &self,
        cursor: &mut usize,
        max_count: usize,
    ) -> Vec<Arc<PoolThread>> {
        let state = self.lock();
        if state.threads.len() - state.idle.len() <= state.worker_count {
            return Vec::new();
        }
        let capacity = state.threads.capacity();
        let keys = (*cursor..capacity).chain(0..capacity.min(*cursor));
        let slots = keys.filter_map(|key| Some((key, state.threads.get(key)?))).take(max_count);
        slots
            .inspect(|(key, _)| *cursor = key + 1)
            .map(|(_, slot)| Arc::clone(&slot.thread))
            .collect()
    }
}

impl State {
    fn remove_job(&mut self, job_id: u64) -> Option<Job> {
        let index = self.jobs.binary_search_by_key(&job_id, |(id, _)| *id).ok()?;
        self.jobs.remove(index).map(|(_, job)| job)
    }
}

/// A call on a pool. Dropping this aborts the call if it has not begun.
#[must_use]
pub(crate) struct AbortOnDrop {
    pool: &'static ThreadPool,
    job_id: u64,
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        let aborted = self.pool.lock().remove_job(self.job_id);
        drop(aborted);
    }
}
