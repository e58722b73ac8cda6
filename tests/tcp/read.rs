//! Reads see every byte and every ending, however the events fall.

use std::io::{ErrorKind, IoSliceMut, Read, Write};
use std::net::Shutdown;

use greenstd::net::TcpStream;
use socket2::SockRef;

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{ms, run_with_each_worker_count};

/// Runs `run_peer` on the peer and then `observe` on the stream. Then it does so again with the
/// observer already parked, on a worker that cannot poll until all of `run_peer` has happened.
fn before_and_during_a_read<P: 'static>(run_peer: fn(Peer) -> P, observe: fn(TcpStream)) {
    for_each_caller(|caller| {
        let (stream, peer) = connect_to_peer();
        let _peer = run_peer(peer);
        caller.start(move || observe(stream)).wait();
    });
    run_with_each_worker_count(|| {
        run_in_task(move || {
            let (stream, peer) = connect_to_peer();
            let reader = spawn_and_wait_until_parked(move || observe(stream));
            let _peer = run_peer(peer);
            reader.join().unwrap();
        })
    });
}

#[test]
fn a_half_close_gives_the_bytes_and_then_zero_and_writing_still_works() {
    before_and_during_a_read(
        |mut peer| {
            peer.write_all(b"0123456789").unwrap();
            peer.shutdown(Shutdown::Write).unwrap();
            peer
        },
        |mut stream| {
            assert_eq!(read_some(&stream).unwrap(), b"0123456789");
            for _ in 0..3 {
                assert_eq!(read_some(&stream).unwrap(), b"");
            }
            assert_eq!(stream.write(b"reply").unwrap(), 5);
        },
    );
}

#[test]
fn data_and_a_reset_together_give_what_std_gives() {
    fn run_peer(mut peer: Peer) {
        peer.write_all(b"last words").unwrap();
        reset_connection(peer);
    }
    fn collect_results(mut stream: impl Read + Write) -> Vec<Result<Vec<u8>, ErrorKind>> {
        let mut results: Vec<_> = (0..3).map(|_| read_some(&mut stream)).collect();
        results.push(stream.write_all(b"x").map(|()| Vec::new()));
        let kinds = results.into_iter().map(|r| r.map_err(|e| e.kind()));
        kinds.collect()
    }
    before_and_during_a_read(run_peer, |stream| {
        let ours = collect_results(stream);
        let (reference, peer) = connect_to_peer_with(|address| Peer::connect(address).unwrap());
        run_peer(peer);
        assert_eq!(ours, collect_results(reference));
    });
}

#[test]
fn an_urgent_byte_does_not_strand_the_data_behind_it() {
    before_and_during_a_read(
        |mut peer| {
            peer.write_all(b"before").unwrap();
            SockRef::from(&peer).send_out_of_band(b"!").unwrap();
            peer.write_all(b"after").unwrap();
            peer
        },
        |mut stream| {
            // The buffer has room to spare, so each read is a short one.
            let (mut buffer, mut filled) = ([0; 64], 0);
            while filled < 11 {
                filled += stream.read(&mut buffer[filled..]).unwrap();
            }
            assert_eq!(&buffer[..filled], b"beforeafter");
        },
    );
}

#[test]
fn a_short_peek_leaves_the_data_for_the_next_read() {
    before_and_during_a_read(
        |mut peer| peer.write_all(b"abc").map(|()| peer).unwrap(),
        |stream| {
            assert_eq!(stream.peek(&mut [0; 64]).unwrap(), 3);
            assert_eq!(stream.peek(&mut [0; 64]).unwrap(), 3);
            assert_eq!(read_some(&stream).unwrap(), b"abc");
        },
    );
}

#[test]
fn a_read_that_fills_its_buffers_leaves_the_rest_readable() {
    before_and_during_a_read(
        |mut peer| peer.write_all(b"abcdefg").map(|()| peer).unwrap(),
        |mut stream| {
            let (mut one, mut two) = ([0; 2], [0; 3]);
            let mut buffers = [IoSliceMut::new(&mut one), IoSliceMut::new(&mut two)];
            assert_eq!(stream.read_vectored(&mut buffers).unwrap(), 5);
            assert_eq!((&one, &two), (b"ab", b"cde"));
            assert_eq!(stream.read(&mut []).unwrap(), 0);
            assert_eq!(read_some(&stream).unwrap(), b"fg");
        },
    );
}

