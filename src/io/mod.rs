//! [`std::io`], with a [`stdin`] that parks only its caller.
//!
//! Everything else is std's own, so [`stdout`], [`stderr`] and the ends of a [`pipe`] occupy an OS
//! thread while they wait. [`poll::Fd`](crate::poll::Fd) waits for such a descriptor without one.

mod reader;
mod stdin;

pub use std::io::*;

pub use stdin::{Stdin, StdinLock, stdin};

/// [`std::io::IsTerminal`], which is sealed, for the same types and for this module's [`Stdin`].
pub trait IsTerminal {
    /// Returns whether the descriptor is a terminal.
    fn is_terminal(&self) -> bool;
}

impl<T: std::io::IsTerminal> IsTerminal for T {
    fn is_terminal(&self) -> bool {
        std::io::IsTerminal::is_terminal(self)
    }
}
