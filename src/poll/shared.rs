//! The state that all handles on one descriptor share.
//!
//! A socket's timeouts and blocking mode start out in this crate, with `O_NONBLOCK` on in the kernel.
//! Once other code can reach the descriptor, they are *exported*: the kernel has them, as it has a std
//! socket's, and each wait reads them back.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*, fence};
use std::sync::{Mutex, Once, OnceLock, RwLock};
use std::time::Duration;

use socket2::{SockAddr, SockRef};

use super::descriptor::Descriptor;
use super::kind::Kind;
use super::syscall;
use crate::sched::netpoll::Direction;
use crate::sys::MonotonicTime;

/// The deadline and the per-call timeout of one direction.
pub(super) struct Timeouts {
    /// A [`MonotonicTime`].
    deadline: AtomicU64,
    /// In nanoseconds, or zero for none.
    timeout: AtomicU64,
}

impl Default for Timeouts {
    fn default() -> Timeouts {
        Timeouts { deadline: AtomicU64::new(MonotonicTime::MAX.0), timeout: AtomicU64::new(0) }
    }
}

impl Timeouts {
    #[inline]
    pub(super) fn deadline(&self) -> MonotonicTime {
        MonotonicTime(self.deadline.load(Relaxed))
    }

    /// The deadline may be extended between its load and the clock's, so it is loaded again.
    #[inline]
    pub(super) fn has_deadline_passed(&self) -> bool {
        let deadline = self.deadline();
        deadline.has_passed() && self.deadline() <= deadline
    }

    /// Returns the previous deadline.
    #[inline]
    pub(super) fn replace_deadline(&self, deadline: MonotonicTime) -> MonotonicTime {
        MonotonicTime(self.deadline.swap(deadline.0, Relaxed))
    }

    #[inline]
    pub(super) fn timeout(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.timeout.load(Relaxed))).filter(|timeout| !timeout.is_zero())
    }

    #[inline]
    fn set_timeout(&self, timeout: Option<Duration>) {
        self.timeout.store((MonotonicTime::ZERO + timeout.unwrap_or_default()).0, Relaxed);
    }

    /// When a timeout that starts now expires.
    #[inline]
    pub(super) fn compute_expiry(&self) -> MonotonicTime {
        self.timeout().map_or(MonotonicTime::MAX, MonotonicTime::after)
    }
}

/// A socket's two addresses, saved for after its close.
pub(super) struct Addresses {
    pub(super) local: Option<SockAddr>,
    pub(super) peer: Option<SockAddr>,
}

#[repr(C)]
pub(super) struct Shared {
    pub(super) descriptor: Descriptor,
    /// Whether a call fails rather than waits.
    is_nonblocking: AtomicBool,
    /// The last read left the socket empty. Guarded by the read lock.
    pub(super) is_drained: AtomicBool,
    /// Data has been arriving faster than it is read. Guarded by the read lock.
    pub(super) is_bulk: AtomicBool,
    /// Completed once the settings are exported.
    export: Once,
    pub(super) timeouts: [Timeouts; 2],
    /// Calls wait whatever `O_NONBLOCK` says.
    pub(super) always_waits: bool,
    /// Read-locked by each system call that relies on `O_NONBLOCK`, and write-locked by the export.
    export_lock: RwLock<()>,
    pub(super) was_shut_for_reading: AtomicBool,
    /// The error number of a connection that failed in a write which then returned a count. The
    /// kernel reports it only once. The lock is held across each system call that could consume it.
    pub(super) deferred_error: Mutex<Option<i32>>,
    /// The peer of an IP connection that was created here. The kernel forgets it after a reset.
    pub(super) peer: Option<SocketAddr>,
    pub(super) addresses: OnceLock<Box<Addresses>>,
}

impl Shared {
    pub(super) fn new(fd: OwnedFd, kind: Kind) -> Shared {
        Shared {
            descriptor: Descriptor::new(fd, kind),
            is_nonblocking: AtomicBool::new(false),
            is_drained: AtomicBool::new(false),
            is_bulk: AtomicBool::new(false),
            export: Once::new(),
            timeouts: Default::default(),
            always_waits: false,
            export_lock: RwLock::new(()),
            was_shut_for_reading: AtomicBool::new(false),
            deferred_error: Mutex::new(None),
            peer: None,
            addresses: OnceLock::new(),
        }
    }

