//! Listening and accepting.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Instant;

use greenstd::net::{TcpListener, TcpStream};
use socket2::SockRef;

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{ms, run_with_each_worker_count, set_descriptor_limit, wait_until};

#[test]
fn both_ends_agree_on_their_addresses_over_ipv4_and_ipv6() {
    run_in_task_and_thread(|| {
        for any_port in ["127.0.0.1:0", "[::1]:0"] {
            // A host without IPv6 must refuse as it does for std.
            if let Err(expected) = std::net::TcpListener::bind(any_port) {
                let error = TcpListener::bind(any_port).unwrap_err();
                assert_eq!(error.kind(), expected.kind());
                continue;
            }
            let listener = TcpListener::bind(any_port).unwrap();
            let address = listener.local_addr().unwrap();
            let client = TcpStream::connect(address).unwrap();
            let (server, from) = listener.accept().unwrap();
            assert_eq!(client.local_addr().unwrap(), from);
            assert_eq!(server.peer_addr().unwrap(), from);
            assert_eq!(client.peer_addr().unwrap(), address);
            assert_eq!(server.local_addr().unwrap(), address);
        }
    });
}

#[test]
fn a_second_bind_to_a_port_is_refused() {
    run_in_task_and_thread(|| {
        let (_listener, address) = bind_listener();
        let error = TcpListener::bind(address).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::AddrInUse);
    });
}

#[test]
fn sockets_start_with_the_options_that_std_gives() {
    fn closes_on_exec(fd: RawFd) -> bool {
        // SAFETY: this only reads the descriptor's flags.
        unsafe { libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC }
    }
    run_in_task_and_thread(|| {
        let (listener, _) = bind_listener();
        assert!(SockRef::from(&listener).reuse_address().unwrap());
        assert!(!SockRef::from(&listener).reuse_port().unwrap());
        assert!(closes_on_exec(listener.as_raw_fd()));
        for stream in <[_; 2]>::from(make_pair()) {
            assert!(!stream.nodelay().unwrap());
            assert!(!SockRef::from(&stream).keepalive().unwrap());
            assert!(closes_on_exec(stream.as_raw_fd()));
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_backlog_is_as_long_as_the_system_allows() {
    crate::support::run_with_workers(1, || {
        let most = std::fs::read_to_string("/proc/sys/net/core/somaxconn").unwrap();
        let (_listener, address) = bind_listener();
        let connect = |_| Peer::connect_timeout(&address, crate::support::TEST_TIMEOUT).unwrap();
        let waiting = most.trim().parse::<usize>().unwrap().min(500);
        let _clients: Vec<_> = (0..waiting).map(connect).collect();
    });
}

#[test]
fn two_acceptors_on_one_listener_are_both_served() {
    for_each_caller(|caller| {
        let (listener, address) = bind_listener();
        let acceptors = [caller, Caller::Task].map(|caller| {
            let listener = listener.clone();
            caller.park(move || listener.accept().unwrap().1)
        });
        let clients = [(); 2].map(|()| Peer::connect(address).unwrap());
        let accepted = acceptors.map(Call::wait);
        for client in clients {
            assert!(accepted.contains(&client.local_addr().unwrap()));
        }
    });
}

#[test]
fn an_adopted_blocking_listener_parks_its_task_and_not_the_worker() {
    run_isolated_in_task(|| {
        let listener = TcpListener::from(std::net::TcpListener::bind("127.0.0.1:0").unwrap());
        let address = listener.local_addr().unwrap();
        let acceptor = spawn_and_wait_until_parked(move || listener.accept().unwrap().0);
        let mut client = Peer::connect(address).unwrap();
        let reader = spawn_and_wait_until_parked(make_read_closure(&acceptor.join().unwrap()));
        client.write_all(b"hello").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"hello");
    });
}

#[test]
fn a_nonblocking_listener_does_not_wait() {
    run_in_task_and_thread(|| {
        let (listener, _) = bind_listener();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    });
}

#[test]
fn an_accept_loop_survives_running_out_of_descriptors() {
    static FAILURES: AtomicU32 = AtomicU32::new(0);

    fn log_and_continue(listener: TcpListener) {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) => drop(greenstd::spawn(move || echo(&stream))),
                Err(error) => {
                    assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
                    FAILURES.fetch_add(1, SeqCst);
                }
            }
        }
    }

    for caller in [Caller::Task, Caller::Thread] {
        run_with_each_worker_count(|| {
            set_descriptor_limit(128);
            let (listener, address) = bind_listener();
            let (served, handled) = make_pair();
            Caller::Task.park(move || echo(&handled));
            let waiting = [(); 5].map(|()| Peer::connect(address).unwrap());
            let files: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();

            let start = Instant::now();
            caller.start(move || log_and_continue(listener));
            wait_until(|| FAILURES.load(SeqCst) > 0);
            while start.elapsed() < ms(200) {
                assert_round_trip(&served);
                std::thread::sleep(ms(5));
            }
            let failures = FAILURES.load(SeqCst);
            assert!(ms(1) * failures < start.elapsed(), "spun {failures} times");

            drop(files);
            waiting.iter().for_each(assert_round_trip);
        });
    }
}
