//! An OS thread that runs TCBs other than its own.

use std::cell::RefCell;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::arch::ThreadPointer;
use super::block::{Tcb, TcbKind, run_destructors};
use super::glibc::MallocState;
use super::pool::{self, TrimmedTcbs};
use super::slab::{LAYOUT, get_layout};

/// The number of idle TCBs of each kind that a thread keeps, and moves to or from the pool at once.
const MAX_CACHED: usize = 32;
const TRANSFER_BATCH: usize = MAX_CACHED / 2;

/// The calling thread's own TCB and malloc state, and its cache of idle TCBs.
///
/// A TCB is *bound* to the thread that runs it: it uses that thread's malloc state, and points to
/// this value. It must be bound again before any activation on another thread.
pub(crate) struct OsThread {
    own_tcb: ThreadPointer,
    /// Never reused, unlike the address of a thread's TCB.
    serial: u64,
    malloc_state: MallocState,
    /// By [`TcbKind`], most recently used last.
    caches: RefCell<[Vec<Tcb>; 3]>,
    _not_send: std::marker::PhantomData<*const ()>,
}

impl OsThread {
    /// The start-up check has passed. The value is boxed because bound TCBs point to it.
    pub(crate) fn new() -> Box<OsThread> {
        static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);
        assert!(get_layout().get_owner().is_null(), "the current TCB is a task's");
        Box::new(OsThread {
            own_tcb: ThreadPointer::current(),
            serial: LAST_SERIAL.fetch_add(1, Relaxed) + 1,
            malloc_state: get_layout().capture_malloc_state(),
            caches: RefCell::default(),
            _not_send: std::marker::PhantomData,
        })
    }

    /// Calls `f` with the thread that runs the current TCB, if that is a task's or a lent one.
    ///
    /// `f` must not suspend the task, which may resume on another thread.
    #[inline]
    fn with_current<R>(f: impl FnOnce(&OsThread) -> R) -> Option<R> {
        // SAFETY: a TCB is current only within `activate` and `restore`, or `call`, on the
        // `OsThread` that it is bound to, which is alive throughout.
        unsafe { LAYOUT.get()?.get_owner().cast::<OsThread>().as_ref() }.map(f)
    }

    #[inline]
    fn bind(&self, tcb: &mut Tcb) {
        if tcb.bound_serial != self.serial {
            // SAFETY: the handle owns the TCB, and each activation comes through here.
            unsafe { self.bind_pointer(tcb.pointer, tcb.bound_serial == 0) };
            tcb.bound_serial = self.serial;
        }
    }

    #[inline(never)]
    unsafe fn bind_pointer(&self, tcb: ThreadPointer, is_first_use: bool) {
        // SAFETY: passed on to the caller.
        unsafe {
            get_layout().bind(tcb, &self.malloc_state, std::ptr::from_ref(self).cast());
            if is_first_use {
                get_layout().initialize_locale(tcb);
            }
        }
    }

    /// Makes `tcb` current. That takes no register write if it is current already.
    ///
    /// # Safety
    ///
    /// Until [`restore`](Self::restore), no function that is now on the stack uses TLS, `self` is
    /// not dropped, and whichever TCB is current does not go to another thread.
    #[inline(always)]
    pub(crate) unsafe fn activate(&self, tcb: &mut Tcb) {
        self.bind(tcb);
        if ThreadPointer::current() != tcb.pointer {
            // SAFETY: the handle owns the TCB, and the caller vouches for the rest.
            unsafe { tcb.pointer.write() };
        }
    }

    /// Makes the thread's own TCB current.
    ///
    /// # Safety
    ///
    /// The caller is the function that called [`activate`](Self::activate), or one that follows its
    /// rule about TLS.
    #[inline(always)]
    pub(crate) unsafe fn restore(&self) {
        if ThreadPointer::current() != self.own_tcb {
            // SAFETY: `OsThread` is not `Send`, so this is the calling thread's own TCB.
            unsafe { self.own_tcb.write() };
        }
    }

    /// Takes the most recently used idle TCB of `kind`, or else a fresh one.
    #[inline]
    pub(crate) fn acquire(&self, kind: TcbKind) -> io::Result<Tcb> {
        let cached = self.caches.borrow_mut()[kind as usize].pop();
        cached.map_or_else(|| self.acquire_from_pool(kind), Ok)
    }

    #[cold]
    fn acquire_from_pool(&self, kind: TcbKind) -> io::Result<Tcb> {
        let pooled = {
            let cache = &mut self.caches.borrow_mut()[kind as usize];
            pool::take(kind, TRANSFER_BATCH, cache);
            cache.pop()
        };
        match pooled {
            Some(tcb) => Ok(tcb),
            None if kind == TcbKind::Fresh => Tcb::new(),
            None => self.acquire(TcbKind::Fresh),
        }
    }

    /// Caches an idle TCB. It may still be current: only older ones go to the pool.
    #[inline]
    pub(crate) fn release(&self, kind: TcbKind, tcb: Tcb) {
        let cache = &mut self.caches.borrow_mut()[kind as usize];
        cache.push(tcb);
        if cache.len() > MAX_CACHED {
            pool::give(kind, cache.drain(..TRANSFER_BATCH));
        }
    }

    /// Resets a TCB, and caches it as a fresh one.
    ///
    /// # Safety
    ///
    /// It is not current, and [`run_destructors`] has run under it.
    pub(crate) unsafe fn release_spent(&self, tcb: Tcb) {
        // SAFETY: passed on to the caller.
        if let Ok(tcb) = unsafe { tcb.reset() } {
            self.release(TcbKind::Fresh, tcb);
        }
    }

    pub(crate) fn has_cached_tcbs(&self) -> bool {
        self.caches.borrow().iter().any(|cache| !cache.is_empty())
    }

    /// Moves the cached TCBs to the pool. The thread's own TCB must be current.
    pub(crate) fn flush(&self) {
        assert_eq!(ThreadPointer::current(), self.own_tcb, "a cached TCB may be current");
        for (kind, tcbs) in TcbKind::ALL.into_iter().zip(self.caches.take()) {
            pool::give(kind, tcbs);
        }
    }

    /// Calls `f` under `tcb`, on this thread. If `f` unwinds, the process aborts.
    pub(super) fn call<T>(&self, tcb: &mut Tcb, f: impl FnOnce() -> T) -> T {
        self.bind(tcb);
        // SAFETY: the handle owns the TCB, and is borrowed throughout.
        unsafe { tcb.pointer.call(f) }
    }

    /// Runs the destructors of an idle TCB, which may block, and frees it.
    pub(super) fn destroy(&self, mut tcb: Tcb) {
        // SAFETY: no code is running under an idle TCB, so nothing borrows from it.
        unsafe {
            self.call(&mut tcb, || run_destructors());
            tcb.destroy();
        }
    }

    pub(crate) fn destroy_trimmed(&self, mut trimmed: TrimmedTcbs) {
        let tcbs: Vec<_> = trimmed.0.iter_mut().flat_map(std::mem::take).collect();
        let is_large = tcbs.len() >= 1024;
        tcbs.into_iter().for_each(|tcb| self.destroy(tcb));
        if is_large {
            // Each TCB had a table of modules on the heap, and `free` trims only the heap's top.
            // SAFETY: `malloc_trim` has no preconditions.
            unsafe { libc::malloc_trim(0) };
        }
    }
}

