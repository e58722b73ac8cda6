//! Descriptors that other code or other processes share.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};

use greenstd::net::{self, Conn, TcpListener, TcpStream, UdpSocket};
use greenstd::os::unix::net::UnixStream;
use greenstd::poll::Fd;
use socket2::SockRef;

use crate::descriptors::is_nonblocking;
use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{TempDir, error_kind, ms, raise_descriptor_limit, run_with_workers};
use crate::terminal::open_terminal;

fn duplicate(fd: impl AsFd) -> OwnedFd {
    fd.as_fd().try_clone_to_owned().unwrap()
}

/// The ends of a named pipe, which unlike an anonymous one has no `RWF_NOWAIT`.
fn open_named_pipe() -> (OwnedFd, OwnedFd) {
    let directory = TempDir::new();
    let path = directory.path("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let open = || std::fs::File::options().read(true).write(true).open(&path).unwrap().into();
    (open(), open())
}

#[test]
fn calls_on_a_pipe_or_a_terminal_time_out_and_leave_it_blocking() {
    run_in_task_and_thread(|| {
        let pipe = io::pipe().map(|(reader, writer)| (reader.into(), writer.into())).unwrap();
        let (slave, master) = open_terminal();
        for (reader, writer) in [pipe, open_named_pipe(), (master, slave)] {
            let [mut from, mut to] = [&reader, &writer].map(|end| Fd::new(duplicate(end)).unwrap());
            from.set_deadline(deadline_after(ms(5))).unwrap();
            assert_past_deadline(from.read(&mut [0]));
            // Each attempt has a deadline of its own, until one finds the buffer full.
            let write = |_| {
                to.set_deadline(deadline_after(ms(20))).and_then(|()| to.write(&[b'\n'; 1 << 17]))
            };
            assert_past_deadline((0..).map(write).find(Result::is_err).unwrap());
            assert!(!is_nonblocking(&reader) && !is_nonblocking(&writer));
        }
    });
}

#[test]
fn a_named_pipe_carries_a_large_write_intact() {
    run_in_task_and_thread(|| {
        let [mut reader, mut writer] =
            <[_; 2]>::from(open_named_pipe()).map(|end| Fd::new(end).unwrap());
        greenstd::spawn(move || writer.write_all(&make_test_bytes(1, 300_000)));
        let mut received = vec![0; 300_000];
        reader.read_exact(&mut received).unwrap();
        assert!(received == make_test_bytes(1, 300_000));
    });
}

#[test]
fn a_child_process_blocks_on_a_duplicate_of_a_stream() {
    run_in_task_and_thread(|| {
        let (stream, mut peer) = connect_to_peer();
        let mut command = Command::new("cat");
        let mut child = command.stdin(duplicate(&stream)).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = Fd::new(child.stdout.take().unwrap().into()).unwrap();
        // After each reply, the child reads an empty socket.
        for byte in b"abc" {
            peer.write_all(&[*byte]).unwrap();
            assert_eq!(read_some(&mut output).unwrap(), [*byte]);
            greenstd::thread::sleep(ms(2));
        }
        drop(peer);
        assert!(greenstd::blocking(|| child.wait()).unwrap().success());
    });
}

#[test]
fn every_kind_of_socket_is_blocking_to_whoever_borrows_it() {
    run_in_task_and_thread(|| {
        let (client, server) = make_pair();
        assert!(
            !is_nonblocking(client)
                && !is_nonblocking(server)
                && !is_nonblocking(bind_listener().0)
        );
        assert!(!is_nonblocking(UdpSocket::bind("127.0.0.1:0").unwrap()));
        assert!(!is_nonblocking(UnixStream::pair().unwrap().0));
    });
}

#[test]
fn settings_are_the_same_through_the_socket_and_through_its_descriptor() {
    run_in_task_and_thread(|| {
        let (stream, _peer) = connect_to_peer();
        stream.set_write_timeout(Some(ms(3000))).unwrap();
        let socket = SockRef::from(&stream);
        assert_eq!(socket.write_timeout().unwrap(), Some(ms(3000)));
        stream.set_write_timeout(None).unwrap();
        assert_eq!(socket.write_timeout().unwrap(), None);

        socket.set_read_timeout(Some(ms(20))).unwrap();
        assert_timeout(read_some(&stream), ErrorKind::WouldBlock);
        assert_eq!(stream.read_timeout().unwrap(), socket.read_timeout().unwrap());
        socket.set_read_timeout(None).unwrap();

        socket.set_nonblocking(true).unwrap();
        assert_eq!(error_kind(read_some(&stream)), ErrorKind::WouldBlock);
        stream.set_nonblocking(false).unwrap();
        assert!(!is_nonblocking(&stream));
    });
}

#[test]
fn a_bulk_copy_times_out_though_a_duplicate_is_blocking() {
    run_in_task_and_thread(|| {
        let ((from, mut source), (to, _sink)) = (connect_to_peer(), connect_to_peer());
        std::net::TcpStream::from(duplicate(&to)).set_nonblocking(false).unwrap();
        std::thread::spawn(move || source.write_all(&vec![0; OVERSIZED_WRITE_LEN]));
        to.set_write_timeout(Some(ms(20))).unwrap();
        assert_timeout(from.copy_to(&to), ErrorKind::WouldBlock);
    });
}

#[test]
fn a_listener_that_is_passed_to_two_servers_in_turn_waits_in_both() {
    for_each_caller(|caller| {
        let supervisor = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        for _ in 0..2 {
            let listener = TcpListener::from(duplicate(&supervisor));
            let acceptor = listener.clone();
            let accept = caller.park(move || acceptor.accept());
            accept.assert_still_waiting();
            let _client = TcpStream::connect(supervisor.local_addr().unwrap()).unwrap();
            accept.wait().unwrap();
            assert!(!is_nonblocking(&supervisor));
            // A process that is killed runs no destructor.
            std::mem::forget(listener);
        }
    });
}

#[test]
fn acceptors_that_race_on_duplicates_of_a_listener_never_block() {
    for_each_caller(|caller| {
        let supervisor = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let listeners = [(); 4].map(|()| TcpListener::from(duplicate(&supervisor)));
        let accept_all =
            |listener: TcpListener| move || listener.incoming().map(Result::unwrap).count();
        let counts = listeners.clone().map(|listener| caller.start(accept_all(listener)));
        for _ in 0..100 {
            assert_eq!(read_all(Peer::connect(supervisor.local_addr().unwrap()).unwrap()), b"");
        }
        listeners.iter().for_each(|listener| listener.close().unwrap());
        assert_eq!(counts.map(Call::wait).iter().sum::<usize>(), 100);
    });
}

#[test]
fn a_socket_that_a_hook_has_seen_still_obeys_deadlines() {
    run_in_task_and_thread(|| {
        let listener =
            net::ListenConfig::new().control(|_, _| Ok(())).listen("tcp", "127.0.0.1:0").unwrap();
        let dialer = net::Dialer::new().control(|_, socket| socket.set_nonblocking(true));
        let conn: Conn = dialer.dial("tcp", listener.addr()).unwrap();
        let _accepted = listener.accept().unwrap();
        listener
            .set_deadline(deadline_after(ms(5)))
            .and(conn.set_deadline(deadline_after(ms(5))))
            .unwrap();
        assert_past_deadline(listener.accept());
        assert_past_deadline(read_some(conn));
    });
}

#[test]
fn the_soft_limit_on_descriptors_rises_before_it_is_reached() {
    run_with_workers(1, || {
        raise_descriptor_limit(64);
        let create_pair = |_| {
            std::fs::File::open("/dev/null").unwrap();
            make_pair()
        };
        let pairs: Vec<_> = (0..100).map(create_pair).collect();

        // It also rises if it is lowered later.
        raise_descriptor_limit(64);
        let (client, server) = make_pair();
        greenstd::spawn(move || echo(&server));
        assert_round_trip(client);
        drop(pairs);
    });
}
