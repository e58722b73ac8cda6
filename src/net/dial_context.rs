//! The context and the deadline that limit a dial or a lookup.

use std::io;

use crate::context::Context;
use crate::poll::deadline_exceeded;
use crate::sys::MonotonicTime;

/// A context with an additional deadline. Unlike a child context, it needs no allocation or timer.
#[derive(Clone, Copy)]
pub(super) struct DialContext<'a> {
    pub(super) context: &'a Context,
    /// No later than the deadline of `context`.
    pub(super) deadline: MonotonicTime,
}

impl<'a> DialContext<'a> {
    pub(super) fn new(context: &'a Context, deadline: MonotonicTime) -> DialContext<'a> {
        DialContext { context, deadline: deadline.min(context.deadline().into()) }
    }

    /// Returns whether a cancellation or a deadline can end the call.
    pub(super) fn can_end(self) -> bool {
        self.deadline != MonotonicTime::MAX || !self.context.done().is_nil()
    }

    /// Fails if the context has ended or the deadline has passed.
    pub(super) fn check_active(self) -> io::Result<()> {
        match self.context.err() {
            Some(error) => Err(error.into()),
            None if self.deadline.has_passed() => Err(deadline_exceeded()),
            None => Ok(()),
        }
    }
}
