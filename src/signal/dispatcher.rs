//! The thread that delivers pending signals to their listeners.
//!
//! It is a thread and not a task, so that a signal is delivered while every worker is stalled. No
//! task delivers one, since a send may yield and the registry's lock is std's.
//!
//! While it waits, it unblocks the caught signals and no others. So a caught signal arrives even if
//! every other thread blocks it, and any other signal is left to the program's `sigwait`.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;
use std::{io, mem};

use once_cell::sync::OnceCell;
use rustix::event::{PollFd, PollFlags};

use super::handler;
use super::numbers::{Signal, UNCATCHABLE_SIGNALS};
use super::registry::{Listener, Registry};
use crate::sched;
use crate::sync::Chan;
use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, Notifier, SignalSet};

const POLL_RETRY_DELAY: Duration = Duration::from_millis(10);

static DISPATCHER: OnceCell<Arc<Dispatcher>> = OnceCell::new();

struct Dispatcher {
    notifier: Arc<Notifier>,
    thread_id: OnceLock<ThreadId>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    registry: Registry,
    /// Listeners for the thread to remove, each with a channel that it then closes.
    removal_requests: Vec<(Listener, Chan<()>)>,
}

pub(super) fn subscribe(listener: &Listener, signals: &[Signal]) -> io::Result<()> {
    sys::fork::check_not_forked()?;
    signals.iter().copied().try_for_each(handler::check_catchable)?;
    let dispatcher = DISPATCHER.get_or_try_init(Dispatcher::start)?;
    if dispatcher.lock().registry.add_listener(listener, signals)? {
        dispatcher.notifier.notify();
    }
    Ok(())
}

/// Returns once `listener` has been given the signals that arrived earlier, and has been removed.
pub(super) fn unsubscribe(listener: &Listener) {
    // In the child of a `fork`, no signal is caught.
    let Some(dispatcher) = DISPATCHER.get().filter(|_| !sys::fork::is_forked()) else { return };
    let mut state = dispatcher.lock();
    if state.registry.try_remove_listener(listener) {
        return;
    }
    dispatcher.notifier.notify();
    // Cancelling a context can call a future's waker or drop a closure, which may call this.
    if dispatcher.thread_id.get() == Some(&thread::current().id()) {
        return state.registry.remove_listener(listener);
    }
    let done = Chan::new(0);
    state.removal_requests.push((listener.clone(), done.clone()));
    drop(state);
    done.recv();
}

impl Dispatcher {
    fn start() -> io::Result<Arc<Dispatcher>> {
        const CONTEXT: &str = "cannot create the descriptor that reports signals (see `ulimit -n`)";
        let notifier = Arc::new(Notifier::new().map_err(|error| sys::add_context(error, CONTEXT))?);
        let dispatcher =
            Arc::new(Dispatcher { notifier, thread_id: OnceLock::new(), state: Mutex::default() });
        let thread_dispatcher = Arc::clone(&dispatcher);
        sched::start_service_thread("signal", move || thread_dispatcher.run())?;
        handler::set_notifier(Arc::clone(&dispatcher.notifier));
        Ok(dispatcher)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock_ignoring_poison(&self.state)
    }

    fn run(&self) {
        self.thread_id.get_or_init(|| thread::current().id());
        let inherited_mask = SignalSet::get_thread_mask();
        loop {
            // Before any signal is released, so that one that all other threads block stays blocked.
            block_signals_except(&[]);
            self.notifier.drain();
            let mut state = self.lock();
            let requests = mem::take(&mut state.removal_requests);
            requests.iter().for_each(|(listener, _)| state.registry.remove_listener(listener));
            let cancels = state.registry.deliver_pending_signals();
            let caught_signals = state.registry.list_caught_signals();
            drop(state);

            if !cancels.is_empty() {
                // A cancellation may start threads for `after_func`, which inherit this mask.
                inherited_mask.set_thread_mask();
            }
            for cancel in cancels {
                // The panic hook has reported it, and later signals must still be delivered.
                let _ = catch_unwind(AssertUnwindSafe(|| cancel.cancel()));
            }
            requests.into_iter().for_each(|(_, done)| done.close());

            block_signals_except(&caught_signals);
            if sys::poll(&mut [PollFd::new(&self.notifier, PollFlags::IN)], None).is_err() {
                thread::sleep(POLL_RETRY_DELAY);
            }
        }
    }
}

/// Faults stay unblocked, or their handlers could not report them.
fn block_signals_except(signals: &[Signal]) {
    let faults = UNCATCHABLE_SIGNALS.map(|(signal, _)| signal);
    SignalSet::all_except(signals.iter().copied().chain(faults)).set_thread_mask();
}
