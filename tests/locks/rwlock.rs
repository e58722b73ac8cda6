use greenstd::sync::{Barrier, RwLock, RwLockWriteGuard, TryLockError};
use greenstd::thread;

use crate::fixtures::run_concurrently;
use crate::support::tasks::{run_without_parallelism, spawn_and_wait_until_parked};
use crate::support::{ms, run_with_each_worker_count};

#[test]
fn no_reader_sees_half_a_write() {
    run_with_each_worker_count(|| {
        let pair = RwLock::new((0, 0));
        run_concurrently(12, 3, |index| {
            for round in index..index + 1_000 {
                let pause = || (index < 12 && round % 7 == 0).then(thread::yield_now);
                let reading = if round % 5 == 0 {
                    let mut writing = pair.write().unwrap();
                    writing.0 += 1;
                    pause();
                    writing.1 += 1;
                    if round % 2 == 0 {
                        continue;
                    }
                    RwLockWriteGuard::downgrade(writing)
                } else {
                    pair.read().unwrap()
                };
                let first = reading.0;
                pause();
                assert_eq!(reading.1, first);
            }
        });
        assert_eq!(pair.into_inner().unwrap(), (15 * 200, 15 * 200));
    });
}

#[test]
fn readers_that_waited_for_a_writer_all_hold_the_lock_at_once() {
    run_with_each_worker_count(|| {
        let (lock, all_reading) = (RwLock::new(()), Barrier::new(22));
        for _ in 0..20 {
            let written = Barrier::new(22);
            run_concurrently(20, 2, |index| {
                let writing = (index == 0).then(|| lock.write().unwrap());
                written.wait();
                drop(writing);
                let _reading = lock.read().unwrap();
                all_reading.wait();
            });
        }
    });
}

#[test]
fn a_waiting_writer_goes_ahead_of_later_readers() {
    static VERSION: RwLock<u8> = RwLock::new(1);
    run_without_parallelism(|| {
        let reading = VERSION.read().unwrap();
        let writer = spawn_and_wait_until_parked(|| *VERSION.write().unwrap() = 2);
        assert!(matches!(VERSION.try_read(), Err(TryLockError::WouldBlock)));
        let reader = spawn_and_wait_until_parked(|| *VERSION.read().unwrap());
        drop(reading);
        assert_eq!(reader.join().unwrap(), 2);
        writer.join().unwrap();
    });
}

#[test]
fn readers_that_always_overlap_starve_no_writer() {
    run_with_each_worker_count(|| {
        let writes = RwLock::new(0);
        run_concurrently(9, 1, |index| {
            if index >= 8 {
                for _ in 0..10 {
                    thread::sleep(ms(1));
                    *writes.write().unwrap() += 1;
                }
            }
            loop {
                let writes = writes.read().unwrap();
                if *writes == 20 {
                    break;
                }
                thread::sleep(ms(1));
            }
        });
    });
}

#[test]
fn writers_that_relock_at_once_starve_no_reader() {
    run_with_each_worker_count(|| {
        let (lock, finished) = (RwLock::new(()), RwLock::new(0));
        run_concurrently(4, 1, |index| {
            if index >= 3 {
                for _ in 0..10 {
                    thread::sleep(ms(1));
                    drop(lock.read().unwrap());
                }
                *finished.write().unwrap() += 1;
            }
            while *finished.read().unwrap() < 2 {
                let _writing = lock.write().unwrap();
                thread::sleep(ms(1));
            }
        });
    });
}

#[test]
fn a_downgrade_admits_the_readers_ahead_of_the_next_writer() {
    static VERSION: RwLock<u8> = RwLock::new(0);
    run_without_parallelism(|| {
        let mut writing = VERSION.write().unwrap();
        let early = [(); 3].map(|()| spawn_and_wait_until_parked(|| *VERSION.read().unwrap()));
        let writer = spawn_and_wait_until_parked(|| *VERSION.write().unwrap() = 2);
        let late = spawn_and_wait_until_parked(|| *VERSION.read().unwrap());
        *writing = 1;

        let reading = RwLockWriteGuard::downgrade(writing);
        assert_eq!(early.map(|reader| reader.join().unwrap()), [1; 3]);
        assert_eq!(*reading, 1);
        drop(reading);
        assert_eq!(late.join().unwrap(), 2);
        writer.join().unwrap();
    });
}
