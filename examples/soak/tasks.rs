//! Episodes without sockets: selects, panics and stalls.

use std::panic::panic_any;
use std::sync::Arc;
use std::time::Duration;

use greenstd::sync::{Chan, Mutex};
use greenstd::{defer, select, spawn, thread, time};

use crate::rng::Rng;

/// The payload of the only panics that are not failures.
pub struct PlannedPanic;

/// Passes numbers through two channels, with timers that race every arm. Each must arrive once.
pub fn selects(mut rng: Rng) -> &'static str {
    const PAIRS: usize = 3;
    let count = rng.size(7);
    let chans = [(); 2].map(|()| Chan::<usize>::new(rng.below(3)));
    let consumers = [(); PAIRS].map(|()| {
        let ([a, b], mut rng) = (chans.clone(), rng.split());
        spawn(move || {
            let mut numbers = Vec::new();
            while numbers.len() < count {
                numbers.extend(select! {
                    recv(a) -> number => number,
                    recv(b) -> number => number,
                    recv(time::after(rng.random_duration())) -> _ => None,
                });
            }
            numbers
        })
    });
    for first in (0..PAIRS).map(|producer| producer * count) {
        let ([a, b], mut rng) = (chans.clone(), rng.split());
        spawn(move || {
            let mut number = first;
            while number < first + count {
                number += select! {
                    send(a, number) => 1,
                    send(b, number) => 1,
                    recv(time::after(rng.random_duration())) -> _ => 0,
                };
            }
        });
    }
    let mut numbers = consumers.map(|consumer| consumer.join().unwrap()).concat();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..PAIRS * count), "a message was lost or repeated");
    "selects"
}

/// A task parks while it unwinds. That must poison its own lock, and leave everyone else alone.
pub fn panics(mut rng: Rng) -> &'static str {
    let (lock, pause) = (Arc::new(Mutex::new(())), rng.random_duration());
    let same_lock = Arc::clone(&lock);
    let task = spawn(move || {
        let _guard = same_lock.lock().unwrap();
        defer!(thread::sleep(pause));
        panic_any(PlannedPanic)
    });
    thread::sleep(pause / 2);
    assert!(!thread::panicking(), "another task's panic is visible in this task");
    assert!(task.join().is_err_and(|payload| payload.is::<PlannedPanic>()));
    assert!(lock.is_poisoned(), "a panic did not poison its lock");
    "panic"
}

/// Blocks for long enough to cause a handoff, or a stall where there can be none.
pub fn stall() -> &'static str {
    std::thread::sleep(Duration::from_millis(50));
    "stall"
}
