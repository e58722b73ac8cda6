//! What every `Conn` promises. `main.rs` runs each function on each kind of connection.
//!
//! Nothing here relies on a buffer, since a pipe has none: whatever is written has a reader.

use std::io::{ErrorKind, IoSlice, Read, Write};
use std::time::Instant;

use greenstd::net::{Conn, ErrorExt};
use greenstd::{spawn, thread};

use crate::support::sockets::{
    OVERSIZED_WRITE_LEN, assert_closed, assert_timed_out, assert_transfers, deadline_after,
    deadline_now, read_bytes, try_read_all, with_clone,
};
use crate::support::tasks::spawn_and_wait_until_parked;
use crate::support::{make_test_bytes, ms};

const SIZES: [usize; 9] = [1, 7, 100, 4096, 16_383, 16_384, 16_385, 65_537, 200_000];

/// Starts a write that cannot finish, and returns once it is in progress.
fn start_blocked_write(from: &Conn, to: &Conn) -> thread::JoinHandle<std::io::Result<()>> {
    let writer = spawn_and_wait_until_parked(with_clone(from, |mut from| {
        from.write_all(&vec![0; OVERSIZED_WRITE_LEN])
    }));
    read_bytes(to, 1);
    writer
}

pub fn data_arrives_intact_in_chunks_of_any_size(mut a: Conn, mut b: Conn) {
    let sent = make_test_bytes(0, 3 << 20);
    let data = sent.clone();
    let writer = spawn(move || {
        let (mut rest, mut sizes) = (&data[..], SIZES.iter().cycle());
        while !rest.is_empty() {
            let chunk = rest.split_off(..rest.len().min(*sizes.next().unwrap())).unwrap();
            let (head, tail) = chunk.split_at(chunk.len() / 3);
            let written = a.write_vectored(&[head, &[], tail].map(IoSlice::new));
            assert_eq!(written.unwrap(), chunk.len());
        }
    });
    let (mut received, mut buffer) = (Vec::new(), vec![0; 200_000]);
    for &size in SIZES.iter().rev().cycle() {
        match b.read(&mut buffer[..size]).unwrap() {
            0 => break,
            len => received.extend_from_slice(&buffer[..len]),
        }
    }
    writer.join().unwrap();
    assert!(received == sent, "{} bytes of {}", received.len(), sent.len());
}

pub fn both_directions_flow_at_once(a: Conn, b: Conn) {
    let writers = [&a, &b].map(|end| {
        spawn(with_clone(end, |mut end| end.write_all(&make_test_bytes(0, OVERSIZED_WRITE_LEN))))
    });
    // The first direction finishes while the second is full.
    assert!(read_bytes(&b, OVERSIZED_WRITE_LEN) == make_test_bytes(0, OVERSIZED_WRITE_LEN));
    assert!(read_bytes(&a, OVERSIZED_WRITE_LEN) == make_test_bytes(0, OVERSIZED_WRITE_LEN));
    writers.into_iter().for_each(|writer| writer.join().unwrap().unwrap());
}

pub fn ping_pong_keeps_its_order(mut a: Conn, mut b: Conn) {
    let peer = spawn(move || {
        let mut byte = [0u8];
        while b.read(&mut byte).unwrap() == 1 {
            b.write_all(&[!byte[0]]).unwrap();
        }
    });
    for number in 0..=255 {
        a.write_all(&[number]).unwrap();
        assert_eq!(read_bytes(&a, 1), [!number]);
    }
    a.close().unwrap();
    peer.join().unwrap();
}

pub fn one_write_sends_everything(mut a: Conn, b: Conn) {
    let reader = spawn(move || read_bytes(&b, OVERSIZED_WRITE_LEN));
    let data = make_test_bytes(0, OVERSIZED_WRITE_LEN);
    assert_eq!(a.write(&data).unwrap(), OVERSIZED_WRITE_LEN);
    assert!(reader.join().unwrap() == data);
}

