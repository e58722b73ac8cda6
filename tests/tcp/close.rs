//! `close`, `clone` and drop.

use std::io::{IoSlice, Read, Write};
use std::net::{Ipv4Addr, Shutdown};
use std::os::fd::{AsFd, AsRawFd};
use std::time::Instant;

use greenstd::net::{TcpListener, TcpStream};
use greenstd::thread;
use socket2::SockRef;

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{
    TEST_TIMEOUT, count_open_sockets, ms, run_with_each_worker_count, skip_in_mode,
};

#[test]
fn close_wakes_every_reader_and_writer() {
    for_each_caller(|waiter| {
        for closer in [Caller::Task, Caller::Thread] {
            let (stream, _peer) = connect_to_peer();
            // The first of each kind waits for the socket, and the others for their turn.
            let readers = [(); 3].map(|()| waiter.park(make_read_closure(&stream)));
            let writers = [(); 3].map(|()| waiter.park(make_endless_write_closure(&stream)));
            closer.start(move || stream.close()).wait().unwrap();
            readers.into_iter().for_each(|r| assert_closed(r.wait()));
            writers.into_iter().for_each(|w| assert_closed(w.wait()));
        }
    });
}

#[test]
fn close_returns_once_the_socket_is_gone() {
    for_each_caller(|caller| {
        for _ in 0..20 {
            let (stream, peer) = connect_to_peer();
            let before = count_open_sockets();
            let reader = caller.park(make_read_closure(&stream));
            stream.close().unwrap();
            assert_eq!(count_open_sockets(), before - 1);
            assert_eq!(read_all(peer), b"");
            assert_closed(reader.wait());
        }
    });
}

#[test]
fn after_close_every_call_fails_and_the_addresses_remain() {
    run_in_task_and_thread(|| {
        let (client, server) = make_pair();
        let ends = (server.peer_addr().unwrap(), server.local_addr().unwrap());
        (&server).write_all(b"unread").unwrap();
        client.clone().close().unwrap();

        assert_closed(client.close());
        assert_closed(read_some(&client));
        assert_closed((&client).read(&mut []));
        assert_closed(client.peek(&mut [0]));
        assert_closed((&client).write(b"x"));
        assert_closed((&client).write_vectored(&[IoSlice::new(b"x")]));
        assert_closed(client.shutdown(Shutdown::Both));
        assert_closed(client.set_nodelay(true));
        assert_closed(client.set_deadline(None));
        assert_closed(client.try_clone());
        assert_eq!(client.local_addr().unwrap(), ends.0);
        assert_eq!(client.peer_addr().unwrap(), ends.1);
    });
}

#[test]
fn of_racing_closes_exactly_one_succeeds() {
    for_each_caller(|caller| {
        for _ in 0..100 {
            let (stream, _peer) = connect_to_peer();
            let reader = caller.start(make_read_closure(&stream));
            let closers = [caller, Caller::Task, Caller::Task].map(|caller| {
                let stream = stream.clone();
                caller.start(move || stream.close())
            });
            let failures = closers.map(Call::wait).into_iter().filter(Result::is_err);
            assert_eq!(failures.map(assert_closed).count(), 2);
            assert_closed(reader.wait());
        }
    });
}

#[test]
fn clones_share_a_descriptor_and_the_last_drop_closes_it() {
    run_in_task_and_thread(|| {
        let (stream, peer) = connect_to_peer();
        let mut clone = stream.clone();
        assert_eq!(clone.as_raw_fd(), stream.as_raw_fd());
        drop(stream);
        clone.write_all(b"still open").unwrap();
        drop(clone);
        assert_eq!(read_all(peer), b"still open");
    });
}

#[test]
fn a_lent_descriptor_never_comes_to_mean_another_socket() {
    run_in_task_and_thread(|| {
        let (stream, peer) = connect_to_peer();
        let lent = stream.as_fd();
        stream.close().unwrap();
        assert_eq!(read_all(peer), b"");
        for (one, other) in [(); 4].map(|()| make_pair()) {
            assert_ne!(one.as_raw_fd(), lent.as_raw_fd());
            assert_ne!(other.as_raw_fd(), lent.as_raw_fd());
        }
        lent.try_clone_to_owned().expect("the number is still open");
    });
}

