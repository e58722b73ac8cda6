//! The run queue and the wake state, driven as the executor, a waker and the monitor drive them.

use std::rc::Rc;

use loom::sync::Notify;

use crate::checker::{Data, explore, explore_within, spawn};
use crate::sched::run_queue::{RunQueue, Work};
use crate::sched::wake_state::WakeState;
use crate::sys::primitives::{AtomicU8, Ordering::Relaxed, SpinLock};

/// Tasks and jobs are indices.
struct Worker {
    queue: SpinLock<RunQueue<usize, usize>>,
    /// Like an eventfd, this keeps a notification that comes before the sleep.
    poller: Notify,
    /// What only the worker's owner may use.
    event_loop: Data,
}

impl Default for Worker {
    fn default() -> Worker {
        let queue = SpinLock::new(RunQueue::new());
        queue.lock().schedule_poll(usize::MAX, 1);
        Worker { queue, poller: Notify::new(), event_loop: Data::default() }
    }
}

impl Worker {
    /// Returns whether that took a system call.
    fn push_task(&self, task: usize) -> bool {
        let mut queue = self.queue.lock();
        queue.push_task(task);
        let was_parked = queue.take_parked();
        drop(queue);
        if was_parked {
            self.poller.notify();
        }
        was_parked
    }

    /// Returns the next work, and the tick of its run.
    fn begin_run(&self) -> Option<(usize, u64)> {
        let mut queue = self.queue.lock();
        let (Work::Task(index) | Work::Job(index)) = queue.pop()?;
        Some((index, queue.begin_run()))
    }

    fn wait_for_run(&self) -> (usize, u64) {
        loop {
            if let Some(run) = self.begin_run() {
                return run;
            }
            if self.queue.lock().try_park() {
                self.poller.wait();
                self.queue.lock().finish_park();
            }
        }
    }

    /// Returns whether the caller owns the worker now, and if so uses it.
    fn try_own(&self, sched_tick: u64) -> bool {
        let is_owner = self.queue.lock().try_end_run(sched_tick);
        if is_owner {
            self.event_loop.bump();
        }
        is_owner
    }

    fn steal_from(&self, victim: &Worker, includes_tasks: bool) {
        let mut stolen = Vec::new();
        victim.queue.lock().steal(includes_tasks, &mut stolen);
        self.queue.lock().enqueue_stolen(&mut stolen);
    }
}

struct Task {
    wake_state: WakeState,
    /// Its stack and its TCB, which one thread at a time may use.
    memory: Data,
    /// What it waits for. The accesses are relaxed, so only the wake can order them.
    condition: AtomicU8,
}

impl Default for Task {
    fn default() -> Task {
        let wake_state = WakeState::default();
        wake_state.occupy();
        Task { wake_state, memory: Data::default(), condition: AtomicU8::new(0) }
    }
}

#[test]
fn exactly_one_thread_owns_a_worker_after_a_handoff() {
    let results = explore(|| {
        let worker = Rc::<Worker>::default();
        worker.push_task(0);
        worker.event_loop.bump();
        let (_, sched_tick) = worker.begin_run().unwrap();
        let takers = [(); 2].map(|()| spawn(&worker, move |worker| worker.try_own(sched_tick)));
        let is_kept = worker.try_own(sched_tick);
        let taken_count = takers.map(|taker| u8::from(taker.join().unwrap())).iter().sum::<u8>();
        assert_eq!(worker.event_loop.get(), 2);
        (is_kept, taken_count)
    });
    assert_eq!(results, [(false, 1), (true, 0)]);
}

#[test]
fn a_late_handoff_does_not_end_a_later_run() {
    let results = explore(|| {
        let worker = Rc::<Worker>::default();
        (0..2).for_each(|task| _ = worker.push_task(task));
        let (_, first_tick) = worker.begin_run().unwrap();
        let finish = move |worker: &Worker| {
            worker.try_own(first_tick) && {
                let (task, second_tick) = worker.begin_run().unwrap();
                assert!(task == 1 && worker.try_own(second_tick));
                true
            }
        };
        let taker = spawn(&worker, finish);
        (finish(&worker), taker.join().unwrap())
    });
    assert_eq!(results, [(false, true), (true, false)]);
}

