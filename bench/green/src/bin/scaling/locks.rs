//! Cases on locks and the other types that tasks wait on, except channels.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use greenstd::sync::{Barrier, Condvar, LazyLock, Mutex, Once, OnceLock, RwLock, WaitGroup};
use on_greenstd::leak;

use crate::Case;
use crate::timing::{IndexSum, create_wait_group, time_call, time_callers, time_waiters};

pub const CASES: &[Case] = &[
    ("mutex", time_mutex),
    ("rwlock-readers", |count| time_rwlock(count, |_| false)),
    ("rwlock-writers", |count| time_rwlock(count, |_| true)),
    ("rwlock-mixed", |count| time_rwlock(count, |index| index % 2 == 0)),
    ("condvar-notify-one", |count| time_condvar(count, 1, Condvar::notify_one)),
    ("condvar-notify-all", |count| time_condvar(count, count, Condvar::notify_all)),
    ("barrier", time_barrier),
    ("once", time_once),
    ("once-lock", time_once_lock),
    ("lazy-lock", time_lazy_lock),
    ("wait-group-waiters", time_wait_group_waiters),
    ("wait-group-spawn", time_wait_group_spawn),
];

fn time_mutex(count: usize) -> Duration {
    let mutex = leak(Mutex::new(0));
    let guard = mutex.lock().unwrap();
    let elapsed = time_waiters(count, |_| *mutex.lock().unwrap() += 1, || drop(guard));
    assert_eq!(*mutex.lock().unwrap(), count);
    elapsed
}

/// The lock is write-locked until every task waits. `is_writer` takes a task's index.
fn time_rwlock(count: usize, is_writer: fn(usize) -> bool) -> Duration {
    let lock = leak(RwLock::new(0));
    let mut guard = lock.write().unwrap();
    let wait = move |index| {
        if is_writer(index) {
            *lock.write().unwrap() += 1;
        } else {
            assert_ne!(*lock.read().unwrap(), 0);
        }
    };
    let elapsed = time_waiters(count, wait, move || *guard += 1);
    assert_eq!(*lock.read().unwrap(), 1 + (0..count).filter(|&index| is_writer(index)).count());
    elapsed
}

/// Each waiter takes one permit. `notify` follows the addition of each `batch_size` permits.
fn time_condvar(count: usize, batch_size: usize, notify: fn(&Condvar)) -> Duration {
    let (permit_count, condvar) = leak((Mutex::new(0), Condvar::new()));
    let wait = |_| {
        let guard = permit_count.lock().unwrap();
        *condvar.wait_while(guard, |permit_count| *permit_count == 0).unwrap() -= 1;
    };
    let elapsed = time_waiters(count, wait, || {
        for _ in 0..count / batch_size {
            *permit_count.lock().unwrap() += batch_size;
            notify(condvar);
        }
    });
    assert_eq!(*permit_count.lock().unwrap(), 0);
    elapsed
}

fn time_barrier(count: usize) -> Duration {
    let (barrier, leader_count) = leak((Barrier::new(count), AtomicUsize::new(0)));
    let elapsed = time_callers(count, |_| {
        leader_count.fetch_add(barrier.wait().is_leader().into(), Relaxed);
    });
    assert_eq!(leader_count.load(Relaxed), 1);
    elapsed
}

/// An initializer that keeps the other callers waiting until it is released.
struct Initializer {
    gate: &'static WaitGroup,
    call_count: AtomicUsize,
}

impl Initializer {
    fn create() -> &'static Initializer {
        leak(Initializer { gate: create_wait_group(1), call_count: AtomicUsize::new(0) })
    }

    /// Returns the number of calls so far, including this one.
    fn run(&self) -> usize {
        self.gate.wait();
        self.call_count.fetch_add(1, Relaxed) + 1
    }

    /// Times `count` tasks that call `get_value`, which must return the result of the only `run`.
    fn time(
        &self,
        count: usize,
        get_value: impl Fn() -> usize + Send + Sync + 'static,
    ) -> Duration {
        time_waiters(count, move |_| assert_eq!(get_value(), 1), || self.gate.done())
    }
}

fn time_once(count: usize) -> Duration {
    let (once, initializer) = (Once::new(), Initializer::create());
    initializer.time(count, move || {
        once.call_once(|| _ = initializer.run());
        initializer.call_count.load(Relaxed)
    })
}

fn time_once_lock(count: usize) -> Duration {
    let (lock, initializer) = (OnceLock::new(), Initializer::create());
    initializer.time(count, move || *lock.get_or_init(|| initializer.run()))
}

fn time_lazy_lock(count: usize) -> Duration {
    let initializer = Initializer::create();
    let lock = LazyLock::new(|| initializer.run());
    initializer.time(count, move || *lock)
}

fn time_wait_group_waiters(count: usize) -> Duration {
    let group = create_wait_group(1);
    time_waiters(count, |_| group.wait(), || group.done())
}

fn time_wait_group_spawn(count: usize) -> Duration {
    let (group, sum) = (WaitGroup::new(), IndexSum::create());
    time_call(|| {
        (0..count).for_each(|index| group.spawn(move || sum.add(index)));
        group.wait();
        sum.check(count);
    })
}
