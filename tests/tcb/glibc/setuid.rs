//! `setuid`, for which glibc signals every thread and waits until each has handled the signal.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::{thread, with_pooled_thread_locals};

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{get_worker_count, wait_for_count};

const CALL_COUNT: usize = 10;

/// Calls `setuid` repeatedly from a thread, from a task, and under a pooled TCB.
fn set_uid_from_each_caller() {
    let set_repeatedly = || (0..CALL_COUNT).for_each(|_| set_current_uid());
    Caller::Thread.start(set_repeatedly).wait();
    Caller::Task.start(set_repeatedly).wait();
    Caller::Task.start(move || with_pooled_thread_locals(set_repeatedly)).wait();
}

/// Calls `setuid` while `task_count` tasks are in `body`, which returns once its flag is set.
fn set_uid_during(task_count: usize, body: fn(&Flag)) {
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);
    let is_done = Flag::new();
    let start_task = |_| {
        Caller::Task.start(is_done.bind_closure(move |is_done| {
            let address = get_tls_address();
            STARTED_COUNT.fetch_add(1, SeqCst);
            body(&is_done);
            assert_eq!(get_tls_address(), address);
        }))
    };
    let tasks: Vec<_> = (0..task_count).map(start_task).collect();
    wait_for_count(task_count, &STARTED_COUNT);
    set_uid_from_each_caller();
    is_done.set();
    tasks.into_iter().for_each(Call::wait);
}

#[test]
fn setuid_returns_while_tasks_are_parked() {
    run_in_sound_mode(|| set_uid_during(TASK_COUNT, Flag::wait));
}

#[test]
fn setuid_returns_while_a_task_spins_on_each_worker() {
    let bodies: [fn(&Flag); 2] = [
        |is_done| spin_until(|| is_done.is_set()),
        |is_done| with_pooled_thread_locals(|| spin_until(|| is_done.is_set())),
    ];
    for body in bodies {
        run_in_sound_mode(|| set_uid_during(get_worker_count(), body));
    }
}

#[test]
fn setuid_returns_while_workers_switch_between_tcbs() {
    run_in_sound_mode(|| {
        set_uid_during(8, |is_done| {
            while !is_done.is_set() {
                thread::yield_now();
                with_pooled_thread_locals(thread::yield_now);
            }
        });
    });
}

#[test]
fn setuid_returns_while_tcbs_are_created_and_reset() {
    run_in_sound_mode(|| {
        set_uid_during(4, |is_done| {
            while !is_done.is_set() {
                thread::spawn(thread::yield_now).join().unwrap();
            }
        });
    });
}

#[test]
fn tasks_can_call_setuid_concurrently() {
    run_in_sound_mode(|| {
        run_concurrent_tasks(8, |_, barrier| {
            barrier.wait();
            (0..CALL_COUNT).for_each(|_| set_current_uid());
        });
    });
}
