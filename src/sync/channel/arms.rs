//! One channel operation of a select.

use std::cell::{Cell, Ref, RefCell};
use std::mem::{self, ManuallyDrop};
use std::sync::mpsc::{RecvTimeoutError, SendError, TrySendError};

use super::flavor::ChannelRef;
use super::queue::{QueueChannel, Side};
use crate::sched::{Node, Waiter};
use crate::sys::{self, MonotonicTime};

/// An operation that stores its result for the select's caller when it is selected.
pub(crate) trait Arm {
    /// Whether [`try_select`](Self::try_select) can succeed. It takes no lock.
    fn may_be_ready(&self) -> bool;

    /// Completes the operation if that needs no wait. The arm is not registered.
    fn try_select(&self) -> bool;

    /// Enqueues the arm on its channel, and returns its first [deadline](Self::get_deadline).
    /// Returns `None` instead if the channel may have become ready.
    ///
    /// # Safety
    ///
    /// The arm is not registered. If it registers, neither it nor `waiter` moves until `waiter` is
    /// completed through it, or else can no longer be claimed and the arm is unregistered.
    unsafe fn register(&self, waiter: &Waiter, token: usize) -> Option<MonotonicTime>;

    fn unregister(&self);

    /// When the select must call [`expire`](Self::expire). A change to an earlier time wakes it.
    fn get_deadline(&self) -> MonotonicTime {
        MonotonicTime::MAX
    }

    /// Handles the passing of the deadline, which usually completes the select's waiter.
    fn expire(&self) {}

    /// Stores the result if a value was transferred, and returns whether one was.
    ///
    /// # Safety
    ///
    /// The waiter has been completed through this arm.
    unsafe fn accept(&self) -> bool;
}

/// An arm's node for its channel's wait queue.
struct ArmRegistration<T>(RefCell<Option<Node<Option<T>>>>);

impl<T> ArmRegistration<T> {
    #[inline]
    fn new() -> Self {
        ArmRegistration(RefCell::new(None))
    }

    #[inline]
    fn init_node(&self, waiter: &Waiter, token: usize, payload: Option<T>) {
        self.0.replace(Some(Node::new(waiter, token, payload)));
    }

    #[inline]
    fn get_node(&self) -> Option<Ref<'_, Node<Option<T>>>> {
        Ref::filter_map(self.0.borrow(), Option::as_ref).ok()
    }

    /// Discards the node, which must be in no queue.
    #[inline]
    fn take_payload(&self) -> Option<T> {
        self.0.take()?.into_payload()
    }
}

/// A `recv` arm.
pub struct RecvArm<'a, T> {
    channel: ChannelRef<'a, T>,
    registration: ArmRegistration<T>,
    selected: &'a Cell<Option<Option<T>>>,
}

impl<'a, T> RecvArm<'a, T> {
    #[inline]
    pub(crate) fn new(channel: ChannelRef<'a, T>, selected: &'a mut Option<Option<T>>) -> Self {
        RecvArm {
            channel,
            registration: ArmRegistration::new(),
            selected: Cell::from_mut(selected),
        }
    }
}

impl<T> Arm for RecvArm<'_, T> {
    #[inline]
    fn may_be_ready(&self) -> bool {
        match self.channel {
            ChannelRef::Nil => false,
            ChannelRef::Queue(channel) => channel.may_receive(),
            ChannelRef::Timer(channel) => channel.has_expired(),
            ChannelRef::Done(channel) => channel.is_closed(),
        }
    }

    fn try_select(&self) -> bool {
        match self.channel.try_pop() {
            Err(RecvTimeoutError::Timeout) => return false,
            received => self.selected.set(Some(received.ok())),
        }
        true
    }

    unsafe fn register(&self, waiter: &Waiter, token: usize) -> Option<MonotonicTime> {
        self.registration.init_node(waiter, token, None);
        let node = self.registration.get_node()?;
        // SAFETY: passed on to the caller.
        unsafe {
            match self.channel {
                ChannelRef::Nil => Some(MonotonicTime::MAX),
                ChannelRef::Queue(channel) => {
                    channel.register(Side::Receiver, &node).then_some(MonotonicTime::MAX)
                }
                ChannelRef::Timer(channel) => Some(channel.register(&node)),
                ChannelRef::Done(channel) => channel.register(&node).then_some(channel.deadline()),
            }
        }
    }

    fn unregister(&self) {
        let Some(node) = self.registration.get_node() else { return };
        // SAFETY: an arm registers only with the receivers of its own channel.
        unsafe {
            match self.channel {
                ChannelRef::Nil => {}
                ChannelRef::Queue(channel) => channel.unregister(Side::Receiver, &node),
                ChannelRef::Timer(channel) => channel.unregister(&node),
                ChannelRef::Done(channel) => channel.unregister(&node),
            }
        }
    }

    fn get_deadline(&self) -> MonotonicTime {
        match (&self.channel, self.registration.get_node()) {
            (ChannelRef::Timer(channel), Some(node)) => channel.get_deadline(&node),
            (ChannelRef::Done(channel), _) => channel.deadline(),
            _ => MonotonicTime::MAX,
        }
    }

    fn expire(&self) {
        match self.channel {
            ChannelRef::Nil | ChannelRef::Queue(_) => {}
            ChannelRef::Timer(channel) => channel.expire(),
            ChannelRef::Done(channel) => channel.close(),
        }
    }

    unsafe fn accept(&self) -> bool {
        self.registration.take_payload().map(|value| self.selected.set(Some(Some(value)))).is_some()
    }
}

