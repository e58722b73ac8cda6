//! The hooks of fault injection as every ordinary build has them: empty.

use std::io::{self, IoSlice};

#[inline(always)]
pub(crate) fn spurious_wake() -> bool {
    false
}

#[inline(always)]
pub(crate) fn inject_enomem() -> io::Result<()> {
    Ok(())
}

#[inline(always)]
pub(crate) fn syscall() -> io::Result<()> {
    Ok(())
}

#[inline(always)]
pub(crate) fn short_write<'a>(_: &'a [IoSlice<'_>]) -> Option<[IoSlice<'a>; 1]> {
    None
}

#[inline(always)]
#[allow(dead_code, reason = "only the start-up check asks, and some platforms have none")]
pub(crate) fn replace_check_input<T>(_check: &str, actual: T, _wrong: T) -> T {
    actual
}
