//! Functions that run in a new task at a deadline or on request, and have no task until then.
//!
//! Scheduled callbacks are in one process-wide map, ordered by deadline. A thread spawns their tasks.
//! It starts with the first callback, and its job ends within [`IDLE_TIMEOUT`] of the last.
//!
//! A call whose task cannot be spawned is retried. The tasks that exhaust the limit may be waiting for
//! that call, so after [`RETRY_TIMEOUT`] it runs on the timer thread itself.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{Location, RefUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem};

use super::launch::get_runtime;
use super::park::SpawnLocation;
use super::spawn::spawn_detached;
use super::worker::ThreadPool;
use crate::sys::MonotonicTime;
use crate::sys::primitives::lock_ignoring_poison;

const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
const RETRY_TIMEOUT: Duration = Duration::from_secs(1);

/// One thread runs [`run_timers`]. The others run calls that have exceeded [`RETRY_TIMEOUT`].
static POOL: ThreadPool = ThreadPool::new("timer", 64);
static STATE: Mutex<State> = Mutex::new(State {
    scheduled: BTreeMap::new(),
    retry_queue: VecDeque::new(),
    retry_deadline: None,
    is_running: false,
    wake_time: MonotonicTime::ZERO,
    exit_time: None,
});
static WAKE_TIME_CHANGED: Condvar = Condvar::new();

/// A callback's deadline and address.
type Key = (MonotonicTime, usize);

/// No callback's last reference is dropped under this lock, since that runs the user's destructors.
struct State {
    scheduled: BTreeMap<Key, Arc<Callback>>,
    /// Calls that are due, and whose spawn has failed.
    retry_queue: VecDeque<Arc<Callback>>,
    /// Set from the first of a series of failed spawns.
    retry_deadline: Option<MonotonicTime>,
    /// Whether [`run_timers`] is running, or queued on the pool.
    is_running: bool,
    /// The thread checks the state no later than this, so a later deadline needs no notification.
    wake_time: MonotonicTime,
    /// When the job ends, if it has no callback then. The delay limits how often a series of short
    /// timers wakes the thread.
    exit_time: Option<MonotonicTime>,
}

/// A function, and the spawn location of the tasks that call it.
pub(crate) struct Callback<F: ?Sized = dyn Fn() + Send + Sync> {
    /// The most recent deadline. It is accessed under the lock of [`STATE`].
    deadline: AtomicU64,
    location: SpawnLocation,
    function: F,
}

/// A panic of `function` ends only its own task.
impl RefUnwindSafe for Callback {}

impl Callback {
    #[track_caller]
    pub(crate) fn new(function: impl Fn() + Send + Sync + 'static) -> Arc<Callback> {
        Arc::new(Callback { deadline: AtomicU64::new(0), location: Location::caller(), function })
    }

    /// Schedules a call at `deadline`, and returns whether that replaced a pending one.
    ///
    /// A `deadline` of [`MonotonicTime::MAX`] never passes, but keeps the timer thread available.
    ///
    /// # Errors
    ///
    /// If the runtime or the timer thread cannot be started.
    pub(crate) fn schedule(self: &Arc<Self>, deadline: MonotonicTime) -> io::Result<bool> {
        get_runtime()?;
        let mut state = lock_state();
        state.ensure_running()?;
        // No key has this callback's address before its first `schedule`.
        let was_pending =
            self.deadline.load(Relaxed) != 0 && state.scheduled.remove(&self.get_key()).is_some();
        self.deadline.store(deadline.0.max(1), Relaxed);
        state.scheduled.insert(self.get_key(), Arc::clone(self));
        state.wake_by(deadline);
        Ok(was_pending)
    }

    /// Cancels the pending call, and returns whether there was one.
    pub(crate) fn unschedule(self: &Arc<Self>) -> bool {
        let mut state = lock_state();
        let was_pending = state.scheduled.remove(&self.get_key()).is_some();
        if was_pending && state.scheduled.is_empty() && state.exit_time.is_none() {
            let exit_time = MonotonicTime::after(IDLE_TIMEOUT);
            state.exit_time = Some(exit_time);
            state.wake_by(exit_time);
        }
        was_pending
    }

