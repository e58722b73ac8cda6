//! One budget for the memory mappings of threads and stack guards, below `vm.max_map_count`.
//!
//! Reaching the kernel's limit aborts the process: the allocator fails, or std cannot map a new
//! thread's signal stack. So the crate refuses a thread or a guard before that.

use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use once_cell::sync::Lazy;

/// Mappings that are never reserved, so that running code can still allocate.
const SPARE_COUNT: usize = 1024;
/// The least growth of [`RESERVED_COUNT`] between two scans. Most programs never have one.
const MIN_SCAN_STEP: usize = SPARE_COUNT / 2;
/// The least time between two scans that only a refusal has caused.
const RESCAN_INTERVAL: Duration = Duration::from_secs(1);

static LIMIT: Lazy<usize> = Lazy::new(|| {
    let text = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap_or_default();
    text.trim().parse().unwrap_or(usize::MAX)
});

static RESERVED_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The mappings of the rest of the process, at the last scan of `/proc/self/maps`.
static EXTERNAL_COUNT: AtomicUsize = AtomicUsize::new(0);
/// The value of [`RESERVED_COUNT`] at which the next scan is due.
static SCAN_THRESHOLD: AtomicUsize = AtomicUsize::new(MIN_SCAN_STEP);
static LAST_SCAN_TIME: Mutex<Option<Instant>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub(crate) enum MappingUse {
    /// A stack and a signal stack, each with a guard.
    Thread,
    /// An `mprotect`ed range, which splits the mapping around it.
    StackGuard,
}

/// A share of the budget, which is returned on drop.
#[derive(Default)]
pub(crate) struct MappingReservation {
    count: usize,
}

impl MappingReservation {
    /// Adds the mappings of one thread or guard, or fails with `OutOfMemory`.
    pub(crate) fn reserve(&mut self, mapping_use: MappingUse) -> io::Result<()> {
        // Guards leave a part to threads, which existing tasks need for handoffs and `blocking`.
        let (count, headroom) = match mapping_use {
            MappingUse::Thread => (4, SPARE_COUNT),
            MappingUse::StackGuard => (2, SPARE_COUNT + *LIMIT / 32),
        };
        let reserved_count = RESERVED_COUNT.fetch_add(count, Relaxed) + count;
        let is_within_limit = || reserved_count + EXTERNAL_COUNT.load(Relaxed) + headroom <= *LIMIT;
        let is_scan_due = reserved_count >= SCAN_THRESHOLD.load(Relaxed);
        if (is_scan_due || !is_within_limit()) && *LIMIT != usize::MAX {
            update_external_count(is_scan_due);
        }
        if !is_within_limit() {
            RESERVED_COUNT.fetch_sub(count, Relaxed);
            let message = format!("the process is near its limit of {} mappings", *LIMIT);
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, message));
        }
        self.count += count;
        Ok(())
    }
}

impl Drop for MappingReservation {
    fn drop(&mut self) {
        let remaining_count = RESERVED_COUNT.fetch_sub(self.count, Relaxed) - self.count;
        // The rest of the process may take what is released, so the next growth must scan again.
        SCAN_THRESHOLD.fetch_min(remaining_count + remaining_count.max(MIN_SCAN_STEP), Relaxed);
    }
}

/// A scan takes time in proportion to the number of mappings. So the next is due when the reserved
/// count has doubled, or has taken half of what is free.
#[cold]
fn update_external_count(is_scan_due: bool) {
    let Ok(mut last_scan_time) = LAST_SCAN_TIME.try_lock() else { return };
    if !is_scan_due && last_scan_time.is_some_and(|time| time.elapsed() < RESCAN_INTERVAL) {
        return;
    }
    let reserved_count = RESERVED_COUNT.load(Relaxed);
    if let Ok(total_count) = count_mappings() {
        EXTERNAL_COUNT.store(total_count.saturating_sub(reserved_count), Relaxed);
    }
    let free_count = LIMIT.saturating_sub(reserved_count + EXTERNAL_COUNT.load(Relaxed));
    let step = reserved_count.min(free_count / 2).max(MIN_SCAN_STEP);
    SCAN_THRESHOLD.store(reserved_count + step, Relaxed);
    *last_scan_time = Some(Instant::now());
}

fn count_mappings() -> io::Result<usize> {
    let mut maps = File::open("/proc/self/maps")?;
    let (mut buffer, mut line_count) = (vec![0; 4096], 0);
    loop {
        match maps.read(&mut buffer)? {
            0 => return Ok(line_count),
            len => line_count += buffer[..len].iter().filter(|&&byte| byte == b'\n').count(),
        }
    }
}
