use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::fixtures::{bind_udp_socket, make_udp_pair};
use super::lib::io::ErrorKind::*;
use super::lib::net::{SocketAddr, UdpSocket};
use super::lib::os::fd::{AsFd, AsRawFd, FromRawFd, IntoRawFd, OwnedFd};
use super::lib::thread;
use super::{assert_waits, run_test, sleep_to_let_others_block};
use crate::support::{error_kind, ms};

timeout_tests!(make_udp_pair, recv);

#[test]
fn the_type_has_its_traits() {
    assert_implements!(UdpSocket: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    assert_implements!(UdpSocket: AsFd + AsRawFd + FromRawFd + IntoRawFd);
}

#[test]
fn a_receive_waits_and_names_the_sender() {
    run_test(|| {
        let ((a, addr_a), (b, addr_b)) = (bind_udp_socket(), bind_udp_socket());
        thread::spawn(move || {
            sleep_to_let_others_block();
            assert_eq!(a.send_to(b"hello", addr_b.to_string()).unwrap(), 5);
        });
        let mut buf = [0; 16];
        assert_eq!(b.peek_from(&mut buf).unwrap(), (5, addr_a));
        assert_eq!(b.peek(&mut buf[5..7]).unwrap(), 2);
        assert_eq!(b.recv_from(&mut buf[7..]).unwrap(), (5, addr_a));
        assert_eq!(&buf[..12], b"hellohehello");
    });
}

#[test]
fn datagrams_keep_their_bounds_and_lose_what_does_not_fit() {
    run_test(|| {
        let (a, b) = make_udp_pair();
        for datagram in [&b"long"[..], b"", b"gone", b"z"] {
            assert_eq!(a.send(datagram).unwrap(), datagram.len());
        }
        let mut buf = [0; 2];
        assert_eq!((b.recv(&mut buf).unwrap(), &buf), (2, b"lo"));
        assert_eq!(b.recv(&mut buf).unwrap(), 0);
        assert_eq!(b.recv_from(&mut []).unwrap(), (0, a.local_addr().unwrap()));
        assert_eq!((b.recv(&mut buf).unwrap(), buf[0]), (1, b'z'));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_largest_datagram_passes_and_a_larger_one_is_refused() {
    run_test(|| {
        let (a, b) = make_udp_pair();
        let bytes = crate::support::make_test_bytes(0, 65_508);
        assert_eq!(a.send(&bytes).unwrap_err().raw_os_error(), Some(libc::EMSGSIZE));
        assert_eq!(a.send(&bytes[1..]).unwrap(), 65_507);
        let mut received = vec![0; 1 << 17];
        let len = b.recv(&mut received).unwrap();
        assert!(received[..len] == bytes[1..]);
    });
}

#[test]
fn an_unconnected_socket_needs_an_address() {
    run_test(|| {
        let (a, addr_a) = bind_udp_socket();
        assert_eq!(error_kind(a.peer_addr()), NotConnected);
        assert_eq!(a.send(b"x").unwrap_err().raw_os_error(), Some(libc::EDESTADDRREQ));
        let none: &[SocketAddr] = &[];
        assert_eq!(error_kind(a.send_to(b"x", none)), InvalidInput);
        assert_eq!(error_kind(a.send_to(b"x", "127.0.0.1")), InvalidInput);
        assert_eq!(error_kind(a.connect(none)), InvalidInput);
        assert_eq!(error_kind(UdpSocket::bind(none)), InvalidInput);
        assert_eq!(error_kind(UdpSocket::bind(addr_a)), AddrInUse);
    });
}

#[test]
fn a_connected_socket_receives_only_from_its_latest_peer() {
    run_test(|| {
        let ((a, b), (c, addr_c)) = (make_udp_pair(), bind_udp_socket());
        let addr_a = b.peer_addr().unwrap();
        a.connect(addr_c).unwrap();
        assert_eq!(a.peer_addr().unwrap(), addr_c);
        b.send(b"old").unwrap();
        c.send_to(b"newer", addr_a).unwrap();
        assert_eq!(a.recv_from(&mut [0; 8]).unwrap(), (5, addr_c));
    });
}

#[test]
fn a_refusal_wakes_a_blocked_receive() {
    run_test(|| {
        // `b` keeps its port, and refuses every sender but itself.
        let (a, b) = make_udp_pair();
        b.connect(b.local_addr().unwrap()).unwrap();
        thread::scope(|scope| {
            let receiver = scope.spawn(|| a.recv(&mut [0]));
            sleep_to_let_others_block();
            a.send(b"x").unwrap();
            assert_eq!(error_kind(receiver.join().unwrap()), ConnectionRefused);
        });
        a.send(b"x").unwrap();
        super::wait_until(|| a.take_error().unwrap().is_some());
    });
}

#[test]
fn every_kind_of_receive_times_out() {
    run_test(|| {
        let (a, _) = bind_udp_socket();
        a.set_read_timeout(Some(ms(30))).unwrap();
        assert_eq!(error_kind(assert_waits(|| a.recv_from(&mut [0]))), WouldBlock);
        assert_eq!(error_kind(assert_waits(|| a.peek_from(&mut [0]))), WouldBlock);
        assert_eq!(error_kind(assert_waits(|| a.peek(&mut [0]))), WouldBlock);
        assert_eq!(error_kind(assert_waits(|| a.recv_from(&mut []))), WouldBlock);
    });
}

#[test]
fn options_read_back() {
    run_test(|| {
        let (a, _) = bind_udp_socket();
        assert!(!a.broadcast().unwrap() && a.multicast_loop_v4().unwrap());
        assert_eq!(a.multicast_ttl_v4().unwrap(), 1);
        a.set_broadcast(true).unwrap();
        a.set_multicast_loop_v4(false).unwrap();
        a.set_multicast_ttl_v4(9).unwrap();
        a.set_ttl(11).unwrap();
        assert!(a.broadcast().unwrap() && !a.multicast_loop_v4().unwrap());
        assert_eq!((a.multicast_ttl_v4().unwrap(), a.ttl().unwrap()), (9, 11));
        assert!(a.multicast_loop_v6().is_err());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_broadcast_needs_permission() {
    run_test(|| {
        let receiver = UdpSocket::bind("127.255.255.255:0").unwrap();
        let (broadcast_addr, (sender, from)) = (receiver.local_addr().unwrap(), bind_udp_socket());
        assert_eq!(error_kind(sender.send_to(b"all", broadcast_addr)), PermissionDenied);
        sender.set_broadcast(true).unwrap();
        sender.send_to(b"all", broadcast_addr).unwrap();
        assert_eq!(receiver.recv_from(&mut [0; 8]).unwrap(), (3, from));
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_member_of_a_group_receives_its_datagrams() {
    use super::lib::net::Ipv4Addr;

    run_test(|| {
        let (group, loopback) = (Ipv4Addr::new(239, 255, 71, 83), Ipv4Addr::LOCALHOST);
        let (member, (sender, from)) = (UdpSocket::bind((group, 0)).unwrap(), bind_udp_socket());
        member.join_multicast_v4(&group, &loopback).unwrap();
        assert_eq!(error_kind(member.join_multicast_v4(&group, &loopback)), AddrInUse);
        assert_eq!(error_kind(member.join_multicast_v4(&loopback, &loopback)), InvalidInput);

        socket2::SockRef::from(&sender).set_multicast_if_v4(&loopback).unwrap();
        sender.set_multicast_ttl_v4(0).unwrap();
        sender.send_to(b"group", member.local_addr().unwrap()).unwrap();
        assert_eq!(member.recv_from(&mut [0; 8]).unwrap(), (5, from));

        member.leave_multicast_v4(&group, &loopback).unwrap();
        assert_eq!(error_kind(member.leave_multicast_v4(&group, &loopback)), AddrNotAvailable);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn ipv6_sends_and_joins_groups() {
    run_test(|| {
        if let Err(missing) = std::net::UdpSocket::bind("[::1]:0") {
            return assert_eq!(error_kind(UdpSocket::bind("[::1]:0")), missing.kind());
        }
        let a = UdpSocket::bind("[::1]:0").unwrap();
        let addr_a = a.local_addr().unwrap();
        a.send_to(b"six", addr_a).unwrap();
        assert_eq!(a.recv_from(&mut [0; 8]).unwrap(), (3, addr_a));

        assert!(a.multicast_loop_v6().unwrap());
        a.set_multicast_loop_v6(false).unwrap();
        assert!(!a.multicast_loop_v6().unwrap());
        let (group, loopback_index) = ("ff01::7183".parse().unwrap(), 1);
        a.join_multicast_v6(&group, loopback_index).unwrap();
        a.leave_multicast_v6(&group, loopback_index).unwrap();
        assert_eq!(error_kind(a.leave_multicast_v6(&group, loopback_index)), AddrNotAvailable);
    });
}

#[test]
fn debug_shows_the_address_and_the_descriptor() {
    run_test(|| {
        let (a, _b) = make_udp_pair();
        let (local, fd) = (a.local_addr().unwrap(), a.as_raw_fd());
        assert_eq!(format!("{a:?}"), format!("UdpSocket {{ addr: {local}, fd: {fd} }}"));
    });
}
