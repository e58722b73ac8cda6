//! Reads the main thread's inheritable state, and applies it to other threads.

use rustix::process::{Pid, getpid};
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};

use super::signal_mask::read_main_thread_mask;
use crate::sys::signal_set::SignalSet;

/// A field is `None` if it cannot be read, or if new threads inherit the right value anyway.
#[derive(Clone, Copy, Default)]
pub(crate) struct MainThreadState {
    affinity: Option<CpuSet>,
    signal_mask: Option<SignalSet>,
    scheduling: Option<libc::sched_attr>,
}

impl MainThreadState {
    pub(crate) fn read() -> MainThreadState {
        let (main_id, caller_id) = (getpid(), gettid());
        if main_id == caller_id {
            return MainThreadState::default();
        }
        // Sandboxes often forbid the calls that set these, so equal values are not set again.
        let affinity = sched_getaffinity(Some(main_id)).ok();
        let get_key =
            |attr: libc::sched_attr| (attr.sched_policy, attr.sched_nice, attr.sched_priority);
        let caller_key = read_scheduling(caller_id).map(get_key);
        MainThreadState {
            affinity: affinity.filter(|&cpus| sched_getaffinity(None) != Ok(cpus)),
            signal_mask: read_main_thread_mask(),
            scheduling: read_scheduling(main_id).filter(|&attr| Some(get_key(attr)) != caller_key),
        }
    }

    /// Calls `create_threads` with the main thread's affinity, and with its blocked signals added to
    /// the caller's. Each new thread must then call [`apply_to_new_thread`](Self::apply_to_new_thread).
    ///
    /// No signal is unblocked here, since the caller may rely on its mask. Its priority stays too,
    /// since restoring that can need a privilege.
    pub(crate) fn run_thread_creation<T>(&self, create_threads: impl FnOnce() -> T) -> T {
        let _saved = CallerState {
            affinity: self.affinity.and_then(|_| sched_getaffinity(None).ok()),
            signal_mask: SignalSet::get_thread_mask(),
        };
        if let Some(cpus) = &self.affinity {
            let _ = sched_setaffinity(None, cpus);
        }
        if let Some(mask) = &self.signal_mask {
            mask.change_thread_mask(libc::SIG_BLOCK);
        }
        create_threads()
    }

    /// Without `CAP_SYS_NICE` or `RLIMIT_NICE`, the kernel refuses to raise the thread's priority.
    pub(crate) fn apply_to_new_thread(&self) {
        if let Some(mask) = &self.signal_mask {
            mask.set_thread_mask();
        }
        if let Some(attributes) = &self.scheduling {
            // SAFETY: `attributes` is valid for reads, and holds its own size.
            unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const *attributes, 0) };
        }
    }
}

/// Restored on drop.
struct CallerState {
    affinity: Option<CpuSet>,
    signal_mask: SignalSet,
}

impl Drop for CallerState {
    fn drop(&mut self) {
        if let Some(cpus) = &self.affinity {
            let _ = sched_setaffinity(None, cpus);
        }
        self.signal_mask.set_thread_mask();
    }
}

/// Returns the attributes that a thread created by `thread_id` inherits, if it inherits any.
fn read_scheduling(thread_id: Pid) -> Option<libc::sched_attr> {
    // SAFETY: all zeros is a valid `sched_attr`.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    let (thread_id, size) = (thread_id.as_raw_nonzero().get(), size_of_val(&attributes));
    // SAFETY: `attributes` is valid for writes of `size` bytes.
    let status =
        unsafe { libc::syscall(libc::SYS_sched_getattr, thread_id, &raw mut attributes, size, 0) };
    // The kernel reports its default time slice here, and would take it back as a custom one.
    attributes.sched_runtime = 0;
    let is_inherited = attributes.sched_flags & libc::SCHED_FLAG_RESET_ON_FORK as u64 == 0;
    (status == 0 && is_inherited).then_some(attributes)
}
