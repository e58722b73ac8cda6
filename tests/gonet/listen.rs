//! `listen`, `listen_packet`, `ListenConfig` and `Listener`.

use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use greenstd::net::{
    self, Acceptor, Addr, Conn, ErrorExt, ListenConfig, Listener, TcpListener, UdpSocket,
};
use greenstd::os::unix::net::{UnixListener, UnixStream};
use greenstd::sync::Chan;

use crate::fixtures::get_socket;
use crate::support::sockets::{assert_transfers, has_ipv6};
use crate::support::tasks::{for_each_caller, run_in_task_and_thread};
use crate::support::{TempDir, ms, run_with_workers};

fn is_dual_stack(listener: &Listener) -> bool {
    let socket = socket2::SockRef::from(listener.downcast_ref::<TcpListener>().unwrap());
    listener.addr().ip().unwrap().is_ipv6() && !socket.only_v6().unwrap()
}

#[test]
fn every_wildcard_serves_both_families_and_reports_ipv4_peers_unmapped() {
    let hosts = if has_ipv6() { &["127.0.0.1", "[::1]"][..] } else { &["127.0.0.1"] };
    for address in ["", ":", ":0", "0.0.0.0:0", "[::]:0"] {
        let listener = net::listen("tcp", address).unwrap();
        for host in hosts {
            let address = format!("{host}:{}", listener.addr().port().unwrap());
            let (client, server) =
                (net::dial("tcp", &address).unwrap(), listener.accept().unwrap());
            assert_eq!(server.local_addr().to_string(), address);
            assert_eq!(server.remote_addr(), client.local_addr());
        }
        assert_transfers(&net::dial("tcp", listener.addr()).unwrap(), &listener.accept().unwrap());
    }
}

