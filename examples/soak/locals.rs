//! Checks that thread-local state follows its task across parks, steals and handoffs.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use greenstd::{spawn, task_local, thread};

use crate::handoff::wait_randomly;
use crate::rng::Rng;
use crate::shares_thread_locals;

thread_local! {
    static THREAD_VALUE: Cell<usize> = const { Cell::new(0) };
    /// Has a destructor, unlike `THREAD_VALUE`.
    static THREAD_REFERENCE: RefCell<Option<Arc<()>>> = const { RefCell::new(None) };
}

task_local! {
    static TASK_VALUE: Cell<usize> = Cell::new(0);
}

static MIGRATION_COUNT: AtomicU64 = AtomicU64::new(0);

/// How many checked waits have returned on another OS thread. Counted only on Linux.
pub fn count_migrations() -> u64 {
    MIGRATION_COUNT.load(Relaxed)
}

/// Checks a task from `spawn`, which may inherit thread-locals, and one from `thread::spawn`, whose
/// thread-locals are new and are destroyed before `join` returns.
pub fn check_thread_locals(mut rng: Rng) -> &'static str {
    let (reference, first_rng, second_rng) = (Arc::new(()), rng.split(), rng.split());
    let task_reference = Arc::clone(&reference);
    let inheriting_task = spawn(move || check_across_waits(first_rng));
    let fresh_task = thread::spawn(move || {
        if !shares_thread_locals() {
            assert_eq!(THREAD_VALUE.get(), 0, "thread::spawn inherited a thread-local");
            THREAD_REFERENCE.set(Some(task_reference));
        }
        check_across_waits(second_rng)
    });
    let own_id = check_across_waits(rng);
    let ids = [inheriting_task, fresh_task].map(|task| task.join().unwrap());
    assert_eq!(Arc::strong_count(&reference), 1, "join returned before a thread-local's drop");
    assert!(shares_thread_locals() || !ids.contains(&own_id), "two live tasks have {own_id:?}");
    "thread-locals"
}

/// Returns std's id for the task's thread.
fn check_across_waits(mut rng: Rng) -> std::thread::ThreadId {
    let id = std::thread::current().id();
    for _ in 0..rng.size(4) {
        let (value, os_thread_id) = (1 + rng.below(usize::MAX), get_os_thread_id());
        THREAD_VALUE.set(value);
        TASK_VALUE.with(|cell| cell.set(value));
        wait_randomly(&mut rng);
        assert_eq!(std::thread::current().id(), id, "std's thread id changed during a wait");
        assert_eq!(TASK_VALUE.with(Cell::get), value, "a task-local changed during a wait");
        if !shares_thread_locals() {
            assert_eq!(read_thread_value(), value, "a thread-local changed during a wait");
        }
        MIGRATION_COUNT.fetch_add(u64::from(get_os_thread_id() != os_thread_id), Relaxed);
    }
    id
}

/// Not inlined, so that the address comes from the thread pointer as it is after the wait.
#[inline(never)]
fn read_thread_value() -> usize {
    THREAD_VALUE.get()
}

#[cfg(target_os = "linux")]
fn get_os_thread_id() -> i32 {
    rustix::thread::gettid().as_raw_nonzero().get()
}

#[cfg(not(target_os = "linux"))]
fn get_os_thread_id() -> i32 {
    0
}
