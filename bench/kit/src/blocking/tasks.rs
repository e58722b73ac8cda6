//! Workloads on tasks alone.

use std::time::Instant;

use super::{Runtime, run_in_window};
use crate::work::{self, Burst, SLEEP_DURATION};
use crate::{Args, Window};

pub fn spawn<R: Runtime>(args: &Args) -> ! {
    spawn_with(args, |i| R::spawn(move || i))
}

/// Times `spawn_task`, which starts a task that returns its argument, and returns the task's join.
#[inline]
pub fn spawn_with<J: FnOnce() -> u64>(args: &Args, spawn_task: impl Fn(u64) -> J) -> ! {
    let tasks = args.tasks as u64;
    let mut joins = Vec::with_capacity(args.tasks);
    Window::repeat(args.ms, args.tasks, |_| {
        joins.extend((0..tasks).map(&spawn_task));
        let sum: u64 = joins.drain(..).map(|join| join()).sum();
        assert_eq!(sum, work::sum_below(tasks));
    })
}

pub fn yields<R: Runtime>(args: &Args) -> ! {
    let (window, _) = run_in_window::<R, _, _>(args, 0..args.tasks, |_, mut counter| {
        while counter.advance() {
            R::yield_now();
        }
    });
    window.report(1)
}

pub fn sleep<R: Runtime>(args: &Args) -> ! {
    let tasks = args.tasks;
    let (window, _) = run_in_window::<R, _, _>(args, 0..args.tasks, move |_, mut counter| {
        work::wait_for_all(tasks).for_each(R::sleep);
        let began = Instant::now();
        while counter.advance() {
            R::sleep(SLEEP_DURATION);
        }
        work::check_slept(began, counter.completed_count());
    });
    window.report(1)
}

pub fn park<R: Runtime>(args: &Args) -> ! {
    let burst = Burst::begin(args.tasks);
    for _ in 0..args.tasks {
        drop(R::spawn::<()>(|| {
            Burst::record_start();
            loop {
                R::park();
            }
        }));
    }
    loop {
        R::sleep(SLEEP_DURATION);
        burst.report_if_complete();
    }
}

pub fn fan_out<R: Runtime>(args: &Args) -> ! {
    let jobs = work::create_uneven_jobs(args.tasks, args.work);
    Window::repeat(args.ms, jobs.len(), |_| {
        let start =
            |&(rounds, expected)| (R::spawn(move || work::compute_xorshift(rounds)), expected);
        for (join, expected) in jobs.iter().map(start).collect::<Vec<_>>() {
            assert_eq!(join(), expected);
        }
    })
}
