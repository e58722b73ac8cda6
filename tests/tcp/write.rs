//! Writes are whole, and say truly how much they sent.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;

use greenstd::net::TcpStream;

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{ms, run_with_each_worker_count};

#[test]
fn one_write_sends_everything() {
    for_each_caller(|caller| {
        let (mut stream, peer) = connect_to_peer();
        let writer = caller.start(move || stream.write(&make_test_bytes(0, OVERSIZED_WRITE_LEN)));
        assert!(read_all(peer) == make_test_bytes(0, OVERSIZED_WRITE_LEN));
        assert_eq!(writer.wait().unwrap(), OVERSIZED_WRITE_LEN);
    });
}

#[test]
fn one_vectored_write_sends_everything_from_any_number_of_slices() {
    for_each_caller(|caller| {
        let (mut stream, peer) = connect_to_peer();
        let writer = caller.start(move || {
            // This is more slices than one system call takes, and half of them are empty.
            let bytes = make_test_bytes(0, OVERSIZED_WRITE_LEN);
            let slices = bytes.chunks(5001).flat_map(|chunk| [&[], chunk]);
            stream.write_vectored(&slices.map(IoSlice::new).collect::<Vec<_>>())
        });
        let received = read_all(peer);
        assert_eq!(writer.wait().unwrap(), OVERSIZED_WRITE_LEN);
        assert!(received == make_test_bytes(0, OVERSIZED_WRITE_LEN));
    });
}

#[test]
fn records_from_several_writers_never_mix() {
    const RECORD: usize = 1_000_000;
    const EACH: usize = 6;
    type Send = fn(&TcpStream, &str) -> io::Result<()>;
    let ways: [(&str, Send); 3] = [
        ("a", |mut stream, record| {
            let count = stream.write(record.as_bytes())?;
            assert_eq!(count, RECORD);
            Ok(())
        }),
        ("b", |mut stream, record| stream.write_all(record.as_bytes())),
        ("c", |mut stream, record| {
            let (left, right) = record.split_at(RECORD / 2);
            write!(stream, "{left}{right}")
        }),
    ];
    for_each_caller(|caller| {
        let (stream, peer) = connect_to_peer();
        let mut writers = Vec::new();
        for caller in [caller, Caller::Task] {
            for (letter, send) in ways {
                let (stream, record) = (stream.clone(), letter.repeat(RECORD));
                let job = move || (0..EACH).try_for_each(|_| send(&stream, &record));
                writers.push(caller.start(job));
            }
        }
        drop(stream);

        let received = read_all(peer);
        assert_eq!(received.len(), writers.len() * EACH * RECORD);
        for record in received.chunks(RECORD) {
            assert!(record[1..] == record[..RECORD - 1], "a record is mixed");
        }
        writers.into_iter().for_each(|w| w.wait().unwrap());
    });
}

/// Has `interrupt` stop a write that has made progress, and checks the count that it returns.
fn a_write_cut_short(prepare: fn(&TcpStream), interrupt: fn(&TcpStream)) {
    for_each_caller(|caller| {
        let (stream, peer) = connect_to_peer();
        let (mut clone, bytes) = (stream.clone(), make_test_bytes(0, OVERSIZED_WRITE_LEN));
        prepare(&stream);
        let writer = caller.start(move || clone.write(&bytes));
        peer.peek(&mut [0]).unwrap();
        interrupt(&stream);
        let count = writer.wait().unwrap();
        assert!(0 < count && count < OVERSIZED_WRITE_LEN, "{count}");

        drop(stream);
        let received = read_all(peer);
        assert_eq!(received.len(), count);
        assert!(received == make_test_bytes(0, OVERSIZED_WRITE_LEN)[..count]);
    });
}

#[test]
fn a_write_cut_short_by_a_deadline_reports_what_the_peer_receives() {
    a_write_cut_short(|_| {}, |s| s.set_write_deadline(deadline_after(ms(10))).unwrap());
}

#[test]
fn a_write_cut_short_by_its_timeout_reports_what_the_peer_receives() {
    a_write_cut_short(|s| s.set_write_timeout(Some(ms(10))).unwrap(), |_| {});
}

#[test]
fn a_write_cut_short_by_close_reports_what_the_peer_receives() {
    a_write_cut_short(|_| {}, |stream| stream.close().unwrap());
}

#[test]
fn a_nonblocking_write_reports_what_the_peer_receives() {
    a_write_cut_short(|stream| stream.set_nonblocking(true).unwrap(), |_| {});
}

#[test]
fn writing_to_a_peer_that_has_gone_is_an_error_and_not_a_signal() {
    run_in_task_and_thread(|| {
        // SAFETY: the default action involves no handler. Rust's start-up code had set "ignore".
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let ways: [fn(&TcpStream) -> io::Result<usize>; 3] = [
            |mut stream| stream.write(b"x"),
            |mut stream| stream.write_vectored(&[IoSlice::new(b"x"), IoSlice::new(b"y")]),
            |mut stream| write!(stream, "{}", std::process::id()).map(|()| 1),
        ];
        for write in ways {
            let (stream, peer) = connect_to_peer();
            reset_connection(peer);
            // This takes the reset, after which the kernel would raise the signal.
            read_some(&stream).unwrap_err();
            assert_eq!(write(&stream).unwrap_err().kind(), ErrorKind::BrokenPipe);
        }
    });
}

#[test]
fn a_reset_or_a_shutdown_wakes_a_parked_writer() {
    for_each_caller(|caller| {
        let (stream, peer) = connect_to_peer();
        let writer = caller.park(make_endless_write_closure(&stream));
        reset_connection(peer);
        let kind = writer.wait().unwrap_err().kind();
        assert!([ErrorKind::ConnectionReset, ErrorKind::BrokenPipe].contains(&kind));

        let (stream, _peer) = connect_to_peer();
        let writer = caller.park(make_endless_write_closure(&stream));
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(writer.wait().unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_parked_reader_does_not_hold_up_a_writer() {
    for_each_caller(|caller| {
        let (stream, peer) = connect_to_peer();
        let reader = caller.park(make_read_closure(&stream));
        (&stream).write_all(b"question").unwrap();
        assert_eq!(read_some(&peer).unwrap(), b"question");
        (&peer).write_all(b"answer").unwrap();
        assert_eq!(reader.wait().unwrap(), b"answer");
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_while_formatting_leaves_the_socket_usable() {
    struct Bomb;
    impl std::fmt::Display for Bomb {
        fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            panic!("on purpose")
        }
    }
    run_with_each_worker_count(|| {
        let (mut stream, mut peer) = connect_to_peer();
        let mut clone = stream.clone();
        let writer = greenstd::spawn(move || write!(clone, "{Bomb}"));
        writer.join().unwrap_err();
        stream.write_all(b"!").unwrap();
        assert_eq!(peer.read(&mut [0; 8]).unwrap(), 1);
    });
}
