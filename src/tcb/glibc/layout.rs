//! What `pthread_create` and a thread's exit do to a TCB, done to a task's.

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::ptr::with_exposed_provenance;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::probe::WORD_SIZE;
use super::symbols::Symbols;
use super::thread_list::{ListNode, ThreadList};
use crate::tcb::arch::ThreadPointer;

/// The verified layout of this process's TCBs.
pub(in crate::tcb) struct Layout {
    pub(super) symbols: Symbols,
    pub(super) thread_list: ThreadList,
    pub(super) template: Template,
    /// The descriptor's `arg`. A task has no start routine to pass it to, so it holds the owner.
    pub(super) start_argument: isize,
    pub(super) resolver_state: isize,
    pub(super) malloc_words: Vec<MallocWord>,
    /// `getrandom_buf`.
    pub(super) random_state: Option<isize>,
    pub(super) message_buffers: [isize; 2],
}

/// A fresh thread's descriptor, with its stack guard and pointer guard.
#[derive(Default, PartialEq)]
pub(super) struct Template {
    pub(super) words: Vec<usize>,
    /// The offsets of the words that point into their own TCB, and of their targets.
    pub(super) relocations: Vec<(isize, isize)>,
}

#[derive(PartialEq)]
pub(super) struct MallocWord {
    pub(super) offset: isize,
    pub(super) initial_value: usize,
}

/// An OS thread's malloc cache and arena, which the TCBs that it runs use too. A cache for each
/// task would cost kilobytes, would always be cold, and could never be freed.
pub(in crate::tcb) struct MallocState(Vec<(isize, usize)>);

/// A state of the vDSO's `getrandom`, or null. glibc exports no way to release one, and two threads
/// that shared one would get the same bytes. So it passes from a destroyed TCB to a new one.
#[derive(Default)]
pub(in crate::tcb) struct RandomState(usize);

impl RandomState {
    pub(in crate::tcb) fn is_allocated(&self) -> bool {
        self.0 != 0
    }
}

/// Stands in the `start_routine` field of this crate's TCBs, and so tells them from real threads
/// and from the tasks of another copy of the crate. It is mutable so that it is never merged.
static TASK_MARKER: AtomicUsize = AtomicUsize::new(0);

impl Layout {
    /// The extent of a TCB.
    pub(in crate::tcb) fn block(&self) -> Range<isize> {
        self.symbols.block.clone()
    }

    pub(in crate::tcb) fn alignment(&self) -> usize {
        self.symbols.alignment
    }

    /// Builds a TCB, and links it into glibc's thread list.
    ///
    /// # Safety
    ///
    /// `tcb` is aligned, and the caller owns its [block](Self::block) until it calls `destroy`.
    /// No other TCB has `thread_id`, and no kernel thread can.
    pub(in crate::tcb) unsafe fn create(
        &self,
        tcb: ThreadPointer,
        thread_id: u32,
        random_state: RandomState,
    ) -> io::Result<()> {
        let node = tcb.offset::<ListNode>(self.symbols.list_node);
        // SAFETY: passed on to the caller. Linking comes before the TLS is initialized, so that a
        // concurrent `dlopen` either finds the TCB, or has its module found by `_dl_allocate_tls`.
        unsafe {
            self.write_descriptor(tcb, thread_id, random_state);
            self.thread_list.lock().link(node);
            self.initialize_tls(tcb).inspect_err(|_| self.thread_list.lock().unlink(node))
        }
    }

    /// Makes a TCB fresh again. On an error it has been destroyed.
    ///
    /// # Safety
    ///
    /// As for [`destroy`](Self::destroy).
    pub(in crate::tcb) unsafe fn reset(&self, tcb: ThreadPointer) -> io::Result<()> {
        // SAFETY: passed on to the caller.
        unsafe {
            let random_state = self.free_allocations(tcb);
            self.write_descriptor(tcb, *tcb.offset(self.symbols.thread_id), random_state);
            let unlink = |_: &_| self.thread_list.lock().unlink(tcb.offset(self.symbols.list_node));
            self.initialize_tls(tcb).inspect_err(unlink)
        }
    }

