//! The channel flavours under `mpsc`, `Chan`, `select!`, timers and contexts.
//!
//! | Flavour | Used by |
//! |---|---|
//! | [`QueueChannel`] | `Chan::new` and `mpsc` |
//! | [`TimerChannel`] | `time::after`, `Timer` and `Ticker` |
//! | [`DoneChannel`] | `Context::done` |

mod arms;
mod buffer;
mod done;
mod flavor;
mod queue;
mod timer;

pub(crate) use arms::Arm;
pub use arms::{RecvArm, SendArm, SendResult};
pub use done::DoneChannel;
pub use flavor::ChannelRef;
pub(crate) use flavor::Flavor;
pub use queue::QueueChannel;
pub use timer::TimerChannel;
