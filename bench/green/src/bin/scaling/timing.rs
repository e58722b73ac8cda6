//! What the cases share: timing, waiting tasks, and a check that each item was handled.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use greenstd::sync::WaitGroup;
use greenstd::thread;
use on_greenstd::leak;

/// A timeout that never expires during a case.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(3600);

pub fn time_call(call: impl FnOnce()) -> Duration {
    let start = Instant::now();
    call();
    start.elapsed()
}

/// Times `count` tasks that each call `wait` with their index. The caller runs `release` once the
/// last has reached that call, and the time ends when all those calls have returned.
///
/// The spawn and the exit of the tasks are not timed, since they would hide a cheaper operation.
/// A few tasks may not have parked before `release`, so a case must be correct in either order.
pub fn time_waiters(
    count: usize,
    wait: impl Fn(usize) + Send + Sync + 'static,
    release: impl FnOnce(),
) -> Duration {
    let wait = leak(wait);
    let [spawned, start, waiting, finished] = [count, 1, count, count].map(create_wait_group);
    for index in 0..count {
        greenstd::spawn(move || {
            spawned.done();
            start.wait();
            waiting.done();
            wait(index);
            finished.done();
            park_forever();
        });
    }
    spawned.wait();
    time_call(|| {
        start.done();
        waiting.wait();
        release();
        finished.wait();
    })
}

/// Times `count` tasks that each make `call`, which returns without help from another task.
pub fn time_callers(count: usize, call: impl Fn(usize) + Send + Sync + 'static) -> Duration {
    time_waiters(count, call, || ())
}

pub fn create_wait_group(count: usize) -> &'static WaitGroup {
    let group = leak(WaitGroup::new());
    group.add(count);
    group
}

pub fn park_forever() {
    loop {
        thread::park();
    }
}

/// The sum of the indices that tasks have reported, which shows a lost or duplicated item.
pub struct IndexSum(AtomicUsize);

impl IndexSum {
    pub fn create() -> &'static IndexSum {
        leak(IndexSum(AtomicUsize::new(0)))
    }

    pub fn add(&self, index: usize) {
        self.0.fetch_add(index + 1, Relaxed);
    }

    /// Panics unless the sum is that of the indices in `0..count`.
    pub fn check(&self, count: usize) {
        assert_eq!(self.0.load(Relaxed), count * (count + 1) / 2, "wrong sum of {count} indices");
    }
}

/// Makes the check of [`IndexSum`] on indices that one task has received.
pub fn check_indices(count: usize, indices: impl Iterator<Item = usize>) {
    assert_eq!(indices.map(|index| index + 1).sum::<usize>(), count * (count + 1) / 2);
}