    /// # Safety
    ///
    /// `tcb` came from `create`, its destructors have run, and nothing uses or refers to its TLS.
    pub(in crate::tcb) unsafe fn destroy(&self, tcb: ThreadPointer) -> RandomState {
        // SAFETY: passed on to the caller.
        unsafe {
            self.thread_list.lock().unlink(tcb.offset(self.symbols.list_node));
            self.free_allocations(tcb)
        }
    }

    /// Leaves the list node alone, which other threads may be writing.
    unsafe fn write_descriptor(
        &self,
        tcb: ThreadPointer,
        thread_id: u32,
        random_state: RandomState,
    ) {
        let Symbols { ref descriptor, list_node, .. } = self.symbols;
        let (before, rest) = self
            .template
            .words
            .split_at((list_node - descriptor.start).cast_unsigned() / WORD_SIZE);
        let after = &rest[size_of::<ListNode>() / WORD_SIZE..];
        // SAFETY: the caller owns the block, and every offset lies in it.
        unsafe {
            tcb.offset::<usize>(descriptor.start)
                .copy_from_nonoverlapping(before.as_ptr(), before.len());
            tcb.offset::<ListNode>(list_node)
                .add(1)
                .cast::<usize>()
                .copy_from_nonoverlapping(after.as_ptr(), after.len());
            for &(offset, target) in &self.template.relocations {
                *tcb.offset::<*mut ()>(offset) = tcb.offset(target);
            }
            *tcb.offset(self.symbols.thread_id) = thread_id;
            *tcb.offset(self.symbols.start_routine) = &raw const TASK_MARKER;
            if let Some(offset) = self.random_state {
                *tcb.offset(offset) = random_state.0;
            }
        }
    }

    unsafe fn initialize_tls(&self, tcb: ThreadPointer) -> io::Result<()> {
        /// The first four fields of `struct rseq`, as 32-bit words. `cpu_id` is
        /// `RSEQ_CPU_ID_REGISTRATION_FAILED`, which makes `sched_getcpu` ask the kernel.
        const UNREGISTERED_RSEQ_AREA: [i32; 8] = [0, -2, 0, 0, 0, 0, 0, 0];

        // SAFETY: the descriptor is in place, and no thread uses this TCB. These are the steps of
        // `allocate_stack` and `start_thread` in glibc's `nptl`.
        unsafe {
            if (self.symbols.allocate_tls)(tcb).is_null() {
                return Err(io::ErrorKind::OutOfMemory.into());
            }
            if let Some(offset) = self.symbols.rseq_area {
                *tcb.offset(offset) = UNREGISTERED_RSEQ_AREA;
            }
            *tcb.offset::<*mut ()>(self.symbols.resolver_pointer) = tcb.offset(self.resolver_state);
            self.shrink_dtv(tcb);
        }
        Ok(())
    }

