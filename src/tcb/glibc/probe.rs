//! Observation of real threads: what glibc puts in a fresh TCB, and which words it changes later.
//!
//! These are bare pthreads. A std thread allocates before its closure runs, and takes the dynamic
//! loader's lock, which the caller holds if the runtime starts in a library's constructor.

use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::time::Duration;

use super::symbols::Symbols;
use super::thread_list::ThreadList;
use crate::sys::{self, Mapping, MonotonicTime};
use crate::tcb::arch::ThreadPointer;

pub(super) const WORD_SIZE: usize = size_of::<usize>();

/// glibc limits `alloca` to a quarter of the size in the descriptor, and every task inherits this.
const STACK_SIZE: usize = 64 << 10;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// A copy of part of a TCB.
#[derive(Clone)]
pub(super) struct Snapshot {
    start: isize,
    words: Box<[usize]>,
}

impl Snapshot {
    fn new(range: &Range<isize>) -> Snapshot {
        Snapshot { start: range.start, words: vec![0; range.len() / WORD_SIZE].into() }
    }

    /// Copies the calling thread's TCB, without allocating.
    fn capture(&mut self) {
        let source = ThreadPointer::current().offset::<usize>(self.start);
        for (index, word) in self.words.iter_mut().enumerate() {
            // SAFETY: the range is within this thread's TCB. The read is volatile, since the kernel
            // and other threads write a few of these words.
            *word = unsafe { source.add(index).read_volatile() };
        }
    }

    /// Each word, with its offset.
    pub(super) fn iter(&self) -> impl Iterator<Item = (isize, usize)> {
        (self.start..).step_by(WORD_SIZE).zip(self.words.iter().copied())
    }

    pub(super) fn get(&self, offset: isize) -> Option<usize> {
        self.iter().find(|word| word.0 == offset).map(|word| word.1)
    }

    pub(super) fn find(&self, value: usize) -> Option<isize> {
        self.iter().find(|word| word.1 == value).map(|word| word.0)
    }

    /// The offsets of the words that differ in `other`.
    pub(super) fn diff(&self, other: &Snapshot) -> impl Iterator<Item = isize> {
        self.iter()
            .zip(other.iter())
            .filter(|(ours, theirs)| ours != theirs)
            .map(|(word, _)| word.0)
    }
}

/// What one new thread found out about itself.
pub(super) struct Probe {
    /// glibc puts the TCB in the stack's mapping. It is kept so that two probes differ in address.
    pub(super) stack: Mapping,
    pub(super) thread_pointer: ThreadPointer,
    pub(super) pthread_self: usize,
    pub(super) thread_id: u32,
    pub(super) start_argument: usize,
    pub(super) is_in_thread_list: bool,
    /// Whether the dynamic thread vector has the form that `Layout::shrink_dtv` expects.
    pub(super) has_known_dtv: bool,
    pub(super) fresh_descriptor: Snapshot,
    pub(super) descriptor_after_getrandom: Snapshot,
    pub(super) descriptor_after_messages: Snapshot,
    /// What `strerror` and `strsignal` returned for an unknown number.
    pub(super) message_buffers: [usize; 2],
    pub(super) fresh_libc_tls: Snapshot,
    pub(super) libc_tls_after_malloc: Snapshot,
}

impl Probe {
    /// Starts a thread, and waits for its observations. The lock of `list` has been verified.
    pub(super) fn run(symbols: &Symbols, list: ThreadList) -> io::Result<Probe> {
        let descriptor = Snapshot::new(&symbols.descriptor);
        let libc_tls = Snapshot::new(&symbols.libc_tls);
        let mut probe = Probe {
            stack: allocate_stack(symbols)?,
            thread_pointer: ThreadPointer(0),
            pthread_self: 0,
            thread_id: 0,
            start_argument: 0,
            is_in_thread_list: false,
            has_known_dtv: false,
            fresh_descriptor: descriptor.clone(),
            descriptor_after_getrandom: descriptor.clone(),
            descriptor_after_messages: descriptor,
            message_buffers: [0; 2],
            fresh_libc_tls: libc_tls.clone(),
            libc_tls_after_malloc: libc_tls,
        };
        let stack = probe.stack.range();
        probe.start_argument =
            run_thread(symbols, stack, &mut || probe.observe(symbols, list), || ())?;
        Ok(probe)
    }

    fn observe(&mut self, symbols: &Symbols, list: ThreadList) {
        const UNKNOWN_NUMBER: libc::c_int = 99_999;

        self.fresh_descriptor.capture();
        self.fresh_libc_tls.capture();
        // SAFETY: these calls take no pointer but to memory that they may use.
        unsafe {
            (symbols.free)((symbols.malloc)(64));
            // A failure to map an arena must not pass for a part of malloc's state.
            *libc::__errno_location() = 0;
            self.libc_tls_after_malloc.capture();
            (symbols.getrandom)(&mut 0, 1, libc::GRND_NONBLOCK);
            self.descriptor_after_getrandom.capture();
            let messages = [libc::strerror(UNKNOWN_NUMBER), libc::strsignal(UNKNOWN_NUMBER)];
            self.message_buffers = messages.map(|message| message.addr());
            self.descriptor_after_messages.capture();
            self.pthread_self = libc::pthread_self() as usize;
        }
        self.thread_id = sys::thread::get_thread_id();
        self.thread_pointer = ThreadPointer::current();
        self.has_known_dtv = has_known_dtv(symbols);
        let node = self.thread_pointer.offset::<()>(symbols.list_node);
        self.is_in_thread_list = list.lock().contains(node.addr());
    }
}

