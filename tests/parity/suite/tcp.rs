use std::fmt::Debug;
use std::iter::FusedIterator;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::fixtures::{bind_tcp_listener, make_tcp_pair};
use super::lib::io::ErrorKind::*;
use super::lib::io::{IoSlice, IoSliceMut, Read, Write};
use super::lib::net::{Incoming, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use super::lib::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use super::lib::thread;
use super::{assert_waits, run_test, sleep_to_let_others_block};
#[cfg(target_os = "linux")]
use crate::support::sockets::bind_without_listen;
use crate::support::{TEST_TIMEOUT, error_kind, make_test_bytes, ms};

stream_tests!(make_tcp_pair);

#[test]
fn the_types_have_their_traits() {
    assert_implements!(TcpStream, TcpListener: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    assert_implements!(TcpStream, TcpListener: AsFd + AsRawFd + FromRawFd + IntoRawFd);
    assert_implements!(TcpStream, &TcpStream: Read + Write);
    assert_implements!(Incoming<'_>: Debug + FusedIterator + Send + Sync);
}

#[test]
fn both_ends_agree_on_the_addresses() {
    run_test(|| {
        for host in ["127.0.0.1:0", "[::1]:0"] {
            // A machine without IPv6 has to refuse both libraries alike.
            let reference = std::net::TcpListener::bind(host).map(drop).map_err(|e| e.kind());
            let bound = TcpListener::bind(host).map_err(|e| e.kind());
            assert_eq!(bound.as_ref().err(), reference.as_ref().err());
            let Ok(listener) = bound else { continue };
            let address = listener.local_addr().unwrap();
            let client = TcpStream::connect_timeout(&address, TEST_TIMEOUT).unwrap();
            let (server, peer) = listener.accept().unwrap();
            assert_eq!([client.peer_addr().unwrap(), server.local_addr().unwrap()], [address; 2]);
            assert_eq!([client.local_addr().unwrap(), server.peer_addr().unwrap()], [peer; 2]);
        }
    });
}

#[test]
fn every_form_of_address_connects() {
    run_test(|| {
        let (_listener, address) = bind_tcp_listener();
        let (ip, port) = (address.ip(), address.port());
        let SocketAddr::V4(v4) = address else { unreachable!() };
        for stream in [
            TcpStream::connect(v4),
            TcpStream::connect((ip, port)),
            TcpStream::connect((*v4.ip(), port)),
            TcpStream::connect(("127.0.0.1", port)),
            TcpStream::connect((String::from("127.0.0.1"), port)),
            TcpStream::connect(address.to_string()),
            TcpStream::connect(address.to_string().as_str()),
            TcpStream::connect(&[address][..]),
        ] {
            assert_eq!(stream.unwrap().peer_addr().unwrap(), address);
        }
    });
}

#[test]
fn a_host_name_resolves() {
    run_test(|| {
        let listener = TcpListener::bind("localhost:0").unwrap();
        let address = listener.local_addr().unwrap();
        let name = ("localhost", address.port());
        assert!(name.to_socket_addrs().unwrap().any(|found| found == address));
        assert_eq!(TcpStream::connect(name).unwrap().peer_addr().unwrap(), address);
    });
}

#[test]
fn a_program_can_supply_its_own_kind_of_address() {
    struct Port(std::rc::Rc<u16>);

    impl ToSocketAddrs for Port {
        type Iter = std::iter::Once<SocketAddr>;

        fn to_socket_addrs(&self) -> std::io::Result<Self::Iter> {
            Ok(std::iter::once(([127, 0, 0, 1], *self.0).into()))
        }
    }

    run_test(|| {
        let (_listener, address) = bind_tcp_listener();
        let stream = TcpStream::connect(Port(address.port().into())).unwrap();
        assert_eq!(stream.peer_addr().unwrap(), address);
    });
}

#[test]
fn malformed_addresses_are_invalid_input() {
    run_test(|| {
        for text in ["", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "localhost:x", "a\0b:1"] {
            assert_eq!(error_kind(TcpStream::connect(text)), InvalidInput, "{text:?}");
            assert_eq!(error_kind(TcpListener::bind(text)), InvalidInput, "{text:?}");
        }
        let none: &[SocketAddr] = &[];
        assert_eq!(error_kind(TcpStream::connect(none)), InvalidInput);
        assert_eq!(error_kind(TcpListener::bind(none)), InvalidInput);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_refused_connect_tries_the_next_address() {
    run_test(|| {
        let ((_reserved, refusing), (_listener, open)) =
            (bind_without_listen(), bind_tcp_listener());
        let error = TcpStream::connect(refusing).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ECONNREFUSED));
        assert_eq!(
            error_kind(TcpStream::connect_timeout(&refusing, TEST_TIMEOUT)),
            ConnectionRefused
        );
        assert_eq!(TcpStream::connect(&[refusing, open][..]).unwrap().peer_addr().unwrap(), open);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_connect_to_a_full_backlog_times_out() {
    run_test(|| {
        let (socket, address) = bind_without_listen();
        socket.listen(1).unwrap();
        let (_listener, open) = bind_tcp_listener();
        assert_eq!(error_kind(TcpStream::connect_timeout(&open, ms(0))), InvalidInput);
        // Linux queues one more than it was asked to.
        let _queued = [TEST_TIMEOUT, std::time::Duration::MAX]
            .map(|limit| TcpStream::connect_timeout(&address, limit).unwrap());
        assert_eq!(
            error_kind(assert_waits(|| TcpStream::connect_timeout(&address, ms(30)))),
            TimedOut
        );
    });
}

#[test]
fn a_taken_port_is_in_use_and_the_next_address_is_tried() {
    run_test(|| {
        let (_listener, taken) = bind_tcp_listener();
        assert_eq!(error_kind(TcpListener::bind(taken)), AddrInUse);
        let next = TcpListener::bind(&[taken, (taken.ip(), 0).into()][..]).unwrap();
        assert_ne!(next.local_addr().unwrap(), taken);
    });
}

#[test]
fn sockets_start_with_the_same_options() {
    run_test(|| {
        let ((listener, _), (client, server)) = (bind_tcp_listener(), make_tcp_pair());
        let options = socket2::SockRef::from(&listener);
        assert!(options.reuse_address().unwrap() && !options.reuse_port().unwrap());
        for stream in [&client, &server] {
            assert!(!stream.nodelay().unwrap());
            assert!(!socket2::SockRef::from(stream).keepalive().unwrap());
        }
        for fd in [listener.as_raw_fd(), client.as_raw_fd(), server.as_raw_fd()] {
            // SAFETY: the descriptor is open, and the call only reads its flags.
            assert_eq!(unsafe { libc::fcntl(fd, libc::F_GETFD) }, libc::FD_CLOEXEC);
        }
    });
}

#[test]
fn options_read_back() {
    run_test(|| {
        let ((listener, _), (stream, _peer)) = (bind_tcp_listener(), make_tcp_pair());
        stream.set_nodelay(true).unwrap();
        assert!(stream.nodelay().unwrap());
        stream.set_ttl(7).unwrap();
        listener.set_ttl(255).unwrap();
        assert_eq!((stream.ttl().unwrap(), listener.ttl().unwrap()), (7, 255));
        assert_eq!(error_kind(stream.set_ttl(256)), InvalidInput);
        assert!(listener.take_error().unwrap().is_none());
        #[expect(deprecated)]
        let _ = (listener.only_v6().unwrap_err(), listener.set_only_v6(true).unwrap_err());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn quickack_reads_back() {
    use super::lib::os::linux::net::TcpStreamExt;
    run_test(|| {
        let (stream, _peer) = make_tcp_pair();
        for on in [false, true] {
            stream.set_quickack(on).unwrap();
            assert_eq!(stream.quickack().unwrap(), on);
        }
    });
}

#[test]
fn peek_waits_for_data_and_leaves_it() {
    run_test(|| {
        let (mut a, mut b) = make_tcp_pair();
        b.set_read_timeout(Some(ms(30))).unwrap();
        assert_eq!(error_kind(assert_waits(|| b.peek(&mut [0]))), WouldBlock);
        b.set_read_timeout(None).unwrap();
        thread::spawn(move || {
            sleep_to_let_others_block();
            a.write_all(b"abc").unwrap();
        });
        let mut buf = [0; 8];
        assert_eq!((b.peek(&mut buf).unwrap(), b.peek(&mut buf).unwrap()), (3, 3));
        assert_eq!(b.read(&mut buf[3..]).unwrap(), 3);
        assert_eq!(&buf[..6], b"abcabc");
        assert_eq!(b.peek(&mut buf).unwrap(), 0);
    });
}

#[test]
fn incoming_yields_connections_in_order() {
    run_test(|| {
        let (listener, address) = bind_tcp_listener();
        let clone = listener.try_clone().unwrap();
        drop(listener);
        thread::spawn(move || {
            for n in 0..3 {
                write!(TcpStream::connect(address).unwrap(), "{n}").unwrap();
            }
        });
        let texts = clone.incoming().take(3).map(|s| std::io::read_to_string(s.unwrap()).unwrap());
        assert_eq!(texts.collect::<String>(), "012");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_nonblocking_listener_accepts_blocking_streams() {
    run_test(|| {
        let (listener, address) = bind_tcp_listener();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(error_kind(listener.accept()), WouldBlock);
        assert_eq!(error_kind(listener.incoming().next().unwrap()), WouldBlock);
        let _client = TcpStream::connect(address).unwrap();
        let mut accepted = None;
        super::wait_until(|| {
            accepted = listener.accept().ok();
            accepted.is_some()
        });
        let (mut stream, _) = accepted.unwrap();
        stream.set_read_timeout(Some(ms(30))).unwrap();
        assert_eq!(error_kind(assert_waits(|| stream.read(&mut [0]))), WouldBlock);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_stream_that_was_reset_has_no_peer() {
    run_test(|| {
        let (mut a, b) = make_tcp_pair();
        a.write_all(b"x").unwrap();
        b.peek(&mut [0]).unwrap();
        drop(b);
        assert_eq!(error_kind(a.read(&mut [0])), ConnectionReset);
        assert_eq!(error_kind(a.shutdown(Shutdown::Both)), NotConnected);
        assert_eq!(error_kind(a.peer_addr()), NotConnected);
    });
}

#[test]
fn raw_descriptors_carry_a_socket_over() {
    run_test(|| {
        let (listener, address) = bind_tcp_listener();
        // SAFETY: `into_raw_fd` gives up the descriptor.
        let listener = unsafe { TcpListener::from_raw_fd(listener.into_raw_fd()) };
        let client = thread::spawn(move || TcpStream::connect(address).unwrap().write(b"x"));
        // SAFETY: as above.
        let stream = unsafe { TcpStream::from_raw_fd(listener.accept().unwrap().0.into_raw_fd()) };
        assert_eq!(std::io::read_to_string(stream).unwrap(), "x");
        client.join().unwrap().unwrap();
    });
}

#[test]
fn debug_shows_the_addresses_and_the_descriptor() {
    run_test(|| {
        let (listener, peer) = bind_tcp_listener();
        let stream = TcpStream::connect(peer).unwrap();
        let (local, fd) = (stream.local_addr().unwrap(), stream.as_raw_fd());
        let expected = format!("TcpStream {{ addr: {local}, peer: {peer}, fd: {fd} }}");
        assert_eq!(format!("{stream:?}"), expected);
        let expected = format!("TcpListener {{ addr: {peer}, fd: {} }}", listener.as_raw_fd());
        assert_eq!(format!("{listener:?}"), expected);
        let incoming = format!("{:?}", listener.incoming());
        assert_eq!(incoming, format!("Incoming {{ listener: {expected} }}"));
    });
}
