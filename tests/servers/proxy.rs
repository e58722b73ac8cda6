use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use greenstd::net::{self, Conn};
use greenstd::tls;

use crate::pki::Authority;
use crate::server::{Server, assert_command_lines_fail, run_with_each_worker_count, with_timeouts};
use crate::support::{TEST_TIMEOUT, wait_until};

/// A proxy, with the test as its backend.
struct Fixture {
    proxy: Server,
    backend: TcpListener,
    authority: Option<Authority>,
}

impl Fixture {
    fn start(workers: usize, authority: Option<Authority>) -> Fixture {
        let backend = TcpListener::bind("127.0.0.1:0").unwrap();
        backend.set_nonblocking(true).unwrap();
        let mut args = vec![backend.local_addr().unwrap().to_string()];
        if let Some((cert, key)) =
            authority.as_ref().map(|issuer| issuer.issue_certificate(&["127.0.0.1"]))
        {
            args.extend([cert, key].map(|path| path.display().to_string()));
        }
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        Fixture { proxy: Server::start(workers, "proxy", &args), backend, authority }
    }

    /// Returns the client's end and the backend's.
    fn connect(&self) -> (Conn, TcpStream) {
        let dialer = net::Dialer::new().timeout(TEST_TIMEOUT);
        let client =
            match self.authority.as_ref().map(|issuer| Arc::new(issuer.make_client_config())) {
                Some(config) => tls::dial_with(&dialer, "tcp", self.proxy.addr, config).unwrap(),
                None => dialer.dial("tcp", self.proxy.addr).unwrap(),
            };
        client.set_deadline(Some(Instant::now() + TEST_TIMEOUT)).unwrap();
        let mut accepted = None;
        wait_until(|| {
            accepted = self.backend.accept().ok();
            accepted.is_some()
        });
        let (backend_stream, _) = accepted.unwrap();
        backend_stream.set_nonblocking(false).unwrap();
        (client, with_timeouts(backend_stream))
    }
}

fn run_with_and_without_tls(body: impl Fn(Fixture)) {
    run_with_each_worker_count(|workers| {
        body(Fixture::start(workers, None));
        body(Fixture::start(workers, Some(Authority::new())));
    });
}

#[track_caller]
fn assert_forwards(mut from: impl Write, mut to: impl Read) {
    let mut received = [0; 6];
    from.write_all(b"across").and_then(|()| to.read_exact(&mut received)).unwrap();
    assert_eq!(&received, b"across");
}

#[test]
fn megabytes_flow_both_ways_at_once() {
    run_with_and_without_tls(|fixture| {
        let (client, backend_stream) = fixture.connect();
        let sent = (0..251).collect::<Vec<u8>>().repeat(40_000);
        let mut received = Vec::new();
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut &backend_stream, &mut &backend_stream).unwrap());
            scope.spawn(|| (&client).write_all(&sent).and_then(|()| client.close_write()).unwrap());
            (&client).read_to_end(&mut received).unwrap();
        });
        assert!(received == sent);
    });
}

#[test]
fn a_half_close_from_either_side_leaves_the_other_direction_open() {
    run_with_and_without_tls(|fixture| {
        let (client, backend_stream) = fixture.connect();
        client.close_write().unwrap();
        assert_eq!(io::read_to_string(&backend_stream).unwrap(), "");
        assert_forwards(&backend_stream, &client);

        let (client, backend_stream) = fixture.connect();
        backend_stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(io::read_to_string(&client).unwrap(), "");
        assert_forwards(&client, &backend_stream);
    });
}

#[test]
fn a_backend_that_refuses_ends_only_that_connection() {
    run_with_each_worker_count(|workers| {
        // A port that stays ours, and does not listen yet.
        let backend = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None);
        let backend = backend.unwrap();
        backend.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
        let addr = backend.local_addr().unwrap().as_socket().unwrap();
        let proxy = Server::start(workers, "proxy", &[&addr.to_string()]);
        assert_eq!(io::read_to_string(proxy.connect()).unwrap(), "");

        backend.listen(1).and_then(|()| backend.set_nonblocking(true)).unwrap();
        let fixture = Fixture { proxy, backend: backend.into(), authority: None };
        let (client, backend_stream) = fixture.connect();
        assert_forwards(&client, &backend_stream);
    });
}

#[test]
fn a_client_without_tls_neither_reaches_the_backend_nor_delays_others() {
    run_with_each_worker_count(|workers| {
        let fixture = Fixture::start(workers, Some(Authority::new()));
        let (_silent, mut plain) = (fixture.proxy.connect(), fixture.proxy.connect());
        plain.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
        let mut answer = Vec::new();
        plain.read_to_end(&mut answer).unwrap();
        assert_eq!(answer[0], 21, "an alert");
        assert_eq!(fixture.backend.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

        let (client, backend_stream) = fixture.connect();
        assert_forwards(&client, &backend_stream);
    });
}

#[test]
fn sigterm_lets_open_connections_finish() {
    run_with_and_without_tls(|fixture| {
        let (client, backend_stream) = fixture.connect();
        fixture.proxy.terminate();
        // Binding, unlike connecting, shows that the port is released without contacting another process.
        wait_until(|| TcpListener::bind(fixture.proxy.addr).is_ok());
        assert_forwards(&client, &backend_stream);
        assert_forwards(&backend_stream, &client);
        drop((client, backend_stream));
        fixture.proxy.assert_exits_cleanly();
    });
}

#[test]
fn sigterm_closes_connections_after_the_grace_period() {
    run_with_each_worker_count(|workers| {
        let fixture = Fixture::start(workers, Some(Authority::new()));
        let (_in_its_handshake, (client, backend_stream)) =
            (fixture.proxy.connect(), fixture.connect());
        fixture.proxy.terminate();
        assert_eq!(io::read_to_string(client).unwrap(), "");
        assert_eq!(io::read_to_string(backend_stream).unwrap(), "");
        fixture.proxy.assert_exits_cleanly();
    });
}

#[test]
fn an_invalid_command_line_gets_an_error_message() {
    let any = "127.0.0.1:0";
    assert_command_lines_fail(&[
        (&["proxy"], "usage: proxy"),
        (&["proxy", any, any, "no-such-cert.pem", "no-such-key.pem"], "no-such-cert.pem: "),
    ]);
}