#[test]
fn work_from_a_detached_task_reaches_the_new_owner() {
    let results = explore(|| {
        let worker = Rc::<Worker>::default();
        worker.push_task(0);
        let (_, sched_tick) = worker.begin_run().unwrap();
        assert!(worker.try_own(sched_tick));
        let detached = spawn(&worker, |worker| worker.push_task(7));
        assert_eq!(worker.wait_for_run().0, 7);
        detached.join().unwrap()
    });
    assert_eq!(results, [false, true]);
}

/// Runs the task for as long as it is woken before it can park. Returns whether it has seen the
/// condition reach `expected`.
fn run_until_parked(task: &Task, expected: u8) -> bool {
    loop {
        task.memory.bump();
        if task.condition.load(Relaxed) == expected {
            return true;
        }
        // The scheduler is still under the task's TCB.
        task.memory.bump();
        if task.wake_state.try_park() {
            return false;
        }
    }
}

#[test]
fn no_wake_is_lost_while_a_task_moves_between_threads() {
    let results = explore(|| {
        let task = Rc::<Task>::default();
        // Whichever waker finds the task parked goes on to run it, on its own thread.
        let wakers = [(); 2].map(|()| {
            spawn(&task, |task| {
                task.condition.fetch_add(1, Relaxed);
                task.wake_state.wake() && run_until_parked(task, 2)
            })
        });
        let has_ended_here = run_until_parked(&task, 2);
        let [first, second] = wakers.map(|waker| waker.join().unwrap());
        (has_ended_here, first, second)
    });
    assert_eq!(results, [(false, false, true), (false, true, false), (true, false, false)]);
}

#[test]
fn a_late_wake_never_queues_a_task_that_has_ended() {
    explore(|| {
        let task = Rc::<Task>::default();
        let waker = spawn(&task, |task| task.wake_state.wake());
        task.wake_state.vacate();
        assert!(!waker.join().unwrap());
        assert!(!task.wake_state.wake());
    });
}

#[test]
fn a_task_that_yields_is_stolen_only_after_its_thread_has_left_it() {
    let results = explore(|| {
        let shared = Rc::<([Worker; 2], Data)>::default();
        shared.0[0].push_task(0);
        let (_, sched_tick) = shared.0[0].begin_run().unwrap();
        let stealer = spawn(&shared, |([victim, own], memory)| {
            own.steal_from(victim, true);
            own.begin_run().inspect(|_| memory.bump()).is_some()
        });
        let ([worker, _], memory) = &*shared;
        memory.bump();
        let mut queue = worker.queue.lock();
        assert!(queue.try_end_run(sched_tick));
        queue.push_task(0);
        // The write of the thread pointer, which the executor makes before it unlocks.
        memory.bump();
        drop(queue);
        let is_kept = worker.begin_run().inspect(|_| memory.bump()).is_some();
        (is_kept, stealer.join().unwrap())
    });
    assert_eq!(results, [(false, true), (true, false)]);
}

/// Returns what each of an owner and two stealers ran, of two tasks and a job.
fn race_to_run(includes_tasks: bool) -> [Vec<usize>; 3] {
    let workers = Rc::<[Worker; 3]>::default();
    (0..2).for_each(|task| _ = workers[0].push_task(task));
    workers[0].queue.lock().push_spawned(Work::Job(2));
    let drain = |worker: &Worker| {
        let finish = |(index, sched_tick)| worker.try_own(sched_tick).then_some(index);
        std::iter::from_fn(|| finish(worker.begin_run()?)).collect::<Vec<_>>()
    };
    let stealers = [1, 2].map(|own| {
        spawn(&workers, move |workers| {
            workers[own].steal_from(&workers[0], includes_tasks);
            drain(&workers[own])
        })
    });
    let own_work = drain(&workers[0]);
    let [first, second] = stealers.map(|stealer| stealer.join().unwrap());
    let mut all = [&own_work[..], &first, &second].concat();
    all.sort_unstable();
    assert_eq!(all, [0, 1, 2]);
    [own_work, first, second]
}

#[test]
fn stealing_runs_everything_exactly_once() {
    let results = explore_within(3, || race_to_run(true));
    assert!(results.contains(&[vec![1], vec![2], vec![0]]));
    assert!(results.contains(&[vec![0, 1, 2], vec![], vec![]]));
}

#[test]
fn started_tasks_stay_where_they_may_not_move() {
    let results = explore_within(3, || race_to_run(false));
    assert!(results.iter().all(|[own_work, ..]| own_work.starts_with(&[0, 1])));
    assert!(results.contains(&[vec![0, 1], vec![2], vec![]]));
}
