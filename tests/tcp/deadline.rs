//! Go's deadlines, and std's per-call timeouts.

use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use greenstd::net::ErrorExt;
use greenstd::thread;

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{assert_submillisecond_resolution, ms};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_deadline_ends_a_read_a_write_and_an_accept_and_never_early() {
    run_in_task_and_thread(|| {
        let ((stream, _peer), (listener, _)) = (connect_to_peer(), bind_listener());
        let deadline = deadline_after(ms(10));
        stream.set_read_deadline(deadline).unwrap();
        assert_past_deadline(read_some(&stream));
        assert!(Some(Instant::now()) >= deadline);

        let deadline = deadline_after(ms(10));
        stream.set_write_deadline(deadline).unwrap();
        assert_past_deadline(make_endless_write_closure(&stream)());
        assert!(Some(Instant::now()) >= deadline);

        let deadline = deadline_after(ms(10));
        listener.set_deadline(deadline).unwrap();
        assert_past_deadline(listener.accept());
        assert!(Some(Instant::now()) >= deadline);
    });
}

#[test]
fn a_deadline_reaches_calls_that_are_already_parked() {
    for_each_caller(|caller| {
        for delay in [Duration::ZERO, ms(10)] {
            let ((stream, _peer), (listener, _)) = (connect_to_peer(), bind_listener());
            let readers = [(); 2].map(|()| caller.park(make_read_closure(&stream)));
            let writers = [(); 2].map(|()| caller.park(make_endless_write_closure(&stream)));
            let clone = listener.clone();
            let acceptor = caller.park(move || clone.accept());

            stream.set_deadline(deadline_after(delay)).unwrap();
            listener.set_deadline(deadline_after(delay)).unwrap();
            for (reader, writer) in readers.into_iter().zip(writers) {
                assert_past_deadline(reader.wait());
                assert_past_deadline(writer.wait());
            }
            assert_past_deadline(acceptor.wait());
        }
    });
}

#[test]
fn a_past_deadline_fails_calls_that_could_succeed_until_it_is_reset() {
    run_in_task_and_thread(|| {
        // One deadline is past when it is set. The other passes while nobody waits.
        for delay in [Duration::ZERO, ms(5)] {
            let ((mut stream, mut peer), (listener, address)) =
                (connect_to_peer(), bind_listener());
            peer.write_all(b"ready").unwrap();
            let _client = Peer::connect(address).unwrap();
            stream.set_deadline(deadline_after(delay)).unwrap();
            listener.set_deadline(deadline_after(delay)).unwrap();
            std::thread::sleep(delay);
            for _ in 0..3 {
                assert_past_deadline(read_some(&stream));
                assert_past_deadline(stream.peek(&mut [0]));
                assert_past_deadline(stream.write(b"lost"));
                assert_past_deadline(listener.accept());
            }

            stream.set_deadline(None).unwrap();
            listener.set_deadline(deadline_after(HOUR)).unwrap();
            assert_eq!(read_some(&stream).unwrap(), b"ready");
            stream.write_all(b"sent").unwrap();
            assert_eq!(read_some(&peer).unwrap(), b"sent");
            listener.accept().unwrap();
        }
    });
}

#[test]
fn a_deadline_from_before_the_runtime_started_is_past() {
    let long_ago = Instant::now();
    for_each_caller(|caller| {
        let (stream, _peer) = connect_to_peer();
        stream.set_deadline(Some(long_ago)).unwrap();
        assert_past_deadline(caller.start(make_read_closure(&stream)).wait());
    });
}

#[test]
fn each_direction_has_its_own_deadline() {
    run_in_task_and_thread(|| {
        let (mut stream, mut peer) = connect_to_peer();
        stream.set_read_deadline(deadline_after(Duration::ZERO)).unwrap();
        stream.write_all(b"out").unwrap();

        stream.set_read_deadline(None).unwrap();
        stream.set_write_deadline(deadline_after(Duration::ZERO)).unwrap();
        peer.write_all(b"in").unwrap();
        assert_eq!(read_some(&stream).unwrap(), b"in");
    });
}

#[test]
fn the_newest_deadline_governs_a_parked_reader() {
    for_each_caller(|caller| {
        for replacement in [None, deadline_after(HOUR)] {
            // An attempt counts only if the replacement came in time, which load can prevent.
            let (stream, reader, _peer) = loop {
                let (stream, peer) = connect_to_peer();
                let reader = caller.park(make_read_closure(&stream));
                let first = deadline_after(ms(15));
                stream.set_read_deadline(first).unwrap();
                thread::sleep(ms(2));
                stream.set_read_deadline(replacement).unwrap();
                if Some(Instant::now()) < first {
                    break (stream, reader, peer);
                }
            };
            reader.assert_still_waiting();
            stream.set_read_deadline(deadline_after(Duration::ZERO)).unwrap();
            assert_past_deadline(reader.wait());
        }
    });
}

