//! What channels, selects, timers, contexts and refused spawns keep, by an exact count of the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{catch_unwind, resume_unwind};
use std::time::Duration;

use greenstd::context::Context;
use greenstd::sync::{Chan, mpsc};
use greenstd::thread::Builder;
use greenstd::{select, time};

use crate::support::Child;
use crate::support::tasks::{run_in_task, run_without_parallelism, spawn_and_wait_until_parked};
use crate::{HOUR, run_in_task_and_thread};

thread_local! {
    /// For one thread, so that the runtime's other threads do not count.
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[track_caller]
fn assert_no_leak(body: impl FnOnce()) {
    let before = LIVE_BYTES.get();
    body();
    let kept = LIVE_BYTES.get() - before;
    assert!(kept < 128 << 10, "{kept} bytes were kept");
}

#[test]
fn a_million_selects_that_a_long_timer_loses_keep_memory_flat() {
    let body = || {
        let work = Chan::new(0);
        let feed = work.clone();
        spawn_and_wait_until_parked(move || (0..1_000_000).for_each(|n| feed.send(n)));
        assert_no_leak(|| {
            for n in 0..1_000_000 {
                select! {
                    recv(work) -> got => assert_eq!(got, Some(n)),
                    recv(time::after(HOUR)) => panic!("an hour early"),
                }
            }
        });
    };
    // Between OS threads each message takes a context switch, and all of them 15 s of CPU time.
    Child::new().workers(1).timeout(Duration::from_secs(300)).run(|| run_in_task(body));
}

#[test]
fn a_select_allocates_nothing_whether_it_waits_or_not() {
    run_without_parallelism(|| {
        let (ping, pong, idle) = (Chan::new(0), Chan::new(1), Chan::<u32>::new(0));
        let (from, to) = (ping.clone(), pong.clone());
        spawn_and_wait_until_parked(move || from.iter().for_each(|n| to.send(n)));
        let exchange = || {
            for n in 0..1000 {
                select! {
                    send(ping, n) => {}
                    recv(idle) => unreachable!(),
                }
                select! {
                    recv(pong) -> back => assert_eq!(back, Some(n)),
                    send(idle, n) => unreachable!(),
                }
            }
        };
        exchange();
        let before = ALLOCATIONS.get();
        exchange();
        assert_eq!(ALLOCATIONS.get(), before);
    });
}

#[test]
fn an_unbounded_channel_gives_memory_back_after_a_burst() {
    let (sender, receiver) = mpsc::channel();
    assert_no_leak(|| {
        (0..300_000u64).for_each(|n| sender.send(n).unwrap());
        assert!(receiver.try_iter().eq(0..300_000));
    });
}

#[test]
fn a_huge_capacity_takes_memory_only_as_it_is_used() {
    let mut chan = Chan::nil();
    assert_no_leak(|| {
        chan = Chan::new(usize::MAX);
        chan.send([7u8; 1024]);
    });
    assert_eq!((chan.len(), chan.capacity()), (1, usize::MAX));
}

#[test]
fn children_leave_a_long_lived_parent_whether_cancelled_or_dropped() {
    let (parent, _cancel) = Context::background().with_cancel();
    assert_no_leak(|| {
        (0..20_000).for_each(|_| parent.with_cancel().1.cancel());
        (0..20_000).for_each(|_| drop(parent.with_timeout(HOUR)));
        drop((0..20_000).map(|_| parent.with_cancel()).collect::<Vec<_>>());
    });
}

#[test]
fn a_hundred_thousand_pending_calls_take_under_16_mib_until_they_are_stopped() {
    Child::new().workers(1).run(|| {
        // The first call starts the runtime, which stays.
        time::after_func(HOUR, || ()).stop();
        assert_no_leak(|| {
            let before = LIVE_BYTES.get();
            let create_timer = |index| time::after_func(HOUR, move || panic!("timer {index}"));
            let timers: Vec<_> = (0..100_000u64).map(create_timer).collect();
            let byte_count = LIVE_BYTES.get() - before;
            assert!(byte_count < 16 << 20, "{byte_count} bytes");
            assert!(timers.iter().all(time::Timer::stop));
        });
    });
}

#[test]
fn calls_on_contexts_that_were_dropped_or_stopped_keep_nothing() {
    Child::new().workers(1).run(|| {
        let (parent, _cancel) = Context::background().with_cancel();
        parent.after_func(|| ()).stop();
        assert_no_leak(|| {
            for _ in 0..5000 {
                let (ctx, _cancel) = Context::background().with_cancel();
                ctx.with_cancel().0.after_func(|| unreachable!());
                assert!(parent.with_timeout(HOUR).0.after_func(|| unreachable!()).stop());
            }
        });
    });
}

#[test]
#[cfg(panic = "unwind")]
fn a_refused_spawn_keeps_nothing_when_its_closure_panics_on_drop() {
    struct PanicsOnDrop;

    impl Drop for PanicsOnDrop {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }

    run_in_task_and_thread(|| {
        // The first spawn starts the runtime, which stays.
        greenstd::spawn(|| ()).join().unwrap();
        assert_no_leak(|| {
            for _ in 0..5000 {
                let (refused, captured) = (Builder::new().stack_size(usize::MAX), PanicsOnDrop);
                assert!(catch_unwind(|| refused.spawn(|| drop(captured))).is_err());
            }
        });
    });
}

#[test]
fn returning_to_a_distant_deadline_after_each_short_wait_keeps_memory_flat() {
    crate::support::run_with_workers(1, || {
        run_in_task(|| {
            let (work, timer) = (Chan::new(0), time::Timer::new(HOUR));
            let sender = work.clone();
            greenstd::spawn(move || (0..50_000).for_each(|index| sender.send(index)));
            assert_no_leak(|| {
                for _ in 0..50_000 {
                    select! {
                        recv(work) -> _ => {}
                        recv(timer) -> _ => unreachable!(),
                    }
                    greenstd::thread::sleep(Duration::from_nanos(1));
                }
            });
        });
    });
}
