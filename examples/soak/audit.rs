//! What the process holds, before and after.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

/// The runtime keeps its tables at the size that a few hundred tasks need.
const HEAP_SLACK: usize = 512 << 10;
/// Each thread that is still running has a cache of up to a few hundred KiB.
const MALLOC_SLACK_PER_THREAD: usize = 640 << 10;
/// The C library keeps freed memory, and the stacks of threads that have ended. AddressSanitizer
/// also keeps 256 MiB of freed blocks in quarantine, with their shadow memory.
const RESIDENT_SLACK: usize = if cfg!(greenstd_asan) { 1 << 30 } else { 16 << 20 };

static HEAP: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HEAP.fetch_add(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        HEAP.fetch_add(new_size.wrapping_sub(layout.size()), Relaxed);
        // SAFETY: passed on to the caller.
        unsafe { System.realloc(pointer, layout, new_size) }
    }
}

/// Returns a number from `/proc/self/status`, or zero where there is no `/proc`.
fn read_status_field(name: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
    value.map_or(0, |value| value.parse().unwrap())
}

/// The kernel's count of the process's threads, or zero where there is no `/proc`.
pub fn count_threads() -> usize {
    read_status_field("Threads:")
}

/// Fixes glibc's thresholds at their initial values. They would rise with the largest block that has
/// been freed, and each arena would keep megabytes that `malloc_trim` does not release.
pub fn fix_malloc_thresholds() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only changes a setting, under the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 10)
    };
}

/// Returns glibc's free pages to the system, and then the bytes that it counts as in use. Those
/// include what the C library allocates itself, and the blocks in each thread's or task's cache.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn trim_and_measure_malloc() -> usize {
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe { libc::malloc_trim(0) };
    // SAFETY: `mallinfo2` has no preconditions.
    let info = unsafe { libc::mallinfo2() };
    info.uordblks + info.hblkhd
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn trim_and_measure_malloc() -> usize {
    0
}

pub struct Footprint {
    tasks: usize,
    stacks: usize,
    descriptors: usize,
    threads: usize,
    /// The runtime's own count, which leaves out the main thread and the monitor.
    runtime_threads: usize,
    heap: usize,
    /// Zero without glibc.
    malloc: usize,
    /// Zero where there is no `/proc`.
    resident: usize,
}

impl Footprint {
    pub fn now() -> Footprint {
        let stats = greenstd::stats();
        Footprint {
            tasks: stats.tasks,
            stacks: stats.stacks,
            descriptors: fs::read_dir("/dev/fd").unwrap().count(),
            threads: count_threads(),
            runtime_threads: stats.os_threads,
            heap: HEAP.load(Relaxed),
            malloc: trim_and_measure_malloc(),
            resident: read_status_field("RssAnon:") << 10,
        }
    }

    /// Waits for pool threads to exit and for idle stacks to be unmapped, which takes a few seconds.
    pub fn await_return(&self) -> Footprint {
        let deadline = Instant::now() + Duration::from_secs(20);
        loop {
            let now = Footprint::now();
            if (now.tasks, now.stacks, now.descriptors)
                == (self.tasks, self.stacks, self.descriptors)
                && (now.threads, now.runtime_threads) == (self.threads, self.runtime_threads)
                && now.heap <= self.heap + HEAP_SLACK
                && now.malloc <= self.malloc + HEAP_SLACK + self.threads * MALLOC_SLACK_PER_THREAD
                && now.resident <= self.resident + RESIDENT_SLACK
            {
                return now;
            }
            assert!(
                Instant::now() < deadline,
                "leak: the process has {now}, and began with {self}"
            );
            thread::sleep(Duration::from_millis(100));
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Footprint {
            tasks,
            stacks,
            descriptors,
            threads,
            runtime_threads,
            heap,
            malloc,
            resident,
        } = self;
        write!(f, "{tasks} tasks, {stacks} stacks, {descriptors} descriptors, ")?;
        write!(f, "{threads} threads ({runtime_threads} in stats), ")?;
        write!(f, "{} KiB of heap, {} KiB in malloc, ", heap >> 10, malloc >> 10)?;
        write!(f, "{} KiB resident", resident >> 10)
    }
}