/// Checks the caller's vector: a length that spans libc's entry, and ends in a spare entry of zeros.
fn has_known_dtv(symbols: &Symbols) -> bool {
    const MAX_LEN: usize = 1 << 16;
    let tcb = ThreadPointer::current();
    // SAFETY: the debugging tables locate the vector, and give its entries two words. Every glibc
    // so far keeps the length before it, and no more entries than that are read.
    unsafe {
        let vector = *tcb.offset::<*const [usize; 2]>(symbols.dtv);
        let len = (*vector.sub(1))[0];
        let libc_block = tcb.offset::<()>(symbols.libc_tls.start).addr();
        len < MAX_LEN
            && (1..len).any(|index| (*vector.add(index))[0] == libc_block)
            && *vector.add(len) == [0, 0]
    }
}

/// Whether `pthread_create` waits for the supposed lock of `list`, which another thread takes meanwhile.
///
/// The caller creates both threads, since in glibc 2.34 that takes the loader's lock.
pub(super) fn does_glibc_take_lock(symbols: &Symbols, list: ThreadList) -> io::Result<bool> {
    let (holder_stack, idle_stack) = (allocate_stack(symbols)?, allocate_stack(symbols)?);
    let (is_locked, is_done) = (AtomicBool::new(false), AtomicBool::new(false));
    let mut did_wait = false;
    let mut hold_lock = || {
        // A word that is not the lock may never be zero.
        let deadline = MonotonicTime::after(LOCK_TIMEOUT);
        let mut guard = None;
        yield_until(|| {
            guard = list.try_lock();
            guard.is_some() || deadline.has_passed()
        });
        is_locked.store(true, Release);
        yield_until(|| list.is_contended() || is_done.load(Acquire));
        did_wait = guard.is_some() && list.is_contended();
    };
    let mut result = Ok(0);
    run_thread(symbols, holder_stack.range(), &mut hold_lock, || {
        yield_until(|| is_locked.load(Acquire));
        result = run_thread(symbols, idle_stack.range(), &mut || (), || ());
        is_done.store(true, Release);
    })?;
    result.map(|_| did_wait)
}

fn yield_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::yield_now();
    }
}

/// A stack from the caller puts the thread on the list that tasks join, and gives it a TCB of
/// zeroed memory. One from glibc's cache would keep part of an earlier thread's.
fn allocate_stack(symbols: &Symbols) -> io::Result<Mapping> {
    let size = STACK_SIZE + symbols.block.len() + 2 * symbols.alignment;
    Mapping::new(size.max(libc::PTHREAD_STACK_MIN).next_multiple_of(sys::page_size()))
}

pub(super) extern "C" fn start_routine(body: *mut c_void) -> *mut c_void {
    // SAFETY: `run_thread` passes a pointer to its `body`, which it keeps until the join.
    unsafe { (*body.cast::<&mut (dyn FnMut() + Send)>())() };
    std::ptr::null_mut()
}

/// Runs `body` on a new thread with every signal blocked, calls `meanwhile`, and joins the thread.
/// Returns the argument that was passed to [`start_routine`].
fn run_thread(
    symbols: &Symbols,
    stack: Range<usize>,
    mut body: &mut (dyn FnMut() + Send),
    meanwhile: impl FnOnce(),
) -> io::Result<usize> {
    let argument = (&raw mut body).cast::<c_void>();
    let mut attributes = MaybeUninit::uninit();
    // glibc 2.34 copies a whole `sigset_t` into the descriptor, but initializes only its first word.
    // With an inherited mask, the other words would be stack contents, and differ between probes.
    let mut all_signals = MaybeUninit::zeroed();
    let mut thread = 0;
    // SAFETY: each call initializes what a later one reads. `stack` and `body` outlive the thread,
    // since `meanwhile` does not unwind in this module.
    let error = unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        let stack_start = std::ptr::with_exposed_provenance_mut(stack.start);
        libc::pthread_attr_setstack(attributes.as_mut_ptr(), stack_start, stack.len());
        libc::sigfillset(all_signals.as_mut_ptr());
        let error = match (symbols.set_signal_mask)(attributes.as_mut_ptr(), all_signals.as_ptr()) {
            0 => libc::pthread_create(&mut thread, attributes.as_ptr(), start_routine, argument),
            error => error,
        };
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        error
    };
    if error != 0 {
        return Err(sys::add_thread_limits(io::Error::from_raw_os_error(error)));
    }
    meanwhile();
    // SAFETY: the thread is joinable, and is joined once.
    unsafe { libc::pthread_join(thread, std::ptr::null_mut()) };
    Ok(argument.addr())
}
