//! Go's `Dial`: connecting to an address that is a string.

mod dialer;
mod happy_eyeballs;

pub use dialer::{Dialer, dial, dial_timeout};
