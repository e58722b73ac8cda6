//! Reads the message of a panic.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `body`, which must panic, and returns the message.
#[track_caller]
pub fn catch_panic_message<T>(body: impl FnOnce() -> T) -> String {
    panic_message(catch_unwind(AssertUnwindSafe(body)).err().expect("a panic"))
}

/// The message in the payload of a panic.
#[track_caller]
pub fn panic_message(payload: Box<dyn Any + Send>) -> String {
    match payload.downcast::<String>() {
        Ok(text) => *text,
        Err(other) => other.downcast_ref::<&str>().expect("a message").to_string(),
    }
}