pub fn writers_never_interleave(a: Conn, b: Conn) {
    const RECORD: usize = 1 << 20;
    let writers = [1, 2, 3].map(|letter| {
        spawn(with_clone(&a, move |mut a| {
            (0..4).try_for_each(|_| a.write_all(&vec![letter; RECORD]))
        }))
    });
    for _ in 0..12 {
        let record = read_bytes(&b, RECORD);
        assert!(record == vec![record[0]; RECORD], "a record is mixed");
    }
    writers.into_iter().for_each(|writer| writer.join().unwrap().unwrap());
}

pub fn readers_share_the_stream_without_loss(mut a: Conn, b: Conn) {
    let readers = [(); 4].map(|()| spawn(with_clone(&b, |b| try_read_all(&b))));
    let mut sent = make_test_bytes(0, 100_000);
    sent.chunks(777).try_for_each(|chunk| a.write_all(chunk)).unwrap();
    a.close().unwrap();
    let mut received = Vec::new();
    for (bytes, result) in readers.map(|reader| reader.join().unwrap()) {
        assert_eq!(result.unwrap(), bytes.len());
        received.extend(bytes);
    }
    sent.sort_unstable();
    received.sort_unstable();
    assert!(received == sent);
}

pub fn an_empty_read_neither_waits_nor_consumes(mut a: Conn, b: Conn) {
    assert_eq!(a.read(&mut []).unwrap(), 0);
    assert_eq!(a.write(&[]).unwrap(), 0);
    assert_transfers(&a, &b);
    assert_transfers(&b, &a);
}

pub fn a_past_deadline_fails_calls_until_it_is_cleared(mut a: Conn, b: Conn) {
    a.set_deadline(Some(Instant::now() - ms(1))).unwrap();
    for _ in 0..3 {
        assert_timed_out(a.read(&mut [0]));
        assert_timed_out(a.write(b"never sent"));
    }
    a.set_deadline(None).unwrap();
    assert_transfers(&a, &b);
    assert_transfers(&b, &a);
}

pub fn a_past_deadline_fails_a_read_with_data_ready(mut a: Conn, mut b: Conn) {
    spawn(move || b.write_all(b"abc"));
    assert_eq!(read_bytes(&a, 1), b"a");
    a.set_read_deadline(deadline_now()).unwrap();
    assert_timed_out(a.read(&mut [0]));
    a.set_read_deadline(None).unwrap();
    assert_eq!(read_bytes(&a, 2), b"bc");
}

pub fn each_direction_has_its_own_deadline(a: Conn, b: Conn) {
    a.set_read_deadline(deadline_now()).unwrap();
    b.set_write_deadline(deadline_now()).unwrap();
    assert_transfers(&a, &b);
}

pub fn a_present_deadline_ends_parked_calls(a: Conn, b: Conn) {
    let readers =
        [(); 2].map(|()| spawn_and_wait_until_parked(with_clone(&a, |mut a| a.read(&mut [0]))));
    let writer = start_blocked_write(&a, &b);
    let queued = spawn_and_wait_until_parked(with_clone(&a, |mut a| a.write(b"behind")));
    a.set_deadline(deadline_now()).unwrap();
    readers.into_iter().for_each(|reader| assert_timed_out(reader.join().unwrap()));
    assert_timed_out(writer.join().unwrap());
    assert_timed_out(queued.join().unwrap());
}

pub fn a_future_deadline_fires_on_time_and_loses_nothing(mut a: Conn, b: Conn) {
    let deadline = deadline_after(ms(20));
    a.set_read_deadline(deadline).unwrap();
    assert_timed_out(a.read(&mut [0]));
    assert!(deadline_now() >= deadline, "it fired early");
    a.set_read_deadline(deadline_after(ms(3_600_000))).unwrap();
    assert_transfers(&b, &a);
}

