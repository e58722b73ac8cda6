//! `dial` and `Dialer`, with peers that answer.

use std::io::{ErrorKind, Write};
use std::time::{Duration, Instant};

use greenstd::context::Context;
use greenstd::net::{self, Addr, Dialer, ErrorExt, OpError};
use greenstd::os::unix::net::UnixDatagram;

use crate::fixtures::{bind_same_port_on_both, get_socket};
use crate::resolver::get_lookup_count;
use crate::support::sockets::{assert_transfers, bind_without_listen, has_ipv6};
use crate::support::tasks::{for_each_caller, run_in_task_and_thread};
use crate::support::{TempDir, ms, run_with_workers, wait_until};

#[test]
fn a_dialled_connection_has_gos_options_and_no_remaining_deadline() {
    run_in_task_and_thread(|| {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let (ctx, cancel) = Context::background().with_cancel();
        let address = format!("localhost:{}", listener.addr().port().unwrap());
        // A loaded machine may miss the deadline. The point is what holds after it has passed.
        let (conn, deadline) = std::iter::successors(Some(ms(10)), |time| Some(*time * 2))
            .map(|time| Instant::now() + time)
            .find_map(|at| {
                Some((Dialer::new().context(&ctx).deadline(at).dial("tcp", &address).ok()?, at))
            })
            .unwrap();
        cancel.cancel();
        greenstd::thread::sleep(deadline.saturating_duration_since(Instant::now()));
        let is_peer = |peer: &net::Conn| peer.remote_addr() == conn.local_addr();
        assert_transfers(&conn, &listener.incoming().flatten().find(is_peer).unwrap());

        let socket = get_socket(&conn);
        assert!(socket.tcp_nodelay().unwrap() && socket.keepalive().unwrap());
        assert_eq!(socket.tcp_keepalive_time().unwrap(), Duration::from_secs(15));
    });
}

#[test]
fn a_refusal_names_the_address_and_keeps_its_kind_and_code() {
    let (_reserved, addr) = bind_without_listen();
    let error = net::dial("tcp", format!("localhost:{}", addr.port())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
    assert!(error.to_string().starts_with(&format!("dial tcp {addr}: ")), "{error}");
    let details = error.downcast::<OpError>().unwrap();
    assert_eq!((details.op(), details.network()), ("dial", "tcp"));
    assert_eq!(details.cause().raw_os_error(), Some(libc::ECONNREFUSED));
}

#[cfg(target_os = "linux")]
#[test]
fn a_socket_that_connects_to_itself_is_refused() {
    let dialer = |addr| Dialer::new().reuse_port(true).control(move |_, socket| socket.bind(&addr));
    let taken = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    taken.set_reuse_port(true).unwrap();
    taken.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let addr = taken.local_addr().unwrap();
    let error = dialer(addr.clone()).dial("tcp", addr.as_socket().unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn a_refusal_in_one_family_starts_the_other_at_once() {
    if !has_ipv6() {
        return;
    }
    run_in_task_and_thread(|| {
        let (_ipv6_socket, ipv4_socket, port) = bind_same_port_on_both("::1", "127.0.0.1");
        let dialer = Dialer::new().fallback_delay(Some(Duration::MAX));
        let dial = || dialer.dial("tcp", format!("six.four.test:{port}"));
        let error = dial().unwrap_err();
        assert!(error.to_string().starts_with(&format!("dial tcp [::1]:{port}: ")), "{error}");
        ipv4_socket.listen(8).unwrap();
        assert!(dial().unwrap().remote_addr().ip().unwrap().is_ipv4());
    });
}

#[test]
fn the_second_family_is_not_tried_when_the_first_answers() {
    if !has_ipv6() {
        return;
    }
    run_in_task_and_thread(|| {
        let (ipv6_socket, _ipv4_socket, port) = bind_same_port_on_both("::1", "127.0.0.1");
        ipv6_socket.listen(8).unwrap();
        let dialer = Dialer::new().fallback_delay(Some(Duration::MAX)).control(|addr, _| {
            assert!(addr.ip().unwrap().is_ipv6());
            Ok(())
        });
        dialer.dial("tcp", format!("six.four.test:{port}")).unwrap();
    });
}

#[test]
fn a_local_address_is_bound_and_picks_the_family() {
    let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
    let address = format!("six.four.test:{}", listener.addr().port().unwrap());
    let from = |local: &str| Dialer::new().local_addr(Addr::Tcp(local.parse().unwrap()));
    let local = if cfg!(target_os = "linux") { "127.0.0.3" } else { "127.0.0.1" };
    let conn = from(&format!("{local}:0")).dial("tcp", address).unwrap();
    assert_eq!(conn.local_addr().ip().unwrap().to_string(), local);
    from("[::]:0").dial("tcp", listener.addr()).unwrap();

    let get_error_text =
        |dialer: Dialer, network| dialer.dial(network, listener.addr()).unwrap_err().to_string();
    assert!(get_error_text(from("[::1]:0"), "tcp").contains("no suitable address"));
    assert!(get_error_text(from("127.0.0.1:0"), "udp").contains("mismatched local address"));
}

#[test]
fn a_unix_datagram_socket_is_dialled_from_a_path() {
    let directory = TempDir::new();
    let (path, local) = (directory.path("server"), directory.path("client"));
    let socket = UnixDatagram::bind(&path).unwrap();
    let dialer = Dialer::new().local_addr(Addr::Unix(local.clone()));
    dialer.dial("unixgram", path.display()).unwrap().write_all(b"log").unwrap();
    let (len, sender) = socket.recv_from(&mut [0; 8]).unwrap();
    assert_eq!((len, sender.as_pathname()), (3, Some(&*local)));
}

#[test]
fn an_expired_dial_makes_no_socket_and_no_lookup() {
    run_with_workers(1, || {
        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel();
        let dialer = Dialer::new().control(|_, _| panic!("a socket was made"));
        let directory = TempDir::new();
        let path = directory.path("socket");
        for (network, address) in
            [("tcp", "127.0.0.1:0"), ("udp", "four.test:0"), ("unix", path.to_str().unwrap())]
        {
            let error = dialer.clone().context(&ctx).dial(network, address).unwrap_err();
            assert!(error.to_string().ends_with("context canceled") && !error.is_timeout());
            let error = dialer.clone().deadline(Instant::now()).dial(network, address).unwrap_err();
            assert!(error.is_timeout());
        }
        assert_eq!(get_lookup_count(), 0);
    });
}

#[test]
fn a_cancel_ends_a_dial_in_its_lookup() {
    for_each_caller(|caller| {
        let ((ctx, cancel), before) = (Context::background().with_cancel(), get_lookup_count());
        let host = format!("blocked.{caller:?}.test");
        let address = format!("{host}:0");
        let dial = caller.park(move || Dialer::new().context(&ctx).dial("tcp", address));
        wait_until(|| get_lookup_count() > before);
        cancel.cancel();
        let error = dial.wait().unwrap_err().to_string();
        assert!(error.ends_with(&format!("lookup {host}: context canceled")), "{error}");
    });
}
