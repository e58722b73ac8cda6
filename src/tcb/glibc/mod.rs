//! glibc's thread descriptor (`struct pthread`) and static TLS.
//!
//! None of this is a public interface of glibc. So nothing is linked or hard-coded that can be
//! looked up or observed: [`symbols`] reads the tables that glibc exports for debuggers, [`probe`]
//! records what real threads look like, and [`discovery`] derives a [`Layout`] from both, or says
//! which assumption does not hold.
//!
//! ```text
//! x86-64:   | static TLS | descriptor |        aarch64:   | descriptor | static TLS |
//!                        ^ thread pointer                              ^ thread pointer
//! ```
//!
//! Every offset in this module is in bytes from the thread pointer.

mod discovery;
mod layout;
mod probe;
mod setxid;
mod symbols;
mod thread_list;

pub(super) use discovery::discover_layout;
pub(super) use layout::{Layout, MallocState, RandomState};
pub(super) use setxid::wrap_setxid_handler;
pub(super) use symbols::{CheckResult, ensure};
