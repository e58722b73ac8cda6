//! The locks.

#![allow(dead_code, reason = "the models use a part of each file")]

#[path = "../../src/sync/condvar.rs"]
pub(crate) mod condvar;
#[path = "../../src/sync/mutex.rs"]
pub(crate) mod mutex;
#[path = "../../src/sync/once.rs"]
pub(crate) mod once;
#[path = "../../src/sync/raw.rs"]
mod raw;
#[path = "../../src/sync/rwlock.rs"]
pub(crate) mod rwlock;
#[path = "../../src/sync/wait_list.rs"]
mod wait_list;

/// One attempt stands for any number, since a failed one changes nothing.
mod spin {
    pub(super) struct Spinner;

    impl Spinner {
        pub(super) const fn new() -> Spinner {
            Spinner
        }

        pub(super) fn record_holder(&self) {}

        pub(super) fn iter_attempts(&self) -> impl Iterator<Item = ()> {
            std::iter::once(())
        }
    }
}
