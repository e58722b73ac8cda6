//! Safe code that relies on thread-local storage, and parks while it does.

#![forbid(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc;

use greenstd::sync::Barrier;
use greenstd::thread;

use crate::fixtures::*;
use crate::support::ms;
use crate::support::tasks::*;

#[test]
fn a_reference_to_a_thread_local_whose_initializer_parks_stays_valid() {
    const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/LICENSE-MIT");
    thread_local! {
        static SETTINGS: String = greenstd::blocking(|| std::fs::read_to_string(PATH)).unwrap();
    }
    run_in_sound_mode(|| {
        let expected = std::fs::read(PATH).unwrap();
        let addresses = run_concurrent_tasks(TASK_COUNT, move |_, barrier| {
            SETTINGS.with(|settings| {
                let text = settings.as_bytes();
                thread::sleep(ms(1));
                barrier.wait();
                // A second initialization of this instance would have replaced and freed `text`.
                assert_eq!(SETTINGS.with(|settings| settings.as_ptr()), text.as_ptr());
                assert_eq!(text, expected);
                text.as_ptr().addr()
            })
        });
        assert_eq!(count_distinct(addresses), TASK_COUNT);
    });
}

#[test]
fn a_thread_local_keeps_its_value_across_each_kind_of_park() {
    thread_local!(static VALUE: Cell<usize> = const { Cell::new(usize::MAX) });
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            let parks: [&dyn Fn(); 4] = [
                &thread::yield_now,
                &|| thread::sleep(ms(1)),
                &|| greenstd::blocking(|| ()),
                &|| greenstd::spawn(|| VALUE.set(usize::MAX)).join().unwrap(),
            ];
            for (round, park) in parks.into_iter().enumerate() {
                let expected = round * TASK_COUNT + index;
                VALUE.set(expected);
                park();
                barrier.wait();
                assert_eq!(VALUE.get(), expected);
            }
        });
        assert_eq!(VALUE.get(), usize::MAX);
    });
}

#[test]
fn a_mutable_borrow_of_a_thread_local_can_span_a_park() {
    thread_local!(static INDICES: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            INDICES.with_borrow_mut(|indices| {
                indices.push(index);
                barrier.wait();
                assert_eq!(*indices, [index]);
            });
        });
    });
}

#[test]
fn scoped_tls_keeps_nested_scopes_across_parks() {
    scoped_tls::scoped_thread_local!(static REQUEST: String);
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            let (outer, inner) = (format!("outer {index}"), format!("inner {index}"));
            let park_and_expect = |expected: &String| {
                barrier.wait();
                REQUEST.with(|request| assert_eq!(request, expected));
            };
            assert!(!REQUEST.is_set());
            REQUEST.set(&outer, || {
                REQUEST.set(&inner, || park_and_expect(&inner));
                park_and_expect(&outer);
            });
            barrier.wait();
            assert!(!REQUEST.is_set());
        });
    });
}

#[test]
fn stacker_grows_the_stack_of_a_task_that_parks_on_each_segment() {
    const RED_ZONE_SIZE: usize = 128 << 10;
    const SEGMENT_SIZE: usize = 512 << 10;
    const FRAME_SIZE: usize = 8 << 10;
    /// At least 4 MiB of frames, which exceeds the default stack size.
    const MAX_DEPTH: usize = 512;

    #[inline(never)]
    fn sum_depths(depth: usize, barrier: &Barrier) -> usize {
        stacker::maybe_grow(RED_ZONE_SIZE, SEGMENT_SIZE, || {
            let frame = [depth; FRAME_SIZE / size_of::<usize>()];
            black_box(&frame);
            // stacker keeps the limit of the current segment in a thread-local.
            let [before, after] = [(); 2].map(|()| {
                barrier.wait();
                stacker::remaining_stack()
            });
            assert_eq!(before, after);
            assert!(after.is_some_and(|size| size < 16 << 20), "remaining_stack() is {after:?}");
            let sum = if depth == 0 { 0 } else { sum_depths(depth - 1, barrier) };
            sum + black_box(&frame)[0]
        })
    }
    run_in_sound_mode(|| {
        let sums = run_concurrent_tasks(8, |_, barrier| sum_depths(MAX_DEPTH, barrier));
        assert_eq!(sums, [(0..=MAX_DEPTH).sum::<usize>(); 8]);
    });
}

