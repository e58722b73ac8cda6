//! Batched transfers that race with `close` and deadlines. Where the kernel has no io_uring,
//! the same promises are checked on epoll.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream as Peer;
use std::time::{Duration, Instant};

use greenstd::net::{ErrorExt, TcpListener, TcpStream};
use greenstd::os::unix::net::UnixStream;
use greenstd::{Netpoll, spawn, stats, thread};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::*;

fn kernel_has_ring() -> bool {
    <io_uring::IoUring>::builder().setup_submit_all().build(2).is_ok()
}

fn make_io_uring_child() -> Child {
    Child::new().env("GREENSTD_NETPOLL", "io_uring")
}

/// Runs `body` in a task, on rings of the smallest size and of the usual one.
fn run_with_each_ring_size(body: fn()) {
    skip_in_mode!(OsThread, "only workers have rings");
    for (workers, entries) in [(1, "2"), (1, ""), (MULTI_WORKER_COUNT, "2")] {
        make_io_uring_child().workers(workers).env("GREENSTD_RING_ENTRIES", entries).run(|| {
            assert_eq!(stats().netpoll == Netpoll::IoUring, kernel_has_ring());
            assert_eq!(stats().netpoll_fallback.is_none(), kernel_has_ring());
            run_in_task(body);
        });
    }
}

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// The peer is std's: its calls take effect at once, with no turn of the ring in between.
fn connection(listener: &TcpListener) -> (TcpStream, Peer) {
    let peer = Peer::connect(listener.local_addr().unwrap()).unwrap();
    peer.set_nodelay(true).unwrap();
    (listener.accept().unwrap().0, peer)
}

/// Lets a pending operation meet its event and its cancellation in each order and at each stage.
/// `round` picks one.
fn race(round: usize, event: impl FnOnce(), cancel: impl FnOnce()) {
    let pause_if = |bit: usize| match (round >> bit) & 3 {
        0 => {}
        1 => thread::yield_now(),
        2 => (0..2).for_each(|_| thread::yield_now()),
        _ => thread::sleep(Duration::from_micros(100)),
    };
    pause_if(1);
    if round & 1 == 0 {
        event();
        pause_if(3);
        cancel();
    } else {
        cancel();
        pause_if(3);
        event();
    }
}

const ROUNDS: usize = 256;

#[test]
fn a_cancel_that_races_a_receive_loses_no_byte() {
    run_with_each_ring_size(|| {
        let (mut stream, mut peer) = connection(&listener());
        let mut cancelled = 0;
        for round in 0..ROUNDS {
            let (mut reader, sent) = (stream.clone(), [round as u8]);
            let read = spawn_and_wait_until_parked(move || {
                let mut byte = [0];
                reader.read_exact(&mut byte).map(|()| byte)
            });
            let expire = || stream.set_read_deadline(Some(Instant::now())).unwrap();
            race(round, || peer.write_all(&sent).unwrap(), expire);

            let outcome = read.join().unwrap();
            stream.set_read_deadline(Some(Instant::now() + TEST_TIMEOUT)).unwrap();
            let received = outcome.unwrap_or_else(|error| {
                assert_eq!(error.kind(), ErrorKind::TimedOut);
                cancelled += 1;
                let mut byte = [0];
                stream.read_exact(&mut byte).unwrap();
                byte
            });
            assert_eq!(received, sent);
        }
        assert!(0 < cancelled && cancelled < ROUNDS, "{cancelled} cancels won");
    });
}