/// A `send` arm.
pub struct SendArm<'a, T> {
    /// `None` for a nil channel.
    channel: Option<&'a QueueChannel<T>>,
    /// The unsent value, unless it is the payload of `registration`.
    value: Cell<Option<T>>,
    /// The value is a bitwise copy of a variable, which owns it unless this arm is selected.
    is_copy: bool,
    registration: ArmRegistration<T>,
    selected: &'a Cell<Option<SendResult<T>>>,
}

impl<'a, T> SendArm<'a, T> {
    #[inline]
    pub(crate) fn new(
        channel: Option<&'a QueueChannel<T>>,
        selected: &'a mut Option<SendResult<T>>,
        value: Option<T>,
    ) -> Self {
        SendArm {
            channel,
            value: Cell::new(value),
            is_copy: false,
            registration: ArmRegistration::new(),
            selected: Cell::from_mut(selected),
        }
    }

    /// Sets the value to a bitwise copy of `*variable`.
    ///
    /// The parameter is a raw pointer so that no deref coercion can substitute another place.
    ///
    /// # Safety
    ///
    /// `variable` is valid for reads, and is not accessed until the arm is dropped. If the arm is
    /// selected, the caller forgets the variable before it consumes the [`SendResult`].
    #[inline]
    pub unsafe fn copy_value(&mut self, variable: *const T) {
        // SAFETY: passed on to the caller. `is_copy` keeps this arm from dropping the copy.
        self.value = Cell::new(Some(unsafe { variable.read() }));
        self.is_copy = true;
    }

    /// The arm must not be registered.
    #[inline]
    fn take_value(&self) -> Option<T> {
        self.value.take().or_else(|| self.registration.take_payload())
    }

    #[inline]
    fn set_result(&self, result: Result<(), SendError<T>>) {
        let guard = (self.is_copy && mem::needs_drop::<T>()).then(|| DoubleDropGuard);
        self.selected.set(Some(SendResult { guard, result }));
    }
}

impl<T> Drop for SendArm<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if mem::needs_drop::<T>() && self.is_copy {
            mem::forget(self.take_value());
        }
    }
}

impl<T> Arm for SendArm<'_, T> {
    #[inline]
    fn may_be_ready(&self) -> bool {
        self.channel.is_some_and(QueueChannel::may_send)
    }

    fn try_select(&self) -> bool {
        let Some(channel) = self.channel else { return false };
        let Some(value) = self.take_value() else { return false };
        match channel.push(value, MonotonicTime::ZERO) {
            Ok(()) => self.set_result(Ok(())),
            Err(TrySendError::Disconnected(value)) => self.set_result(Err(SendError(value))),
            Err(TrySendError::Full(value)) => {
                self.value.set(Some(value));
                return false;
            }
        }
        true
    }

    unsafe fn register(&self, waiter: &Waiter, token: usize) -> Option<MonotonicTime> {
        let Some(channel) = self.channel else { return Some(MonotonicTime::MAX) };
        self.registration.init_node(waiter, token, self.take_value());
        let node = self.registration.get_node()?;
        // SAFETY: passed on to the caller.
        unsafe { channel.register(Side::Sender, &node) }.then_some(MonotonicTime::MAX)
    }

    fn unregister(&self) {
        if let (Some(channel), Some(node)) = (self.channel, self.registration.get_node()) {
            // SAFETY: an arm registers only with the senders of its own channel.
            unsafe { channel.unregister(Side::Sender, &node) };
        }
    }

    unsafe fn accept(&self) -> bool {
        let unsent = self.registration.take_payload();
        let was_sent = unsent.is_none();
        self.value.set(unsent);
        if was_sent {
            self.set_result(Ok(()));
        }
        was_sent
    }
}

/// The result of a selected `send` arm.
pub struct SendResult<T> {
    /// Set if the arm's value was copied from a variable that has a destructor.
    guard: Option<DoubleDropGuard>,
    result: Result<(), SendError<T>>,
}

impl<T> SendResult<T> {
    /// Forgets the variable whose copy the arm has consumed.
    #[inline(always)]
    pub fn forget_variable(&self, variable: T) {
        mem::forget(variable);
    }

    /// Returns the value inside an error if the channel was closed.
    #[inline]
    pub fn into_result(self) -> Result<(), SendError<T>> {
        let _ = ManuallyDrop::new(self.guard);
        self.result
    }

    /// Panics if the channel was closed.
    #[inline]
    #[track_caller]
    pub fn assert_sent(self) {
        assert!(self.into_result().is_ok(), "send on a closed channel");
    }
}

/// Exists while both a variable and its sent copy own one value. Unwinding then would drop that value
/// twice, so dropping this aborts the process.
struct DoubleDropGuard;

impl Drop for DoubleDropGuard {
    #[cold]
    fn drop(&mut self) {
        sys::write_stderr(
            b"greenstd: a destructor panicked in a `select!` that had sent a variable\n",
        );
        std::process::abort();
    }
}
