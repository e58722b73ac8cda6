//! Time-boxed measurement of tasks that each repeat one iteration.
//!
//! One task, the leader, reads the clock. It opens the window after a warm-up that begins once every
//! task has run an iteration, and closes it when the time is up. It does both between two of its own
//! iterations, so the window spans whole passes through the run queue, however long one takes, and no
//! timer thread disturbs the workers. `go/workloads/window.go` follows the same steps.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

const WARMING: u8 = 0;
const OPEN: u8 = 1;
const CLOSED: u8 = 2;

/// The leader reads the clock less often while readings are closer together than this.
const CLOCK_INTERVAL: Duration = Duration::from_micros(100);
const MAX_STRIDE: u64 = 256;

/// The interval in which iterations count. It has a cache line to itself, since all tasks read it.
#[repr(align(128))]
pub struct Window {
    length: Duration,
    phase: AtomicU8,
    /// Tasks that have yet to finish their first iteration.
    unstarted_count: AtomicUsize,
    iteration_count: AtomicU64,
    nanos: AtomicU64,
}

impl Window {
    /// A window of at least `ms` milliseconds, shared by `tasks` tasks.
    pub fn new(ms: u64, tasks: usize) -> &'static Window {
        Box::leak(Box::new(Window {
            length: Duration::from_millis(ms),
            phase: AtomicU8::new(WARMING),
            unstarted_count: AtomicUsize::new(tasks),
            iteration_count: AtomicU64::new(0),
            nanos: AtomicU64::new(0),
        }))
    }

    /// The iteration counter of task number `task`. Task 0 leads.
    pub fn create_counter(&'static self, task: usize) -> IterationCounter {
        let clock = (task == 0).then(|| {
            let now = Instant::now();
            Box::new(Clock { phase_began: now, last_read: now, stride: 1 })
        });
        IterationCounter {
            window: self,
            calls: 0,
            next_update: 2,
            phase: WARMING,
            calls_at_open: 0,
            clock,
        }
    }

    /// The iterations of all tasks inside the window. Complete once every
    /// [`IterationCounter::advance`] has returned `false`.
    pub fn counted(&self) -> u64 {
        self.iteration_count.load(Relaxed)
    }

    /// Reports the time per operation, and exits.
    pub fn report(&self, operations_per_iteration: usize) -> ! {
        let operations = self.counted() * operations_per_iteration as u64;
        assert!(operations > 0, "nothing ran inside the window");
        crate::report(&[("ns", self.nanos.load(Relaxed) as f64 / operations as f64)])
    }

    /// Repeats `iteration`, given its number, as the only counted task. Then reports and exits.
    #[inline]
    pub fn repeat(ms: u64, operations_per_iteration: usize, mut iteration: impl FnMut(u64)) -> ! {
        let window = Window::new(ms, 1);
        let mut counter = window.create_counter(0);
        while counter.advance() {
            iteration(counter.completed_count());
        }
        window.report(operations_per_iteration)
    }
}

/// One task's count of iterations in a [`Window`].
pub struct IterationCounter {
    window: &'static Window,
    calls: u64,
    /// The call of `go` at which this task next has more to do than count.
    next_update: u64,
    phase: u8,
    calls_at_open: u64,
    clock: Option<Box<Clock>>,
}

struct Clock {
    phase_began: Instant,
    last_read: Instant,
    stride: u64,
}

impl IterationCounter {
    /// Whether to run another iteration.
    #[inline]
    pub fn advance(&mut self) -> bool {
        self.calls += 1;
        if self.calls == self.next_update {
            self.update_window();
        }
        let phase = self.window.phase.load(Relaxed);
        phase == self.phase || self.enter(phase)
    }

    /// The iterations that this task has finished, warm-up included.
    #[inline]
    pub fn completed_count(&self) -> u64 {
        self.calls - 1
    }

    #[cold]
    fn enter(&mut self, phase: u8) -> bool {
        if phase == OPEN {
            self.calls_at_open = self.calls;
        } else if self.phase == OPEN {
            let inside = self.calls - self.calls_at_open;
            self.window.iteration_count.fetch_add(inside, Relaxed);
        }
        self.phase = phase;
        phase == OPEN
    }

    #[cold]
    fn update_window(&mut self) {
        let window = self.window;
        if self.completed_count() == 1 {
            window.unstarted_count.fetch_sub(1, Relaxed);
        }
        let Some(clock) = &mut self.clock else { return };
        let now = Instant::now();
        if window.unstarted_count.load(Relaxed) > 0 || self.calls == 2 {
            clock.phase_began = now;
        } else {
            if now - clock.last_read < CLOCK_INTERVAL {
                clock.stride = (2 * clock.stride).min(MAX_STRIDE);
            }
            clock.last_read = now;
            let elapsed = now - clock.phase_began;
            if self.phase == WARMING && elapsed >= window.length / 5 {
                clock.phase_began = now;
                window.phase.store(OPEN, Relaxed);
            } else if self.phase == OPEN && elapsed >= window.length {
                window.nanos.store(elapsed.as_nanos() as u64, Relaxed);
                window.phase.store(CLOSED, Relaxed);
            }
        }
        self.next_update = self.calls + clock.stride;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_whole_rounds_of_every_task() {
        let window = Window::new(10, 3);
        let mut tasks: Vec<_> = (0..3).map(|task| window.create_counter(task)).collect();
        let mut rounds_inside = 0;
        while !tasks.is_empty() {
            tasks.retain_mut(IterationCounter::advance);
            rounds_inside += u64::from(window.phase.load(Relaxed) == OPEN);
        }
        assert_eq!(window.counted(), 3 * rounds_inside);
        assert!(window.nanos.load(Relaxed) >= 10_000_000);
    }

    #[test]
    fn stays_in_warm_up_until_every_task_has_run_an_iteration() {
        let window = Window::new(0, 2);
        let (mut leader, mut late) = (window.create_counter(0), window.create_counter(1));
        assert!((0..100).all(|_| leader.advance()));
        assert_eq!(window.phase.load(Relaxed), WARMING);
        assert!(late.advance() && late.advance() && leader.advance());
        assert_eq!(window.phase.load(Relaxed), OPEN);
    }
}