#[test]
fn a_port_can_be_bound_again_as_soon_as_close_returns() {
    // On an address of its own, no other test can take the port in between.
    let own = Ipv4Addr::from_bits(0x7f40_0000 | std::process::id());
    let linux = cfg!(target_os = "linux");
    let host = if linux { own } else { Ipv4Addr::LOCALHOST };
    for_each_caller(|caller| {
        let mut listener = TcpListener::bind((host, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        for _ in 0..50 {
            let clone = listener.clone();
            let acceptor = caller.park(move || clone.accept());
            listener.close().unwrap();
            listener = TcpListener::bind(address).unwrap();
            assert_closed(acceptor.wait());
        }
    });
}

#[test]
fn closing_a_listener_ends_incoming() {
    for_each_caller(|caller| {
        let (listener, address) = bind_listener();
        let (clone, served) = (listener.clone(), Flag::new());
        let server = caller.park(served.bind_closure(move |served| {
            let streams = clone.incoming().map(Result::unwrap);
            streams.inspect(|_| served.set()).count()
        }));
        let _client = Peer::connect(address).unwrap();
        served.wait();
        listener.close().unwrap();
        assert_eq!(server.wait(), 1);
        assert_closed(listener.accept());
        assert_closed(listener.close());
        assert_eq!(listener.local_addr().unwrap(), address);
    });
}

#[test]
fn a_duplicate_outlives_its_original_and_can_be_adopted_again() {
    run_isolated_in_task(|| {
        let (mut stream, mut peer) = connect_to_peer();
        let duplicate = stream.as_fd().try_clone_to_owned().unwrap();
        for _ in 0..10 {
            let reader = spawn_and_wait_until_parked(make_read_closure(&stream));
            peer.write_all(b"x").unwrap();
            assert_eq!(reader.join().unwrap().unwrap(), b"x");
            drop(stream);
            #[cfg(target_os = "linux")]
            assert!(!is_watched(&duplicate));
            // This soon repeats a number, and the poller knows a socket by file and number.
            stream = TcpStream::from(duplicate.try_clone().unwrap());
            // A duplicate shares the original's `O_NONBLOCK`, which adoption takes at its word.
            stream.set_nonblocking(false).unwrap();
        }
    });
}

/// Whether any epoll instance in this process has the socket registered.
#[cfg(target_os = "linux")]
fn is_watched(socket: &impl AsRawFd) -> bool {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    let file = fs::metadata(format!("/proc/self/fd/{}", socket.as_raw_fd())).unwrap();
    let mark = format!(" ino:{:x} ", file.ino());
    let entries = fs::read_dir("/proc/self/fdinfo").unwrap();
    let mut reports = entries.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
    reports.any(|report| report.contains(&mark))
}

#[test]
fn a_lingering_socket_does_not_hold_up_its_worker() {
    skip_in_mode!(OsThread, "there are no workers");
    let endings: [fn(TcpStream); 2] = [drop, |stream| stream.close().unwrap()];
    run_with_each_worker_count(|| {
        for end in endings {
            let (mut stream, peer) = connect_to_peer();
            let linger = Some(2 * TEST_TIMEOUT);
            SockRef::from(&stream).set_linger(linger).unwrap();
            stream.set_write_timeout(Some(ms(10))).unwrap();
            let sent = stream.write(&vec![0; OVERSIZED_WRITE_LEN]).unwrap();

            let (before, start) = (count_open_sockets(), Instant::now());
            let closer = run_in_task(move || {
                let closer = spawn_and_wait_until_parked(move || end(stream));
                thread::sleep(ms(10));
                closer
            });
            assert!(start.elapsed() < TEST_TIMEOUT);
            assert_eq!(read_all(peer).len(), sent);
            closer.join().unwrap();
            assert_eq!(count_open_sockets(), before - 2);
        }
    });
}
