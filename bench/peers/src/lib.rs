//! What two peers share.

mod echo_end;
mod tls;

pub use echo_end::{End, echo_ends};
pub use tls::Tls;
