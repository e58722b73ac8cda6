//! std's locks, held across calls that park.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::sync::{Arc, Condvar, Mutex, OnceLock, RwLock};

use greenstd::{spawn, thread};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{error_kind, ms};

const CONTENDER_COUNT: u8 = 100;

#[test]
fn a_mutex_may_be_held_across_a_read() {
    run_in_each_configuration(|| {
        let shared = Arc::new(Mutex::new((connect_to_echo(), 0)));
        join_all((0..CONTENDER_COUNT).map(|byte| {
            let shared = Arc::clone(&shared);
            spawn(move || {
                for _ in 0..3 {
                    let (echo, count) = &mut *shared.lock().unwrap();
                    let before = *count;
                    assert_echoes(echo, byte);
                    *count = before + 1;
                }
            })
        }));
        assert_eq!(shared.lock().unwrap().1, 300);
    });
}

#[test]
fn a_read_write_lock_may_be_held_across_a_read() {
    run_in_each_configuration(|| {
        let version = Arc::new(RwLock::new(0));
        join_all((0..CONTENDER_COUNT).map(|byte| {
            let version = Arc::clone(&version);
            spawn(move || {
                let echo = connect_to_echo();
                if byte % 4 == 0 {
                    let mut version = version.write().unwrap();
                    *version += 1;
                    assert_echoes(&echo, byte);
                    *version += 1;
                } else {
                    let version = version.read().unwrap();
                    assert_echoes(&echo, byte);
                    assert_eq!(*version % 2, 0);
                }
            })
        }));
        assert_eq!(*version.read().unwrap(), 50);
    });
}

#[test]
fn connections_may_be_closed_under_the_lock_of_their_registry() {
    run_in_each_configuration(|| {
        let registry = Arc::new(Mutex::new(HashMap::new()));
        let start_reader = |id| {
            let (peer, stream) = connect_pair();
            registry.lock().unwrap().insert(id, stream.clone());
            let registry = Arc::clone(&registry);
            spawn(move || {
                let result = (&stream).read(&mut [0]);
                // Each reader takes the lock that its closer still holds.
                registry.lock().unwrap().remove(&id);
                drop(peer);
                error_kind(result)
            })
        };
        let readers: Vec<_> = (0..CONTENDER_COUNT).map(start_reader).collect();
        let closer_registry = Arc::clone(&registry);
        run_in_task(move || {
            closer_registry.lock().unwrap().values().for_each(|stream| stream.close().unwrap())
        });
        assert!(join_all(readers).into_iter().all(|kind| kind != ErrorKind::WouldBlock));
        assert!(registry.lock().unwrap().is_empty());
    });
}

#[test]
fn tasks_may_be_spawned_and_awaited_under_a_lock_that_they_take() {
    run_in_each_configuration(|| {
        static TOTAL: Mutex<u32> = Mutex::new(0);
        let children = run_in_task(|| {
            let _guard = TOTAL.lock().unwrap();
            let children: Vec<_> =
                (0..CONTENDER_COUNT).map(|_| spawn(|| *TOTAL.lock().unwrap() += 1)).collect();
            // This one is queued behind all of those that block.
            assert_eq!(spawn(|| 7).join().unwrap(), 7);
            children
        });
        join_all(children);
        assert_eq!(*TOTAL.lock().unwrap(), CONTENDER_COUNT.into());
    });
}

#[test]
fn a_once_lock_may_park_in_its_initializer() {
    run_in_each_configuration(|| {
        static SETTINGS: OnceLock<u8> = OnceLock::new();
        let get_settings = |value| {
            spawn(move || {
                *SETTINGS.get_or_init(|| {
                    thread::sleep(ms(20));
                    value
                })
            })
        };
        let values = join_all((0..CONTENDER_COUNT).map(get_settings));
        assert!(values.iter().all(|value| Some(value) == SETTINGS.get()));
    });
}

#[test]
fn tasks_may_wait_for_each_other_on_a_std_condition_variable() {
    run_in_each_configuration(|| {
        static TURN: (Mutex<u8>, Condvar) = (Mutex::new(0), Condvar::new());
        join_all((0..20).rev().map(|position| {
            spawn(move || {
                let mut turn =
                    TURN.1.wait_while(TURN.0.lock().unwrap(), |turn| *turn != position).unwrap();
                thread::yield_now();
                *turn += 1;
                TURN.1.notify_all();
            })
        }));
        assert_eq!(*TURN.0.lock().unwrap(), 20);
    });
}

#[test]
fn six_hundred_tasks_share_an_r2d2_pool_of_eight() {
    struct EchoManager;

    impl r2d2::ManageConnection for EchoManager {
        type Connection = greenstd::net::TcpStream;
        type Error = std::io::Error;

        fn connect(&self) -> std::io::Result<Self::Connection> {
            Ok(connect_to_echo())
        }

        fn is_valid(&self, connection: &mut Self::Connection) -> std::io::Result<()> {
            assert_echoes(connection, 0);
            Ok(())
        }

        fn has_broken(&self, _: &mut Self::Connection) -> bool {
            false
        }
    }

    run_in_each_configuration(|| {
        let pool = r2d2::Pool::builder().max_size(8).build(EchoManager).unwrap();
        let replies = join_all((0..600).map(|index| {
            let pool = pool.clone();
            spawn(move || {
                let connection = pool.get().unwrap();
                thread::sleep(ms(1));
                assert_echoes(&connection, index as u8);
                index
            })
        }));
        assert!(replies.into_iter().eq(0..600));
    });
}
