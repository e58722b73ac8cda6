//! Where waiters register: alone in a [`WaitSlot`], or with others in a [`WaitQueue`].

mod queue;
mod slot;

pub(crate) use queue::{Claim, Claims, Node, WaitQueue, Waiter};
pub(crate) use slot::{Registration, WaitSlot};