    /// For a socket that other code created, whose settings are in the kernel already.
    pub(super) fn for_adopted_socket(fd: OwnedFd, kind: Kind, always_waits: bool) -> Shared {
        #[cfg(target_vendor = "apple")]
        let _ = SockRef::from(&fd).set_nosigpipe(true);
        let shared = Shared { always_waits, ..Shared::new(fd, kind) };
        shared.export.call_once(|| ());
        shared.descriptor.may_have_external_options.store(true, Relaxed);
        shared.import_timeouts();
        if let Ok(guard) = shared.descriptor.incref() {
            syscall::with_accept_lock(guard.as_fd(), || shared.import_mode(guard.as_fd()));
        }
        shared
    }

    #[inline]
    pub(super) fn is_nonblocking(&self) -> bool {
        self.is_nonblocking.load(Relaxed)
    }

    /// Whether the kernel has the settings. `O_NONBLOCK` may then be off.
    #[inline]
    pub(super) fn is_exported(&self) -> bool {
        self.export.is_completed()
    }

    /// Makes `call` while `O_NONBLOCK` is sure to be on. Returns `None` if the socket is exported.
    pub(super) fn call_unless_exported<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        let _lock = self.export_lock.read();
        (!self.is_exported()).then(call)
    }

    #[inline]
    pub(super) fn set_timeout(
        &self,
        direction: Direction,
        timeout: Option<Duration>,
    ) -> io::Result<()> {
        self.timeouts[direction as usize].set_timeout(timeout);
        self.update_kernel(|fd| set_kernel_timeout(fd, direction, timeout))
    }

    pub(super) fn set_nonblocking(&self, is_nonblocking: bool) -> io::Result<()> {
        self.is_nonblocking.store(is_nonblocking, Relaxed);
        self.update_kernel(|fd| SockRef::from(&fd).set_nonblocking(is_nonblocking))
    }

    /// Follows the store of a setting, and calls `update` if the kernel must have it too.
    ///
    /// `Fd::as_fd` stores `was_borrowed` and then loads the settings. Both directions have a `SeqCst` fence
    /// between their store and their load, so at least one observes the other.
    #[inline]
    fn update_kernel(
        &self,
        update: impl FnOnce(BorrowedFd<'_>) -> io::Result<()>,
    ) -> io::Result<()> {
        fence(SeqCst);
        if !self.is_exported() && !self.descriptor.was_borrowed() {
            return Ok(());
        }
        self.export_settings();
        update(self.descriptor.incref()?.as_fd())
    }

    /// Does nothing after the first call, or for a descriptor that is closed or is not a socket.
    #[inline]
    pub(super) fn export_settings(&self) {
        if self.is_exported() || !self.descriptor.kind.is_socket() {
            return;
        }
        // Dropping the guard may close the descriptor and park, so it outlives the locks.
        let Ok(guard) = self.descriptor.incref() else { return };
        let _lock = self.export_lock.write();
        self.export.call_once(|| {
            fence(SeqCst);
            // These calls cannot fail on an open socket.
            let _ = SockRef::from(&guard).set_nonblocking(self.is_nonblocking());
            for direction in [Direction::Read, Direction::Write] {
                let timeout = self.timeouts[direction as usize].timeout();
                let _ = set_kernel_timeout(guard.as_fd(), direction, timeout);
            }
        });
    }

    pub(super) fn import_timeouts(&self) {
        if let Ok(guard) = self.descriptor.incref() {
            self.import_timeout(guard.as_fd(), Direction::Read);
            self.import_timeout(guard.as_fd(), Direction::Write);
        }
    }

    pub(super) fn import_timeout(&self, fd: BorrowedFd<'_>, direction: Direction) {
        let timeout = match direction {
            Direction::Read => SockRef::from(&fd).read_timeout(),
            Direction::Write => SockRef::from(&fd).write_timeout(),
        };
        self.timeouts[direction as usize].set_timeout(timeout.unwrap_or(None));
    }

    pub(super) fn import_mode(&self, fd: BorrowedFd<'_>) {
        let is_nonblocking = !self.always_waits && syscall::is_nonblocking(fd).unwrap_or(false);
        self.is_nonblocking.store(is_nonblocking, Relaxed);
    }
}

fn set_kernel_timeout(
    fd: BorrowedFd<'_>,
    direction: Direction,
    timeout: Option<Duration>,
) -> io::Result<()> {
    // The kernel reads less than a microsecond as no timeout at all.
    let timeout = timeout.map(|timeout| timeout.max(Duration::from_micros(1)));
    match direction {
        Direction::Read => SockRef::from(&fd).set_read_timeout(timeout),
        Direction::Write => SockRef::from(&fd).set_write_timeout(timeout),
    }
}
