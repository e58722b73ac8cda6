//! Who owns a descriptor's number, from adoption to close.
//!
//! `close` takes `&self`, while `AsFd` promises that a number stays valid as long as `&self` does.
//! So once a number has been borrowed, closing puts a placeholder in its place, and only the last drop
//! releases it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::*};

use once_cell::sync::OnceCell;
use socket2::{Domain, SockRef, Socket, Type};

use super::error::closed;
use super::fd_mutex::{FdMutex, LockResult, Release};
use super::kind::Kind;
use super::syscall;
use crate::sched::netpoll::{Direction, Source};
use crate::sched::{self, WaitReason, WaitSlot};
use crate::sys::{MonotonicTime, limit};

/// What every call uses comes last, and what `Shared` adds follows it, within two cache lines.
#[repr(C)]
pub(super) struct Descriptor {
    destroyed: WaitSlot,
    /// What closing the number returned, for `close` to report.
    close_errno: AtomicI32,
    mutex: FdMutex,
    pub(super) source: Arc<Source>,
    raw_fd: RawFd,
    pub(super) kind: Kind,
    /// Whether `raw_fd` is still this value's to release.
    is_owned: AtomicBool,
    was_borrowed: AtomicBool,
    /// Other code has had access to the descriptor, and may have set any option.
    pub(super) may_have_external_options: AtomicBool,
}

/// Keeps the descriptor open, and may hold one direction's lock.
pub(super) struct FdGuard<'a> {
    descriptor: &'a Descriptor,
    direction: Option<Direction>,
}

impl Descriptor {
    pub(super) fn new(fd: OwnedFd, kind: Kind) -> Descriptor {
        limit::raise_limit_if_near(fd.as_raw_fd());
        Descriptor {
            raw_fd: fd.into_raw_fd(),
            kind,
            mutex: FdMutex::default(),
            source: Arc::default(),
            is_owned: AtomicBool::new(true),
            was_borrowed: AtomicBool::new(false),
            may_have_external_options: AtomicBool::new(false),
            close_errno: AtomicI32::new(0),
            destroyed: WaitSlot::default(),
        }
    }

    #[inline]
    pub(super) fn check_open(&self) -> io::Result<()> {
        if self.mutex.is_closed() { Err(closed()) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn incref(&self) -> io::Result<FdGuard<'_>> {
        if self.mutex.incref() {
            Ok(FdGuard { descriptor: self, direction: None })
        } else {
            Err(closed())
        }
    }

    /// Returns `None` if `deadline` passes in the queue.
    #[inline]
    pub(super) fn lock(
        &self,
        direction: Direction,
        reason: WaitReason,
        deadline: impl FnOnce() -> MonotonicTime,
    ) -> io::Result<Option<FdGuard<'_>>> {
        let (release, result) = match self.mutex.lock(direction, reason, deadline) {
            LockResult::Held => {
                return Ok(Some(FdGuard { descriptor: self, direction: Some(direction) }));
            }
            LockResult::Closed(release) => (release, Err(closed())),
            LockResult::TimedOut(release) => (release, Ok(None)),
        };
        self.destroy_if_last(release);
        result
    }

