//! Pages and cache lines.

use std::io;
use std::ops::Range;

use once_cell::sync::Lazy;

pub(crate) const CACHE_LINE_SIZE: usize = 64;

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions.
    static SIZE: Lazy<usize> = Lazy::new(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
    *SIZE
}

/// Private anonymous memory, whose pages are committed as they are touched. Dropping this unmaps it.
pub(crate) struct Mapping(Range<usize>);

impl Mapping {
    /// `len` is a whole number of pages.
    pub(crate) fn new(len: usize) -> io::Result<Mapping> {
        /// Address space that must remain afterwards, so that it is a spawn that fails at the limit
        /// and not the next allocation of a running task.
        const HEADROOM: usize = 16 << 20;
        const FLAGS: libc::c_int = cfg_select! {
            target_os = "linux" => libc::MAP_NORESERVE | libc::MAP_STACK,
            target_os = "openbsd" => libc::MAP_STACK,
            _ => 0,
        };

        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | FLAGS;
        // SAFETY: a new anonymous mapping at an address of the kernel's choice aliases nothing.
        let mapping =
            unsafe { libc::mmap(std::ptr::null_mut(), HEADROOM + len, access, flags, -1, 0) };
        if mapping == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the headroom is the low end of the mapping just made, and nothing points into it.
        unsafe { libc::munmap(mapping, HEADROOM) };
        let start = mapping.expose_provenance() + HEADROOM;
        #[cfg(target_os = "linux")]
        // SAFETY: this advice changes no contents. One huge page would commit six stacks at a touch.
        unsafe {
            libc::madvise(start as *mut _, len, libc::MADV_NOHUGEPAGE)
        };
        Ok(Mapping(start..start + len))
    }

    pub(crate) fn range(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the owner of a mapping keeps it for as long as its memory is in use.
        unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

/// Returns pages of a [`Mapping`] to the system. They stay mapped.
///
/// # Safety
///
/// Nothing depends on the contents of `pages`.
pub(crate) unsafe fn decommit(pages: Range<usize>) {
    // Only Linux frees pages on `MADV_DONTNEED`.
    const ADVICE: libc::c_int = cfg_select! {
        target_os = "linux" => libc::MADV_DONTNEED,
        _ => libc::MADV_FREE,
    };
    // SAFETY: passed on to the caller.
    unsafe { libc::madvise(pages.start as *mut _, pages.len(), ADVICE) };
}

/// Prefetches the given cache lines, counted from the one at `address`. None need be valid.
#[inline(always)]
pub(crate) fn prefetch(address: usize, lines: Range<isize>) {
    lines.for_each(|line| {
        prefetch_line(address.wrapping_add_signed(line * CACHE_LINE_SIZE as isize))
    });
}

#[inline(always)]
fn prefetch_line(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch cannot fault, and changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address as *const i8);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: likewise.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