#[test]
fn a_cancel_that_races_an_accept_loses_no_connection_and_no_descriptor() {
    run_with_each_ring_size(|| {
        let listener = listener();
        let (address, sockets) = (listener.local_addr().unwrap(), count_open_sockets());
        let mut cancelled = 0;
        for round in 0..ROUNDS {
            let (acceptor, mut peer) = (listener.clone(), None);
            let accept = spawn_and_wait_until_parked(move || acceptor.accept());
            let expire = || listener.set_deadline(Some(Instant::now())).unwrap();
            race(round, || peer = Some(Peer::connect(address).unwrap()), expire);

            let outcome = accept.join().unwrap();
            listener.set_deadline(Some(Instant::now() + TEST_TIMEOUT)).unwrap();
            let (_, from) = outcome.unwrap_or_else(|error| {
                assert_eq!(error.kind(), ErrorKind::TimedOut);
                cancelled += 1;
                listener.accept().unwrap()
            });
            assert_eq!(from, peer.unwrap().local_addr().unwrap());
        }
        assert!(0 < cancelled && cancelled < ROUNDS, "{cancelled} cancels won");
        assert_eq!(count_open_sockets(), sockets);
    });
}

#[test]
fn a_close_that_races_an_accept_leaks_no_descriptor_and_frees_the_port() {
    run_with_each_ring_size(|| {
        let sockets = count_open_sockets();
        for round in 0..ROUNDS {
            let listener = listener();
            let (acceptor, address) = (listener.clone(), listener.local_addr().unwrap());
            // A connect after the close could reach whoever has the port by then.
            let round = round & !1;
            let accept = spawn_and_wait_until_parked(move || acceptor.accept());
            race(round, || drop(Peer::connect(address).unwrap()), || listener.close().unwrap());
            TcpListener::bind(address).unwrap();
            if let Err(error) = accept.join().unwrap() {
                assert!(error.is_closed(), "{error}");
            }
        }
        assert_eq!(count_open_sockets(), sockets);
    });
}

#[test]
fn cancelled_sends_report_exactly_what_the_peer_receives() {
    run_with_each_ring_size(|| {
        let (mut stream, mut peer) = UnixStream::pair().unwrap();
        let bytes = make_numbered_bytes(4 << 20);
        let reader = std::thread::spawn(move || {
            let mut received = Vec::new();
            while (&mut peer).take(16 << 10).read_to_end(&mut received).unwrap() > 0 {
                std::thread::sleep(Duration::from_micros(100));
            }
            received
        });
        let (mut rest, mut calls) = (&bytes[..], 0);
        while !rest.is_empty() {
            calls += 1;
            let timeout = Duration::from_micros(calls % 50 * 10);
            stream.set_write_deadline(Some(Instant::now() + timeout)).unwrap();
            match stream.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) => assert_eq!(error.kind(), ErrorKind::TimedOut),
            }
        }
        drop(stream);
        assert!(calls > 1);
        assert!(greenstd::blocking(|| reader.join()).unwrap() == bytes);
    });
}

#[test]
fn a_close_with_a_receive_pending_shows_the_peer_eof_and_frees_the_port() {
    run_with_each_ring_size(|| {
        for round in 0..32 {
            let listener = listener();
            let address = listener.local_addr().unwrap();
            let (stream, mut peer) = connection(&listener);
            let (mut reader, acceptor) = (stream.clone(), listener.clone());
            let read = spawn_and_wait_until_parked(move || reader.read(&mut [0]));
            let accept = spawn_and_wait_until_parked(move || acceptor.accept());
            race(round, || stream.close().unwrap(), || listener.close().unwrap());

            // These block the worker, so whatever they need has happened by now.
            TcpListener::bind(address).unwrap();
            peer.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
            assert_eq!(peer.read(&mut [0]).unwrap(), 0);

            assert!(read.join().unwrap().unwrap_err().is_closed());
            assert!(accept.join().unwrap().unwrap_err().is_closed());
        }
    });
}

#[test]
fn a_queued_receive_never_reaches_the_next_owner_of_its_number() {
    run_with_each_ring_size(|| {
        for _ in 0..32 {
            let (stream, _peer) = UnixStream::pair().unwrap();
            let mut reader = stream.clone();
            // Both start in one round, so the close comes before the kernel has seen the receive.
            let read = spawn_on_same_worker(move || reader.read(&mut [0]));
            let reuse = spawn_on_same_worker(move || {
                stream.close().unwrap();
                let (heir, mut peer) = std::os::unix::net::UnixStream::pair().unwrap();
                peer.write_all(b"mine").unwrap();
                heir
            });
            let heir = reuse.join().unwrap();
            assert!(read.join().unwrap().unwrap_err().is_closed());
            assert_eq!(io::read_to_string(heir).unwrap(), "mine");
        }
    });
}

