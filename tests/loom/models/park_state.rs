use std::rc::Rc;

use loom::sync::Notify;

use crate::checker::{explore, explore_within, spawn};
use crate::sched::park_state::ParkState;
use crate::sys::primitives::{AtomicU8, Ordering::Relaxed, SpinLock};

/// What other threads can reach of a thread that parks.
#[derive(Default)]
struct Sleeper {
    state: ParkState,
    /// Like an eventfd, this keeps an interrupt that comes before the sleep.
    poller: Notify,
    messages: SpinLock<Vec<u8>>,
}

impl Sleeper {
    /// Returns whether that took a system call.
    fn notify(&self) -> bool {
        let was_asleep = self.state.notify();
        if was_asleep {
            self.poller.notify();
        }
        was_asleep
    }

    /// The owner's loop, which looks for messages only after a notification.
    fn serve_until(&self, mut look: impl FnMut() -> bool) {
        while !(self.state.take_notification() && look()) {
            if self.state.try_park() {
                self.poller.wait();
                self.state.finish_park();
            } else {
                loom::thread::yield_now();
            }
        }
    }
}

#[test]
fn no_message_is_left_behind_a_parked_thread() {
    let results = explore_within(3, || {
        let sleeper = Rc::<Sleeper>::default();
        for message in [1, 2] {
            spawn(&sleeper, move |sleeper| {
                sleeper.messages.lock().push(message);
                sleeper.notify();
            });
        }
        let mut received = Vec::new();
        sleeper.serve_until(|| {
            received.append(&mut sleeper.messages.lock());
            received.len() == 2
        });
        received
    });
    assert_eq!(results, [[1, 2], [2, 1]]);
}

#[test]
fn the_notification_alone_publishes_a_message() {
    explore(|| {
        let shared = Rc::<(Sleeper, AtomicU8)>::default();
        spawn(&shared, |(sleeper, message)| {
            for number in 1..=2 {
                message.store(number, Relaxed);
                sleeper.notify();
            }
        });
        let (sleeper, message) = &*shared;
        sleeper.serve_until(|| message.load(Relaxed) == 2);
    });
}

#[test]
fn one_notification_interrupts_a_sleep_and_none_a_thread_that_is_awake() {
    let results = explore(|| {
        let sleeper = Rc::<Sleeper>::default();
        let notifiers = [spawn(&sleeper, Sleeper::notify), spawn(&sleeper, Sleeper::notify)];
        let slept = sleeper.state.try_park();
        let calls = notifiers.map(|notifier| u8::from(notifier.join().unwrap()));
        (slept, calls[0] + calls[1])
    });
    assert_eq!(results, [(false, 0), (true, 1)]);
}
