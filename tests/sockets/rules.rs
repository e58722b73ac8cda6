//! Go's rules, on every type but TCP's.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Instant;

use greenstd::net::UdpSocket;
use greenstd::os::unix::net::{UnixDatagram, UnixStream};
use greenstd::poll::Fd;

use crate::fixtures::*;
use crate::support::tasks::{
    for_each_caller, run_in_task_and_thread, run_isolated_in_task, spawn_and_wait_until_parked,
};
use crate::support::{TEST_TIMEOUT, ms};

/// A whole line, so that a terminal delivers it.
const MESSAGE: &[u8] = b"message\n";

/// The rules for a module with `make_pair() -> (receiver, sender)`, `receive` and `send`.
macro_rules! rules {
    () => {
        use super::*;

        /// A closure that receives once on a clone.
        fn make_receive_closure(end: &End) -> impl FnOnce() -> io::Result<usize> + use<> {
            let end = end.clone();
            move || receive(&end, &mut [0; MESSAGE.len()])
        }

        #[test]
        fn close_wakes_every_receiver() {
            for_each_caller(|caller| {
                let (receiver, _sender) = make_pair();
                let calls = [(); 3].map(|()| caller.park(make_receive_closure(&receiver)));
                receiver.close().unwrap();
                calls.into_iter().for_each(|call| assert_closed(call.wait()));
            });
        }

        #[test]
        fn after_a_close_every_handle_fails() {
            run_in_task_and_thread(|| {
                let (receiver, sender) = make_pair();
                send(&sender, MESSAGE).unwrap();
                for end in [receiver, sender] {
                    end.clone().close().unwrap();
                    assert_closed(make_receive_closure(&end)());
                    assert_closed(send(&end, MESSAGE));
                    assert_closed(end.set_deadline(None));
                    assert_closed(end.close());
                }
            });
        }

        #[test]
        fn a_borrowed_number_stays_taken_until_the_last_drop() {
            run_in_task_and_thread(|| {
                let (receiver, _sender) = make_pair();
                let number = receiver.as_raw_fd();
                assert_eq!(receiver.clone().as_raw_fd(), number);
                receiver.close().unwrap();
                let (a, b) = make_pair();
                assert!(![a.as_raw_fd(), b.as_raw_fd()].contains(&number));
                assert_eq!(receiver.as_raw_fd(), number);
            });
        }

        #[test]
        fn the_newest_deadline_governs_a_parked_receiver() {
            for_each_caller(|caller| {
                let (receiver, _sender) = make_pair();
                receiver.set_read_deadline(deadline_after(TEST_TIMEOUT)).unwrap();
                let call = caller.park(make_receive_closure(&receiver));
                receiver.set_read_deadline(None).unwrap();
                receiver.set_write_deadline(Some(Instant::now())).unwrap();
                call.assert_still_waiting();
                let deadline = deadline_after(ms(10));
                receiver.set_deadline(deadline).unwrap();
                assert_past_deadline(call.wait());
                assert!(Some(Instant::now()) >= deadline);
            });
        }

        #[test]
        fn a_past_deadline_fails_calls_that_could_succeed_and_loses_nothing() {
            run_in_task_and_thread(|| {
                let (receiver, sender) = make_pair();
                send(&sender, MESSAGE).unwrap();
                receiver.set_read_deadline(Some(Instant::now())).unwrap();
                sender.set_write_deadline(Some(Instant::now())).unwrap();
                assert_past_deadline(make_receive_closure(&receiver)());
                assert_past_deadline(send(&sender, MESSAGE));
                receiver.set_read_deadline(None).unwrap();
                assert_eq!(make_receive_closure(&receiver)().unwrap(), MESSAGE.len());
            });
        }

        #[test]
        fn two_parked_receivers_are_both_served() {
            for_each_caller(|caller| {
                let (receiver, sender) = make_pair();
                let calls = [(); 2].map(|()| caller.park(make_receive_closure(&receiver)));
                (0..2).for_each(|_| assert_eq!(send(&sender, MESSAGE).unwrap(), MESSAGE.len()));
                calls.into_iter().for_each(|call| assert_eq!(call.wait().unwrap(), MESSAGE.len()));
            });
        }

        #[test]
        fn a_short_receive_strands_nothing() {
            run_isolated_in_task(|| {
                let (receiver, sender) = make_pair();
                // The other task wakes once, to find both.
                let both = spawn_and_wait_until_parked(move || {
                    let mut total = 0;
                    while total < 2 * MESSAGE.len() {
                        total += receive(&receiver, &mut [0; 64]).unwrap();
                    }
                });
                send(&sender, MESSAGE).and(send(&sender, MESSAGE)).unwrap();
                both.join().unwrap();
            });
        }

        #[test]
        fn one_that_has_been_blocking_parks_its_task_and_not_the_worker() {
            run_isolated_in_task(|| {
                let (receiver, sender) = make_pair();
                let blocking = OwnedFd::from(receiver);
                assert!(!socket2::SockRef::from(&blocking).nonblocking().unwrap());
                let call = spawn_and_wait_until_parked(make_receive_closure(&adopt(blocking)));
                send(&sender, MESSAGE).unwrap();
                assert_eq!(call.join().unwrap().unwrap(), MESSAGE.len());
            });
        }
    };
}

