use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::lib::io::ErrorKind::*;
use super::lib::io::{IoSlice, IoSliceMut, Read, Write};
use super::lib::net::Shutdown;
#[cfg(target_os = "linux")]
use super::lib::os::linux::net::SocketAddrExt;
use super::lib::os::unix::io::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use super::lib::os::unix::net::{Incoming, SocketAddr, UnixDatagram, UnixListener, UnixStream};
use super::lib::os::unix::prelude::{FileTypeExt, OsStrExt};
use super::lib::thread;
use super::{run_test, sleep_to_let_others_block};
use crate::support::{TempDir, error_kind, make_test_bytes, ms};

fn make_stream_pair() -> (UnixStream, UnixStream) {
    UnixStream::pair().unwrap()
}

stream_tests!(make_stream_pair);

#[test]
fn the_types_have_their_traits() {
    assert_implements!(UnixStream, UnixListener, UnixDatagram: Debug + Send + Sync + Unpin);
    assert_implements!(UnixStream, UnixListener, UnixDatagram: UnwindSafe + RefUnwindSafe);
    assert_implements!(UnixStream, UnixListener, UnixDatagram: AsFd + AsRawFd + FromRawFd + IntoRawFd);
    assert_implements!(UnixListener: From<OwnedFd> + Into<OwnedFd>);
    assert_implements!(UnixStream, &UnixStream: Read + Write);
    assert_implements!(Incoming<'_>: Debug + Iterator + Send + Sync);
}

#[test]
fn a_listener_serves_its_path_and_leaves_the_file() {
    run_test(|| {
        let directory = TempDir::new();
        let path = directory.path("s").with_extension(std::ffi::OsStr::from_bytes(b"\xc3\xa9"));
        let listener = UnixListener::bind(&path).unwrap();
        assert_eq!(listener.local_addr().unwrap().as_pathname(), Some(&*path));
        assert_eq!(error_kind(UnixListener::bind(&path)), AddrInUse);

        let client = UnixStream::connect(&path).unwrap();
        let (server, peer) = listener.try_clone().unwrap().accept().unwrap();
        assert!(peer.is_unnamed() && server.peer_addr().unwrap().is_unnamed());
        assert!(client.local_addr().unwrap().is_unnamed());
        assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*path));
        assert_eq!(server.local_addr().unwrap().as_pathname(), Some(&*path));
        assert!(listener.take_error().unwrap().is_none());

        drop(listener);
        assert!(path.metadata().unwrap().file_type().is_socket());
        assert_eq!(error_kind(UnixStream::connect(&path)), ConnectionRefused);
    });
}

#[test]
fn accept_names_a_client_that_is_bound() {
    run_test(|| {
        let directory = TempDir::new();
        let [server, client] = ["s", "c"].map(|name| directory.path(name));
        let listener = UnixListener::bind(&server).unwrap();
        let socket = socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None);
        let socket = socket.unwrap();
        socket.bind(&socket2::SockAddr::unix(&client).unwrap()).unwrap();
        socket.connect(&socket2::SockAddr::unix(&server).unwrap()).unwrap();
        drop(socket);
        assert_eq!(listener.accept().unwrap().1.as_pathname(), Some(&*client));
    });
}

#[test]
fn bad_paths_are_refused() {
    run_test(|| {
        let directory = TempDir::new();
        let sender = UnixDatagram::unbound().unwrap();
        for (name, expected) in
            [("no/such", NotFound), ("nul\0inside", InvalidInput), (&"x".repeat(200), InvalidInput)]
        {
            let path = directory.path(name);
            assert_eq!(error_kind(UnixListener::bind(&path)), expected);
            assert_eq!(error_kind(UnixStream::connect(&path)), expected);
            assert_eq!(error_kind(UnixDatagram::bind(&path)), expected);
            assert_eq!(error_kind(sender.connect(&path)), expected);
            assert_eq!(error_kind(sender.send_to(b"x", &path)), expected);
        }
        assert_eq!(error_kind(UnixListener::bind("\0abstract")), InvalidInput);
        assert_eq!(error_kind(UnixStream::connect("\0abstract")), InvalidInput);
    });
}

