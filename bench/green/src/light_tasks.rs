//! Background load that keeps every run queue non-empty, so that an operation that waits for a
//! pass through the queue is slow. `go/workloads/loaded.go` implements it too.

use std::array;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use greenstd::thread;
use kit::work::compute_xorshift;

const TASK_COUNT: usize = 100;
/// About 1 µs of arithmetic.
const ROUND_COUNT: u64 = 500;
/// A task's first yield in a measurement may have been due before it began.
const MIN_YIELD_COUNT: u64 = 2;
/// Go's preemption occasionally misses two goroutines that wake each other for a whole measurement.
const MAX_ATTEMPT_COUNT: usize = 4;

/// A counter with one writer, on its own cache line.
#[derive(Default)]
#[repr(align(128))]
struct YieldCount(AtomicU64);

/// 100 tasks that each compute for about 1 µs and yield, until the process exits.
pub struct LightTasks([YieldCount; TASK_COUNT]);

impl LightTasks {
    /// Spawns the tasks, and returns once each has run.
    pub fn start() -> &'static LightTasks {
        let tasks = crate::leak(LightTasks(array::from_fn(|_| YieldCount::default())));
        let expected = compute_xorshift(ROUND_COUNT);
        for YieldCount(yield_count) in &tasks.0 {
            greenstd::spawn(move || {
                for iteration in 1..u64::MAX {
                    assert_eq!(compute_xorshift(ROUND_COUNT), expected);
                    yield_count.store(iteration, Relaxed);
                    thread::yield_now();
                }
            });
        }
        while tasks.get_yield_counts().contains(&0) {
            thread::yield_now();
        }
        tasks
    }

    /// Returns the output of the first call of `measure` during which every task made progress, and
    /// prints the fewest yields of a task in that call as `light-yields`.
    ///
    /// # Panics
    ///
    /// If no attempt qualifies: a runtime must not get its figure by starving these tasks.
    pub fn measure_with_progress<T>(&self, mut measure: impl FnMut() -> T) -> T {
        for _ in 0..MAX_ATTEMPT_COUNT {
            let initial_counts = self.get_yield_counts();
            let output = measure();
            let counts = self.get_yield_counts().into_iter().zip(initial_counts);
            let min_count = counts.map(|(current, initial)| current - initial).min().unwrap_or(0);
            if min_count >= MIN_YIELD_COUNT {
                kit::print_figure("light-yields", min_count as f64);
                return output;
            }
        }
        panic!("a light task starved in each of {MAX_ATTEMPT_COUNT} measurements");
    }

    fn get_yield_counts(&self) -> [u64; TASK_COUNT] {
        self.0.each_ref().map(|count| count.0.load(Relaxed))
    }
}
