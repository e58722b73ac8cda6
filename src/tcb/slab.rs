//! The memory of TCBs. They are packed in mappings of their own, since one is just over a page.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock};

use super::arch::ThreadPointer;
use super::glibc::Layout;
use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, Mapping};

const SLOTS_PER_SLAB: usize = 512;

/// glibc's locks record their owner's thread id, so each TCB needs its own. The kernel's are at
/// most 2^22, and a futex word has 30 bits for one.
const THREAD_IDS: std::ops::Range<u64> = (1 << 22) + 1..1 << 30;

/// Set by the start-up check, before any TCB exists.
pub(super) static LAYOUT: OnceLock<Layout> = OnceLock::new();

static SLABS: Mutex<Slabs> = Mutex::new(Slabs {
    by_address: BTreeMap::new(),
    with_vacancy: BTreeSet::new(),
    numbers: slab::Slab::new(),
});
/// Both are written under the lock of `SLABS`.
static CAPACITY: AtomicUsize = AtomicUsize::new(0);
static LIVE_COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub(super) fn get_layout() -> &'static Layout {
    LAYOUT.get().expect("the start-up check comes before any TCB")
}

struct Slabs {
    by_address: BTreeMap<usize, Slab>,
    /// The highest is filled first, so that the others drain. That is usually the oldest.
    with_vacancy: BTreeSet<usize>,
    /// A small number for each slab, from which its slots' thread ids follow.
    numbers: slab::Slab<()>,
}

struct Slab {
    mapping: Mapping,
    number: usize,
    vacant_slots: Vec<u16>,
    /// Whether a slot was vacated since the vacant pages were last decommitted.
    has_dirty_pages: bool,
}

/// How slots are laid out in a slab.
struct Geometry {
    /// From the start of a slot to its thread pointer.
    offset: usize,
    stride: usize,
    alignment: usize,
}

impl Geometry {
    fn new() -> Geometry {
        let (block, alignment) = (get_layout().block(), get_layout().alignment());
        let offset = block.start.unsigned_abs().next_multiple_of(alignment);
        Geometry {
            offset,
            stride: (offset + block.end.unsigned_abs()).next_multiple_of(alignment),
            alignment,
        }
    }

    fn get_slot_address(&self, slab_address: usize, slot: usize) -> usize {
        slab_address.next_multiple_of(self.alignment) + slot * self.stride
    }
}

impl Slabs {
    #[cold]
    fn grow(&mut self) -> io::Result<usize> {
        let Geometry { stride, alignment, .. } = Geometry::new();
        let mapping =
            Mapping::new((SLOTS_PER_SLAB * stride + alignment).next_multiple_of(sys::page_size()))
                .map_err(|error| {
                    sys::add_context(
                        error,
                        "cannot map thread-local storage for tasks (see `ulimit -v`)",
                    )
                })?;
        let address = mapping.range().start;
        let vacant_slots = (0..SLOTS_PER_SLAB as u16).rev().collect();
        let slab =
            Slab { mapping, number: self.numbers.insert(()), vacant_slots, has_dirty_pages: false };
        self.by_address.insert(address, slab);
        self.with_vacancy.insert(address);
        CAPACITY.fetch_add(SLOTS_PER_SLAB, Relaxed);
        Ok(address)
    }
}

/// Returns the thread pointer of an unused block, and a thread id that no other block has.
pub(super) fn allocate_block() -> io::Result<(ThreadPointer, u32)> {
    /// Makes a collision unlikely with another copy of the crate, or another process that shares a
    /// lock with this one.
    static FIRST_ID: LazyLock<u32> = LazyLock::new(|| RandomState::new().hash_one(()) as u32);

    let slabs = &mut *lock_ignoring_poison(&SLABS);
    let address = slabs.with_vacancy.last().copied().map_or_else(|| slabs.grow(), Ok)?;
    let slab = slabs.by_address.get_mut(&address).expect("a listed slab exists");
    let slot = usize::from(slab.vacant_slots.pop().expect("a listed slab has a vacant slot"));
    if slab.vacant_slots.is_empty() {
        slabs.with_vacancy.remove(&address);
    }
    LIVE_COUNT.fetch_add(1, Relaxed);
    let serial = u64::from(*FIRST_ID) + (slab.number * SLOTS_PER_SLAB + slot) as u64;
    let thread_id = THREAD_IDS.start + serial % (THREAD_IDS.end - THREAD_IDS.start);
    let geometry = Geometry::new();
    Ok((
        ThreadPointer(geometry.get_slot_address(address, slot) + geometry.offset),
        thread_id as u32,
    ))
}

/// # Safety
///
/// `tcb` came from `allocate_block`, and nothing refers to its block any more.
pub(super) unsafe fn free_block(tcb: ThreadPointer) {
    let slabs = &mut *lock_ignoring_poison(&SLABS);
    let (&address, slab) =
        slabs.by_address.range_mut(..=tcb.0).next_back().expect("a block is in a slab");
    let geometry = Geometry::new();
    slab.vacant_slots
        .push(((tcb.0 - geometry.get_slot_address(address, 0)) / geometry.stride) as u16);
    slab.has_dirty_pages = true;
    slabs.with_vacancy.insert(address);
    LIVE_COUNT.fetch_sub(1, Relaxed);
}

/// Maps address space for `count` TCBs in all, so that running out is a spawner's error.
#[inline]
pub(crate) fn reserve(count: usize) -> io::Result<()> {
    while CAPACITY.load(Relaxed) < count {
        lock_ignoring_poison(&SLABS).grow()?;
    }
    Ok(())
}

/// How many TCBs exist, in use or idle.
pub(crate) fn live_count() -> usize {
    LIVE_COUNT.load(Relaxed)
}

/// Returns the pages of vacant slots to the system, and unmaps empty slabs for as long as room for
/// `reserved_count` TCBs remains.
pub(crate) fn release_memory(reserved_count: usize) {
    let addresses: Vec<_> = lock_ignoring_poison(&SLABS).with_vacancy.iter().copied().collect();
    // The lock is released after each slab, so that tasks can start meanwhile.
    for address in addresses {
        let slabs = &mut *lock_ignoring_poison(&SLABS);
        let Some(slab) = slabs.by_address.get_mut(&address) else { continue };
        if slab.vacant_slots.len() == SLOTS_PER_SLAB
            && CAPACITY.load(Relaxed) >= reserved_count + SLOTS_PER_SLAB
        {
            slabs.numbers.remove(slab.number);
            slabs.with_vacancy.remove(&address);
            slabs.by_address.remove(&address);
            CAPACITY.fetch_sub(SLOTS_PER_SLAB, Relaxed);
        } else if std::mem::take(&mut slab.has_dirty_pages) {
            slab.decommit_vacant_slots();
        }
    }
}

impl Slab {
    fn decommit_vacant_slots(&mut self) {
        let (geometry, page_size) = (Geometry::new(), sys::page_size());
        let get_address =
            |slot: u16| geometry.get_slot_address(self.mapping.range().start, slot.into());
        self.vacant_slots.sort_unstable_by(|a, b| b.cmp(a));
        for run in self.vacant_slots.chunk_by(|higher, lower| *higher == lower + 1) {
            let start = get_address(run[run.len() - 1]).next_multiple_of(page_size);
            let end = get_address(run[0] + 1) / page_size * page_size;
            if start < end {
                // SAFETY: these pages hold only vacant slots.
                unsafe { sys::decommit(start..end) };
            }
        }
    }
}