pub fn an_extended_deadline_does_not_end_a_parked_read(a: Conn, mut b: Conn) {
    for later in [None, deadline_after(ms(3_600_000))] {
        // The first deadline may pass before it is moved, on a slow machine. Then try a longer one.
        let mut timeouts_ms = (0..).map(|doublings| 20 << doublings);
        let reader = loop {
            let first = deadline_after(ms(timeouts_ms.next().unwrap()));
            a.set_read_deadline(first).unwrap();
            let reader = spawn_and_wait_until_parked(with_clone(&a, |mut a| a.read(&mut [0])));
            a.set_read_deadline(later).unwrap();
            if deadline_now() < first {
                thread::sleep(first.unwrap() + ms(5) - Instant::now());
                break reader;
            }
            a.set_read_deadline(deadline_now()).unwrap();
            assert_timed_out(reader.join().unwrap());
        };
        assert!(!reader.is_finished());
        b.write_all(b"!").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    }
}

pub fn a_write_that_times_out_counts_what_arrives(mut a: Conn, b: Conn) {
    let writer = spawn(with_clone(&a, |mut a| a.write(&make_test_bytes(0, OVERSIZED_WRITE_LEN))));
    let mut received = read_bytes(&b, 100_000);
    let deadline = deadline_after(ms(20));
    a.set_write_deadline(deadline).unwrap();
    let written = writer.join().unwrap().unwrap();
    assert!(deadline_now() >= deadline, "it fired early");
    assert_timed_out(a.write(b"more"));

    a.close().unwrap();
    received.extend(try_read_all(&b).0);
    assert!(written < OVERSIZED_WRITE_LEN);
    assert_eq!(received.len(), written);
    assert!(received == make_test_bytes(0, written));
}

pub fn racing_reads_all_time_out(a: Conn, mut b: Conn) {
    let writer = spawn(move || while b.write_all(&[7; 1024]).is_ok() {});
    let readers = [(); 8].map(|()| {
        spawn(with_clone(&a, |mut a| {
            for _ in 0..5 {
                a.set_read_deadline(deadline_after(ms(1))).unwrap();
                let mut buffer = [0; 512];
                assert_timed_out(loop {
                    match a.read(&mut buffer) {
                        Ok(len) => assert!(len > 0 && buffer[..len] == [7; 512][..len]),
                        failure => break failure,
                    }
                });
            }
        }))
    });
    readers.into_iter().for_each(|reader| reader.join().unwrap());
    a.close().unwrap();
    writer.join().unwrap();
}

pub fn racing_writes_all_end(a: Conn, b: Conn) {
    let reader = spawn(move || try_read_all(&b).0);
    let writers = [(); 8].map(|()| {
        spawn(with_clone(&a, |mut a| {
            let mut sent = 0;
            for _ in 0..5 {
                a.set_write_deadline(deadline_after(ms(1))).unwrap();
                let error = loop {
                    match a.write(&[7; 1024]) {
                        Ok(len) => sent += len,
                        Err(error) => break error,
                    }
                };
                // TLS cannot go on after a write that was cut short.
                assert!(error.is_timeout() || error.to_string().contains("cut short"), "{error}");
            }
            sent
        }))
    });
    let sent = writers.into_iter().map(|writer| writer.join().unwrap()).sum();
    a.close().unwrap();
    assert!(reader.join().unwrap() == vec![7; sent]);
}

pub fn close_ends_parked_calls(a: Conn, b: Conn) {
    let readers =
        [(); 2].map(|()| spawn_and_wait_until_parked(with_clone(&a, |mut a| a.read(&mut [0]))));
    let writer = start_blocked_write(&a, &b);
    let queued = spawn_and_wait_until_parked(with_clone(&a, |mut a| a.write(b"behind")));
    a.close().unwrap();
    readers.into_iter().for_each(|reader| assert_closed(reader.join().unwrap()));
    assert_closed(writer.join().unwrap());
    assert_closed(queued.join().unwrap());
}

