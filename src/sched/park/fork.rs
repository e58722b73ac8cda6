//! The crate's one fork handler.

use std::sync::Once;

use super::{context, thread_parker};
use crate::{sys, tcb};

/// Must be called before the crate creates state that belongs to one process.
pub(in crate::sched) fn register_fork_handler() {
    /// The forking thread has no worker to return to, and must not drain its parent's notifier.
    extern "C" fn enter_child() {
        sys::fork::enter_child();
        context::clear_current();
        thread_parker::clear_current();
        tcb::unbind_current();
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler only stores to an atomic and to the calling thread's own state.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(enter_child)) });
}