#[test]
fn a_deadline_can_be_brought_forward() {
    for_each_caller(|caller| {
        let (stream, _peer) = connect_to_peer();
        stream.set_read_deadline(deadline_after(HOUR)).unwrap();
        let reader = caller.park(make_read_closure(&stream));
        stream.set_read_deadline(deadline_after(ms(5))).unwrap();
        assert_past_deadline(reader.wait());
    });
}

#[test]
fn a_deadline_extended_just_as_it_fires_leaves_nothing_stale() {
    for_each_caller(|caller| {
        let (stream, mut peer) = connect_to_peer();
        for round in 0..200 {
            let first = Instant::now() + Duration::from_micros(400);
            stream.set_read_deadline(Some(first)).unwrap();
            let reader = caller.start(make_read_closure(&stream));
            let moment = first - Duration::from_micros(50) + Duration::from_micros(round);
            while Instant::now() < moment {}
            stream.set_read_deadline(deadline_after(HOUR)).unwrap();
            let in_time = Instant::now() < first;

            peer.write_all(b"x").unwrap();
            let result = reader.wait().or_else(|error| {
                assert!(error.is_timeout() && !in_time, "{error}");
                caller.start(make_read_closure(&stream)).wait()
            });
            assert_eq!(result.unwrap(), b"x");
        }
    });
}

#[test]
fn a_deadline_is_absolute_however_much_data_trickles_in() {
    for_each_caller(|caller| {
        let (stream, mut peer) = connect_to_peer();
        stream.set_read_deadline(deadline_after(ms(30))).unwrap();
        let reader = caller.start(move || std::io::copy(&mut &stream, &mut std::io::sink()));
        crate::support::wait_until(|| peer.write_all(b".").is_err());
        assert_past_deadline(reader.wait());
    });
}

#[test]
fn a_timeout_is_per_call_and_shared_by_clones_and_gives_would_block() {
    run_in_task_and_thread(|| {
        let (stream, mut peer) = connect_to_peer();
        stream.clone().set_read_timeout(Some(ms(8))).unwrap();
        let duplicate = stream.try_clone().unwrap();
        duplicate.set_write_timeout(Some(ms(12))).unwrap();
        assert_eq!(duplicate.read_timeout().unwrap(), Some(ms(8)));
        assert_eq!(stream.write_timeout().unwrap(), Some(ms(12)));
        for _ in 0..3 {
            let start = Instant::now();
            assert_timeout(read_some(&stream), ErrorKind::WouldBlock);
            assert!(start.elapsed() >= ms(8));
        }
        assert_timeout(make_endless_write_closure(&stream)(), ErrorKind::WouldBlock);
        peer.write_all(b"late").unwrap();
        assert_eq!(read_some(&stream).unwrap(), b"late");
    });
}

#[test]
fn a_timeout_from_an_earlier_call_does_not_end_a_later_one() {
    for_each_caller(|caller| {
        let (stream, mut peer) = connect_to_peer();
        stream.set_read_timeout(Some(ms(10))).unwrap();
        let reader = caller.park(make_read_closure(&stream));
        peer.write_all(b"1").unwrap();
        reader.wait().or_else(|_| read_some(&stream)).unwrap();

        stream.set_read_timeout(Some(Duration::MAX)).unwrap();
        let reader = caller.park(make_read_closure(&stream));
        reader.assert_still_waiting();
        peer.write_all(b"2").unwrap();
        assert_eq!(reader.wait().unwrap(), b"2");
    });
}

#[test]
fn of_a_deadline_and_a_timeout_the_sooner_wins() {
    run_in_task_and_thread(|| {
        let (stream, _peer) = connect_to_peer();
        stream.set_read_deadline(deadline_after(HOUR)).unwrap();
        stream.set_read_timeout(Some(ms(2))).unwrap();
        assert_timeout(read_some(&stream), ErrorKind::WouldBlock);

        stream.set_read_deadline(deadline_after(ms(2))).unwrap();
        stream.set_read_timeout(Some(HOUR)).unwrap();
        assert_past_deadline(read_some(&stream));
    });
}

#[test]
fn a_zero_timeout_is_invalid() {
    run_in_task_and_thread(|| {
        let (stream, _peer) = connect_to_peer();
        let zero = Some(Duration::ZERO);
        for result in [stream.set_read_timeout(zero), stream.set_write_timeout(zero)] {
            assert_eq!(result.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    });
}

#[test]
fn a_timeout_below_a_millisecond_is_kept() {
    run_in_task_and_thread(|| {
        let (stream, _peer) = connect_to_peer();
        assert_submillisecond_resolution(Duration::from_micros(500), |time| {
            stream.set_read_timeout(Some(time)).unwrap();
            assert_timeout(read_some(&stream), ErrorKind::WouldBlock);
        });
    });
}