    /// Spawns a task for one call, without suspending the caller. Returns `false` if the spawn has
    /// failed, in which case the timer thread retries it.
    pub(crate) fn spawn(self: Arc<Self>) -> bool {
        let location = self.location;
        let call = PendingCall(Some(self));
        spawn_detached(location, move || call.run()).is_ok()
    }

    fn get_key(&self) -> Key {
        (MonotonicTime(self.deadline.load(Relaxed)), std::ptr::from_ref(self).addr())
    }
}

/// A call that is due. A failed spawn drops it, which adds it to the retry queue.
struct PendingCall(Option<Arc<Callback>>);

impl PendingCall {
    fn run(mut self) {
        if let Some(callback) = self.0.take() {
            (callback.function)();
        }
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        if let Some(callback) = self.0.take() {
            let mut state = lock_state();
            state.retry_queue.push_front(callback);
            // After an error the call stays queued until the next start of the thread.
            let _ = state.ensure_running();
            state.wake_by(MonotonicTime::ZERO);
        }
    }
}

fn lock_state() -> MutexGuard<'static, State> {
    lock_ignoring_poison(&STATE)
}

impl State {
    fn ensure_running(&mut self) -> io::Result<()> {
        if !self.is_running {
            // Dropping the handle would abort the job.
            mem::forget(POOL.start(run_timers)?);
            (self.is_running, self.wake_time) = (true, MonotonicTime::ZERO);
        }
        Ok(())
    }

    fn wake_by(&mut self, time: MonotonicTime) {
        if time < self.wake_time {
            self.wake_time = time;
            WAKE_TIME_CHANGED.notify_one();
        }
    }

    fn pop_due(&mut self, now: MonotonicTime) -> Option<Arc<Callback>> {
        self.retry_queue.pop_front().or_else(|| {
            let entry = self.scheduled.first_entry()?;
            (entry.key().0 <= now).then(|| entry.remove())
        })
    }
}

fn run_timers() {
    let mut state = lock_state();
    loop {
        let now = MonotonicTime::now();
        if let Some(callback) = state.pop_due(now) {
            drop(state);
            let was_spawned = callback.spawn();
            state = lock_state();
            if was_spawned {
                state.retry_deadline = None;
            } else if now < *state.retry_deadline.get_or_insert(now + RETRY_TIMEOUT) {
                drop(state);
                std::thread::sleep(RETRY_INTERVAL);
                state = lock_state();
            } else {
                return run_failed_call(state);
            }
            continue;
        }
        state.retry_deadline = None;
        state.retry_queue.shrink_to_fit();

        let may_exit = state.exit_time.take_if(|&mut exit_time| exit_time <= now).is_some();
        let next_deadline = match state.scheduled.first_key_value() {
            Some((&(deadline, _), _)) => deadline,
            None if may_exit => return state.is_running = false,
            None => *state.exit_time.get_or_insert(now + IDLE_TIMEOUT),
        };
        // A `wake_time` in the future is kept even if its callback was unscheduled, so that the
        // next timer with the same delay needs no notification.
        let requested_time = Some(state.wake_time).filter(|&time| time > now);
        let wake_times = [requested_time, state.exit_time].into_iter().flatten();
        state.wake_time = wake_times.fold(next_deadline, MonotonicTime::min);
        state = match state.wake_time.remaining() {
            Some(timeout) => {
                let result = WAKE_TIME_CHANGED.wait_timeout(state, timeout);
                result.unwrap_or_else(PoisonError::into_inner).0
            }
            None => WAKE_TIME_CHANGED.wait(state).unwrap_or_else(PoisonError::into_inner),
        };
    }
}

/// Runs the first call of the retry queue on this thread. [`run_timers`] continues on another thread
/// if one can be started, and otherwise on this one after the call.
fn run_failed_call(mut state: MutexGuard<'_, State>) {
    let call = PendingCall(state.retry_queue.pop_front());
    state.is_running = false;
    // This cannot fail while the pool has a thread.
    let _ = state.ensure_running();
    drop(state);
    call.run();
}
