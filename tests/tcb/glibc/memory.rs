//! glibc's malloc under TCBs, and the memory of the TCBs themselves.

use std::cell::RefCell;
use std::ffi::c_void;
use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use greenstd::sync::WaitGroup;
use greenstd::{thread, with_pooled_thread_locals};

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{
    MULTI_WORKER_COUNT, get_worker_count, read_resident_memory, wait_for_count, wait_until,
    wait_until_with_sleep,
};

/// After a failure in the main arena, glibc detaches the caller from it, and asserts that the
/// arena's count of attached threads is positive.
#[test]
fn a_failed_allocation_is_an_error_when_workers_share_the_main_arena() {
    static DESTRUCTOR_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static GUARD: OnDrop<fn()> = OnDrop(|| {
            fail_allocation();
            DESTRUCTOR_COUNT.fetch_add(1, SeqCst);
        });
    }
    fn fail_allocation() {
        let mut buffer = Vec::<u8>::new();
        black_box(&mut buffer).try_reserve(black_box(1 << 60)).unwrap_err();
        buffer.resize(5000, 1);
        assert_eq!(black_box(buffer), [1; 5000]);
    }
    for max_arena_count in ["1", "2"] {
        for worker_count in WORKER_COUNTS {
            let child = make_sound_mode_child().env("MALLOC_ARENA_MAX", max_arena_count);
            child.workers(worker_count).run(|| {
                run_concurrent_tasks(TASK_COUNT, |_, barrier| {
                    for _ in 0..3 {
                        GUARD.with(|_| fail_allocation());
                        with_pooled_thread_locals(fail_allocation);
                        thread::spawn(fail_allocation).join().unwrap();
                        barrier.wait();
                    }
                    // A thread's exit detaches it from its arena, with the same assertion.
                    std::thread::spawn(fail_allocation).join().unwrap();
                });
                // Trimming takes seconds, and does not depend on the worker count.
                if worker_count == MULTI_WORKER_COUNT {
                    wait_for_count(TASK_COUNT, &DESTRUCTOR_COUNT);
                }
            });
        }
    }
}

/// Heap buffers with known contents, in the size classes of malloc's thread cache.
#[derive(Default)]
struct Buffers(Vec<Vec<u8>>);

impl Buffers {
    /// Verifies each buffer, and replaces it with a new one.
    fn verify_and_reallocate(&mut self) {
        self.0.resize_with(16, || vec![0]);
        for buffer in &mut self.0 {
            assert!(*buffer == vec![buffer[0]; buffer.len()], "a buffer was overwritten");
            *buffer = vec![fastrand::u8(..); fastrand::usize(1..1000)];
        }
    }
}

/// A TCB uses the malloc cache of its OS thread, which that thread frees when it exits.
#[test]
fn a_tcb_can_allocate_after_an_os_thread_that_ran_it_has_exited() {
    static LIVE_STATE_COUNT: AtomicUsize = AtomicUsize::new(0);
    static HAS_OUTLIVED_OS_THREAD: AtomicBool = AtomicBool::new(false);

    struct TcbState {
        buffers: Buffers,
        os_thread_ids: Vec<usize>,
    }

    impl Drop for TcbState {
        fn drop(&mut self) {
            self.buffers.verify_and_reallocate();
            LIVE_STATE_COUNT.fetch_sub(1, SeqCst);
        }
    }

    thread_local! {
        static STATE: RefCell<TcbState> = {
            LIVE_STATE_COUNT.fetch_add(1, SeqCst);
            RefCell::new(TcbState { buffers: Buffers::default(), os_thread_ids: Vec::new() })
        };
    }

    fn allocate_buffers() {
        let has_exited = |id: &usize| !Path::new(&format!("/proc/self/task/{id}")).exists();
        STATE.with_borrow_mut(|TcbState { buffers, os_thread_ids }| {
            if os_thread_ids.iter().any(has_exited) {
                HAS_OUTLIVED_OS_THREAD.store(true, SeqCst);
            }
            buffers.verify_and_reallocate();
            let id = get_os_thread_id();
            if !os_thread_ids.contains(&id) {
                os_thread_ids.push(id);
            }
        });
    }

    fn allocate_in_tasks_and_threads() {
        // These threads reuse the TCB addresses and the arenas of those that have exited.
        let threads = [(); 4].map(|()| std::thread::spawn(allocate_buffers));
        run_concurrent_tasks(TASK_COUNT, |_, barrier| {
            allocate_buffers();
            with_pooled_thread_locals(|| {
                allocate_buffers();
                barrier.wait();
                allocate_buffers();
            });
            allocate_buffers();
        });
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    }

    run_in_isolated_mode(|| {
        // Each of these tasks blocks an OS thread of its own, which has run its TCB. It keeps that
        // TCB, and allocates again, until it has seen the exit of a thread.
        let lock = Arc::new(RwLock::new(()));
        let guard = lock.write().unwrap();
        let mut blockers = Vec::new();
        for _ in 0..8 {
            allocate_in_tasks_and_threads();
            for _ in 0..get_worker_count() {
                let (lock, has_started) = (lock.clone(), Flag::new());
                blockers.push(greenstd::spawn(has_started.set_before(move || {
                    allocate_buffers();
                    drop(lock.read());
                    while !HAS_OUTLIVED_OS_THREAD.load(SeqCst) {
                        greenstd::thread::sleep(Duration::from_millis(50));
                        allocate_buffers();
                    }
                })));
                has_started.wait();
            }
        }
        drop(guard);

        // The surplus threads exit. Continued use keeps their TCBs from being trimmed meanwhile.
        wait_until(|| {
            allocate_in_tasks_and_threads();
            std::thread::sleep(Duration::from_millis(50));
            HAS_OUTLIVED_OS_THREAD.load(SeqCst)
        });
        blockers.into_iter().for_each(|blocker| blocker.join().unwrap());
        (0..3).for_each(|_| allocate_in_tasks_and_threads());
        // The destructors allocate too, on the threads that trim the pool.
        wait_until(|| LIVE_STATE_COUNT.load(SeqCst) == 0);
    });
}

