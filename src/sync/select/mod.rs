//! What [`select!`](crate::select) expands to. None of it is for direct use.
//!
//! A select tries its arms in random order. If none is ready, one waiter is registered with each
//! channel in turn, and the first claim on that waiter decides the select. If a channel becomes ready
//! during the registration, the waiter aborts and the select restarts. So a select never claims
//! another while it can be claimed itself.

mod macros;
mod random;

use std::rc::Rc;
use std::sync::Arc;

use super::channel::{Arm, ChannelRef, QueueChannel, RecvArm, SendArm, SendResult};
use crate::sched::{ParkResult, WaitReason, Waiter, check_time_slice, consume_budget};
use crate::sys::MonotonicTime;

/// What a `recv` arm takes.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot receive from `{Self}`",
    label = "not a channel that can be received from",
    note = "`recv` takes greenstd's `Chan`, `RecvChan`, `mpsc::Receiver`, `Timer` or `Ticker`"
)]
pub trait Source {
    /// What is received.
    type Item;
    /// The channel.
    fn source(&self) -> ChannelRef<'_, Self::Item>;
}

/// What a `send` arm takes.
#[diagnostic::on_unimplemented(
    message = "`select!` cannot send to `{Self}`",
    label = "not a channel that can be sent to",
    note = "`send` takes greenstd's `Chan`, `SendChan`, `mpsc::Sender` or `mpsc::SyncSender`"
)]
pub trait Sink {
    /// What is sent.
    type Item;
    /// The channel, unless it is nil.
    fn sink(&self) -> Option<&QueueChannel<Self::Item>>;
}

/// Implements `$role` for pointers to a channel, and for an `Option`, whose `None` gives `$nil`.
macro_rules! forward_impl {
    ($role:ident::$get:ident -> $output:ty, $nil:expr) => {
        forward_impl!($role::$get -> $output; &C, &mut C, Box<C>, Rc<C>, Arc<C>);

        #[diagnostic::do_not_recommend]
        impl<C: $role> $role for Option<C> {
            type Item = C::Item;

            #[inline]
            fn $get(&self) -> $output {
                self.as_ref().map_or($nil, C::$get)
            }
        }
    };
    ($role:ident::$get:ident -> $output:ty; $($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<C: $role> $role for $pointer {
            type Item = C::Item;

            #[inline]
            fn $get(&self) -> $output {
                (**self).$get()
            }
        }
    )*};
}

forward_impl!(Source::source -> ChannelRef<'_, C::Item>, ChannelRef::Nil);
forward_impl!(Sink::sink -> Option<&QueueChannel<C::Item>>, None);

/// An arm that stores what it receives in `selected`.
#[inline]
pub fn recv<'a, C: Source>(
    channel: &'a C,
    selected: &'a mut Option<Option<C::Item>>,
) -> RecvArm<'a, C::Item> {
    RecvArm::new(channel.source(), selected)
}

/// An arm that sends `value`, and stores the result in `selected`.
#[inline]
pub fn send<'a, C: Sink>(
    channel: &'a C,
    selected: &'a mut Option<SendResult<C::Item>>,
    value: C::Item,
) -> SendArm<'a, C::Item> {
    SendArm::new(channel.sink(), selected, Some(value))
}

/// As [`send`], for a value that `SendArm::copy_value` sets later.
#[inline]
pub fn send_variable<'a, C: Sink>(
    channel: &'a C,
    selected: &'a mut Option<SendResult<C::Item>>,
) -> SendArm<'a, C::Item> {
    SendArm::new(channel.sink(), selected, None)
}

/// Forgets `variable`. The pointer gives the type of a generic constant, such as `None`.
#[inline(always)]
pub fn forget<T>(variable: T, _: *const T) {
    std::mem::forget(variable);
}

/// An arm of either kind. It is made from a `&mut`, so no select holds one arm twice.
pub struct Case<'a>(&'a dyn Arm);

impl<T> RecvArm<'_, T> {
    /// Erases the arm's type.
    #[inline]
    pub fn as_case(&mut self) -> Case<'_> {
        Case(self)
    }
}

impl<T> SendArm<'_, T> {
    /// Erases the arm's type.
    #[inline]
    pub fn as_case(&mut self) -> Case<'_> {
        Case(self)
    }
}

/// Selects one arm, if any is ready.
#[inline]
pub fn poll(cases: &mut [Case<'_>]) {
    check_time_slice();
    try_select(cases);
}

/// Waits until one arm is selected.
#[inline]
pub fn wait(cases: &mut [Case<'_>]) {
    consume_budget();
    while !try_select(cases) && !park(cases) {}
}

/// Draws from the arms that may be ready until one is, which is a uniform choice among those that are.
#[inline]
fn try_select(cases: &mut [Case<'_>]) -> bool {
    let mut ready_count = 0;
    for index in 0..cases.len() {
        if cases[index].0.may_be_ready() {
            cases.swap(ready_count, index);
            ready_count += 1;
        }
    }
    while ready_count > 0 {
        let index = random::generate_index(ready_count);
        if cases[index].0.try_select() {
            return true;
        }
        ready_count -= 1;
        cases.swap(index, ready_count);
    }
    false
}

/// Waits on every arm once, and returns whether one was selected.
fn park(cases: &[Case<'_>]) -> bool {
    let waiter = Waiter::new();
    let (mut registered_count, mut deadline) = (0, MonotonicTime::MAX);
    for Case(arm) in cases {
        // SAFETY: below, the waiter is completed or aborts, and then each other registered arm is
        // unregistered. No code of the user's runs before that, and nothing unwinds.
        let Some(arm_deadline) = (unsafe { arm.register(&waiter, registered_count) }) else {
            waiter.try_abort();
            break;
        };
        deadline = deadline.min(arm_deadline);
        registered_count += 1;
    }
    let registered = &cases[..registered_count];
    let token = waiter
        .wait_with(WaitReason::Select, deadline, |result| update_deadline(registered, result));
    for (index, Case(arm)) in registered.iter().enumerate() {
        if token != Some(index) {
            arm.unregister();
        }
    }
    // The arm that was woken is tried first, so that a close has priority over later events.
    // SAFETY: the token is the index of the arm through which the waiter was completed.
    token.is_some_and(|index| unsafe { cases[index].0.accept() } || cases[index].0.try_select())
}

/// After a timeout, expires the arm with the earliest deadline. Returns the next deadline.
#[inline(never)]
fn update_deadline(cases: &[Case<'_>], result: ParkResult) -> MonotonicTime {
    let deadlines = cases.iter().map(|Case(arm)| (arm.get_deadline(), arm));
    let Some((deadline, arm)) = deadlines.min_by_key(|&(deadline, _)| deadline) else {
        return MonotonicTime::MAX;
    };
    // The deadline is stale if `expire` does not complete the waiter, as after a concurrent reset.
    // The next park then times out at once, and this function runs again.
    if result == ParkResult::TimedOut && deadline.has_passed() {
        arm.expire();
    }
    deadline
}
