//! Dialling peers that never respond. Linux drops a SYN while the backlog is full.

use std::time::{Duration, Instant};

use greenstd::context::Context;
use greenstd::net::{self, Dialer, ErrorExt};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::fixtures::bind_same_port_on_both;
use crate::support::sockets::{bind_without_listen, fill_backlog, has_ipv6};
use crate::support::tasks::{for_each_caller, run_in_task_and_thread};
use crate::support::{
    TempDir, count_open_sockets, ms, read_proc_status, run_with_workers, wait_until,
};

#[test]
fn a_timeout_ends_a_handshake() {
    run_in_task_and_thread(|| {
        let (socket, addr) = bind_without_listen();
        let (_queued, socket_count, start) =
            (fill_backlog(&socket), count_open_sockets(), Instant::now());
        let error = net::dial_timeout("tcp", addr, ms(20)).unwrap_err();
        assert!(error.is_timeout() && start.elapsed() >= ms(20));
        assert!(error.to_string().starts_with(&format!("dial tcp {addr}: ")), "{error}");

        let (ctx, _cancel) = Context::background().with_timeout(ms(5));
        assert!(Dialer::new().context(&ctx).dial("tcp", addr).unwrap_err().is_timeout());
        assert_eq!(count_open_sockets(), socket_count);
    });
}

#[test]
fn a_cancel_ends_a_handshake_whenever_it_comes() {
    for_each_caller(|caller| {
        let (socket, addr) = bind_without_listen();
        let (_queued, socket_count) = (fill_backlog(&socket), count_open_sockets());
        for round in 0..100 {
            let (parent, cancel) = Context::background().with_cancel();
            let dial = move || Dialer::new().context(&parent.with_cancel().0).dial("tcp", addr);
            let dial = if round == 0 { caller.park(dial) } else { caller.start(dial) };
            std::thread::sleep(Duration::from_micros(round));
            cancel.cancel();
            assert!(dial.wait().unwrap_err().to_string().ends_with("context canceled"));
        }
        assert_eq!(count_open_sockets(), socket_count);
    });
}

#[test]
fn a_cancel_ends_the_wait_for_a_full_unix_backlog() {
    for_each_caller(|caller| {
        let directory = TempDir::new();
        let path = directory.path("socket");
        let socket = Socket::new(Domain::UNIX, Type::STREAM, None).unwrap();
        socket.bind(&SockAddr::unix(&path).unwrap()).unwrap();
        socket.listen(0).unwrap();
        let _queued = net::dial("unix", path.display()).unwrap();
        assert!(net::dial_timeout("unix", path.display(), ms(5)).unwrap_err().is_timeout());

        let ((ctx, cancel), address) =
            (Context::background().with_cancel(), path.display().to_string());
        let dial = caller.park(move || Dialer::new().dial_context(&ctx, "unix", address));
        cancel.cancel();
        assert!(dial.wait().unwrap_err().to_string().ends_with("context canceled"));
    });
}

#[test]
fn a_literal_address_starts_no_thread_and_no_task() {
    run_with_workers(1, || {
        let thread_count = read_proc_status("Threads");
        let (socket, addr) = bind_without_listen();
        let _queued = fill_backlog(&socket);
        let (ctx, _cancel) = Context::background().with_cancel();
        let dialer = Dialer::new().context(&ctx);
        dialer.dial("tcp", net::listen("tcp", ":0").unwrap().addr()).unwrap();
        assert!(dialer.timeout(ms(10)).dial("tcp", addr).unwrap_err().is_timeout());
        // A task would have needed a worker.
        assert_eq!(read_proc_status("Threads"), thread_count);
    });
}

#[test]
fn the_fallback_family_connects_and_the_unresponsive_attempt_is_closed() {
    if !has_ipv6() {
        return;
    }
    run_in_task_and_thread(|| {
        for (name, unresponsive_ip, listening_ip) in
            [("six.four", "::1", "127.0.0.1"), ("four.six", "127.0.0.1", "::1")]
        {
            let (first, second, port) = bind_same_port_on_both(unresponsive_ip, listening_ip);
            second.listen(8).unwrap();
            let (_queued, socket_count, start) =
                (fill_backlog(&first), count_open_sockets(), Instant::now());
            let dialer = Dialer::new().fallback_delay(Some(ms(20)));
            let conn = dialer.dial("tcp", format!("{name}.test:{port}")).unwrap();
            assert!(start.elapsed() >= ms(20));
            assert_eq!(conn.remote_addr().ip().unwrap().to_string(), listening_ip);
            assert_eq!(count_open_sockets(), socket_count + 1);
        }
    });
}

#[test]
fn a_timeout_or_a_cancel_ends_the_attempts_on_both_families() {
    if !has_ipv6() {
        return;
    }
    for_each_caller(|caller| {
        let (ipv6_socket, ipv4_socket, port) = bind_same_port_on_both("::1", "127.0.0.1");
        let (_queued, socket_count) =
            ([fill_backlog(&ipv6_socket), fill_backlog(&ipv4_socket)], count_open_sockets());
        for delay in [ms(1), Duration::MAX] {
            let (ctx, cancel) = Context::background().with_cancel();
            let dialer = Dialer::new().context(&ctx).fallback_delay(Some(delay));
            let dial = |dialer: Dialer| {
                caller.start(move || dialer.dial("tcp", format!("six.four.test:{port}")))
            };
            assert!(dial(dialer.clone().timeout(ms(20))).wait().unwrap_err().is_timeout());
            assert_eq!(count_open_sockets(), socket_count);

            let call = dial(dialer);
            wait_until(|| {
                count_open_sockets() == socket_count + if delay == ms(1) { 2 } else { 1 }
            });
            cancel.cancel();
            assert!(call.wait().unwrap_err().to_string().ends_with("context canceled"));
            assert_eq!(count_open_sockets(), socket_count);
        }
    });
}

#[test]
fn an_unresponsive_address_leaves_a_share_of_the_time_for_the_next() {
    let (first, second, port) = bind_same_port_on_both("127.0.0.1", "127.0.0.2");
    let _queued = fill_backlog(&first);
    second.listen(8).unwrap();
    let conn = net::dial_timeout("tcp", format!("four.second.test:{port}"), ms(4000)).unwrap();
    assert_eq!(conn.remote_addr().ip().unwrap().to_string(), "127.0.0.2");
}

#[test]
fn a_timeout_is_reported_even_after_an_earlier_refusal() {
    let cases = [("127.0.0.1", "four.second.test"), ("::1", "six.second.test")];
    for (first, name) in cases.into_iter().take(if has_ipv6() { 2 } else { 1 }) {
        let (_refusing, second, port) = bind_same_port_on_both(first, "127.0.0.2");
        let _queued = fill_backlog(&second);
        let error = net::dial_timeout("tcp", format!("{name}:{port}"), ms(50)).unwrap_err();
        assert!(error.is_timeout(), "{error}");
    }
}
