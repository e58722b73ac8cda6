//! [`std::sync`] for tasks, and Go's ways of waiting beside it.
//!
//! Waiting here parks only the caller, and everything works between tasks, OS threads, or a mix
//! of the two. What never waits, such as [`Arc`] and [`atomic`], is std's own.
//!
//! A guard from this module may be held across any wait. So may one from std, but each task that waits
//! for a std lock occupies an OS thread. In
//! [`TaskMode::SharedThreadLocals`](crate::TaskMode::SharedThreadLocals) that thread may be the
//! holder's own, which is a deadlock.

mod barrier;
mod chan;
mod channel;
mod condvar;
mod lazy_lock;
pub mod mpsc;
mod mutex;
mod once;
mod once_lock;
mod raw;
mod rwlock;
#[doc(hidden)]
pub mod select;
mod spin;
mod wait_group;
mod wait_list;

pub use std::sync::{Arc, LockResult, PoisonError, TryLockError, TryLockResult, Weak, atomic};

pub use barrier::{Barrier, BarrierWaitResult};
pub use chan::{
    CanRecv, CanSend, Chan, ChanIter, RecvChan, RecvOnly, SendChan, SendOnly, SendTimeoutError,
    TwoWay,
};
pub(crate) use channel::{ChannelRef, DoneChannel, Flavor, TimerChannel};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use lazy_lock::LazyLock;
pub use mutex::{Mutex, MutexGuard};
#[expect(deprecated, reason = "std has it")]
pub use once::ONCE_INIT;
pub use once::{Once, OnceState};
pub use once_lock::OnceLock;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use wait_group::WaitGroup;
