//! Running a model, and what models are made of.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use loom::cell::UnsafeCell;
use loom::thread::JoinHandle;

use crate::sched;
use crate::sys::primitives;

/// Runs `model` under every schedule, and returns each result that it gave, in order.
///
/// A test that lists the results shows that the race it is about does go both ways.
pub fn explore<R: Ord + Send + 'static>(model: impl Fn() -> R + Send + Sync + 'static) -> Vec<R> {
    run(None, model)
}

/// As [`explore`], for a model that is too large for it: no schedule interrupts a thread that
/// could go on more than `preemptions` times. `LOOM_MAX_PREEMPTIONS` sets another bound.
pub fn explore_within<R: Ord + Send + 'static>(
    preemptions: usize,
    model: impl Fn() -> R + Send + Sync + 'static,
) -> Vec<R> {
    run(Some(preemptions), model)
}

fn run<R: Ord + Send + 'static>(
    preemptions: Option<usize>,
    model: impl Fn() -> R + Send + Sync + 'static,
) -> Vec<R> {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = builder.preemption_bound.or(preemptions);
    let results = Arc::new(Mutex::new(BTreeSet::new()));
    let seen = Arc::clone(&results);
    builder.check(move || {
        primitives::AtomicBool::restock();
        primitives::AtomicUsize::restock();
        sched::reset();
        let result = model();
        seen.lock().unwrap().insert(result);
    });
    std::mem::take(&mut *results.lock().unwrap()).into_iter().collect()
}

/// Starts a thread of the model. Unlike an `Arc`, an `Rc` orders nothing and adds no schedules.
pub fn spawn<S: 'static, R: 'static>(
    shared: &Rc<S>,
    body: impl FnOnce(&S) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Rc::clone(shared);
    loom::thread::spawn(move || body(&shared))
}

/// Plain memory. The model fails if the protocol leaves a write unordered with any other use.
#[derive(Default)]
pub struct Data(UnsafeCell<u32>);

impl Data {
    pub fn get(&self) -> u32 {
        // SAFETY: loom runs one thread at a time, and the pointer does not leave the closure.
        self.0.with(|value| unsafe { *value })
    }

    pub fn bump(&self) {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe { *value += 1 });
    }
}
