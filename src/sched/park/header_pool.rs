//! The memory of task headers, and the names of the tasks that have one.
//!
//! It is never freed, since a waker may outlive its task. Pages of vacant headers are decommitted
//! instead, and then read as vacant headers again.

use std::alloc::{Layout, alloc_zeroed, handle_alloc_error};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::header::TaskHeader;
use crate::sys::primitives::lock_ignoring_poison;
use crate::sys::{self, FreeList};

const PAGES_PER_CHUNK: usize = 16;
/// The number of vacant headers that a thread keeps, and moves to or from the pool at once.
const MAX_CACHED: usize = 64;
const TRANSFER_BATCH: usize = MAX_CACHED / 2;

static POOL: Mutex<Pool> =
    Mutex::new(Pool { chunks: Vec::new(), vacant: FreeList::new(), vacant_pages: Vec::new() });
/// By the address of the header.
static NAMES: Mutex<BTreeMap<usize, Arc<str>>> = Mutex::new(BTreeMap::new());

struct Pool {
    chunks: Vec<&'static [TaskHeader]>,
    vacant: FreeList<&'static TaskHeader>,
    /// Whole pages of vacant headers, which are not in `vacant`.
    vacant_pages: Vec<&'static [TaskHeader]>,
}

fn get_headers_per_page() -> usize {
    sys::page_size() / size_of::<TaskHeader>()
}

fn get_address(header: &TaskHeader) -> usize {
    std::ptr::from_ref(header).addr()
}

impl Pool {
    fn allocate_chunk(&mut self) {
        let layout = Layout::from_size_align(PAGES_PER_CHUNK * sys::page_size(), sys::page_size());
        let layout = layout.expect("the page size is a power of two");
        // SAFETY: the size is not zero, all zeros is a vacant header, and the memory is never freed.
        let chunk: &[TaskHeader] = unsafe {
            let memory = alloc_zeroed(layout);
            if memory.is_null() {
                handle_alloc_error(layout);
            }
            std::slice::from_raw_parts(memory.cast(), PAGES_PER_CHUNK * get_headers_per_page())
        };
        let position = self.chunks.partition_point(|other| other.as_ptr() < chunk.as_ptr());
        self.chunks.insert(position, chunk);
        self.vacant_pages.extend(chunk.chunks(get_headers_per_page()));
    }

    /// The page that starts with `first`.
    fn get_page(&self, first: &TaskHeader) -> &'static [TaskHeader] {
        let chunk = self.chunks[self.chunks.partition_point(|chunk| chunk.as_ptr() <= first) - 1];
        let index = (get_address(first) - chunk.as_ptr().addr()) / size_of::<TaskHeader>();
        &chunk[index..][..get_headers_per_page()]
    }
}

/// One thread's vacant headers.
#[derive(Default)]
pub(in crate::sched) struct HeaderCache(Vec<&'static TaskHeader>);

impl HeaderCache {
    /// Returns a vacant header, which the caller then owns.
    #[inline]
    pub(in crate::sched) fn acquire(&mut self) -> &'static TaskHeader {
        self.0.pop().unwrap_or_else(|| self.refill())
    }

    #[cold]
    fn refill(&mut self) -> &'static TaskHeader {
        let mut pool = lock_ignoring_poison(&POOL);
        self.0.extend(pool.vacant.take(TRANSFER_BATCH));
        if self.0.is_empty() {
            if pool.vacant_pages.is_empty() {
                pool.allocate_chunk();
            }
            self.0.extend(pool.vacant_pages.pop().into_iter().flatten());
        }
        self.0.pop().expect("a page holds at least one header")
    }

    /// # Safety
    ///
    /// `header` is vacant, and in no other cache. The pool may zero it.
    #[inline]
    pub(in crate::sched) unsafe fn release(&mut self, header: &'static TaskHeader) {
        self.0.push(header);
        if self.0.len() > MAX_CACHED {
            lock_ignoring_poison(&POOL).vacant.extend(self.0.drain(..TRANSFER_BATCH));
        }
    }

    pub(in crate::sched) fn flush(&mut self) {
        if !self.0.is_empty() {
            lock_ignoring_poison(&POOL).vacant.extend(self.0.drain(..));
        }
    }
}

/// Decommits the pages whose headers have all been vacant since the previous call.
pub(in crate::sched) fn trim() {
    let mut unused = lock_ignoring_poison(&POOL).vacant.take_unused();
    unused.sort_unstable_by_key(|header| get_address(header));
    let get_page_number = |header: &TaskHeader| get_address(header) / sys::page_size();
    let (mut empty_pages, mut remaining) = (Vec::new(), Vec::new());
    for headers in unused.chunk_by(|a, b| get_page_number(a) == get_page_number(b)) {
        if headers.len() == get_headers_per_page() {
            // SAFETY: the headers are vacant, and stay so as zeros. Others only load from them.
            unsafe {
                sys::decommit(get_address(headers[0])..get_address(headers[0]) + sys::page_size())
            };
            empty_pages.push(headers[0]);
        } else {
            remaining.extend(headers);
        }
    }
    let pool = &mut *lock_ignoring_poison(&POOL);
    pool.vacant.extend_unused(remaining);
    for first in empty_pages {
        let page = pool.get_page(first);
        pool.vacant_pages.push(page);
    }
}

/// Every header, vacant or not.
pub(in crate::sched) fn list_headers() -> impl Iterator<Item = &'static TaskHeader> {
    lock_ignoring_poison(&POOL).chunks.clone().into_iter().flatten()
}

pub(in crate::sched) fn set_name(header: &TaskHeader, name: Option<Arc<str>>) {
    let mut names = lock_ignoring_poison(&NAMES);
    match name {
        Some(name) => names.insert(get_address(header), name),
        None => names.remove(&get_address(header)),
    };
}

pub(in crate::sched) fn get_name(header: &TaskHeader) -> Option<Arc<str>> {
    lock_ignoring_poison(&NAMES).get(&get_address(header)).cloned()
}
