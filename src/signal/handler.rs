//! The signal handler, and its installation and removal.
//!
//! One atomic per signal decides between the handler and [`Handlers::release`]. Either the handler
//! marks the signal pending first, and `release` reports that, or it finds the signal released and
//! performs the previous action. So no signal is lost.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::{io, mem, process, ptr};

use libc::{SIG_DFL, SIG_IGN, sigaction, siginfo_t};

use super::numbers::{DefaultAction, MAX_SIGNAL, Signal, UNCATCHABLE_SIGNALS, get_default_action};
use crate::sys::{Notifier, SignalSet, add_context, cvt};

type InfoHandler = extern "C" fn(Signal, *mut siginfo_t, *mut c_void);

/// A function may have several addresses. This is the one that is installed and compared.
static HANDLER: InfoHandler = handle_signal;

const RELEASED: u8 = 0;
const CAUGHT: u8 = 1;
/// Caught, and received since the last dispatch.
const PENDING: u8 = 2;

/// What the handler reads about one signal. Each kind of previous handler has its own field, so a
/// concurrent installation cannot make the handler call one with the other's signature.
struct Slot {
    state: AtomicU8,
    /// An [`InfoHandler`], or 0 if `previous_handler` applies.
    previous_info_handler: AtomicUsize,
    /// `SIG_DFL`, `SIG_IGN` or a function with one parameter.
    previous_handler: AtomicUsize,
}

static SLOTS: [Slot; MAX_SIGNAL as usize + 1] = [const {
    Slot {
        state: AtomicU8::new(RELEASED),
        previous_info_handler: AtomicUsize::new(0),
        previous_handler: AtomicUsize::new(SIG_DFL),
    }
}; _];

/// The process that has the dispatcher thread, and the notifier that wakes it. The child of a `fork`
/// inherits the handler, but not the thread.
static OWNER: OnceLock<(u32, Arc<Notifier>)> = OnceLock::new();

pub(super) fn set_notifier(notifier: Arc<Notifier>) {
    OWNER.get_or_init(|| (process::id(), notifier));
}

pub(super) fn check_catchable(signal: Signal) -> io::Result<()> {
    let message = match UNCATCHABLE_SIGNALS.iter().find(|(number, _)| *number == signal) {
        Some((_, name)) => format!("{name} cannot be caught"),
        None if (1..=MAX_SIGNAL).contains(&signal) && get_action(signal).is_ok() => return Ok(()),
        None => format!("{signal} is not the number of a signal that can be caught"),
    };
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}

pub(super) fn is_pending(signal: Signal) -> bool {
    get_slot(signal).state.load(SeqCst) == PENDING
}

pub(super) fn take_pending(signal: Signal) -> bool {
    get_slot(signal).state.compare_exchange(PENDING, CAUGHT, SeqCst, SeqCst).is_ok()
}

/// The installations of the handler.
#[derive(Default)]
pub(super) struct Handlers {
    /// The action that each one replaced.
    previous_actions: HashMap<Signal, sigaction>,
}

impl Handlers {
    /// Makes `signal`, which has passed [`check_catchable`], become pending whenever it arrives.
    pub(super) fn catch(&mut self, signal: Signal) -> io::Result<()> {
        let (slot, current) = (get_slot(signal), get_action(signal)?);
        let has_handler = !matches!(current.sa_sigaction, SIG_DFL | SIG_IGN);
        // `release` has left the handler installed. If another is in front of it, a second
        // installation would make the two call each other without end.
        if is_own_action(&current) || (has_handler && self.previous_actions.contains_key(&signal)) {
            slot.state.store(CAUGHT, SeqCst);
            return Ok(());
        }
        if has_handler && current.sa_flags & libc::SA_SIGINFO != 0 {
            slot.previous_info_handler.store(current.sa_sigaction, SeqCst);
        } else {
            slot.previous_handler.store(current.sa_sigaction, SeqCst);
            slot.previous_info_handler.store(0, SeqCst);
        }
        // A task's stack may be nearly full, so the handler runs on the signal stack. That may be too
        // small for nested handlers, and for a previous handler that was not written for it.
        let stack_flag =
            if has_handler { current.sa_flags & libc::SA_ONSTACK } else { libc::SA_ONSTACK };
        let mut action = make_default_action();
        action.sa_sigaction = HANDLER as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | stack_flag;
        action.sa_mask = SignalSet::all_except(UNCATCHABLE_SIGNALS.map(|(number, _)| number)).0;
        slot.state.store(CAUGHT, SeqCst);
        if let Err(error) = set_action(signal, &action) {
            slot.state.store(RELEASED, SeqCst);
            return Err(add_context(error, format_args!("cannot catch signal {signal}")));
        }
        self.previous_actions.insert(signal, current);
        Ok(())
    }