/// std aborts the process if a thread panics while its thread-local state says that it is in a hook.
#[test]
#[cfg(panic = "unwind")]
fn tasks_can_park_in_the_panic_hook_and_then_while_unwinding() {
    thread_local!(static VALUE: Cell<usize> = const { Cell::new(usize::MAX) });
    static HOOK_BARRIER: Barrier = Barrier::new(TASK_COUNT);
    run_in_sound_mode(|| {
        std::panic::set_hook(Box::new(|_| _ = HOOK_BARRIER.wait()));
        let observations = run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            let mut during_unwind = None;
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                VALUE.set(index);
                let _guard = OnDrop(|| {
                    barrier.wait();
                    during_unwind = Some((VALUE.get(), thread::panicking()));
                });
                std::panic::panic_any(index)
            }));
            (index, during_unwind, result.unwrap_err().downcast_ref().copied())
        });
        drop(std::panic::take_hook());
        for (index, during_unwind, payload) in observations {
            assert_eq!((during_unwind, payload), (Some((index, true)), Some(index)));
        }
    });
}

/// Elsewhere std runs destructors through a pthread key, which `exit` ignores on a std thread too.
#[test]
#[cfg(any(all(target_env = "gnu", not(target_feature = "crt-static")), target_vendor = "apple"))]
fn process_exit_runs_only_the_calling_tasks_destructors_which_may_park() {
    struct Reporter(&'static str);

    impl Drop for Reporter {
        fn drop(&mut self) {
            thread::sleep(ms(1));
            eprintln!("destructor of {}: {}", self.0, run_in_task(|| 42));
        }
    }

    thread_local!(static REPORTER: Cell<Option<Reporter>> = const { Cell::new(None) });
    let exit_from_task = || {
        let _parked = Caller::Task.park(|| {
            REPORTER.set(Some(Reporter("the parked task")));
            thread::sleep(std::time::Duration::MAX);
        });
        run_in_task(|| {
            REPORTER.set(Some(Reporter("the exiting task")));
            std::process::exit(7)
        })
    };
    for worker_count in WORKER_COUNTS {
        make_sound_mode_child().workers(worker_count).inspect(exit_from_task, |outcome| {
            assert_eq!(outcome.status.code(), Some(7));
            let reports: Vec<_> =
                outcome.stderr.lines().filter(|line| line.starts_with("destructor")).collect();
            assert_eq!(reports, ["destructor of the exiting task: 42"]);
        });
    }
}

#[test]
fn std_thread_current_is_stable_and_distinct_for_each_live_task() {
    run_in_sound_mode(|| {
        let mut ids = run_concurrent_tasks(TASK_COUNT, |_, barrier| {
            let id = std::thread::current().id();
            barrier.wait();
            assert_eq!(std::thread::current().id(), id);
            id
        });
        ids.push(std::thread::current().id());
        assert_eq!(count_distinct(ids), TASK_COUNT + 1);
    });
}

#[test]
fn thread_spawn_never_reuses_a_std_thread_id() {
    run_in_sound_mode(|| {
        let get_new_id = |_| thread::spawn(|| std::thread::current().id()).join().unwrap();
        assert_eq!(count_distinct((0..TASK_COUNT).map(get_new_id)), TASK_COUNT);
    });
}

#[test]
fn the_std_handle_of_a_task_unparks_it_and_outlives_it() {
    static DESTRUCTOR_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static GUARD: OnDrop<fn()> = OnDrop(|| _ = DESTRUCTOR_COUNT.fetch_add(1, SeqCst)));
    run_in_sound_mode(|| {
        let (sender, handles) = mpsc::channel();
        let is_released = Flag::new();
        let task = thread::spawn(is_released.bind_closure(move |is_released| {
            GUARD.with(|_| sender.send(std::thread::current()).unwrap());
            while !is_released.is_set() {
                std::thread::park();
            }
            std::thread::current().id()
        }));
        let handle = handles.recv().unwrap();
        is_released.set();
        handle.unpark();
        let id = task.join().unwrap();
        assert_eq!(DESTRUCTOR_COUNT.load(SeqCst), 1);
        handle.unpark();
        assert_eq!(handle.id(), id);
    });
}
