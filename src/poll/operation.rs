//! The one loop under every operation: lock, check, try the system call, park, repeat.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use super::descriptor::FdGuard;
use super::error::{deadline_exceeded, would_block};
use super::kind::{Device, Kind};
use super::shared::{Shared, Timeouts};
use super::syscall;
use crate::sched::netpoll::Direction;
use crate::sched::{self, WaitReason};
use crate::sys::MonotonicTime;

/// One operation in progress. It holds the lock of its direction until it is dropped.
pub(crate) struct IoOperation<'a> {
    shared: &'a Shared,
    guard: FdGuard<'a>,
    direction: Direction,
    reason: WaitReason,
    /// How many waits have been limited by [`compute_retry_time`](Self::compute_retry_time).
    retry_count: u8,
    has_imported_settings: bool,
    /// The operation waits even if the socket is set to non-blocking.
    pub(super) always_waits: bool,
    /// When the per-call timeout expires. It starts with the first wait.
    expiry: Option<MonotonicTime>,
}

impl<'a> IoOperation<'a> {
    #[inline(always)]
    pub(super) fn begin(
        shared: &'a Shared,
        direction: Direction,
        reason: WaitReason,
    ) -> io::Result<IoOperation<'a>> {
        /// A non-blocking call still queues behind one that is in the kernel, as it would in std,
        /// but not behind one that is parked.
        const NONBLOCKING_LOCK_TIMEOUT: Duration = Duration::from_millis(10);

