//! How a non-worker thread waits: on a condition variable, or in `poll(2)` if it waits for a descriptor.
//!
//! `std::thread::park` will not do, since its token belongs to the program.

use std::cell::Cell;
use std::ffi::c_void;
use std::io::{self};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};
use std::time::Duration;

use once_cell::sync::Lazy;
use rustix::event::{PollFd, PollFlags};

use super::reason::{ParkResult, WaitReason};
use super::spin;
use super::state::ParkState;
use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, MonotonicTime, Notifier};

/// Parkers are never freed, only passed on to later threads, so a late wake is harmless.
static PARKERS: RwLock<Vec<&'static ThreadParker>> = RwLock::new(Vec::new());
static UNUSED: Mutex<Vec<&'static ThreadParker>> = Mutex::new(Vec::new());

thread_local! {
    static CURRENT: Cell<Option<&'static ThreadParker>> = const { Cell::new(None) };
}

/// Holds each thread's parker, to release it when the thread ends.
///
/// The destructor of a `thread_local!` runs only once, and a later destructor may wait again. That
/// of a key runs again whenever the key has been given a new value.
static PARKER_KEY: Lazy<Option<libc::pthread_key_t>> = Lazy::new(|| {
    unsafe extern "C" fn release_parker(parker: *mut c_void) {
        // SAFETY: `ThreadParker::acquire` stores only `&'static ThreadParker`s under the key.
        let parker = unsafe { &*parker.cast::<ThreadParker>() };
        CURRENT.set(None);
        lock_ignoring_poison(&parker.sleep).notifier = None;
        lock_ignoring_poison(&UNUSED).push(parker);
    }
    let mut key = 0;
    // SAFETY: `key` is valid for writes.
    (unsafe { libc::pthread_key_create(&mut key, Some(release_parker)) } == 0).then_some(key)
});

/// Makes the calling thread acquire another parker for its next wait.
pub(super) fn clear_current() {
    CURRENT.set(None);
}

#[derive(Default)]
pub(in crate::sched) struct ThreadParker {
    index: u32,
    /// Zero, or one more than the [`WaitReason`] of the wait in progress.
    wait_reason: AtomicU8,
    state: ParkState,
    sleep: Mutex<SleepState>,
    condvar: Condvar,
}

#[derive(Default)]
struct SleepState {
    is_polling: bool,
    /// Made by the first wait for a descriptor.
    notifier: Option<Arc<Notifier>>,
}

