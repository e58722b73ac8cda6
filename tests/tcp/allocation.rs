//! What a connection asks of the allocator once it is running.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use greenstd::net::TcpStream;

use crate::fixtures::*;
use crate::support::TEST_TIMEOUT;
use crate::support::tasks::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The count is per thread, so it covers the task's calls, and in the shared mode the scheduler too.
///
/// A task that moves may be the first to use a worker's queue or timers, which then allocate once.
/// So one clean batch of round trips is required, out of a few.
fn assert_echo_allocates_nothing(before_each_read: fn(&TcpStream)) {
    let (client, server) = make_pair();
    spawn_on_same_worker(move || echo(&server));
    let count_allocations = |round_trip_count| {
        let before = ALLOCATIONS.get();
        for _ in 0..round_trip_count {
            before_each_read(&client);
            assert_round_trip(&client);
        }
        ALLOCATIONS.get() - before
    };
    assert_ne!(count_allocations(1000) + ALLOCATIONS.get(), 0, "not counting");
    let batch_count = 2 * greenstd::stats().workers + 1;
    assert!((0..batch_count).any(|_| count_allocations(3000) == 0));
}

#[test]
fn a_steady_echo_allocates_nothing() {
    run_isolated_in_task(|| assert_echo_allocates_nothing(|_| {}));
}

#[test]
fn a_timeout_before_every_read_allocates_nothing() {
    run_isolated_in_task(|| {
        assert_echo_allocates_nothing(|s| s.set_read_timeout(Some(TEST_TIMEOUT)).unwrap())
    });
}

#[test]
fn a_deadline_before_every_read_allocates_nothing() {
    run_isolated_in_task(|| {
        assert_echo_allocates_nothing(|s| s.set_deadline(deadline_after(TEST_TIMEOUT)).unwrap())
    });
}
