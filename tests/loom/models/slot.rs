use std::rc::Rc;

use crate::checker::{Data, explore, spawn};
use crate::sched::{WaitReason, WaitSlot, park};
use crate::sys::MonotonicTime;
use crate::sys::primitives::{AtomicU8, Ordering::Relaxed};

#[test]
fn a_notification_reaches_the_waiter_with_what_came_before_it() {
    explore(|| {
        let shared = Rc::<(WaitSlot, Data)>::default();
        spawn(&shared, |(slot, data)| {
            data.bump();
            slot.notify();
        });
        let (slot, data) = &*shared;
        assert!(slot.wait(WaitReason::Read, MonotonicTime::MAX));
        assert_eq!(data.get(), 1);
        assert!(!slot.take());
    });
}

#[test]
fn a_notification_that_races_a_timeout_is_consumed_or_kept() {
    let results = explore(|| {
        let slot = Rc::<WaitSlot>::default();
        let notifier = spawn(&slot, WaitSlot::notify);
        let was_consumed = slot.wait(WaitReason::Read, MonotonicTime::SOON);
        notifier.join().unwrap();
        (was_consumed, slot.take())
    });
    assert_eq!(results, [(false, true), (true, false)]);
}

/// The retry loop of a read: forget old events, try, and wait. `arrived` plays the kernel.
#[test]
fn no_event_is_lost_between_a_failed_read_and_the_park() {
    explore(|| {
        let shared = Rc::<(WaitSlot, AtomicU8)>::default();
        spawn(&shared, |(slot, arrived)| {
            for count in 1..=2 {
                arrived.store(count, Relaxed);
                slot.notify();
            }
        });
        let (slot, arrived) = &*shared;
        slot.take();
        while arrived.load(Relaxed) != 2 {
            slot.wait(WaitReason::Read, MonotonicTime::MAX);
        }
    });
}

#[test]
fn a_waiter_sees_a_changed_deadline_or_is_interrupted() {
    explore(|| {
        let shared = Rc::<(WaitSlot, AtomicU8)>::default();
        let setter = spawn(&shared, |(slot, has_expired)| {
            has_expired.store(1, Relaxed);
            slot.interrupt();
        });
        let (slot, has_expired) = &*shared;
        loop {
            let _registration = slot.register().expect("an interrupt is no notification");
            if has_expired.load(Relaxed) == 1 {
                break;
            }
            park(WaitReason::Read, MonotonicTime::MAX);
        }
        setter.join().unwrap();
        assert!(!slot.take());
    });
}

#[test]
fn an_interrupt_does_not_erase_a_notification() {
    explore(|| {
        let slot = Rc::<WaitSlot>::default();
        spawn(&slot, WaitSlot::interrupt);
        spawn(&slot, WaitSlot::notify);
        assert!(slot.wait(WaitReason::Read, MonotonicTime::MAX));
    });
}