pub fn every_call_fails_after_close(mut a: Conn, mut b: Conn) {
    let addresses = (a.local_addr(), a.remote_addr());
    assert_eq!(addresses, (b.remote_addr(), b.local_addr()));
    spawn(move || b.write_all(b"partly read"));
    read_bytes(&a, 1);

    a.clone().close().unwrap();
    assert_closed(a.read(&mut [0]));
    assert_closed(a.write(b"late"));
    assert_closed(a.set_deadline(None));
    assert_closed(a.close_write());
    assert_closed(a.close());
    assert_eq!((a.local_addr(), a.remote_addr()), addresses);
}

pub fn the_peer_reads_to_the_end_after_the_last_drop(mut a: Conn, mut b: Conn) {
    drop(a.clone());
    spawn(move || a.write_all(b"last words"));
    let (bytes, result) = try_read_all(&b);
    assert_eq!((&bytes[..], result.unwrap()), (&b"last words"[..], 10));
    assert_eq!(b.read(&mut [0]).unwrap(), 0);
}

pub fn writes_to_a_closed_peer_fail(a: Conn, b: Conn) {
    let writer = start_blocked_write(&a, &b);
    b.close().unwrap();
    let error = writer.join().unwrap().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");
    assert!(!error.is_closed());
    assert!(error.to_string().starts_with("write "), "{error}");
}

pub fn close_write_leaves_the_other_direction_open(mut a: Conn, mut b: Conn) {
    let peer = spawn(move || {
        let (mut bytes, result) = try_read_all(&b);
        result.unwrap();
        bytes.reverse();
        b.write_all(&bytes).unwrap();
    });
    a.write_all(b"stressed").unwrap();
    a.close_write().unwrap();
    assert_eq!(a.write(b"late").unwrap_err().kind(), ErrorKind::BrokenPipe);
    let (bytes, result) = try_read_all(&a);
    assert_eq!((&bytes[..], result.unwrap()), (&b"desserts"[..], 8));
    peer.join().unwrap();
}

pub fn all_methods_can_be_called_at_once(a: Conn, b: Conn) {
    let echo = spawn(move || std::io::copy(&mut &b, &mut &b));
    let calls: [fn(&Conn) -> std::io::Result<()>; 7] = [
        |mut a| {
            let mut buffer = [0; 256];
            a.read(&mut buffer).map(|len| assert_eq!(buffer[..len], [7; 256][..len]))
        },
        |mut a| a.write_all(&[7; 256]),
        |a| a.set_deadline(deadline_after(ms(2))),
        |a| a.set_read_deadline(deadline_now()),
        |a| a.set_write_deadline(None),
        |a| a.set_read_deadline(None).map(|()| drop((a.local_addr(), a.remote_addr()))),
        |mut a| a.flush().and_then(|()| a.write(&[]).map(drop)),
    ];
    let callers = [calls; 3].concat().into_iter().map(|call| {
        spawn(with_clone(&a, move |a| {
            while !call(&a).is_err_and(|error| error.is_closed()) {
                thread::yield_now();
            }
        }))
    });
    let callers: Vec<_> = callers.collect();
    thread::sleep(ms(30));
    let half_closer = spawn(with_clone(&a, |a| a.close_write()));
    let closers = [(); 4].map(|()| spawn(with_clone(&a, |a| a.close())));

    let closes = closers.map(|closer| closer.join().unwrap());
    let closed_errors =
        closes.iter().filter(|close| close.as_ref().is_err_and(ErrorExt::is_closed));
    assert_eq!(closed_errors.count(), 3, "{closes:?}");
    callers.into_iter().for_each(|caller| caller.join().unwrap());
    // The results of these two depend on the order of the calls, but both must return.
    drop((half_closer.join().unwrap(), echo.join().unwrap()));
}
