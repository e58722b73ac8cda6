//! Cases on tasks themselves.

use std::cell::Cell;
use std::future;
use std::hint::black_box;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::Poll;
use std::time::Duration;

use greenstd::sync::Chan;
use greenstd::thread::{self, JoinHandle, Thread};
use on_greenstd::leak;

use crate::Case;
use crate::timing::{
    check_indices, create_wait_group, park_forever, time_call, time_callers, time_waiters,
};

pub const CASES: &[Case] = &[
    ("spawn-join", |count| time_joins(count, |index| greenstd::spawn(move || index))),
    ("thread-spawn-join", |count| time_joins(count, |index| thread::spawn(move || index))),
    ("thread-scope", time_scope),
    ("park-unpark", time_unpark),
    ("blocking", time_blocking),
    ("block-on", time_block_on),
    ("task-local", time_task_local),
    ("dump", time_dump),
];

fn time_joins(count: usize, spawn_task: fn(usize) -> JoinHandle<usize>) -> Duration {
    time_call(|| {
        let handles: Vec<_> = (0..count).map(spawn_task).collect();
        check_indices(count, handles.into_iter().map(|handle| handle.join().expect("join")));
    })
}

fn time_scope(count: usize) -> Duration {
    let mut outputs = vec![0; count];
    let elapsed = time_call(|| {
        thread::scope(|scope| {
            for (index, output) in outputs.iter_mut().enumerate() {
                scope.spawn(move || *output = index);
            }
        });
    });
    check_indices(count, outputs.into_iter());
    elapsed
}

fn time_unpark(count: usize) -> Duration {
    let (threads, is_released) = leak((Chan::<Thread>::new(count), AtomicBool::new(false)));
    let wait = |_| {
        threads.send(thread::current());
        while !is_released.load(Acquire) {
            thread::park();
        }
    };
    time_waiters(count, wait, || {
        is_released.store(true, Release);
        threads.iter().take(count).for_each(|thread| thread.unpark());
    })
}

fn time_blocking(count: usize) -> Duration {
    time_callers(count, |index| assert_eq!(greenstd::blocking(|| index + 1), index + 1))
}

fn time_block_on(count: usize) -> Duration {
    // `None` once the futures are ready.
    let wakers = leak(Mutex::new(Some(Vec::new())));
    let wait = |index| {
        let future = future::poll_fn(|context| match &mut *wakers.lock().unwrap() {
            Some(wakers) => {
                wakers.push(context.waker().clone());
                Poll::Pending
            }
            None => Poll::Ready(index),
        });
        assert_eq!(greenstd::block_on(future), index);
    };
    time_waiters(count, wait, || {
        let wakers = wakers.lock().unwrap().take();
        wakers.into_iter().flatten().for_each(|waker| waker.wake());
    })
}

fn time_task_local(count: usize) -> Duration {
    greenstd::task_local! {
        static INDEX: Cell<Option<usize>> = Cell::new(None);
    }
    let gate = create_wait_group(1);
    let wait = |index| {
        assert_eq!(INDEX.replace(Some(index)), None);
        gate.wait();
        assert_eq!(INDEX.get(), Some(index));
    };
    time_waiters(count, wait, || gate.done())
}

/// Lists and formats `count` parked tasks.
fn time_dump(count: usize) -> Duration {
    let started = create_wait_group(count);
    for _ in 0..count {
        greenstd::spawn(|| {
            started.done();
            park_forever();
        });
    }
    started.wait();
    time_call(|| {
        let dump = greenstd::dump();
        let task_count = dump.tasks().len();
        assert!(task_count >= count, "dump() lists {task_count} tasks, but {count} are parked");
        black_box(dump.to_string());
    })
}
