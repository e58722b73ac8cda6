//! The state word of a descriptor.

#[path = "../../src/poll/fd_mutex.rs"]
pub(crate) mod fd_mutex;
#[path = "../../src/poll/semaphore.rs"]
mod semaphore;
