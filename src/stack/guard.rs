//! The inaccessible range below each stack.
//!
//! Linux 6.13 marks guards in the page tables, which costs no mapping. Anywhere else a guard is an
//! `mprotect`ed range, which splits its slab and so costs two of the process's mappings.

use std::io;

use crate::sys::{MappingReservation, MappingUse, add_context, cvt};

/// Wide enough for C code, which unlike Rust does not probe every page of a large frame.
pub(super) const SIZE: usize = 64 << 10;

/// The guards of one slab. Dropping this returns their share of the mapping limit.
#[derive(Default)]
pub(super) struct Guards {
    mappings: MappingReservation,
}

impl Guards {
    /// Makes [`SIZE`] bytes at `start` fault on any access.
    ///
    /// # Safety
    ///
    /// The range is page-aligned, lies in a private anonymous mapping, and holds nothing.
    pub(super) unsafe fn install(&mut self, start: usize) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        // SAFETY: passed on to the caller.
        if !cfg!(greenstd_mprotect) && unsafe { install_page_table_guard(start) } {
            return Ok(());
        }
        let result = self.mappings.reserve(MappingUse::StackGuard).and_then(|()| {
            // SAFETY: the range holds nothing, so nothing is made inaccessible that was in use.
            cvt(unsafe { libc::mprotect(start as *mut _, SIZE, libc::PROT_NONE) }).map(drop)
        });
        const CAUSE: &str = if cfg!(target_os = "linux") {
            "cannot guard another stack: each takes two mappings here, so raise \
             vm.max_map_count, or run on Linux 6.13 or later, where it takes none"
        } else {
            "cannot guard another stack: each takes two of the process's mappings"
        };
        result.map_err(|e| add_context(e, CAUSE))
    }
}

/// Installs a page-table guard, and returns whether that succeeded.
///
/// # Safety
///
/// As for [`Guards::install`].
#[cfg(target_os = "linux")]
unsafe fn install_page_table_guard(start: usize) -> bool {
    const MADV_GUARD_INSTALL: libc::c_int = 102;
    static IS_ENFORCED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();

    // An emulator may accept the advice and ignore it. A real guard makes the kernel refuse to
    // read a path from the range.
    let is_inaccessible = || {
        // SAFETY: the kernel checks the pointer, and writes nothing.
        let probe = cvt(unsafe { libc::access(start as *const _, libc::F_OK) });
        probe.is_err_and(|e| e.raw_os_error() == Some(libc::EFAULT))
    };
    // SAFETY: the range holds nothing, so discarding its contents loses nothing.
    let accepted = unsafe { libc::madvise(start as *mut _, SIZE, MADV_GUARD_INSTALL) } == 0;
    accepted && *IS_ENFORCED.get_or_init(is_inaccessible)
}
