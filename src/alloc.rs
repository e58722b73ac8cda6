//! Custom allocators beside many tasks.

use std::alloc::{GlobalAlloc, Layout};

use crate::tcb::call_with_os_thread_tcb;

/// Makes an allocator keep its caches for each OS thread, rather than for each task.
///
/// Every task is a thread to other crates, and allocators such as mimalloc and jemalloc keep from
/// tens to hundreds of kilobytes for each thread. This wrapper calls them under the thread-local
/// storage of the OS thread that is running the task.
///
/// ```
/// use greenstd::alloc::PerWorker;
/// # use std::alloc::System as MiMalloc;
///
/// #[global_allocator]
/// static ALLOCATOR: PerWorker<MiMalloc> = PerWorker::new(MiMalloc);
///
/// assert_eq!(greenstd::spawn(|| vec![7; 100].len()).join().unwrap(), 100);
/// ```
///
/// A call from a task costs two writes of the thread pointer, about 30 ns on x86-64. Any other call
/// goes straight through. The default allocator, glibc's `malloc`, needs no wrapper.
///
/// Inside the allocator the caller is not a task, so a greenstd call that waits there blocks the OS
/// thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct PerWorker<A>(A);

impl<A> PerWorker<A> {
    /// Wraps `allocator`.
    pub const fn new(allocator: A) -> Self {
        PerWorker(allocator)
    }

    /// Returns the wrapped allocator.
    pub const fn get_ref(&self) -> &A {
        &self.0
    }
}

// SAFETY: each method passes its arguments and its result through unchanged. An allocator does not
// unwind, and cannot suspend the task, since no task is current under the OS thread's TCB.
unsafe impl<A: GlobalAlloc> GlobalAlloc for PerWorker<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { call_with_os_thread_tcb(|| self.0.alloc(layout)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { call_with_os_thread_tcb(|| self.0.alloc_zeroed(layout)) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { call_with_os_thread_tcb(|| self.0.realloc(pointer, layout, new_size)) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: passed on to the caller.
        unsafe { call_with_os_thread_tcb(|| self.0.dealloc(pointer, layout)) }
    }
}