    /// Gives `signal` its previous action again, and returns whether it was pending.
    ///
    /// The handler stays installed if another has been put in front of it, and in PID 1, for which
    /// the kernel discards a signal whose default action is to terminate.
    pub(super) fn release(&mut self, signal: Signal) -> bool {
        let was_pending = get_slot(signal).state.swap(RELEASED, SeqCst) == PENDING;
        if let Some(previous) = self.previous_actions.get(&signal)
            && get_action(signal).is_ok_and(|current| is_own_action(&current))
            && !(process::id() == 1
                && previous.sa_sigaction == SIG_DFL
                && get_default_action(signal) == DefaultAction::Terminate)
            && set_action(signal, previous).is_ok()
        {
            self.previous_actions.remove(&signal);
        }
        was_pending
    }
}

/// Everything that this calls is async-signal-safe.
extern "C" fn handle_signal(signal: Signal, info: *mut siginfo_t, context: *mut c_void) {
    let saved_errno = errno::errno();
    let slot = get_slot(signal);
    let is_caught = OWNER.get().is_some_and(|(process_id, notifier)| {
        let is_caught = *process_id == process::id()
            && slot.state.compare_exchange(CAUGHT, PENDING, SeqCst, SeqCst) != Err(RELEASED);
        if is_caught {
            notifier.notify();
        }
        is_caught
    });
    match (slot.previous_info_handler.load(SeqCst), slot.previous_handler.load(SeqCst)) {
        (0, SIG_DFL) if !is_caught => perform_default_action(signal),
        (0, SIG_DFL | SIG_IGN) => {}
        (0, address) => {
            // SAFETY: it was installed without `SA_SIGINFO`, so it has this signature.
            let previous = unsafe { mem::transmute::<usize, extern "C" fn(Signal)>(address) };
            previous(signal);
        }
        (address, _) => {
            // SAFETY: it was installed with `SA_SIGINFO`, so it has this signature.
            let previous = unsafe { mem::transmute::<usize, InfoHandler>(address) };
            previous(signal, info, context);
        }
    }
    errno::set_errno(saved_errno);
}

fn perform_default_action(signal: Signal) {
    // Otherwise another library handles the signal now, and has called this handler as its previous.
    if !get_action(signal).is_ok_and(|now| is_own_action(&now) || now.sa_sigaction == SIG_DFL) {
        return;
    }
    match get_default_action(signal) {
        DefaultAction::Ignore => {}
        // SAFETY: the call has no preconditions.
        DefaultAction::Stop => _ = unsafe { libc::raise(libc::SIGSTOP) },
        DefaultAction::Terminate => {
            let _ = set_action(signal, &make_default_action());
            SignalSet::from_iter([signal]).change_thread_mask(libc::SIG_UNBLOCK);
            // SAFETY: neither call has preconditions.
            unsafe {
                libc::raise(signal);
                // PID 1 survives that. This is the status that a shell reports for the signal.
                libc::_exit(128 + signal);
            }
        }
    }
}

fn get_slot(signal: Signal) -> &'static Slot {
    &SLOTS[signal as usize]
}

fn is_own_action(action: &sigaction) -> bool {
    action.sa_sigaction == HANDLER as usize
}

fn make_default_action() -> sigaction {
    // SAFETY: all zeros is `SIG_DFL`, with no flags and an empty mask.
    unsafe { mem::zeroed() }
}

fn get_action(signal: Signal) -> io::Result<sigaction> {
    let mut action = make_default_action();
    // SAFETY: without a new action, the call only writes the current one to `action`.
    cvt(unsafe { sigaction(signal, ptr::null(), &mut action) })?;
    Ok(action)
}

fn set_action(signal: Signal, action: &sigaction) -> io::Result<()> {
    // SAFETY: `action` is the default, has `handle_signal`, or was installed for `signal` before.
    cvt(unsafe { sigaction(signal, action, ptr::null_mut()) }).map(drop)
}
