//! Starting, joining and detaching tasks.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use greenstd::{spawn, thread};

use crate::support::tasks::*;
use crate::support::{Child, ms, run_with_each_worker_count, wait_until, wait_until_with_sleep};

#[test]
fn join_gives_each_task_its_own_value() {
    run_in_task_and_thread(|| {
        let tasks: Vec<_> = (0..1000).map(|n| spawn(move || n.to_string())).collect();
        for (n, task) in tasks.into_iter().enumerate() {
            assert_eq!(task.join().unwrap(), n.to_string());
        }
        assert_eq!(thread::spawn(|| 7).join().unwrap(), 7);
    });
}

#[test]
fn join_waits_for_a_task_that_is_not_finished() {
    for_each_caller(|caller| {
        let go = Flag::new();
        let task = spawn(go.bind_closure(|go| go.wait()));
        assert!(!task.is_finished());
        let joiner = caller.park(move || task.join().is_ok());
        joiner.assert_still_waiting();
        go.set();
        assert!(joiner.wait());
    });
}

#[test]
fn tasks_can_spawn_and_join_to_any_depth() {
    fn leaves(depth: u32) -> u32 {
        if depth == 0 {
            return 1;
        }
        let halves = [(); 2].map(|()| spawn(move || leaves(depth - 1)));
        halves.into_iter().map(|half| half.join().unwrap()).sum()
    }
    run_in_task_and_thread(|| assert_eq!(leaves(11), 2048));
}

#[test]
fn a_detached_task_runs_and_its_captures_and_result_are_dropped() {
    run_in_task_and_thread(|| {
        let (token, runs) = (Arc::new(()), Arc::new(AtomicUsize::new(0)));
        for n in 0..200 {
            let (token, runs) = (token.clone(), runs.clone());
            let task = spawn(move || (runs.fetch_add(1, SeqCst), token));
            if n % 2 == 0 {
                wait_until_with_sleep(|_| thread::yield_now(), || task.is_finished());
            }
        }
        wait_until_with_sleep(thread::sleep, || Arc::strong_count(&token) == 1);
        assert_eq!(runs.load(SeqCst), 200);
    });
}

#[test]
fn the_result_of_a_detached_task_may_park_as_it_is_dropped() {
    struct Slow(Flag);
    impl Drop for Slow {
        fn drop(&mut self) {
            thread::sleep(ms(1));
            self.0.set();
        }
    }
    run_isolated_in_task(|| {
        let dropped = Flag::new();
        drop(spawn_on_same_worker(dropped.bind_closure(Slow)));
        dropped.wait();
    });
}

#[test]
fn closures_and_results_may_be_large_or_over_aligned() {
    #[repr(align(256))]
    struct Aligned(u8);

    fn pass_through<const N: usize>() {
        let bytes: [u8; N] = std::array::from_fn(|index| index as u8);
        assert!(spawn(move || black_box(bytes)).join().unwrap() == bytes);
    }

    run_in_task_and_thread(|| {
        pass_through::<0>();
        pass_through::<1024>();
        pass_through::<1025>();
        pass_through::<16_384>();
        let aligned = Aligned(9);
        let task = spawn(move || {
            assert!(std::ptr::from_ref(black_box(&aligned)).is_aligned());
            aligned
        });
        assert_eq!(task.join().unwrap().0, 9);
    });
}

#[test]
fn a_started_task_never_changes_thread_without_a_tcb_of_its_own() {
    crate::support::skip_in_mode!(Isolated, "a task takes its thread-locals along");
    fn stay() {
        let home = Rc::new(get_os_thread_id());
        for round in 0..30 {
            match round % 4 {
                0 => thread::yield_now(),
                1 => thread::sleep(Duration::from_micros(100)),
                2 => spawn(|| ()).join().unwrap(),
                _ => greenstd::blocking(|| ()),
            }
            assert_eq!(get_os_thread_id(), *home);
        }
    }
    run_with_each_worker_count(|| {
        let tasks = [(); 50].map(|()| spawn(stay));
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn a_spawn_from_outside_always_wakes_an_idle_worker() {
    run_with_each_worker_count(|| {
        // The gaps put the spawn at every point of the worker's parking sequence.
        for gap in (0..2000).map(|n| Duration::from_nanos(n * 50)) {
            let start = std::time::Instant::now();
            while start.elapsed() < gap {}
            Caller::Task.start(|| ()).wait();
        }
    });
}

#[test]
fn a_task_outlives_the_thread_that_spawned_it() {
    run_with_each_worker_count(|| {
        let go = Flag::new();
        let body = go.bind_closure(|go| go.wait());
        let task = Caller::Thread.start(|| spawn(body)).wait();
        go.set();
        task.join().unwrap();
    });
}

#[test]
fn the_destructor_of_a_thread_local_can_use_the_runtime() {
    static DONE: AtomicUsize = AtomicUsize::new(0);
    struct Late;
    impl Drop for Late {
        fn drop(&mut self) {
            thread::sleep(ms(1));
            DONE.store(spawn(|| thread::sleep(ms(1))).join().map_or(0, |()| 1), SeqCst);
        }
    }
    thread_local!(static LATE: Late = const { Late });
    run_with_each_worker_count(|| {
        std::thread::spawn(|| {
            // Destructors run in reverse, so the library's own thread-locals go first.
            LATE.with(|_| ());
            run_in_task(|| thread::sleep(ms(1)));
        });
        wait_until(|| DONE.load(SeqCst) == 1);
    });
}

#[test]
fn a_task_can_end_the_process_while_others_run() {
    let body = || {
        spawn(|| spin_until(|| false));
        Caller::Task.park(|| thread::sleep(Duration::MAX));
        run_in_task(|| std::process::exit(42))
    };
    let check = |outcome: &crate::support::Outcome| assert_eq!(outcome.status.code(), Some(42));
    Child::new().workers(2).inspect(body, check);
}

#[cfg(panic = "abort")]
#[test]
fn a_panic_that_cannot_unwind_is_printed_and_ends_the_process() {
    crate::support::Child::new().inspect(
        || drop(greenstd::spawn(|| panic!("the reason")).join()),
        |outcome| {
            assert!(outcome.aborted());
            outcome.assert_stderr_has(&["the reason"]);
        },
    );
}