#[test]
fn a_listener_iterates_and_can_be_nonblocking() {
    run_test(|| {
        let directory = TempDir::new();
        let address = SocketAddr::from_pathname(directory.path("s")).unwrap();
        let listener = UnixListener::bind_addr(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(error_kind(listener.incoming().next().unwrap()), WouldBlock);
        listener.set_nonblocking(false).unwrap();
        thread::spawn(move || {
            for n in 0..3 {
                sleep_to_let_others_block();
                write!(UnixStream::connect_addr(&address).unwrap(), "{n}").unwrap();
            }
        });
        let streams = (&listener).into_iter().take(3);
        let texts = streams.map(|stream| std::io::read_to_string(stream.unwrap()).unwrap());
        assert_eq!(texts.collect::<String>(), "012");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn abstract_names_work_for_streams_and_datagrams() {
    run_test(|| {
        let directory = TempDir::new();
        let name = [directory.path("").as_os_str().as_bytes(), b"\0\xff\0"].concat();
        let address = SocketAddr::from_abstract_name(&name).unwrap();
        assert_eq!(error_kind(UnixStream::connect_addr(&address)), ConnectionRefused);
        let listener = UnixListener::bind_addr(&address).unwrap();
        assert_eq!(listener.local_addr().unwrap().as_abstract_name(), Some(&*name));
        let client = UnixStream::connect_addr(&address).unwrap();
        assert_eq!(client.peer_addr().unwrap().as_abstract_name(), Some(&*name));

        // The empty path asks the kernel for a name.
        let sender = UnixDatagram::bind("").unwrap();
        let receiver = UnixDatagram::bind_addr(&address).unwrap();
        sender.send_to_addr(b"x", &address).unwrap();
        let (_, from) = receiver.recv_from(&mut [0]).unwrap();
        assert_eq!(from.as_abstract_name().unwrap().len(), 5);
        receiver.connect_addr(&from).unwrap();
        receiver.send(b"y").unwrap();
        assert_eq!(sender.recv_from(&mut [0]).unwrap().1.as_abstract_name(), Some(&*name));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_connect_waits_for_room_in_the_backlog() {
    run_test(|| {
        let directory = TempDir::new();
        let path = directory.path("s");
        let listener = UnixListener::bind(&path).unwrap();
        socket2::SockRef::from(&listener).listen(0).unwrap();
        let _queued = UnixStream::connect(&path).unwrap();
        let client = thread::spawn(move || UnixStream::connect(path).unwrap().write(b"late"));
        sleep_to_let_others_block();
        assert!(!client.is_finished());
        listener.accept().unwrap();
        assert_eq!(std::io::read_to_string(listener.accept().unwrap().0).unwrap(), "late");
        client.join().unwrap().unwrap();
    });
}

#[test]
#[cfg(target_os = "linux")]
fn debug_shows_the_descriptor_and_the_addresses() {
    run_test(|| {
        let directory = TempDir::new();
        let listener = UnixListener::bind(directory.path("s")).unwrap();
        let stream = UnixStream::connect(directory.path("s")).unwrap();
        let datagram = UnixDatagram::unbound().unwrap();
        let named = listener.local_addr().unwrap();
        let fd =
            |socket: &dyn AsRawFd| format!("FileDesc(OwnedFd {{ fd: {} }})", socket.as_raw_fd());

        let expected = format!("UnixListener {{ fd: {}, local: {named:?} }}", fd(&listener));
        assert_eq!(format!("{listener:?}"), expected);
        let incoming = format!("{:?}", listener.incoming());
        assert_eq!(incoming, format!("Incoming {{ listener: {expected} }}"));
        let fields = format!("fd: {}, local: (unnamed), peer: {named:?}", fd(&stream));
        assert_eq!(format!("{stream:?}"), format!("UnixStream {{ {fields} }}"));
        let expected = format!("UnixDatagram {{ fd: {}, local: (unnamed) }}", fd(&datagram));
        assert_eq!(format!("{datagram:?}"), expected);
    });
}

mod datagram {
    use super::super::assert_waits;
    use super::*;

    fn make_datagram_pair() -> (UnixDatagram, UnixDatagram) {
        UnixDatagram::pair().unwrap()
    }

    mod timeouts {
        use super::*;

        timeout_tests!(make_datagram_pair, recv);
    }

    #[test]
    fn a_receive_waits_and_names_the_sender() {
        run_test(|| {
            let directory = TempDir::new();
            let [addr_a, addr_b] = ["a", "b"].map(|name| directory.path(name));
            let [a, b] = [&addr_a, &addr_b].map(|path| UnixDatagram::bind(path).unwrap());
            assert_eq!(error_kind(a.peer_addr()), NotConnected);
            assert!(a.send(b"x").is_err());
            thread::scope(|scope| {
                scope.spawn(|| {
                    sleep_to_let_others_block();
                    a.connect(&addr_b).unwrap();
                    a.send(b"named").unwrap();
                    UnixDatagram::unbound().unwrap().send_to(b"not", &addr_b).unwrap();
                });
                let (len, from) = b.recv_from(&mut [0; 8]).unwrap();
                assert_eq!((len, from.as_pathname()), (5, Some(&*addr_a)));
                let (len, from) = b.recv_from(&mut [0; 8]).unwrap();
                assert_eq!((len, from.is_unnamed()), (3, true));
            });
            assert_eq!(a.peer_addr().unwrap().as_pathname(), Some(&*addr_b));
            assert_eq!(a.local_addr().unwrap().as_pathname(), Some(&*addr_a));
        });
    }

    #[test]
    fn datagrams_keep_their_bounds_and_lose_what_does_not_fit() {
        run_test(|| {
            let (a, b) = make_datagram_pair();
            let huge = a.send(&vec![0; 64 << 20]).unwrap_err();
            assert_eq!(huge.raw_os_error(), Some(libc::EMSGSIZE));
            for datagram in [&b""[..], b"cut off", b"lost", b"!"] {
                assert_eq!(a.send(datagram).unwrap(), datagram.len());
            }
            let mut buf = [0; 3];
            assert_eq!(b.recv(&mut buf).unwrap(), 0);
            assert_eq!((b.recv(&mut buf).unwrap(), &buf), (3, b"cut"));
            assert_eq!(b.recv_from(&mut []).unwrap().0, 0);
            assert_eq!((b.recv(&mut buf).unwrap(), buf[0]), (1, b'!'));
        });
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_send_to_a_full_peer_waits_for_room() {
        run_test(|| {
            for connected in [false, true] {
                let directory = TempDir::new();
                let path = directory.path("d");
                let receiver = UnixDatagram::bind(&path).unwrap();
                let sender = UnixDatagram::unbound().unwrap();
                if connected {
                    sender.connect(&path).unwrap();
                }
                let send =
                    |buf| if connected { sender.send(buf) } else { sender.send_to(buf, &path) };

                sender.set_nonblocking(true).unwrap();
                while send(b"x").is_ok() {}
                assert_eq!(error_kind(send(b"x")), WouldBlock);
                sender.set_nonblocking(false).unwrap();
                sender.set_write_timeout(Some(ms(30))).unwrap();
                assert_eq!(error_kind(assert_waits(|| send(b"x"))), WouldBlock);
                sender.set_write_timeout(None).unwrap();
                thread::scope(|scope| {
                    scope.spawn(|| send(b"last").unwrap());
                    sleep_to_let_others_block();
                    while receiver.recv(&mut [0; 8]).unwrap() != 4 {}
                });
            }
        });
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_shutdown_ends_sends_and_receives() {
        run_test(|| {
            let (a, b) = make_datagram_pair();
            thread::scope(|scope| {
                let receiver = scope.spawn(|| a.recv(&mut [0]).unwrap());
                sleep_to_let_others_block();
                a.shutdown(Shutdown::Both).unwrap();
                assert_eq!(receiver.join().unwrap(), 0);
            });
            assert_eq!(a.recv_from(&mut [0]).unwrap().0, 0);
            assert_eq!(
                (error_kind(a.send(b"x")), error_kind(b.send(b"x"))),
                (BrokenPipe, BrokenPipe)
            );
            drop(a);
            assert_eq!(error_kind(b.send(b"x")), ConnectionRefused);
        });
    }
}
