//! Stands in for the rest of this module where tasks cannot have TCBs. [`enable`] fails, so no
//! value of these types exists.

use std::io;

pub(crate) enum Tcb {}
pub(crate) enum OsThread {}
pub(crate) enum TrimmedTcbs {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TcbKind {
    Fresh,
    Task,
}

pub(crate) fn enable() -> io::Result<Result<(), String>> {
    let reason =
        if cfg!(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static")) {
            "glibc is linked statically"
        } else {
            "green threads need x86-64 or aarch64 Linux with glibc"
        };
    Ok(Err(reason.to_owned()))
}

impl Tcb {
    #[cfg(feature = "tracing")]
    pub(crate) fn new() -> io::Result<Tcb> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) unsafe fn save(&mut self) {}

    pub(crate) fn address(&self) -> usize {
        match *self {}
    }
}

impl OsThread {
    pub(crate) fn new() -> Box<OsThread> {
        unreachable!("the start-up check fails on this platform")
    }

    pub(crate) fn acquire(&self, _: TcbKind) -> io::Result<Tcb> {
        match *self {}
    }

    pub(crate) fn has_cached_tcbs(&self) -> bool {
        match *self {}
    }

    pub(crate) unsafe fn activate(&self, _: &mut Tcb) {}
    pub(crate) unsafe fn restore(&self) {}
    pub(crate) fn release(&self, _: TcbKind, _: Tcb) {}
    pub(crate) unsafe fn release_spent(&self, _: Tcb) {}
    pub(crate) fn flush(&self) {}
    pub(crate) fn destroy_trimmed(&self, _: TrimmedTcbs) {}
}

pub(crate) fn acquire_lent() -> Option<Tcb> {
    None
}

pub(crate) fn release_lent(_: Tcb) {}

#[cfg(feature = "tracing")]
pub(crate) fn is_task_tcb_current() -> bool {
    false
}

pub(crate) fn call_with<T>(tcb: &mut Tcb, _: impl FnOnce() -> T) -> T {
    match *tcb {}
}

#[inline]
pub(crate) unsafe fn call_with_os_thread_tcb<T>(f: impl FnOnce() -> T) -> T {
    f()
}

pub(crate) fn allocator_keeps_thread_state() -> bool {
    false
}

pub(crate) fn needs_trim() -> bool {
    false
}

pub(crate) fn trim() -> Option<TrimmedTcbs> {
    None
}

pub(crate) fn live_count() -> usize {
    0
}

pub(crate) fn reserve(_: usize) -> io::Result<()> {
    Ok(())
}

pub(crate) fn release_memory(_: usize) {}
pub(crate) unsafe fn run_destructors() {}
pub(crate) fn unbind_current() {}
