//! Confines blocking and computation to waves, so that the thread pool grows and shrinks repeatedly.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::rng::Rng;

const WAVE_MILLIS: Range<usize> = 500..2000;
/// An idle pool thread exits after 5 s. So some waves begin as threads are exiting, and most after.
const GAP_MILLIS: Range<usize> = 4500..8000;
/// Threads that have computed exit as soon as they are done. This long after a wave, only the
/// keep-alive ends a thread.
const DRAIN_TIME: Duration = Duration::from_secs(2);

static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Whether tasks should block and compute now.
pub fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

/// The schedule of waves, and samples of the thread pool's size.
pub struct Waves {
    rng: Rng,
    last_toggle: Instant,
    next_toggle: Instant,
    wave_count: usize,
    thread_count: usize,
    max_thread_count: usize,
    /// Idle threads that have exited between waves. It is a lower bound, since a thread that starts
    /// between two samples hides one that exits.
    pub exited_thread_count: usize,
}

impl Waves {
    /// The first wave begins at the first [`update`](Self::update).
    pub fn new(rng: Rng) -> Waves {
        Waves {
            rng,
            last_toggle: Instant::now(),
            next_toggle: Instant::now(),
            wave_count: 0,
            thread_count: 0,
            max_thread_count: 0,
            exited_thread_count: 0,
        }
    }

    /// Samples the pool, and begins or ends a wave if that is due.
    pub fn update(&mut self) {
        let thread_count = greenstd::stats().spare_workers;
        if !is_active() && self.last_toggle.elapsed() >= DRAIN_TIME {
            self.exited_thread_count += self.thread_count.saturating_sub(thread_count);
        }
        self.max_thread_count = self.max_thread_count.max(thread_count);
        self.thread_count = thread_count;
        if Instant::now() >= self.next_toggle {
            let was_active = IS_ACTIVE.fetch_not(Relaxed);
            self.wave_count += usize::from(!was_active);
            let range = if was_active { GAP_MILLIS } else { WAVE_MILLIS };
            let millis = range.start + self.rng.below(range.len());
            self.last_toggle = Instant::now();
            self.next_toggle = self.last_toggle + Duration::from_millis(millis as u64);
        }
    }
}

impl fmt::Display for Waves {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Waves { wave_count, max_thread_count, exited_thread_count, .. } = self;
        write!(f, "{wave_count} wave(s), up to {max_thread_count} extra threads, ")?;
        write!(f, "at least {exited_thread_count} idle ones exited between waves")
    }
}
