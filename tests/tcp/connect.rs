//! Connecting, and finding the address to connect to.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use greenstd::net::{TcpListener, TcpStream};

use crate::fixtures::*;
use crate::support::sockets::bind_without_listen;
use crate::support::tasks::*;
use crate::support::{TEST_TIMEOUT, count_open_sockets, skip_in_mode};

#[test]
fn a_port_that_does_not_listen_refuses_and_nothing_leaks() {
    run_in_task_and_thread(|| {
        let (_port, address) = bind_without_listen();
        let before = count_open_sockets();
        for _ in 0..50 {
            let plain = TcpStream::connect(address);
            for attempt in [plain, TcpStream::connect_timeout(&address, TEST_TIMEOUT)] {
                assert_eq!(attempt.unwrap_err().kind(), ErrorKind::ConnectionRefused);
            }
        }
        assert_eq!(count_open_sockets(), before);
    });
}

#[test]
fn the_next_address_is_tried_after_a_failure() {
    run_in_task_and_thread(|| {
        let ((_port, refusing), (_listener, open)) = (bind_without_listen(), bind_listener());
        let stream = TcpStream::connect(&[refusing, open][..]).unwrap();
        assert_eq!(stream.peer_addr().unwrap(), open);

        let any_port = SocketAddr::new(open.ip(), 0);
        let second = TcpListener::bind(&[open, any_port][..]).unwrap();
        assert_ne!(second.local_addr().unwrap(), open);
    });
}

#[test]
fn a_host_name_resolves() {
    run_in_task_and_thread(|| {
        let listener = TcpListener::bind("localhost:0").unwrap();
        let address = listener.local_addr().unwrap();
        let by_text = TcpStream::connect(format!("localhost:{}", address.port()));
        for stream in [by_text, TcpStream::connect(("localhost", address.port()))] {
            assert_eq!(stream.unwrap().peer_addr().unwrap(), address);
        }
    });
}

#[test]
fn arguments_that_make_no_sense_are_invalid_input() {
    run_in_task_and_thread(|| {
        let (_listener, address) = bind_listener();
        let errors = [
            TcpStream::connect("127.0.0.1").unwrap_err(),
            TcpStream::connect("127.0.0.1:65536").unwrap_err(),
            TcpStream::connect("").unwrap_err(),
            TcpStream::connect(&[address][..0]).unwrap_err(),
            TcpStream::connect_timeout(&address, Duration::ZERO).unwrap_err(),
            TcpListener::bind("localhost").unwrap_err(),
        ];
        assert_eq!(errors.map(|e| e.kind()), [ErrorKind::InvalidInput; 6]);
        TcpStream::connect_timeout(&address, Duration::MAX).unwrap();
    });
}

#[test]
fn literal_addresses_connect_while_the_blocking_pool_is_full() {
    static GATE: std::sync::RwLock<()> = std::sync::RwLock::new(());
    skip_in_mode!(OsThread, "a blocking call does not use the pool");
    crate::support::run_with_each_worker_count(|| {
        let _shut = GATE.write().unwrap();
        run_in_task(|| {
            // These stand for lookups that never end. They outnumber the pool's threads.
            for _ in 0..600 {
                spawn_and_wait_until_parked(|| greenstd::blocking(|| drop(GATE.read())));
            }
            let (_listener, address) = bind_listener();
            TcpStream::connect(address).unwrap();
            TcpStream::connect(address.to_string()).unwrap();
            TcpStream::connect(("127.0.0.1", address.port())).unwrap();
        });
    });
}

/// Linux ignores a connection request while the backlog is full, which keeps a connect pending.
#[cfg(target_os = "linux")]
mod pending {
    use std::io::Write;
    use std::time::Instant;

    use super::*;
    use crate::support::ms;

    fn make_full_backlog() -> ((socket2::Socket, Peer), SocketAddr) {
        let (socket, address) = bind_without_listen();
        socket.listen(0).unwrap();
        ((socket, Peer::connect(address).unwrap()), address)
    }

    #[test]
    fn a_connect_times_out_and_nothing_leaks() {
        run_in_task_and_thread(|| {
            let (_listener, address) = make_full_backlog();
            let (before, start) = (count_open_sockets(), Instant::now());
            assert_past_deadline(TcpStream::connect_timeout(&address, ms(20)));
            assert!(start.elapsed() >= ms(20));
            assert_eq!(count_open_sockets(), before);
        });
    }

    #[test]
    fn a_connect_parks_only_its_task_and_learns_of_a_late_refusal() {
        run_isolated_in_task(|| {
            let (listener, address) = make_full_backlog();
            let dialler = spawn_and_wait_until_parked(move || TcpStream::connect(address));
            // Shutting the listener down keeps the port ours.
            listener.0.shutdown(std::net::Shutdown::Both).unwrap();
            let error = dialler.join().unwrap().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        });
    }

    #[test]
    fn an_event_for_a_closed_socket_does_not_complete_a_connect() {
        run_isolated_in_task(|| {
            let (_listener, address) = make_full_backlog();
            for _ in 0..20 {
                let ((one, mut one_peer), (two, mut two_peer)) =
                    (connect_to_peer(), connect_to_peer());
                // Both events come from one poll. The task that runs first closes both sockets,
                // and its new socket takes the place of one of them.
                let tasks = [(&one, &two), (&two, &one)].map(|(own, other)| {
                    let (own, other) = (own.clone(), other.clone());
                    spawn_and_wait_until_parked(move || {
                        let _ = (read_some(&own), own.close(), other.close());
                        TcpStream::connect_timeout(&address, ms(3))
                    })
                });
                one_peer.write_all(b"x").unwrap();
                two_peer.write_all(b"x").unwrap();
                for task in tasks {
                    assert_past_deadline(task.join().unwrap());
                }
            }
        });
    }
}
