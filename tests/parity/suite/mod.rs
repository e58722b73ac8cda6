//! What std promises. Nothing here may name `greenstd`, or a blocking item through `std`.

use std::time::Instant;

use super::{fixtures, lib, run_test};
use crate::support::{ms, wait_until_with_sleep};

/// Asserts, at compile time, that each type has the traits.
macro_rules! assert_implements {
    ($($type:ty),+ : $($bounds:tt)+) => {{
        fn check<Checked: $($bounds)+>() {}
        $(check::<$type>();)+
    }};
}

/// Asserts, at compile time, that a type lacks a trait: with it, the call is ambiguous.
macro_rules! assert_not_implements {
    ($type:ty : $bound:path) => {{
        trait Ambiguous<A> {
            fn check() {}
        }
        impl<T> Ambiguous<()> for T {}
        impl<T: $bound> Ambiguous<u8> for T {}
        <$type as Ambiguous<_>>::check();
    }};
}

/// The tests of what every socket with timeouts has, given a function that makes a connected pair.
macro_rules! timeout_tests {
    ($make_pair:ident, $receive:ident) => {
        #[test]
        fn timeouts_read_back_and_are_shared_by_clones() {
            run_test(|| {
                let (a, _b) = $make_pair();
                let clone = a.try_clone().unwrap();
                assert_eq!((a.read_timeout().unwrap(), a.write_timeout().unwrap()), (None, None));
                a.set_read_timeout(Some(ms(3000))).unwrap();
                clone.set_write_timeout(Some(ms(5000))).unwrap();
                assert_eq!(clone.read_timeout().unwrap(), Some(ms(3000)));
                assert_eq!(a.write_timeout().unwrap(), Some(ms(5000)));
                clone.set_read_timeout(None).unwrap();
                assert_eq!(a.read_timeout().unwrap(), None);
                assert_eq!(a.write_timeout().unwrap(), Some(ms(5000)));
            });
        }

        #[test]
        fn a_zero_timeout_is_refused_and_tiny_and_huge_ones_are_not() {
            run_test(|| {
                let (a, _b) = $make_pair();
                let error = a.set_read_timeout(Some(ms(0))).unwrap_err();
                assert_eq!(error.kind(), InvalidInput);
                assert_eq!(error.to_string(), "cannot set a 0 duration timeout");
                assert_eq!(error_kind(a.set_write_timeout(Some(ms(0)))), InvalidInput);
                a.set_read_timeout(Some(std::time::Duration::from_nanos(1))).unwrap();
                assert_eq!(error_kind((&a).$receive(&mut [0])), WouldBlock);
                #[cfg(target_os = "linux")]
                a.set_read_timeout(Some(std::time::Duration::MAX)).unwrap();
            });
        }

        #[test]
        fn a_read_timeout_applies_to_each_call_anew() {
            run_test(|| {
                let (a, _b) = $make_pair();
                a.set_read_timeout(Some(ms(30))).unwrap();
                for _ in 0..2 {
                    let error = super::assert_waits(|| (&a).$receive(&mut [0])).unwrap_err();
                    assert_eq!(error.kind(), WouldBlock);
                    assert_eq!(error.raw_os_error(), Some(libc::EAGAIN));
                }
            });
        }

        #[test]
        fn nonblocking_mode_is_shared_by_clones_and_can_be_cleared() {
            run_test(|| {
                let (a, _b) = $make_pair();
                a.try_clone().unwrap().set_nonblocking(true).unwrap();
                assert_eq!(error_kind((&a).$receive(&mut [0])), WouldBlock);
                a.set_nonblocking(false).unwrap();
                a.set_read_timeout(Some(ms(30))).unwrap();
                assert_eq!(error_kind(super::assert_waits(|| (&a).$receive(&mut [0]))), WouldBlock);
                assert!(a.take_error().unwrap().is_none());
            });
        }

        #[test]
        fn timeouts_and_blocking_mode_survive_a_round_trip_through_a_descriptor() {
            run_test(|| {
                fn round_trip_through_fd<S: From<OwnedFd> + Into<OwnedFd>>(socket: S) -> S {
                    S::from(socket.into())
                }
                let (a, _b) = $make_pair();
                a.set_read_timeout(Some(ms(40))).unwrap();
                a.set_write_timeout(Some(ms(3000))).unwrap();
                let number = a.as_raw_fd();
                let a = round_trip_through_fd(a);
                assert_eq!(a.as_fd().as_raw_fd(), number);
                assert_eq!(a.read_timeout().unwrap(), Some(ms(40)));
                assert_eq!(a.write_timeout().unwrap(), Some(ms(3000)));
                assert_eq!(error_kind(super::assert_waits(|| (&a).$receive(&mut [0]))), WouldBlock);

                a.set_read_timeout(None).unwrap();
                a.set_nonblocking(true).unwrap();
                assert_eq!(error_kind((&round_trip_through_fd(a)).$receive(&mut [0])), WouldBlock);
            });
        }
    };
}

#[macro_use]
mod stream;

mod io;
mod locks;
mod mpsc;
mod once;
mod tcp;
mod thread;
mod udp;
mod unix;

/// Runs a call that has a timeout of 30 ms or more, and asserts that it waited. The kernel counts
/// std's timeouts in ticks of up to 10 ms, and may end one a tick early.
#[track_caller]
fn assert_waits<T>(call: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = call();
    assert!(start.elapsed() >= ms(20), "returned after {:?}", start.elapsed());
    result
}

/// Gives other threads time to block. A test must also pass when they have not blocked yet.
fn sleep_to_let_others_block() {
    lib::thread::sleep(ms(10));
}

#[track_caller]
fn wait_until(condition: impl FnMut() -> bool) {
    wait_until_with_sleep(lib::thread::sleep, condition);
}