#[test]
fn data_that_follows_a_short_read_is_seen_without_waiting() {
    run_isolated_in_task(|| {
        let (stream, mut peer) = connect_to_peer();
        let reader = spawn_and_wait_until_parked(make_read_closure(&stream));
        peer.write_all(b"a").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"a");

        // The worker has no chance to poll between these writes and their reads.
        stream.set_read_timeout(Some(ms(1) / 1000)).unwrap();
        peer.write_all(b"b").unwrap();
        assert_eq!(read_some(&stream).unwrap(), b"b");
        stream.set_nonblocking(true).unwrap();
        peer.write_all(b"c").unwrap();
        assert_eq!(read_some(&stream).unwrap(), b"c");
        let error = read_some(&stream).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn two_readers_of_one_socket_are_both_served() {
    for_each_caller(|caller| {
        let (stream, mut peer) = connect_to_peer();
        let readers = [caller, Caller::Task].map(|caller| {
            let mut stream = stream.clone();
            caller.park(move || {
                let mut byte = [0];
                stream.read_exact(&mut byte).map(|()| byte[0])
            })
        });
        peer.write_all(&[1, 2]).unwrap();
        let mut bytes = readers.map(|reader| reader.wait().unwrap());
        bytes.sort();
        assert_eq!(bytes, [1, 2]);
    });
}

#[test]
fn neither_direction_loses_a_wake_up_while_the_other_is_parked() {
    for_each_caller(|caller| {
        let (stream, mut peer) = connect_to_peer();
        let (mut writer, mut reader) = (stream.clone(), stream);
        let sent = make_test_bytes(1, OVERSIZED_WRITE_LEN);
        let writer = caller.park(move || writer.write_all(&sent));

        // Each byte is sent as the reader goes from one read to the next, at any point of that.
        const ROUNDS: usize = 2048;
        let (acknowledge, acknowledged) = std::sync::mpsc::channel();
        let reader = Caller::Task.start(move || {
            for _ in 0..ROUNDS {
                assert_eq!(reader.read(&mut [0]).unwrap(), 1);
                acknowledge.send(()).unwrap();
            }
        });
        let mut received = vec![0; OVERSIZED_WRITE_LEN];
        for piece in received.chunks_mut(OVERSIZED_WRITE_LEN / ROUNDS) {
            peer.write_all(b".").unwrap();
            peer.read_exact(piece).unwrap();
            acknowledged.recv().unwrap();
        }
        reader.wait();
        writer.wait().unwrap();
        assert!(received == make_test_bytes(1, OVERSIZED_WRITE_LEN));
    });
}

#[test]
fn shutdown_wakes_a_parked_reader_with_zero() {
    for_each_caller(|caller| {
        let (stream, _peer) = connect_to_peer();
        let reader = caller.park(make_read_closure(&stream));
        stream.shutdown(Shutdown::Read).unwrap();
        assert_eq!(reader.wait().unwrap(), b"");
    });
}

#[test]
fn an_adopted_blocking_socket_parks_its_task_and_not_the_worker() {
    run_isolated_in_task(|| {
        let (stream, mut peer) = connect_to_peer_with(|address| Peer::connect(address).unwrap());
        let stream = TcpStream::from(stream);
        let reader = spawn_and_wait_until_parked(make_read_closure(&stream));
        let writer = spawn_and_wait_until_parked(make_endless_write_closure(&stream));
        peer.write_all(b"hello").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"hello");
        stream.close().unwrap();
        assert_closed(writer.join().unwrap());
    });
}

#[test]
fn a_socket_handed_to_another_worker_outlives_a_stall_of_the_first() {
    run_isolated_in_task(|| {
        let stats = greenstd::stats();
        if stats.workers == 1 && stats.task_mode == greenstd::TaskMode::SharedThreadLocals {
            return println!("skipped: there is neither another worker nor a handoff");
        }
        let (stream, mut peer) = connect_to_peer();
        // Waiting once in each direction ties the socket to this worker.
        stream.set_read_deadline(deadline_after(ms(5))).unwrap();
        assert_past_deadline(read_some(&stream));
        stream.set_write_deadline(deadline_after(ms(20))).unwrap();
        assert_past_deadline(make_endless_write_closure(&stream)());
        stream.set_deadline(None).unwrap();

        // From here on this task blocks its worker, so the heir can only run on another.
        let heir = Caller::Task.start(move || {
            (&stream).write_all(&vec![0; OVERSIZED_WRITE_LEN]).unwrap();
            (&stream).write_all(&[1]).unwrap();
            assert_eq!(read_some(&stream).unwrap(), b"thanks");
            stream.set_read_deadline(deadline_after(ms(5))).unwrap();
            assert_past_deadline(read_some(&stream));
            stream.close().unwrap();
        });
        let mut buffer = vec![0; 1 << 16];
        loop {
            let count = peer.read(&mut buffer).unwrap();
            if buffer[count - 1] == 1 {
                break;
            }
        }
        std::thread::sleep(ms(5));
        peer.write_all(b"thanks").unwrap();
        heir.wait();
    });
}