#[test]
fn tcp4_and_tcp6_keep_to_their_family_and_a_name_prefers_ipv4() {
    let ip =
        |network, address| net::listen(network, address).unwrap().addr().ip().unwrap().to_string();
    assert_eq!(ip("tcp4", ":0"), "0.0.0.0");
    assert_eq!(ip("tcp", "six.four.test:0"), "127.0.0.1");
    if has_ipv6() {
        assert_eq!(ip("tcp6", ":0"), "::");
        assert_eq!(ip("tcp6", "four.six.test:0"), "::1");
        assert!(is_dual_stack(&net::listen("tcp", ":0").unwrap()));
        assert!(!is_dual_stack(&net::listen("tcp6", ":0").unwrap()));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_host_without_ipv6_listens_and_dials_on_ipv4() {
    run_with_workers(1, || {
        crate::syscalls::IS_IPV6_DISABLED.store(true, std::sync::atomic::Ordering::SeqCst);
        for address in [":0", "[::]:0"] {
            let listener = net::listen("tcp", address).unwrap();
            assert_eq!(listener.addr().ip().unwrap().to_string(), "0.0.0.0");
            for host in ["[::]", "six.four.test"] {
                let client =
                    net::dial("tcp", format!("{host}:{}", listener.addr().port().unwrap()));
                assert_transfers(&client.unwrap(), &listener.accept().unwrap());
            }
        }
        assert!(net::listen_packet("udp", ":0").unwrap().local_addr().unwrap().is_ipv4());
        assert!(net::listen("tcp6", ":0").is_err());
    });
}

#[test]
fn accepted_connections_have_nodelay_and_the_keepalive_that_was_asked_for() {
    for (config, idle) in [
        (ListenConfig::new(), Some(15)),
        (ListenConfig::new().keepalive(Some(ms(1500))), Some(2)),
        (ListenConfig::new().keepalive(Some(Duration::MAX)), Some(32767)),
        (ListenConfig::new().keepalive(None), None),
    ] {
        let listener = config.listen("tcp", "127.0.0.1:0").unwrap();
        let _client = net::dial("tcp", listener.addr()).unwrap();
        let conn = listener.accept().unwrap();
        let socket = get_socket(&conn);
        assert!(socket.tcp_nodelay().unwrap());
        let found = socket.keepalive().unwrap().then(|| socket.tcp_keepalive_time().unwrap());
        assert_eq!(found, idle.map(Duration::from_secs));
        if idle.is_some() {
            assert_eq!(socket.tcp_keepalive_interval().unwrap(), Duration::from_secs(15));
        }
    }
}

#[test]
fn a_port_is_shared_only_with_reuse_port() {
    let first = net::listen("tcp", "127.0.0.1:0").unwrap();
    let error = net::listen("tcp", first.addr()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AddrInUse);
    assert!(error.to_string().starts_with(&format!("listen tcp {}: ", first.addr())), "{error}");

    let sharing = ListenConfig::new().reuse_port(true);
    let first = sharing.listen("tcp", "127.0.0.1:0").unwrap();
    assert_eq!(sharing.listen("tcp", first.addr()).unwrap().addr(), first.addr());
}

#[test]
fn the_hook_comes_before_the_bind_and_cannot_make_accept_block() {
    run_in_task_and_thread(|| {
        let config = ListenConfig::new().control(|addr, socket| {
            assert_eq!(addr.to_string(), "127.0.0.1:0");
            assert_eq!(socket.local_addr()?.as_socket().unwrap().port(), 0);
            socket.set_ttl_v4(7)?;
            socket.set_nonblocking(false)
        });
        let listener = config.listen("tcp", "127.0.0.1:0").unwrap();
        assert_eq!(listener.downcast_ref::<TcpListener>().unwrap().ttl().unwrap(), 7);
        listener.set_deadline(Some(Instant::now() + ms(5))).unwrap();
        assert!(listener.accept().unwrap_err().is_timeout());

        let config = ListenConfig::new().control(|_, _| Err(ErrorKind::PermissionDenied.into()));
        let error = config.listen("tcp", "127.0.0.1:0").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::PermissionDenied);
    });
}

#[test]
fn close_ends_a_parked_accept_loop_and_keeps_the_address() {
    for_each_caller(|caller| {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let (addr, handle) = (listener.addr(), listener.clone());
        let server = caller.park(move || handle.incoming().count());
        listener.close().unwrap();
        assert_eq!(server.wait(), 0);

        let error = listener.accept().unwrap_err();
        assert!(error.is_closed() && listener.close().unwrap_err().is_closed());
        assert!(error.to_string().starts_with(&format!("accept tcp {addr}: ")), "{error}");
        assert_eq!(listener.addr(), addr);
    });
}

#[test]
fn a_unix_listener_removes_its_file_at_close_and_at_the_last_drop() {
    let directory = TempDir::new();
    let path = directory.path("socket");
    let listener = net::listen("unix", path.display()).unwrap();
    assert_eq!(listener.addr(), Addr::Unix(path.clone()));
    let (client, server) =
        (net::dial("unix", listener.addr()).unwrap(), listener.accept().unwrap());
    assert_transfers(&client, &server);
    assert_eq!(client.remote_addr(), listener.addr());
    assert_eq!(server.remote_addr(), Addr::Unix("".into()));
    assert!(server.downcast_ref::<UnixStream>().is_some());

    assert_eq!(net::listen("unix", path.display()).unwrap_err().kind(), ErrorKind::AddrInUse);
    drop(listener.clone());
    assert!(path.exists());
    listener.close().unwrap();
    assert!(!path.exists());

    drop(net::listen("unix", path.display()).unwrap());
    assert!(!path.exists());
}

#[test]
fn a_unix_listener_leaves_a_file_that_it_did_not_create() {
    let directory = TempDir::new();
    let path = directory.path("socket");
    let old = net::listen("unix", path.display()).unwrap();
    std::fs::remove_file(&path).unwrap();
    let successor = Listener::from(UnixListener::bind(&path).unwrap());
    old.close().unwrap();
    successor.close().unwrap();
    std::fs::remove_file(&path).unwrap();

    drop(ListenConfig::new().unlink_on_close(false).listen("unix", path.display()).unwrap());
    assert!(path.exists());
}

#[cfg(target_os = "linux")]
#[test]
fn an_at_sign_is_an_abstract_name() {
    let name = format!("@greenstd-{}", std::process::id());
    let listener = net::listen("unix", &name).unwrap();
    assert_eq!(listener.addr().to_string(), name);
    assert!(!std::path::Path::new(&name).exists());
    assert_transfers(&net::dial("unix", &name).unwrap(), &listener.accept().unwrap());
}

#[test]
fn a_packet_socket_answers_a_dialled_one_message_by_message() {
    run_in_task_and_thread(|| {
        let socket = net::listen_packet("udp", ":0").unwrap();
        assert!(socket.broadcast().unwrap());
        let address = format!("127.0.0.1:{}", socket.local_addr().unwrap().port());
        let mut conn = net::dial("udp", &address).unwrap();
        assert_eq!(conn.remote_addr(), Addr::Udp(address.parse().unwrap()));

        let mut buf = [0; 32];
        write!(conn, "to {address}.").unwrap();
        let (len, sender) = socket.recv_from(&mut buf).unwrap();
        assert_eq!(&buf[..len], format!("to {address}.").as_bytes());
        socket.send_to(b"one", sender).unwrap();
        socket.send_to(b"three", sender).unwrap();
        assert_eq!([0, 16, 16].map(|len| conn.read(&mut buf[..len]).unwrap()), [0, 3, 5]);
    });
}

#[test]
fn a_dual_stack_packet_socket_reports_and_accepts_unmapped_ipv4_addresses() {
    run_with_workers(1, || {
        for address in [":0", "0.0.0.0:0", "[::]:0"] {
            let socket = net::listen_packet("udp", address).unwrap().clone().try_clone().unwrap();
            let socket_addr =
                SocketAddr::from(([127, 0, 0, 1], socket.local_addr().unwrap().port()));
            let peer = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
            let peer_addr = peer.local_addr().unwrap();
            peer.send_to(b"ping", socket_addr).unwrap();
            assert_eq!(socket.peek_from(&mut [0; 8]).unwrap(), (4, peer_addr));
            assert_eq!(socket.recv_from(&mut [0; 8]).unwrap(), (4, peer_addr));

            let reject_af_inet_targets = |_is_rejected: bool| {
                #[cfg(target_os = "linux")]
                crate::syscalls::IS_AF_INET_TARGET_REJECTED
                    .store(_is_rejected, std::sync::atomic::Ordering::SeqCst);
            };
            reject_af_inet_targets(socket.local_addr().unwrap().is_ipv6());
            socket.send_to(b"one", peer_addr).unwrap();
            socket.connect(peer_addr).unwrap();
            socket.send(b"three").unwrap();
            reject_af_inet_targets(false);
            assert_eq!(peer.recv_from(&mut [0; 8]).unwrap(), (3, socket_addr));
            assert_eq!(peer.recv_from(&mut [0; 8]).unwrap(), (5, socket_addr));
            assert_eq!(socket.peer_addr().unwrap(), peer_addr);
            assert_eq!(socket.local_addr().unwrap(), socket_addr);
        }
    });
}

#[test]
fn ipv6_senders_and_sockets_from_stds_bind_keep_their_addresses() {
    if !has_ipv6() {
        return;
    }
    let socket = net::listen_packet("udp", ":0").unwrap();
    let peer = UdpSocket::bind("[::1]:0").unwrap();
    peer.send_to(b"ping", ("::1", socket.local_addr().unwrap().port())).unwrap();
    assert_eq!(socket.recv_from(&mut [0; 8]).unwrap(), (4, peer.local_addr().unwrap()));

    let socket = UdpSocket::bind("[::]:0").unwrap();
    if !socket2::SockRef::from(&socket).only_v6().unwrap() {
        let peer = UdpSocket::bind("127.0.0.1:0").unwrap();
        peer.send_to(b"ping", ("127.0.0.1", socket.local_addr().unwrap().port())).unwrap();
        assert_eq!(socket.recv_from(&mut [0; 8]).unwrap().1.ip().to_string(), "::ffff:127.0.0.1");
    }
}

#[test]
fn the_wrong_kind_of_network_points_to_the_right_call() {
    assert!(net::listen("udp", ":0").unwrap_err().to_string().contains("listen_packet"));
    assert!(net::listen_packet("tcp", ":0").unwrap_err().to_string().contains("`listen`"));
}

#[test]
fn a_user_defined_listener_feeds_an_accept_loop() {
    struct Queue(Chan<Conn>);

    impl Acceptor for Queue {
        fn accept(&self) -> io::Result<Conn> {
            self.0.recv().ok_or_else(net::closed_error)
        }
    }

    let listener = Listener::new(Queue(Chan::new(2)));
    let queue = &listener.downcast_ref::<Queue>().unwrap().0;
    <[Conn; 2]>::from(net::pipe()).into_iter().for_each(|conn| queue.send(conn));
    queue.close();
    assert_eq!(listener.incoming().map(Result::unwrap).count(), 2);
    assert_eq!(listener.set_deadline(None).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn raising_the_descriptor_limit_allows_more_sockets() {
    run_with_workers(1, || {
        let open = |_| std::fs::File::open("/dev/null");
        crate::support::raise_descriptor_limit(32);
        assert!((0..64).map(open).collect::<io::Result<Vec<_>>>().is_err());
        let limit = net::raise_descriptor_limit().unwrap();
        assert!((0..64).map(open).collect::<io::Result<Vec<_>>>().is_ok());
        assert!(limit >= 1024);
        assert_eq!(net::raise_descriptor_limit().unwrap(), limit);
    });
}