    /// Evicts every user, and waits until the last of them has destroyed the descriptor.
    pub(super) fn close(&self) -> io::Result<()> {
        if !self.mutex.incref_and_close() {
            return Err(closed());
        }
        self.source.interrupt(Direction::Read);
        self.source.interrupt(Direction::Write);
        self.destroy_if_last(self.mutex.decref());
        self.destroyed.wait(WaitReason::Close, MonotonicTime::MAX);
        match self.close_errno.load(Relaxed) {
            0 => Ok(()),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    #[inline]
    fn destroy_if_last(&self, release: Release) {
        if release == Release::Last {
            self.destroy_for_close();
        }
    }

    #[cold]
    fn destroy_for_close(&self) {
        // SAFETY: the last reference of a closed descriptor has just been dropped, which happens
        // once. `borrow_fd` marks the number under a reference, so a borrowed one is kept.
        let result = unsafe { self.destroy(self.was_borrowed.load(Relaxed)) };
        self.close_errno.store(result.err().and_then(|e| e.raw_os_error()).unwrap_or(0), Relaxed);
        self.destroyed.notify();
    }

    /// Closes what the number refers to. With `keep_number`, the number stays taken.
    ///
    /// # Safety
    ///
    /// The number is still owned, no [`FdGuard`] exists, and none can be made any more. Unless
    /// `keep_number` is set, no borrow from [`borrow_fd`](Self::borrow_fd) is alive.
    unsafe fn destroy(&self, keep_number: bool) -> io::Result<()> {
        // SAFETY: the number is owned, and `fd` is not used once it has been released.
        let fd = unsafe { BorrowedFd::borrow_raw(self.raw_fd) };
        self.source.deregister(fd);
        let release = || {
            if keep_number {
                return match get_placeholder() {
                    // SAFETY: the number is owned.
                    Ok(placeholder) => unsafe { syscall::replace(self.raw_fd, placeholder) },
                    // With no descriptor to spare, end the connection at least.
                    Err(_) => SockRef::from(&fd).shutdown(std::net::Shutdown::Both).or(Ok(())),
                };
            }
            self.is_owned.store(false, Relaxed);
            // SAFETY: the number was owned, and nothing can use it from here on.
            syscall::close(unsafe { OwnedFd::from_raw_fd(self.raw_fd) })
        };
        if self.close_may_wait(fd) { sched::blocking(release) } else { release() }
    }

    /// With `SO_LINGER`, the kernel waits in `close` even for a non-blocking socket.
    fn close_may_wait(&self, fd: BorrowedFd<'_>) -> bool {
        let lingers =
            || SockRef::from(&fd).linger().is_ok_and(|time| time.is_some_and(|t| !t.is_zero()));
        self.kind == Kind::File || self.may_have_external_options.load(Relaxed) && lingers()
    }

    /// The number, for code outside the crate. After a close it is a placeholder's.
    pub(super) fn borrow_fd(&self) -> BorrowedFd<'_> {
        // The guard orders these stores before the destroyer's loads.
        if let Ok(_guard) = self.incref() {
            self.was_borrowed.store(true, Relaxed);
            self.may_have_external_options.store(true, Relaxed);
            // Now, while there may still be a descriptor to spare for it.
            let _ = get_placeholder();
        }
        if !self.was_borrowed.load(Relaxed) {
            return get_placeholder()
                .expect("as_fd() called after close(): cannot create the placeholder socket");
        }
        // SAFETY: a borrowed number is released only by a drop, which this borrow holds off.
        unsafe { BorrowedFd::borrow_raw(self.raw_fd) }
    }

    #[inline]
    pub(super) fn was_borrowed(&self) -> bool {
        self.was_borrowed.load(Relaxed)
    }

    /// Takes the descriptor out of an open value that nobody else can reach.
    pub(super) fn take(&mut self) -> Option<OwnedFd> {
        self.check_open().ok()?;
        std::mem::take(self.is_owned.get_mut()).then(|| {
            // SAFETY: the number was owned, and `&mut self` excludes every other user.
            let fd = unsafe { OwnedFd::from_raw_fd(self.raw_fd) };
            self.source.deregister(fd.as_fd());
            fd
        })
    }

    /// The number, for messages.
    pub(super) fn get_raw_fd(&self) -> Option<RawFd> {
        self.check_open().ok().map(|()| self.raw_fd)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if *self.is_owned.get_mut() {
            // SAFETY: the number is owned, and `&mut self` excludes guards and borrows.
            let _ = unsafe { self.destroy(false) };
        }
    }
}

/// A socket that is never connected, so that reading and writing it fail.
fn get_placeholder() -> io::Result<BorrowedFd<'static>> {
    static PLACEHOLDER: OnceCell<Socket> = OnceCell::new();
    PLACEHOLDER
        .get_or_try_init(|| {
            limit::create_descriptor(|| Socket::new(Domain::UNIX, Type::STREAM, None))
        })
        .map(AsFd::as_fd)
}

impl AsFd for FdGuard<'_> {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor is destroyed only when no guard is left.
        unsafe { BorrowedFd::borrow_raw(self.descriptor.raw_fd) }
    }
}

impl Drop for FdGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        let mutex = &self.descriptor.mutex;
        self.descriptor.destroy_if_last(
            self.direction.map_or_else(|| mutex.decref(), |direction| mutex.unlock(direction)),
        );
    }
}