impl ThreadParker {
    pub(super) fn current() -> Option<&'static ThreadParker> {
        CURRENT.get()
    }

    /// Gives the calling thread a parker.
    #[cold]
    pub(super) fn acquire() -> &'static ThreadParker {
        let parker = lock_ignoring_poison(&UNUSED).pop().unwrap_or_else(|| {
            let mut all = PARKERS.write().unwrap_or_else(PoisonError::into_inner);
            let parker = Box::leak(Box::new(ThreadParker {
                index: all.len() as u32,
                ..ThreadParker::default()
            }));
            all.push(parker);
            parker
        });
        if let Some(key) = *PARKER_KEY {
            // SAFETY: the key exists, and its destructor expects a `&'static ThreadParker`.
            unsafe { libc::pthread_setspecific(key, std::ptr::from_ref(parker).cast()) };
        }
        CURRENT.set(Some(parker));
        parker
    }

    pub(super) fn index(&self) -> u32 {
        self.index
    }

    /// Shows `reason` to other threads while `wait` runs.
    #[inline(always)]
    pub(in crate::sched) fn with_wait_reason<R>(
        &self,
        reason: WaitReason,
        wait: impl FnOnce() -> R,
    ) -> R {
        struct ClearOnDrop<'a>(&'a ThreadParker);

        impl Drop for ClearOnDrop<'_> {
            fn drop(&mut self) {
                self.0.wait_reason.store(0, Relaxed);
            }
        }

        self.wait_reason.store(reason as u8 + 1, Relaxed);
        let _guard = ClearOnDrop(self);
        wait()
    }

    pub(in crate::sched) fn wait_reason(&self) -> Option<WaitReason> {
        self.wait_reason
            .load(Relaxed)
            .checked_sub(1)
            .map(|index| WaitReason::ALL[usize::from(index)])
    }

    pub(super) fn unpark(index: usize) {
        let parker = PARKERS.read().unwrap_or_else(PoisonError::into_inner)[index];
        if parker.state.notify() {
            let sleep = lock_ignoring_poison(&parker.sleep);
            if let SleepState { is_polling: true, notifier: Some(notifier) } = &*sleep {
                return notifier.notify();
            }
            drop(sleep);
            parker.condvar.notify_one();
        }
    }

    pub(super) fn park(&self, deadline: MonotonicTime) -> ParkResult {
        sys::fork::abort_if_forked();
        spin::spin_before_sleep(
            &mut (),
            deadline,
            |()| self.state.is_notified(),
            |(), _| self.sleep(deadline),
        );
        self.finish(deadline)
    }

    fn sleep(&self, deadline: MonotonicTime) {
        let mut sleep = lock_ignoring_poison(&self.sleep);
        sleep.is_polling = false;
        if self.state.try_park() {
            match deadline.remaining() {
                Some(timeout) => drop(self.condvar.wait_timeout(sleep, timeout)),
                None => drop(self.condvar.wait(sleep)),
            }
        }
    }

    /// Parks as `park` does, and also returns when `fd` has one of `events`.
    #[inline(always)]
    pub(super) fn poll(
        &self,
        fd: BorrowedFd<'_>,
        events: PollFlags,
        deadline: MonotonicTime,
    ) -> io::Result<ParkResult> {
        /// With no descriptor left for a notifier, a wake is noticed this late at worst.
        const FALLBACK_POLL_INTERVAL: Duration = Duration::from_millis(10);

        let notifier = {
            let mut sleep = lock_ignoring_poison(&self.sleep);
            sleep.is_polling = true;
            sleep.notifier = sleep
                .notifier
                .take()
                .or_else(|| sys::limit::create_descriptor(Notifier::new).ok().map(Arc::new));
            sleep.notifier.clone()
        };
        let wakes = PollFd::from_borrowed_fd(
            notifier.as_deref().map_or(fd, Notifier::as_fd),
            PollFlags::IN,
        );
        let mut fds = [PollFd::from_borrowed_fd(fd, events), wakes];
        let (count, until) = match notifier {
            Some(_) => (2, deadline),
            None => (1, deadline.min(MonotonicTime::after(FALLBACK_POLL_INTERVAL))),
        };
        let result = if self.state.try_park() {
            sys::poll(&mut fds[..count], until.remaining().map(round_down_poll_timeout))
        } else {
            Ok(0)
        };
        if !fds[1].revents().is_empty() {
            notifier.iter().for_each(|notifier| notifier.drain());
        }
        let park_result = self.finish(deadline);
        result.map(|_| park_result)
    }

    fn finish(&self, deadline: MonotonicTime) -> ParkResult {
        self.state.finish_park();
        self.state.take_notification();
        if deadline.has_passed() { ParkResult::TimedOut } else { ParkResult::Unparked }
    }
}

/// Returns how much of `time` to spend in `poll`. Where that counts in milliseconds, the last
/// fraction of one passes in short sleeps here, so that a timeout is not rounded up.
fn round_down_poll_timeout(time: Duration) -> Duration {
    const SLEEP_STEP: Duration = Duration::from_micros(100);

    if !cfg!(any(target_vendor = "apple", target_os = "openbsd", greenstd_mio)) {
        return time;
    }
    let whole = Duration::from_millis(time.as_millis() as u64);
    if whole.is_zero() {
        std::thread::sleep(time.min(SLEEP_STEP));
    }
    whole
}
