//! What a worker does between rounds: it polls its timers and descriptors, steals, and parks.
//!
//! It polls before it parks, and while it is busy, about every [`EVENT_POLL_INTERVAL`].

use std::time::Duration;

use super::steal::Stealer;
use crate::sched::netpoll::Poller;
use crate::sched::park::{WorkerHandle, WorkerSet, spin};
use crate::sys::MonotonicTime;

const EVENT_POLL_INTERVAL: Duration = Duration::from_micros(50);
/// A clock read costs as much as a switch, so up to this many short runs share one.
const MAX_EVENT_INTERVAL: usize = 128;

/// The budget for tasks that run next grows while the worker still polls this often.
const RUN_NEXT_POLL_INTERVAL: Duration = Duration::from_micros(500);
const MIN_RUN_NEXT_BUDGET: u16 = 4;
const MAX_RUN_NEXT_BUDGET: u16 = 1024;

pub(in crate::sched) struct EventLoop {
    workers: &'static WorkerSet,
    worker: &'static WorkerHandle,
    poller: Poller,
    stealer: Stealer,
    /// How many runs have lately fitted into an [`EVENT_POLL_INTERVAL`].
    event_interval: usize,
    run_next_budget: u16,
    timers_polled_at: MonotonicTime,
    descriptors_polled_at: MonotonicTime,
}

impl EventLoop {
    pub(super) fn new(
        workers: &'static WorkerSet,
        worker: &'static WorkerHandle,
        poller: Poller,
    ) -> EventLoop {
        EventLoop {
            workers,
            worker,
            poller,
            stealer: Stealer::new(workers, worker),
            event_interval: 1,
            run_next_budget: MIN_RUN_NEXT_BUDGET,
            timers_polled_at: MonotonicTime::ZERO,
            descriptors_polled_at: MonotonicTime::ZERO,
        }
    }

    /// Returns once the worker has work, or at `deadline`. It calls `on_wake` after each sleep.
    #[inline]
    pub(super) fn find_work(
        &mut self,
        mut now: MonotonicTime,
        deadline: MonotonicTime,
        on_wake: impl Fn(),
    ) {
        let elapsed = now - std::mem::replace(&mut self.timers_polled_at, now);
        self.event_interval = match elapsed {
            elapsed if elapsed < EVENT_POLL_INTERVAL / 2 => {
                MAX_EVENT_INTERVAL.min(self.event_interval * 2)
            }
            elapsed if elapsed < EVENT_POLL_INTERVAL * 2 => self.event_interval,
            _ => 1,
        };
        self.poller.flush_batch();
        let mut next_expiry = self.worker.fire_timers(now);
        if now >= self.descriptors_polled_at + EVENT_POLL_INTERVAL && self.has_work() {
            self.descriptors_polled_at = now;
            self.poller.poll();
        }
        while !self.has_work() && now < deadline {
            let next_search = self.stealer.search(now, || self.poller.poll());
            if !self.has_work() {
                self.spin_and_park(now, next_expiry.min(next_search).min(deadline), &on_wake);
                self.poller.flush_batch();
                if !self.has_work() || next_expiry != MonotonicTime::MAX {
                    now = MonotonicTime::now();
                    next_expiry = self.worker.fire_timers(now);
                }
            }
        }

        // Work that the other workers have queued meanwhile counted on this one to find it.
        let was_searching = self.workers.searcher.end_search(self.worker.index);
        let mut queue = self.worker.queue.lock();
        if elapsed > RUN_NEXT_POLL_INTERVAL * 2 {
            self.run_next_budget = MIN_RUN_NEXT_BUDGET.max(self.run_next_budget / 4);
        } else if elapsed < RUN_NEXT_POLL_INTERVAL && !queue.has_run_next_budget() {
            self.run_next_budget = MAX_RUN_NEXT_BUDGET.min(self.run_next_budget * 2);
        }
        queue.schedule_poll(self.event_interval, self.run_next_budget);
        let has_surplus = queue.has_surplus();
        drop(queue);
        if has_surplus || was_searching && self.stealer.has_other_work_queued() {
            self.worker.request_search();
        }
    }

    fn has_work(&self) -> bool {
        !self.worker.queue.lock().is_empty()
    }

    fn spin_and_park(&mut self, now: MonotonicTime, deadline: MonotonicTime, on_wake: impl Fn()) {
        let has_events = |this: &mut Self| {
            this.poller.poll();
            this.has_work()
                || this.workers.searcher.is_search_requested()
                || this.poller.has_batch()
        };
        spin::spin_before_sleep(self, deadline, has_events, |this, later| {
            this.park(later.max(now), deadline, on_wake)
        });
    }

    #[inline]
    fn park(&mut self, now: MonotonicTime, deadline: MonotonicTime, on_wake: impl Fn()) {
        let (searcher, worker) = (&self.workers.searcher, self.worker);
        searcher.set_parked(worker.index, true);
        let mut queue = worker.queue.lock();
        let may_sleep = !searcher.is_search_requested() && queue.try_park();
        // A detached task may have armed a timer since they were fired.
        let deadline =
            if may_sleep { deadline.min(queue.next_timer_expiry()) } else { MonotonicTime::ZERO };
        drop(queue);
        self.poller.wait(now, deadline, || {
            worker.queue.lock().finish_park();
            searcher.set_parked(worker.index, false);
        });
        self.descriptors_polled_at = now;
        on_wake();
    }
}
