//! How `pipe` differs from a socket.

use std::io::{ErrorKind, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use greenstd::net::{self, ErrorExt};

use crate::support::sockets::{read_all, read_bytes};
use crate::support::tasks::{for_each_caller, run_without_parallelism};
use crate::support::{make_test_bytes, read_cpu_time, skip_in_mode};

#[test]
fn a_write_returns_only_when_all_of_it_has_been_read() {
    for_each_caller(|caller| {
        let (mut local, mut peer) = net::pipe();
        let writer = caller.park(move || local.write(b"abc").unwrap());
        peer.read_exact(&mut [0; 2]).unwrap();
        writer.assert_still_waiting();
        assert_eq!(read_all(&peer), b"c");
        assert_eq!(writer.wait(), 3);
    });
}

#[test]
fn a_write_that_times_out_sends_exactly_what_it_counts() {
    for_each_caller(|caller| {
        let (local, mut peer) = net::pipe();
        let mut handle = local.clone();
        let writer = caller.park(move || handle.write(b"abcdef").unwrap());
        peer.read_exact(&mut [0; 2]).unwrap();
        local.set_write_deadline(Some(Instant::now())).unwrap();
        assert_eq!(writer.wait(), 2);
        let error = (&local).write(b"late").unwrap_err();
        assert!(error.is_timeout() && error.to_string().starts_with("write pipe: "));

        local.set_write_deadline(None).unwrap();
        let writer = caller.start(move || (&local).write_all(b"next").unwrap());
        assert_eq!(read_all(peer), b"next");
        writer.wait();
    });
}

#[test]
fn a_long_write_arrives_intact_and_a_half_close_leaves_the_other_direction_open() {
    for_each_caller(|caller| {
        let (mut local, mut peer) = net::pipe();
        let client = caller.start(move || {
            assert_eq!(local.write(&[]).unwrap(), 0);
            assert_eq!(local.write(&make_test_bytes(0, 300_000)).unwrap(), 300_000);
            local.close_write().unwrap();
            assert_eq!(local.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
            read_all(local)
        });
        assert!(read_all(&peer) == make_test_bytes(0, 300_000));
        peer.write_all(b"ok").unwrap();
        peer.close().unwrap();
        assert_eq!(client.wait(), b"ok");
    });
}

#[test]
fn dropping_an_end_breaks_the_others_parked_write() {
    for_each_caller(|caller| {
        let (mut local, peer) = net::pipe();
        assert_eq!(
            (local.local_addr().network(), &*local.remote_addr().to_string()),
            ("pipe", "pipe")
        );
        let writer = caller.park(move || local.write(b"x").unwrap_err());
        drop(peer);
        let error = writer.wait();
        assert!(error.kind() == ErrorKind::BrokenPipe && !error.is_closed());
    });
}

#[test]
fn an_empty_read_does_not_wait_for_a_parked_reader() {
    for_each_caller(|caller| {
        let (mut local, mut peer) = net::pipe();
        let handle = local.clone();
        let reader = caller.park(move || read_bytes(handle, 1));
        assert_eq!(local.read(&mut []).unwrap(), 0);
        peer.write_all(b"x").unwrap();
        assert_eq!(reader.wait(), b"x");
    });
}

#[test]
fn writes_and_deadline_changes_cost_linear_time_with_many_readers() {
    const READER_COUNT: usize = 10_000;
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);

    skip_in_mode!(OsThread, "10,000 threads exceed common limits");
    run_without_parallelism(|| {
        let (local, mut peer) = net::pipe();
        let start_reader = |_| {
            let local = local.clone();
            greenstd::spawn(move || {
                STARTED_COUNT.fetch_add(1, SeqCst);
                read_bytes(local, 1)
            })
        };
        let readers: Vec<_> = (0..READER_COUNT).map(start_reader).collect();
        while STARTED_COUNT.load(SeqCst) < READER_COUNT {
            greenstd::thread::yield_now();
        }

        let start = read_cpu_time();
        for _ in 0..READER_COUNT {
            local.set_read_deadline(None).unwrap();
            peer.write_all(b"x").unwrap();
        }
        readers.into_iter().for_each(|reader| assert_eq!(reader.join().unwrap(), b"x"));
        // Waking every reader on each write makes 50 million wakes, against about 30,000.
        let cpu_time = read_cpu_time() - start;
        assert!(cpu_time < Duration::from_secs(10), "{cpu_time:?} of CPU time");
    });
}