    /// Drops 13 of the 14 spare entries of the dynamic thread vector, which are 208 bytes for each
    /// task. The loader grows a vector when a thread uses a module that it has no entry for.
    ///
    /// One must remain. After a `dlopen`, `_dl_tls_get_addr_soft` ignores a vector's last entry, and
    /// `dl_iterate_phdr` would report that module's TLS as unallocated.
    unsafe fn shrink_dtv(&self, tcb: ThreadPointer) {
        /// `dtv_t`. Entry -1 has the length, entry 0 the generation, and the rest one module each.
        type Entry = [usize; 2];

        // SAFETY: `_dl_allocate_tls` has just allocated the vector from entry -1 on, with `calloc`,
        // and has made the entry of every loaded module nonzero.
        unsafe {
            let pointer = tcb.offset::<*mut Entry>(self.symbols.dtv);
            let (old, old_len) = ((*pointer).sub(1), (*(*pointer).sub(1))[0]);
            let last_used = (1..=old_len).rfind(|&index| (*(*pointer).add(index))[0] != 0);
            let len = old_len.min(last_used.unwrap_or(0) + 1);
            let new = libc::malloc((len + 2) * size_of::<Entry>()).cast::<Entry>();
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, len + 2);
                (*new)[0] = len;
                *pointer = new.add(1);
                libc::free(old.cast());
            }
        }
    }

    /// Gives `tcb` the character tables of the current locale, as a thread's start does.
    ///
    /// # Safety
    ///
    /// `tcb` came from `create`, is bound to this thread, and is not current on any other.
    pub(in crate::tcb) unsafe fn initialize_locale(&self, tcb: ThreadPointer) {
        // SAFETY: passed on to the caller.
        unsafe { tcb.call(|| (self.symbols.init_ctype)()) }
    }

    /// Frees what the descriptor and the dynamic loader have on the heap.
    unsafe fn free_allocations(&self, tcb: ThreadPointer) -> RandomState {
        let key_tables = self.symbols.keys.table_pointers.clone().step_by(WORD_SIZE).skip(1);
        // SAFETY: each word is null or owns an allocation, and the descriptor is not used again.
        unsafe {
            let pointers = key_tables
                .chain(self.message_buffers)
                .map(|offset| *tcb.offset::<*mut c_void>(offset));
            pointers.filter(|pointer| !pointer.is_null()).for_each(|pointer| libc::free(pointer));
            (self.symbols.deallocate_tls)(tcb, false);
            RandomState(self.random_state.map_or(0, |offset| *tcb.offset(offset)))
        }
    }

    /// Runs the calling TCB's destructors, in the order of a thread's exit.
    ///
    /// # Safety
    ///
    /// Nothing borrows from the caller's thread-locals.
    pub(in crate::tcb) unsafe fn run_destructors(&self) {
        /// `PTHREAD_DESTRUCTOR_ITERATIONS`.
        const MAX_KEY_ROUNDS: usize = 4;
        /// `nscount` in the public `struct __res_state`. It is zero until the first lookup.
        const NAME_SERVER_COUNT_OFFSET: isize = 16;

        let tcb = ThreadPointer::current();
        // SAFETY: passed on to the caller. Closing an unused resolver would close descriptor 0.
        unsafe {
            (self.symbols.call_tls_destructors)();
            if (0..MAX_KEY_ROUNDS).take_while(|_| self.run_key_destructors(tcb)).count() > 0 {
                // glibc would leak the thread-locals that a key's destructor has initialized.
                (self.symbols.call_tls_destructors)();
            }
            let name_server_count =
                tcb.offset::<c_int>(self.resolver_state + NAME_SERVER_COUNT_OFFSET);
            if *name_server_count != 0 {
                (self.symbols.close_resolver)(tcb.offset(self.resolver_state));
                // As `res_ninit` does, so that a later lookup starts over.
                tcb.offset::<u8>(self.resolver_state)
                    .write_bytes(0, NAME_SERVER_COUNT_OFFSET as usize + 4);
            }
            // The call after the one that returns a message frees it.
            while !libc::dlerror().is_null() {}
        }
    }

    /// Returns whether any destructor ran.
    unsafe fn run_key_destructors(&self, tcb: ThreadPointer) -> bool {
        let keys = &self.symbols.keys;
        let mut has_run = false;
        for (table_index, offset) in keys.table_pointers.clone().step_by(WORD_SIZE).enumerate() {
            // SAFETY: a table is null or has `keys_per_table` values, and `__pthread_keys` has an
            // entry for each key. `pthread_getspecific` returns null for a key that was deleted.
            unsafe {
                let table = *tcb.offset::<*const u8>(offset);
                for index in (0..keys.keys_per_table).take_while(|_| !table.is_null()) {
                    if *table.add(index * keys.value_stride + keys.value_offset).cast::<usize>()
                        == 0
                    {
                        continue;
                    }
                    let key = table_index * keys.keys_per_table + index;
                    let value = libc::pthread_getspecific(key as libc::pthread_key_t);
                    libc::pthread_setspecific(key as libc::pthread_key_t, std::ptr::null());
                    let entry = keys.destructors + key * keys.destructor_stride;
                    let destructor = (*with_exposed_provenance::<AtomicUsize>(entry)).load(Relaxed);
                    if destructor != 0 && !value.is_null() {
                        std::mem::transmute::<usize, unsafe extern "C" fn(*mut c_void)>(destructor)(
                            value,
                        );
                        has_run = true;
                    }
                }
            }
        }
        has_run
    }

    /// Initializes the calling thread's malloc cache and arena, and returns them.
    pub(in crate::tcb) fn capture_malloc_state(&self) -> MallocState {
        // SAFETY: a plain allocation, which is freed at once.
        unsafe { (self.symbols.free)((self.symbols.malloc)(64)) };
        let capture = |word: &MallocWord| {
            // SAFETY: the word is in the calling thread's TLS.
            let value = unsafe { *ThreadPointer::current().offset::<usize>(word.offset) };
            // The one arena in libc's image is `main_arena`. When an allocation fails there, glibc
            // detaches the thread from it, and asserts that the thread was counted. So a TCB starts
            // without that arena, and attaches to one for itself.
            let is_shareable = !self.symbols.libc_image.contains(&value);
            (word.offset, if is_shareable { value } else { word.initial_value })
        };
        MallocState(self.malloc_words.iter().map(capture).collect())
    }

    /// Gives `tcb` an OS thread's malloc state, and records `owner` for [`get_owner`](Self::get_owner).
    ///
    /// # Safety
    ///
    /// `tcb` came from `create`. Until its next binding, it runs only on the thread of `state`.
    #[inline]
    pub(in crate::tcb) unsafe fn bind(
        &self,
        tcb: ThreadPointer,
        state: &MallocState,
        owner: *const (),
    ) {
        // SAFETY: passed on to the caller.
        unsafe {
            state.0.iter().for_each(|&(offset, value)| *tcb.offset(offset) = value);
            *tcb.offset(self.start_argument) = owner;
        }
    }

    /// The owner of the current TCB, or null if that is not one of this crate's. It uses no TLS, so
    /// a signal handler or an allocator may call it.
    #[inline]
    pub(in crate::tcb) fn get_owner(&self) -> *const () {
        let tcb = ThreadPointer::current();
        // SAFETY: every thread's descriptor has these two fields.
        unsafe {
            let is_task = *tcb.offset::<*const AtomicUsize>(self.symbols.start_routine)
                == &raw const TASK_MARKER;
            if is_task { *tcb.offset(self.start_argument) } else { std::ptr::null() }
        }
    }

    /// Makes [`get_owner`](Self::get_owner) return null under the current TCB.
    pub(in crate::tcb) fn clear_owner(&self) {
        if !self.get_owner().is_null() {
            // SAFETY: the TCB is this crate's, and is current.
            unsafe { *ThreadPointer::current().offset::<usize>(self.start_argument) = 0 };
        }
    }

    /// Copies the current TCB's static TLS and key values, except what belongs to libc.
    pub(in crate::tcb) fn copy_library_state(&self, copy: &mut [usize]) {
        let Symbols { ref block, ref libc_tls, list_node, .. } = self.symbols;
        let list_node = list_node..list_node + size_of::<ListNode>().cast_signed();
        for (word, offset) in copy.iter_mut().zip(block.clone().step_by(WORD_SIZE)) {
            if !libc_tls.contains(&offset) && !list_node.contains(&offset) {
                // SAFETY: the word is in the current TCB.
                *word = unsafe { ThreadPointer::current().offset::<usize>(offset).read_volatile() };
            }
        }
    }
}
