//! One mapping, cut into guarded stacks of one size.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use corosensei::stack::StackPointer;

use super::guard::{self, Guards};
use super::size::Size;
use crate::sys::{self, CACHE_LINE_SIZE, Mapping, add_context, page_size};

const MAX_STACKS: usize = 64;
const MAX_BYTES: usize = 32 << 20;

/// The tops of stacks are staggered by this many cache lines. Page-aligned tops would all compete
/// for the same few cache sets.
const CACHE_COLOR_COUNT: usize = 16;

static MAPPED_STACKS: AtomicUsize = AtomicUsize::new(0);

/// How many stacks exist, in use or not.
#[inline]
pub(super) fn mapped_stacks() -> usize {
    MAPPED_STACKS.load(Relaxed)
}

/// Unmapped when its last [`Stack`] is dropped.
struct Slab {
    _mapping: Mapping,
    size: Size,
    count: usize,
    guards: Guards,
}

impl Drop for Slab {
    fn drop(&mut self) {
        MAPPED_STACKS.fetch_sub(self.count, Relaxed);
    }
}

/// Maps a slab, and returns its stacks.
pub(super) fn allocate_slab(size: Size) -> io::Result<Vec<Stack>> {
    let stride = guard::SIZE + size.bytes();
    let count = (MAX_BYTES / stride).clamp(1, MAX_STACKS);
    let mapping = Mapping::new(count * stride).map_err(|e| {
        let limits = "see `ulimit -v`, vm.overcommit_memory and vm.max_map_count";
        add_context(e, format_args!("cannot map a stack of {} KiB ({limits})", size.bytes() >> 10))
    })?;
    MAPPED_STACKS.fetch_add(count, Relaxed);
    let range = mapping.range();
    let mut slab = Slab { _mapping: mapping, size, count, guards: Guards::default() };
    for start in range.clone().step_by(stride) {
        // SAFETY: the mapping is new, and `stride` is a whole number of pages.
        unsafe { slab.guards.install(start)? };
    }
    let slab = Arc::new(slab);
    let stack = |index: usize| {
        let base = range.start + (index + 1) * stride - index % CACHE_COLOR_COUNT * CACHE_LINE_SIZE;
        Stack { tagged_base: base, slab: slab.clone() }
    };
    Ok((0..count).map(stack).collect())
}

/// Sole ownership of one stack. Its pages are committed as they are touched.
pub(crate) struct Stack {
    /// The base, which is aligned to a cache line, with [`COMMITTED`] in its lowest bit. Two words
    /// travel in registers.
    tagged_base: usize,
    slab: Arc<Slab>,
}

const COMMITTED: usize = 1;

impl Stack {
    #[inline]
    pub(crate) fn size(&self) -> Size {
        self.slab.size
    }

    #[inline]
    pub(crate) fn bounds(&self) -> Bounds {
        Bounds { base: self.base_address(), size: self.size() }
    }

    #[inline]
    pub(crate) fn base_address(&self) -> usize {
        self.tagged_base & !COMMITTED
    }

    /// Whether a task has run here since the pages were last given back.
    #[inline]
    pub(crate) fn is_committed(&self) -> bool {
        self.tagged_base & COMMITTED != 0
    }

    #[inline]
    pub(super) fn mark_committed(&mut self) {
        self.tagged_base |= COMMITTED;
    }

    pub(super) fn shares_slab_with(&self, other: &Stack) -> bool {
        Arc::ptr_eq(&self.slab, &other.slab)
    }

    pub(super) fn stacks_in_slab(&self) -> usize {
        self.slab.count
    }

    /// Gives the stack's pages back to the system. Its guard stays.
    pub(super) fn decommit(&mut self) {
        let floor = self.bounds().floor();
        // SAFETY: a coroutine owns the stack that it runs on, so `&mut self` proves this one idle.
        unsafe { sys::decommit(floor..floor + self.size().bytes()) };
        self.tagged_base &= !COMMITTED;
    }
}

// SAFETY: the range from `limit` to `base` is mapped while `slab` lives, belongs to this value
// alone, starts with a guard, and is aligned to a cache line at both ends.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        StackPointer::new(self.base_address()).expect("a mapping is not at address zero")
    }

    #[inline]
    fn limit(&self) -> StackPointer {
        StackPointer::new(self.bounds().guard().start).expect("a mapping is not at address zero")
    }
}

/// Where a stack lies, without owning it.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    base: usize,
    pub(crate) size: Size,
}

impl Bounds {
    /// The lowest address that the stack may use.
    fn floor(self) -> usize {
        self.base.next_multiple_of(page_size()) - self.size.bytes()
    }

    /// Returns the pages below the caller's frame to the system. Does nothing if the caller has
    /// switched to another stack.
    ///
    /// # Safety
    ///
    /// The stack belongs to the calling task.
    #[inline(never)]
    pub(crate) unsafe fn decommit_below_caller(self) {
        /// For the rest of this frame, and for those between it and the system call.
        const MARGIN: usize = 1024;

        let marker = 0u8;
        let address = std::ptr::from_ref(std::hint::black_box(&marker)).addr() - MARGIN;
        if (self.floor()..self.base).contains(&address) {
            // SAFETY: the pages are below every frame that is live during the system call.
            unsafe { sys::decommit(self.floor()..address / page_size() * page_size()) };
        }
    }

    pub(crate) fn guard(self) -> Range<usize> {
        self.floor() - guard::SIZE..self.floor()
    }
}