#[test]
fn threads_that_use_the_per_thread_allocations_of_glibc_leak_no_heap_memory() {
    const THREADS_PER_BATCH: usize = 500;
    const STABLE_BATCH_COUNT: usize = 4;
    /// Half of malloc's smallest chunk. The margin is for caches and for pooled TCBs.
    const MAX_BYTES_PER_THREAD: usize = 16;
    const UNKNOWN_NUMBER: libc::c_int = 10_000;

    thread_local!(static BUFFER: Vec<u8> = vec![0; 100]);
    extern "C" fn ignore_value(_: *mut c_void) {}
    fn get_heap_usage() -> usize {
        // SAFETY: `mallinfo2` has no preconditions.
        let info = unsafe { libc::mallinfo2() };
        info.uordblks + info.hblkhd
    }

    run_in_sound_mode(|| {
        let key = Key::create(Key::INLINE_COUNT, ignore_value);
        let allocate_thread_state = move || {
            key.set(1);
            BUFFER.with(|_| black_box(std::thread::current()));
            resolve_localhost(80);
            // SAFETY: the results are not dereferenced. The failed lookup leaves a `dlerror` message.
            unsafe {
                black_box([libc::strerror(UNKNOWN_NUMBER), libc::strsignal(UNKNOWN_NUMBER)]);
                assert!(libc::dlsym(libc::RTLD_DEFAULT, c"undefined_symbol".as_ptr()).is_null());
            }
        };
        let measure_batch_growth = move || {
            let before = get_heap_usage();
            for _ in 0..THREADS_PER_BATCH {
                thread::spawn(allocate_thread_state).join().unwrap();
            }
            get_heap_usage().saturating_sub(before)
        };
        // A leak shows in every batch. New OS threads fill their malloc caches only for a while.
        run_in_task(move || {
            let mut stable_batch_count = 0;
            wait_until_with_sleep(thread::sleep, || {
                let growth = measure_batch_growth();
                println!("the heap grew by {growth} bytes");
                let is_stable = growth < THREADS_PER_BATCH * MAX_BYTES_PER_THREAD;
                stable_batch_count = if is_stable { stable_batch_count + 1 } else { 0 };
                stable_batch_count == STABLE_BATCH_COUNT
            });
        });
    });
}

#[test]
fn memory_goes_back_to_the_system_after_a_burst_of_tcbs() {
    const MAX_TASK_COUNT: usize = 200_000;
    /// Less than any supported glibc needs.
    const MIN_TCB_SIZE: usize = 3000;
    const REMAINING_TASK_INTERVAL: usize = 1000;
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);
    static FINISHED_COUNT: AtomicUsize = AtomicUsize::new(0);

    make_isolated_mode_child().workers(MULTI_WORKER_COUNT).run(|| {
        assert_isolated_mode();
        run_in_task(|| ());
        let before = read_resident_memory();
        let release = Arc::new(WaitGroup::new());
        release.add(1);
        let mut task_count = 0;
        while task_count < MAX_TASK_COUNT {
            // The tasks that remain must not keep the TCBs of their whole slab resident.
            let (release, must_remain) =
                (release.clone(), task_count % REMAINING_TASK_INTERVAL == 0);
            let result = thread::Builder::new().stack_size(64 << 10).spawn(move || {
                STARTED_COUNT.fetch_add(1, SeqCst);
                if must_remain {
                    thread::sleep(Duration::MAX)
                } else {
                    release.wait()
                }
                FINISHED_COUNT.fetch_add(1, SeqCst);
            });
            if let Err(error) = result {
                // Before Linux 6.13, each stack guard takes a mapping.
                assert!(error.to_string().contains("vm.max_map_count"), "{error}");
                break;
            }
            task_count += 1;
        }
        wait_for_count(task_count, &STARTED_COUNT);
        let peak = read_resident_memory();
        println!("{task_count} tasks took the resident size from {before} to {peak} bytes");
        assert!(task_count >= 20_000 && peak > before + task_count * (4096 + MIN_TCB_SIZE));

        release.done();
        wait_for_count(task_count - task_count.div_ceil(REMAINING_TASK_INTERVAL), &FINISHED_COUNT);
        // The margin is for page tables, and for the scheduler's tables that the remaining tasks pin.
        wait_until(|| read_resident_memory() < before + task_count * MIN_TCB_SIZE / 4);
    });
}