#[test]
fn thousands_of_operations_share_one_deadline() {
    run_with_each_ring_size(|| {
        let pairs = (raise_descriptor_limit(4200) - 200) / 2;
        let streams: Vec<_> =
            (0..pairs).flat_map(|_| <[_; 2]>::from(UnixStream::pair().unwrap())).collect();
        let (expired, go_on) =
            (greenstd::sync::WaitGroup::new(), greenstd::sync::Chan::<()>::new(0));
        let start = |stream: &UnixStream| {
            let (mut stream, expired, go_on) = (stream.clone(), expired.clone(), go_on.clone());
            expired.add(1);
            spawn(move || {
                let outcome = stream.read(&mut [0]);
                expired.done();
                assert_eq!(outcome.unwrap_err().kind(), ErrorKind::TimedOut);
                go_on.recv();
                // No cancel may linger, to hit these.
                stream.set_deadline(None).unwrap();
                stream.write_all(b"x").unwrap();
                assert_eq!(stream.read(&mut [0; 2]).unwrap(), 1);
            })
        };
        let tasks: Vec<_> = streams.iter().map(start).collect();
        let readers = || greenstd::dump().tasks().iter().filter(|t| t.state() == "read").count();
        wait_until_with_sleep(thread::sleep, || readers() == streams.len());

        let deadline = Instant::now() + ms(50);
        streams.iter().for_each(|stream| stream.set_deadline(Some(deadline)).unwrap());
        expired.wait();
        assert!(Instant::now() >= deadline);
        go_on.close();
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn a_busy_worker_serves_every_descriptor_that_is_ready() {
    skip_in_mode!(OsThread, "only workers have rings");
    let body = || {
        static ROUND: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        let round = || ROUND.load(std::sync::atomic::Ordering::SeqCst);
        let start = |_| {
            let (peer, stream) = std::os::unix::net::UnixStream::pair().unwrap();
            let mut stream = UnixStream::from(stream);
            (peer, spawn_and_wait_until_parked(move || stream.read(&mut [0]).map(|_| round())))
        };
        let (peers, readers): (Vec<_>, Vec<_>) = (0..400).map(start).unzip();
        thread::sleep(ms(5));
        drop(peers);
        while !readers.iter().all(|reader| reader.is_finished()) {
            ROUND.fetch_add(1, std::sync::atomic::Ordering::SeqCst);
            std::thread::sleep(ms(1));
            thread::yield_now();
        }
        let rounds: Vec<_> = readers.into_iter().map(|r| r.join().unwrap().unwrap()).collect();
        let spread = rounds.iter().max().unwrap() - rounds.iter().min().unwrap();
        assert!(spread <= 2, "they were served over {spread} rounds");
    };
    // Without a handoff, the task that sleeps keeps the worker busy.
    for entry_count in ["2", ""] {
        let child = make_io_uring_child().workers(1).env("GREENSTD_SPARE_WORKERS", "0");
        child.env("GREENSTD_RING_ENTRIES", entry_count).run(|| run_in_task(body));
    }
}

#[test]
fn a_sandbox_that_refuses_the_ring_gets_epoll_and_the_reason() {
    skip_in_mode!(OsThread, "only workers have rings");
    for call in [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter] {
        make_io_uring_child().workers(MULTI_WORKER_COUNT).run(|| {
            let had_ring = kernel_has_ring();
            if !sandbox::deny_syscalls(&[call], libc::EPERM) && had_ring {
                return;
            }
            Echo::start().assert_echoes();
            assert_eq!(stats().netpoll, Netpoll::Epoll);
            let reason = stats().netpoll_fallback.unwrap();
            assert!(reason.contains("io_uring"), "{reason}");
            assert!(!had_ring || reason.contains("not permitted"), "{reason}");
        });
    }
}