        match reason {
            WaitReason::Write => sched::check_time_slice(),
            _ => sched::consume_budget(),
        }
        let mut expiry = None;
        // The deadline needs no timer here. It ends the operation of the lock's holder, and then that
        // of each waiter in turn.
        let guard =
            shared.descriptor.lock(direction, reason, || match shared.is_nonblocking() {
                true => MonotonicTime::after(NONBLOCKING_LOCK_TIMEOUT),
                false => *expiry.insert(shared.timeouts[direction as usize].compute_expiry()),
            })?;
        let guard = guard.ok_or_else(would_block)?;
        Ok(IoOperation {
            shared,
            guard,
            direction,
            reason,
            retry_count: 0,
            has_imported_settings: false,
            always_waits: false,
            expiry,
        })
    }

    /// Repeats `attempt` where no event tells when it can succeed. The interval grows, so a short wait
    /// ends promptly and a long one costs little. Other writes proceed between the attempts.
    pub(super) fn retry_at_intervals<T>(
        shared: &Shared,
        reason: WaitReason,
        mut attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        const MAX_INTERVAL: Duration = Duration::from_millis(100);

        let (mut interval, mut expiry) = (Duration::from_micros(50), None);
        loop {
            let mut operation = IoOperation::begin(shared, Direction::Write, reason)?;
            operation.expiry = expiry.or(operation.expiry);
            match operation.retry(|fd| Ok(attempt(fd)))? {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                result => return result,
            }
            let expiry = *expiry.insert(operation.start_timeout()?);
            let deadline = operation.get_effective_deadline(expiry)?;
            drop(operation);
            sched::park(reason, deadline.min(MonotonicTime::after(interval)));
            interval = MAX_INTERVAL.min(interval + interval / 2);
        }
    }

    /// Calls `attempt` until it has a result other than `WouldBlock` and `Interrupted`.
    #[inline]
    pub(crate) fn retry<T>(
        &mut self,
        mut attempt: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> io::Result<T> {
        self.retry_io(|operation| attempt(operation.fd()))
    }

    /// As [`retry`](Self::retry), for an attempt that needs more than the descriptor.
    #[inline(always)]
    pub(super) fn retry_io<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            self.check_usable()?;
            self.shared.descriptor.source.reset(self.direction);
            match attempt(self) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait()?,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result,
            }
        }
    }

    #[inline]
    pub(super) fn fd(&self) -> BorrowedFd<'_> {
        self.guard.as_fd()
    }

    /// Whether the operation may park for one round, to share a system call with others.
    #[inline]
    pub(super) fn may_batch(&self) -> bool {
        !self.shared.is_nonblocking()
    }

    #[inline]
    fn check_usable(&self) -> io::Result<()> {
        self.shared.descriptor.check_open()?;
        if self.timeouts().has_deadline_passed() { Err(deadline_exceeded()) } else { Ok(()) }
    }

    /// Parks until another attempt may succeed. A timeout is reported only by the wait after it, so
    /// that an attempt always comes last.
    #[inline(always)]
    pub(super) fn wait(&mut self) -> io::Result<()> {
        self.wait_until(MonotonicTime::MAX)
    }

    /// As [`wait`](Self::wait), but returns at `limit` if not before.
    #[inline(always)]
    pub(super) fn wait_until(&mut self, limit: MonotonicTime) -> io::Result<()> {
        const UNPOLLABLE_RETRY_INTERVAL: Duration = Duration::from_millis(10);

        let (kind, source) = (self.shared.descriptor.kind, &self.shared.descriptor.source);
        let mut limit = limit.min(self.start_timeout()?);
        if cfg!(target_vendor = "apple") && kind == Kind::Device(Device::Unpollable) {
            limit = limit.min(MonotonicTime::after(UNPOLLABLE_RETRY_INTERVAL));
            let deadline = || self.get_effective_deadline(limit);
            return source.pause(self.fd(), self.direction, self.reason, deadline).map(drop);
        }
        if self.direction == Direction::Write && kind != Kind::Tcp && kind.is_socket() {
            limit = limit.min(self.compute_retry_time());
        }
        source
            .wait(self.fd(), self.direction, self.reason, || self.get_effective_deadline(limit))?;
        Ok(())
    }

    /// When a write to what may be a Unix socket tries again without an event. Linux has none for a
    /// peer that shuts down its reading while the buffer is full.
    fn compute_retry_time(&mut self) -> MonotonicTime {
        self.retry_count = (self.retry_count + 1).min(5);
        MonotonicTime::after(Duration::from_millis(32 << self.retry_count))
    }

    /// Returns when the operation must stop waiting, or `WouldBlock` if it must not wait at all.
    #[inline]
    fn start_timeout(&mut self) -> io::Result<MonotonicTime> {
        if self.shared.is_exported() && !self.has_imported_settings {
            self.import_settings();
        }
        if self.shared.is_nonblocking() && !self.always_waits
            || self.expiry.is_some_and(MonotonicTime::has_passed)
        {
            return Err(would_block());
        }
        let timeouts = self.timeouts();
        Ok(*self.expiry.get_or_insert_with(|| timeouts.compute_expiry()))
    }

    #[inline(never)]
    fn import_settings(&mut self) {
        self.has_imported_settings = true;
        // A wait for the lock may have started the timeout before it was known.
        self.expiry.take_if(|expiry| *expiry == MonotonicTime::MAX);
        self.shared.import_timeout(self.fd(), self.direction);
        let import_mode = || self.shared.import_mode(self.fd());
        match self.reason {
            WaitReason::Accept => syscall::with_accept_lock(self.fd(), import_mode),
            _ => import_mode(),
        }
    }

    /// Called while the waiter can be interrupted: see `Fd::close` and `Fd::move_deadline`.
    #[inline]
    fn get_effective_deadline(&self, expiry: MonotonicTime) -> io::Result<MonotonicTime> {
        self.shared.descriptor.check_open()?;
        Ok(self.timeouts().deadline().min(expiry))
    }

    #[inline]
    pub(super) fn has_waited(&self) -> bool {
        self.expiry.is_some()
    }

    /// Whether a wait now would be the operation's first, and is allowed.
    #[inline]
    pub(super) fn may_wait_first(&self) -> bool {
        !self.has_waited()
            && !self.shared.is_nonblocking()
            && !self.timeouts().deadline().has_passed()
    }

    /// Starts the per-call timeout again with the next wait.
    pub(crate) fn restart_timeout(&mut self) {
        self.expiry = None;
    }

    #[inline]
    fn timeouts(&self) -> &'a Timeouts {
        &self.shared.timeouts[self.direction as usize]
    }
}