/// The rules for a module whose sender can fill up.
macro_rules! sender_rules {
    () => {
        fn make_endless_write_closure(end: &End) -> impl FnOnce() -> io::Result<()> + use<> {
            let end = end.clone();
            move || loop {
                send(&end, &[0; 1024])?;
            }
        }

        #[test]
        fn close_and_deadlines_wake_every_sender() {
            for_each_caller(|caller| {
                let (_receiver, sender) = make_pair();
                let calls = [(); 2].map(|()| caller.park(make_endless_write_closure(&sender)));
                calls[0].assert_still_waiting();
                sender.set_write_deadline(deadline_after(ms(5))).unwrap();
                calls.into_iter().for_each(|call| assert_past_deadline(call.wait()));

                sender.set_write_deadline(None).unwrap();
                let calls = [(); 2].map(|()| caller.park(make_endless_write_closure(&sender)));
                sender.close().unwrap();
                calls.into_iter().for_each(|call| assert_closed(call.wait()));
            });
        }

        #[test]
        fn a_sender_learns_that_the_receiver_has_closed() {
            for_each_caller(|caller| {
                let (receiver, sender) = make_pair();
                let call = caller.park(make_endless_write_closure(&sender));
                call.assert_still_waiting();
                receiver.close().unwrap();
                assert!(call.wait().unwrap_err().raw_os_error().is_some());
            });
        }
    };
}

/// `receive`, `send` and the rules for a module whose ends carry a stream of bytes.
macro_rules! bytes {
    () => {
        fn receive(mut end: &End, buf: &mut [u8]) -> io::Result<usize> {
            end.read(buf)
        }

        fn send(mut end: &End, buf: &[u8]) -> io::Result<usize> {
            end.write(buf)
        }

        rules!();
    };
}

macro_rules! whole_writes {
    () => {
        #[test]
        fn records_from_two_writers_never_mix() {
            const RECORD: usize = 1 << 20;
            for_each_caller(|caller| {
                let (receiver, sender) = make_pair();
                for (byte, sender) in [(1, sender.clone()), (2, sender)] {
                    let write =
                        move |_| assert_eq!(send(&sender, &vec![byte; RECORD]).unwrap(), RECORD);
                    caller.start(move || (0..3).for_each(write));
                }
                let bytes = read_all(receiver);
                assert_eq!(bytes.len(), 6 * RECORD);
                assert!(bytes.chunks(RECORD).all(|record| record[1..] == record[..RECORD - 1]));
            });
        }

        #[test]
        fn a_write_cut_short_reports_what_the_peer_receives() {
            run_in_task_and_thread(|| {
                let ((receiver, sender), bytes) =
                    (make_pair(), make_test_bytes(1, OVERSIZED_WRITE_LEN));
                let (theirs, copy) = (sender.clone(), bytes.clone());
                let writer = greenstd::spawn(move || send(&theirs, &copy));
                receive(&receiver, &mut [0]).unwrap();
                sender.set_deadline(Some(Instant::now())).unwrap();
                let sent = writer.join().unwrap().unwrap();
                drop(sender);
                assert!(sent < OVERSIZED_WRITE_LEN && read_all(receiver) == bytes[1..sent]);
            });
        }
    };
}

mod udp {
    type End = UdpSocket;

    fn make_pair() -> (End, End) {
        let [receiver, sender] = [(); 2].map(|()| End::bind("127.0.0.1:0").unwrap());
        sender.connect(receiver.local_addr().unwrap()).unwrap();
        (receiver, sender)
    }

    fn adopt(fd: OwnedFd) -> End {
        std::net::UdpSocket::from(fd).into()
    }

    fn receive(end: &End, buf: &mut [u8]) -> io::Result<usize> {
        Ok(end.recv_from(buf)?.0)
    }

    fn send(end: &End, buf: &[u8]) -> io::Result<usize> {
        end.send(buf)
    }

    rules!();

    #[test]
    fn the_addresses_outlast_a_close() {
        run_in_task_and_thread(|| {
            let (receiver, sender) = make_pair();
            let addresses = || [receiver.local_addr(), sender.peer_addr()].map(Result::unwrap);
            let before = addresses();
            receiver.close().and(sender.close()).unwrap();
            assert_eq!(addresses(), before);
            assert_closed(sender.send_to(MESSAGE, before[0]));
            assert_closed(sender.connect(before[0]));
            assert_closed(receiver.peek_from(&mut [0]));
            assert_closed(receiver.set_broadcast(true));
        });
    }
}

mod unix_datagram {
    type End = UnixDatagram;

    fn make_pair() -> (End, End) {
        End::pair().unwrap()
    }

    fn adopt(fd: OwnedFd) -> End {
        std::os::unix::net::UnixDatagram::from(fd).into()
    }

    fn receive(end: &End, buf: &mut [u8]) -> io::Result<usize> {
        end.recv(buf)
    }

    fn send(end: &End, buf: &[u8]) -> io::Result<usize> {
        end.send(buf)
    }

    rules!();
    // Elsewhere a full queue is an error.
    #[cfg(target_os = "linux")]
    sender_rules!();
}

mod unix_stream {
    type End = UnixStream;

    fn make_pair() -> (End, End) {
        End::pair().unwrap()
    }

    fn adopt(fd: OwnedFd) -> End {
        std::os::unix::net::UnixStream::from(fd).into()
    }

    bytes!();
    sender_rules!();
    whole_writes!();
}

mod pipe {
    type End = Fd;

    fn make_pair() -> (End, End) {
        let (reader, writer) = io::pipe().unwrap();
        (adopt(reader.into()), adopt(writer.into()))
    }

    bytes!();
    sender_rules!();
    whole_writes!();
}

mod terminal {
    type End = Fd;

    fn make_pair() -> (End, End) {
        let (terminal, master) = crate::terminal::open_terminal();
        (adopt(terminal), adopt(master))
    }

    bytes!();
}

fn adopt(fd: OwnedFd) -> Fd {
    Fd::new(fd).unwrap()
}