impl Drop for OsThread {
    fn drop(&mut self) {
        self.flush();
    }
}

/// Takes a TCB for [`call_with`]. Returns `None` unless the caller has a task's TCB, and if no memory
/// is left for another.
pub(crate) fn acquire_lent() -> Option<Tcb> {
    OsThread::with_current(|thread| thread.acquire(TcbKind::Lent).ok())?
}

pub(crate) fn release_lent(tcb: Tcb) {
    OsThread::with_current(|thread| thread.release(TcbKind::Lent, tcb));
}

#[cfg(feature = "tracing")]
pub(crate) fn is_task_tcb_current() -> bool {
    OsThread::with_current(|_| ()).is_some()
}

/// Calls `f` under `tcb`, from a task that has a TCB. `f` may suspend the task. If it unwinds, the
/// process aborts.
#[inline]
pub(crate) fn call_with<T>(tcb: &mut Tcb, f: impl FnOnce() -> T) -> T {
    let outer = ThreadPointer::current();
    OsThread::with_current(|thread| thread.bind(tcb)).expect("the caller runs under a task's TCB");
    let pointer = tcb.pointer;
    let body = || {
        let result = f();
        // The task may have moved. The scheduler has then bound `tcb`, but knows nothing of `outer`.
        OsThread::with_current(|thread| {
            if std::mem::replace(&mut tcb.bound_serial, thread.serial) != thread.serial {
                // SAFETY: `outer` belongs to this task, and is about to be current on this thread.
                unsafe { thread.bind_pointer(outer, false) };
            }
        });
        result
    };
    // SAFETY: the handle owns the TCB, and is borrowed throughout.
    unsafe { pointer.call(body) }
}

/// Calls `f` under the OS thread's own TCB. It uses no TLS, and is async-signal-safe.
///
/// # Safety
///
/// `f` neither suspends the task nor unwinds.
#[inline]
pub(crate) unsafe fn call_with_os_thread_tcb<T>(f: impl FnOnce() -> T) -> T {
    match OsThread::with_current(|thread| thread.own_tcb) {
        // SAFETY: it is this OS thread's own TCB, and the call stays on this thread.
        Some(own_tcb) => unsafe { own_tcb.call(f) },
        None => f(),
    }
}

/// For the child of a `fork`, where glibc has freed the OS thread's own TCB, and keeps the current
/// one as the only thread's.
pub(crate) fn unbind_current() {
    LAYOUT.get().inspect(|layout| layout.clear_owner());
}
