//! When a task's thread-locals have their initial values, and when their destructors run.

#![forbid(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::thread::{self, Builder};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{ms, wait_for_count, wait_until};

static DESTRUCTOR_COUNT: AtomicUsize = AtomicUsize::new(0);

fn count_destructor() {
    DESTRUCTOR_COUNT.fetch_add(1, SeqCst);
}

/// Runs its argument on a new thread, and joins that.
type SpawnAndJoin = fn(fn()) -> thread::Result<()>;

/// Calls `check` with each API that has std's rules for thread-locals, in a task and on a thread.
fn for_each_thread_api(check: fn(SpawnAndJoin)) {
    let apis: [(&str, SpawnAndJoin); 4] = [
        ("thread::spawn", |body| thread::spawn(body).join()),
        ("Builder::spawn", |body| Builder::new().stack_size(512 << 10).spawn(body).unwrap().join()),
        ("Scope::spawn", |body| thread::scope(|scope| scope.spawn(body).join())),
        ("dedicated_thread", |body| Builder::new().dedicated_thread().spawn(body).unwrap().join()),
    ];
    run_in_sound_mode(|| {
        for (name, spawn_and_join) in apis {
            for caller in [Caller::Task, Caller::Thread] {
                println!("{name}, called by a {caller:?}");
                DESTRUCTOR_COUNT.store(0, SeqCst);
                caller.start(move || check(spawn_and_join)).wait();
            }
        }
    });
}

#[test]
fn a_new_thread_has_initial_values_whatever_earlier_tasks_stored() {
    thread_local! {
        static ZEROED: Cell<u64> = const { Cell::new(0) };
        static CONSTANT: Cell<u64> = const { Cell::new(7) };
        static LAZY: Cell<String> = Cell::new("initial".to_owned());
    }
    fn replace_values() -> (u64, u64, String) {
        (ZEROED.replace(1), CONSTANT.replace(1), LAZY.replace("modified".to_owned()))
    }
    for_each_thread_api(|spawn_and_join| {
        for _ in 0..TASK_COUNT {
            run_in_task(replace_values);
            run_in_task(|| greenstd::with_pooled_thread_locals(replace_values));
            spawn_and_join(|| assert_eq!(replace_values(), (0, 7, "initial".to_owned()))).unwrap();
        }
    });
}

#[test]
fn a_destructor_runs_once_before_join_returns() {
    thread_local!(static GUARD: OnDrop<fn()> = OnDrop(count_destructor));
    for_each_thread_api(|spawn_and_join| {
        for expected in 1..=TASK_COUNT {
            spawn_and_join(|| GUARD.with(|_| ())).unwrap();
            assert_eq!(DESTRUCTOR_COUNT.load(SeqCst), expected);
        }
    });
}

#[test]
#[cfg(panic = "unwind")]
fn a_destructor_runs_after_a_panic() {
    thread_local!(static GUARD: OnDrop<fn()> = OnDrop(count_destructor));
    for_each_thread_api(|spawn_and_join| {
        spawn_and_join(|| GUARD.with(|_| panic!("on purpose"))).unwrap_err();
        assert_eq!(DESTRUCTOR_COUNT.load(SeqCst), 1);
    });
}

#[test]
fn join_waits_for_a_destructor_that_parks() {
    thread_local! {
        static VALUE: Cell<u32> = const { Cell::new(0) };
        static GUARD: OnDrop<fn()> = OnDrop(|| {
            thread::sleep(ms(5));
            thread::spawn(|| VALUE.set(2)).join().unwrap();
            assert_eq!(VALUE.get(), 1);
            count_destructor();
        });
    }
    for_each_thread_api(|spawn_and_join| {
        spawn_and_join(|| GUARD.with(|_| VALUE.set(1))).unwrap();
        assert_eq!(DESTRUCTOR_COUNT.load(SeqCst), 1);
    });
}

#[test]
fn join_waits_for_the_destructor_of_a_value_that_another_destructor_initializes() {
    thread_local! {
        static FIRST: OnDrop<fn()> = OnDrop(|| SECOND.with(|_| ()));
        static SECOND: OnDrop<fn()> = OnDrop(count_destructor);
    }
    for_each_thread_api(|spawn_and_join| {
        spawn_and_join(|| FIRST.with(|_| ())).unwrap();
        assert_eq!(DESTRUCTOR_COUNT.load(SeqCst), 1);
    });
}

#[test]
fn the_result_of_a_detached_thread_is_dropped_before_its_thread_locals() {
    thread_local! {
        static NAME: Cell<&'static str> = const { Cell::new("") };
        static USED_BY_BODY: OnDrop<fn()> = OnDrop(count_destructor);
        static USED_BY_RESULT: OnDrop<fn()> = OnDrop(count_destructor);
    }
    fn use_thread_locals() {
        thread::sleep(ms(1));
        assert_eq!(NAME.get(), "detached");
        USED_BY_BODY.with(|_| USED_BY_RESULT.with(|_| ()));
    }
    run_in_sound_mode(|| {
        for builder in [Builder::new(), Builder::new().dedicated_thread()] {
            DESTRUCTOR_COUNT.store(0, SeqCst);
            let is_detached = Flag::new();
            let body = is_detached.bind_closure(|is_detached| {
                USED_BY_BODY.with(|_| NAME.set("detached"));
                is_detached.wait();
                OnDrop(use_thread_locals)
            });
            drop(builder.spawn(body).unwrap());
            is_detached.set();
            wait_until(|| DESTRUCTOR_COUNT.load(SeqCst) == 2);
        }
    });
}

/// In `Isolated` mode they run when the pool is trimmed, and in `OsThread` mode at thread exit.
#[test]
fn the_destructors_of_finished_tasks_run_once_the_process_is_idle_and_may_wait() {
    thread_local! {
        static GUARD: OnDrop<fn()> = OnDrop(|| {
            let address = get_tls_address();
            thread::sleep(ms(1));
            assert_ne!(run_in_task(get_tls_address), address);
            count_destructor();
        });
    }
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |_, barrier| GUARD.with(|_| _ = barrier.wait()));
        wait_for_count(TASK_COUNT, &DESTRUCTOR_COUNT);
    });
}
