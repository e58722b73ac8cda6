//! A caller's side of the poller: waiting for a descriptor, and joining a batch of transfers.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::event::PollFd;

use super::poller::PollerHandle;
use super::source::Source;
use super::types::Direction;
use crate::faults;
use crate::sched::park::{self, BlockingProbe, ParkResult, TaskContext, WaitReason};
use crate::sys::{self, MonotonicTime, fork};

/// A wait on a pool thread cannot be interrupted, so this is also the longest that it delays a close.
const MAX_POOL_THREAD_WAIT: Duration = Duration::from_millis(2);

/// Makes a non-blocking `recv` as part of the worker's batch. Returns `None` if the caller should
/// make the call itself.
#[inline]
pub(crate) fn recv_in_batch(fd: BorrowedFd<'_>, buf: &mut [u8]) -> Option<io::Result<usize>> {
    // SAFETY: `buf` is borrowed mutably for the whole call.
    unsafe { transfer_in_batch(Direction::Read, fd, buf.into()) }
}

/// As [`recv_in_batch`], for a `send`.
#[inline]
pub(crate) fn send_in_batch(fd: BorrowedFd<'_>, buf: &[u8]) -> Option<io::Result<usize>> {
    // SAFETY: `buf` is borrowed for the whole call, and a send only reads it.
    unsafe { transfer_in_batch(Direction::Write, fd, buf.into()) }
}

#[inline]
unsafe fn transfer_in_batch(
    direction: Direction,
    fd: BorrowedFd<'_>,
    buffer: NonNull<[u8]>,
) -> Option<io::Result<usize>> {
    TaskContext::with_current(|task| {
        let batch = &PollerHandle::for_task(task).batch;
        if !batch.should_join(task, direction) {
            return None;
        }
        if let Err(error) = faults::syscall() {
            return Some(Err(error));
        }
        // SAFETY: `fd` is borrowed for the whole call, and the caller vouches for `buffer`.
        unsafe { batch.run(task, direction, fd.as_raw_fd(), buffer) }
    })?
}

impl Source {
    /// Waits until the descriptor may be ready, or for an [`interrupt`](Self::interrupt).
    ///
    /// `deadline` is called once the caller can be interrupted, so whatever it reads is either up
    /// to date or followed by an interrupt. Its error ends the wait.
    #[inline(always)]
    pub(crate) fn wait(
        self: &Arc<Self>,
        fd: BorrowedFd<'_>,
        direction: Direction,
        reason: WaitReason,
        deadline: impl Fn() -> io::Result<MonotonicTime>,
    ) -> io::Result<ParkResult> {
        let events = direction.poll_events();
        TaskContext::with_current(
            #[inline(always)]
            |task| match task.blocking_probe() {
                None => self.park_task(task, fd, direction, reason, &deadline),
                Some(probe) => self.wait_offloaded(task, probe, fd, direction, reason, &deadline),
            },
        )
        .unwrap_or_else(|| {
            self.wait_unregistered(fd, direction, || {
                park::poll_on_thread(fd, events, reason, deadline()?)
            })
        })
    }

    #[inline(always)]
    fn park_task(
        self: &Arc<Self>,
        task: &TaskContext,
        fd: BorrowedFd<'_>,
        direction: Direction,
        reason: WaitReason,
        deadline: impl Fn() -> io::Result<MonotonicTime>,
    ) -> io::Result<ParkResult> {
        self.register_and_park(
            Some(&PollerHandle::for_task(task).registry),
            fd,
            direction,
            #[inline(always)]
            || Ok(task.park(reason, deadline()?)),
        )
    }

    /// A task that alternates between blocking calls and short waits for this descriptor waits on its
    /// pool thread, as a thread would. That saves two changes of thread for each wait.
    #[cold]
    fn wait_offloaded(
        self: &Arc<Self>,
        task: &TaskContext,
        probe: BlockingProbe,
        fd: BorrowedFd<'_>,
        direction: Direction,
        reason: WaitReason,
        deadline: &dyn Fn() -> io::Result<MonotonicTime>,
    ) -> io::Result<ParkResult> {
        let limit = MonotonicTime::after(MAX_POOL_THREAD_WAIT);
        let result = if self.was_last_wait_short.load(Relaxed) && probe.has_blocked() {
            let result = self.wait_unregistered(fd, direction, || {
                let mut fds = [PollFd::from_borrowed_fd(fd, direction.poll_events())];
                sys::poll(&mut fds, deadline()?.min(limit).remaining())
                    .map(|_| ParkResult::Unparked)
            });
            task.yield_to_same_thread();
            result
        } else {
            self.park_task(task, fd, direction, reason, deadline)
        };
        self.was_last_wait_short.store(!limit.has_passed(), Relaxed);
        result
    }

    /// As [`wait`](Self::wait), but ignores the descriptor's events.
    pub(crate) fn pause(
        self: &Arc<Self>,
        fd: BorrowedFd<'_>,
        direction: Direction,
        reason: WaitReason,
        deadline: impl Fn() -> io::Result<MonotonicTime>,
    ) -> io::Result<ParkResult> {
        self.wait_unregistered(fd, direction, || Ok(park::park(reason, deadline()?)))
    }

    /// Calls `park` as the direction's waiter, with no poller watching that direction.
    #[inline(always)]
    fn wait_unregistered(
        self: &Arc<Self>,
        fd: BorrowedFd<'_>,
        direction: Direction,
        park: impl FnOnce() -> io::Result<ParkResult>,
    ) -> io::Result<ParkResult> {
        fork::check_not_forked()?;
        self.register_and_park(None, fd, direction, park)
    }

    /// Moves the direction to `registry`, and calls `park` as its waiter unless it is ready already.
    #[inline(always)]
    fn register_and_park(
        self: &Arc<Self>,
        registry: Option<&Arc<super::source::Registry>>,
        fd: BorrowedFd<'_>,
        direction: Direction,
        park: impl FnOnce() -> io::Result<ParkResult>,
    ) -> io::Result<ParkResult> {
        self.ensure_registered(registry, fd, direction)?;
        let Some(_registration) = self.register_waiter(direction) else {
            return Ok(ParkResult::Unparked);
        };
        park()
    }
}
