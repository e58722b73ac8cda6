//! When the handshake happens, what it agrees on, and what ends it.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, Mutex};

use greenstd::context::Context;
use greenstd::net::{self, Conn, Connection, Dialer};
use greenstd::spawn;
use greenstd::tls::rustls::server::WebPkiClientVerifier;
use greenstd::tls::rustls::version::{TLS12, TLS13};
use greenstd::tls::rustls::{AlertDescription, CertificateError, Error};
use greenstd::tls::{self, ClientConfig, ServerConfig};

use super::{
    get_rustls_error, get_session, run_handshake, secure, wrap_in_tls, wrap_with_matching_configs,
};
use crate::pki::Authority;
use crate::support::ms;
use crate::support::sockets::*;
use crate::support::tasks::{
    run_in_task_and_thread, run_isolated_in_task, spawn_and_wait_until_parked,
};

#[test]
fn a_reader_and_a_writer_share_the_first_handshake() {
    run_in_task_and_thread(|| {
        let (mut client, mut server) = wrap_with_matching_configs(make_tcp_conn_pair());
        let reader =
            spawn_and_wait_until_parked(with_clone(&client, |client| read_bytes(&client, 4)));
        let writer = spawn_and_wait_until_parked(with_clone(&client, |mut client| {
            client.write_all(b"ping")
        }));
        assert!(get_session(&client).state().is_none());
        assert_eq!(read_bytes(&server, 4), b"ping");
        server.write_all(b"pong").unwrap();
        writer.join().unwrap().unwrap();
        assert_eq!(reader.join().unwrap(), b"pong");
        client.flush().unwrap();
        assert!(get_session(&client).state().is_some());
    });
}

#[test]
fn a_long_certificate_crosses_a_transport_without_a_buffer() {
    run_in_task_and_thread(|| {
        let names: Vec<_> = (0..1000).map(|number| format!("host-{number}.test")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).chain(["localhost"]).collect();
        let authority = Authority::new();
        let (mut client, server) = wrap_in_tls(
            net::pipe(),
            authority.make_client_config(),
            authority.make_server_config(&names),
        );
        let reader = spawn(move || (try_read_all(&server).0, server));
        client.write_all(b"through").unwrap();
        client.close().unwrap();
        assert_eq!(reader.join().unwrap().0, b"through");
    });
}

#[test]
fn accept_does_not_wait_for_a_silent_client() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let config = Arc::new(authority.make_server_config(&["127.0.0.1"]));
        let listener = tls::listen("tcp", "127.0.0.1:0", config).unwrap();
        let silent = net::dial("tcp", listener.addr()).unwrap();
        assert_eq!(listener.accept().unwrap().remote_addr(), silent.local_addr());
        listener.close().unwrap();
        assert_closed(listener.accept());
    });
}

#[test]
fn either_deadline_ends_a_handshake_which_can_then_resume() {
    run_in_task_and_thread(|| {
        let (mut client, server) = wrap_with_matching_configs(make_tcp_conn_pair());
        client.set_write_deadline(deadline_now()).unwrap();
        assert_timed_out(client.write(b"unsent"));
        client.set_write_deadline(None).unwrap();

        // This waits for the server's answer: a read, under a deadline for writes.
        let writer = spawn(with_clone(&client, |mut client| client.write(b"unsent")));
        let peek = get_session(&server).transport().downcast_ref::<net::TcpStream>().unwrap();
        peek.peek(&mut [0]).unwrap();
        client.set_write_deadline(deadline_after(ms(10))).unwrap();
        assert_timed_out(writer.join().unwrap());
        client.set_write_deadline(None).unwrap();
        client.set_read_deadline(deadline_after(ms(10))).unwrap();
        assert_timed_out(client.read(&mut [0]));

        client.set_deadline(None).unwrap();
        let reader = spawn(move || read_bytes(&server, 4));
        client.write_all(b"sent").unwrap();
        assert_eq!(reader.join().unwrap(), b"sent");
    });
}

#[test]
fn close_ends_a_handshake_and_the_calls_that_wait_for_it() {
    run_in_task_and_thread(|| {
        let (client, _server) = wrap_with_matching_configs(make_tcp_conn_pair());
        let reader =
            spawn_and_wait_until_parked(with_clone(&client, |mut client| client.read(&mut [0])));
        let writer =
            spawn_and_wait_until_parked(with_clone(&client, |mut client| client.write(b"unsent")));
        client.close().unwrap();
        assert_closed(reader.join().unwrap());
        assert_closed(writer.join().unwrap());
    });
}

#[test]
fn a_dialers_timeout_and_context_cover_the_handshake() {
    run_in_task_and_thread(|| {
        let silent = net::listen("tcp", "127.0.0.1:0").unwrap();
        let (addr, config) = (silent.addr(), Arc::new(Authority::new().make_client_config()));
        let dial = move |dialer| tls::dial_with(&dialer, "tcp", &addr, config.clone());

        let (ctx, cancel) = Context::background().with_cancel();
        let dial_in_task = dial.clone();
        let cancelled = spawn(move || dial_in_task(Dialer::new().context(&ctx)));
        let conn = silent.accept().unwrap();
        read_bytes(&conn, 1);
        cancel.cancel();
        let error = cancelled.join().unwrap().unwrap_err();
        assert!(error.to_string().ends_with("context canceled"), "{error}");

        assert_timed_out(dial(Dialer::new().timeout(ms(20))));
    });
}

#[test]
fn a_context_has_no_effect_after_the_handshake() {
    run_in_task_and_thread(|| {
        let (mut client, server) = wrap_with_matching_configs(make_tcp_conn_pair());
        let reader = spawn(move || read_bytes(&server, 5));
        let (ctx, cancel) = Context::background().with_cancel();
        get_session(&client).handshake_context(&ctx).unwrap();
        cancel.cancel();
        get_session(&client).handshake_context(&ctx).unwrap();
        client.write_all(b"alive").unwrap();
        assert_eq!(reader.join().unwrap(), b"alive");
    });
}

#[test]
fn alpn_picks_the_servers_first_choice_or_fails() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let negotiate_alpn = |protocols: &[&str]| {
            let (mut client, mut server) =
                (authority.make_client_config(), authority.make_server_config(&["localhost"]));
            client.alpn_protocols = protocols.iter().map(|name| name.as_bytes().into()).collect();
            server.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
            let (client, server) = wrap_in_tls(make_tcp_conn_pair(), client, server);
            run_handshake(&client, &server)
        };
        for (offer, expected) in [(&["http/1.1", "h2"][..], Some("h2".into())), (&[], None)] {
            let states = negotiate_alpn(offer).map(|state| state.unwrap().alpn_protocol);
            assert_eq!(states, [expected.clone(), expected]);
        }
        let alert = Error::AlertReceived(AlertDescription::NoApplicationProtocol);
        assert_eq!(
            negotiate_alpn(&["imap"]).map(get_rustls_error),
            [alert, Error::NoApplicationProtocol]
        );
    });
}

#[test]
fn each_end_sees_the_others_certificate() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let roots = Arc::new(tls::load_roots(authority.root_path()).unwrap());
        let [(server_chain, server_key), (client_chain, client_key)] = ["localhost", "client"]
            .map(|name| authority.issue_certificate(&[name]))
            .map(|(cert, key)| {
                (tls::load_certificates(cert).unwrap(), tls::load_private_key(key).unwrap())
            });
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), tls::provider());
        let server = ServerConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier.build().unwrap())
            .with_single_cert(server_chain.clone(), server_key)
            .unwrap();
        let client = ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_client_auth_cert(client_chain.clone(), client_key)
            .unwrap();

        let (a, b) = wrap_in_tls(make_tcp_conn_pair(), client, server.clone());
        let [client_state, server_state] = run_handshake(&a, &b).map(Result::unwrap);
        assert_eq!(client_state.peer_certificates, server_chain);
        assert_eq!(server_state.peer_certificates, client_chain);
        assert_eq!(server_state.server_name.as_deref(), Some("localhost"));

        // In TLS 1.3 the client finishes first, and receives the alert in its first read.
        let (mut a, b) = wrap_in_tls(make_tcp_conn_pair(), authority.make_client_config(), server);
        let [_, server_result] = run_handshake(&a, &b);
        assert_eq!(get_rustls_error(server_result), Error::NoCertificatesPresented);
        let alert = Error::AlertReceived(AlertDescription::CertificateRequired);
        assert_eq!(get_rustls_error(a.read(&mut [0])), alert);
    });
}

#[test]
fn an_untrusted_server_receives_an_alert_and_no_data() {
    run_in_task_and_thread(|| {
        let (trusted, untrusted) = (Authority::new(), Authority::new());
        let (mut client, server) = wrap_in_tls(
            make_tcp_conn_pair(),
            trusted.make_client_config(),
            untrusted.make_server_config(&["localhost"]),
        );
        let reader = spawn(move || try_read_all(&server));
        let unknown = Error::InvalidCertificate(CertificateError::UnknownIssuer);
        for _ in 0..2 {
            assert_eq!(get_rustls_error(client.write(b"password")), unknown);
        }
        let (bytes, end) = reader.join().unwrap();
        assert_eq!(bytes, b"");
        assert_eq!(get_rustls_error(end), Error::AlertReceived(AlertDescription::UnknownCA));
    });
}

#[test]
fn a_peer_that_sends_plaintext_or_closes_fails_the_handshake() {
    run_in_task_and_thread(|| {
        let config = Arc::new(Authority::new().make_server_config(&["localhost"]));
        let read_after_sending = |request: &[u8]| {
            let (mut raw, transport): (Conn, Conn) = make_tcp_conn_pair();
            raw.write_all(request).and_then(|()| raw.close_write()).unwrap();
            tls::server(transport, config.clone()).unwrap().read(&mut [0]).unwrap_err()
        };
        let error = read_after_sending(b"GET / HTTP/1.1\r\n\r\n");
        assert_eq!(error.kind(), ErrorKind::InvalidData);
        assert!(error.to_string().starts_with("handshake tcp 127.0.0.1:"), "{error}");
        assert_eq!(read_after_sending(b"\x16\x03").kind(), ErrorKind::UnexpectedEof);
    });
}

#[test]
fn an_appended_certificate_is_not_reported_as_verified() {
    run_isolated_in_task(|| {
        let authority = Authority::new();
        let (chain_path, key_path) = authority.issue_certificate(&["localhost"]);
        let unrelated = fs::read(Authority::new().root_path()).unwrap();
        fs::write(&chain_path, [fs::read(&chain_path).unwrap(), unrelated].concat()).unwrap();
        let chain = tls::load_certificates(&chain_path).unwrap();
        assert_eq!(chain.len(), 2);

        let config = tls::server_config(chain_path, key_path).unwrap();
        let (client, server) =
            wrap_in_tls(make_tcp_conn_pair(), authority.make_client_config(), config);
        let [client_state, server_state] = run_handshake(&client, &server).map(Result::unwrap);
        assert_eq!(client_state.peer_certificates, chain[..1]);
        assert_eq!(client_state.unverified_certificates, chain);
        assert_eq!(server_state.peer_certificates, []);
    });
}

/// A transport that sends only in `flush`.
struct BufferedTransport {
    conn: Conn,
    buffer: Mutex<Vec<u8>>,
}

impl Connection for BufferedTransport {
    fn inner(&self) -> Option<&Conn> {
        Some(&self.conn)
    }

    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        self.buffer.lock().unwrap().write(buf)
    }

    fn flush(&self) -> io::Result<()> {
        let bytes = std::mem::take(&mut *self.buffer.lock().unwrap());
        (&self.conn).write_all(&bytes)
    }
}

fn make_buffered_pair() -> (Conn, Conn) {
    let add_buffer = |conn| Conn::new(BufferedTransport { conn, buffer: Mutex::default() });
    <[Conn; 2]>::from(make_tcp_conn_pair()).map(add_buffer).into()
}

#[test]
fn handshake_flights_and_close_notify_are_flushed() {
    run_isolated_in_task(|| {
        for version in [&TLS12, &TLS13] {
            let (mut client, mut server) = secure(make_buffered_pair(), version);
            client.write_all(b"request").and_then(|()| client.flush()).unwrap();
            assert_eq!(read_bytes(&server, 7), b"request");
            client.close_write().unwrap();
            assert_eq!(server.read(&mut [0]).unwrap(), 0);
            server.write_all(b"response").and_then(|()| server.close()).unwrap();
            assert_eq!(io::read_to_string(client).unwrap(), "response");
        }
    });
}

#[test]
fn the_alert_of_a_failed_handshake_is_flushed() {
    run_isolated_in_task(|| {
        let client = Authority::new().make_client_config();
        let server = Authority::new().make_server_config(&["localhost"]);
        let (client, server) = wrap_in_tls(make_buffered_pair(), client, server);
        let [_, server_result] = run_handshake(&client, &server);
        let expected = Error::AlertReceived(AlertDescription::UnknownCA);
        assert_eq!(get_rustls_error(server_result), expected);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn dial_with_returns_an_error_when_no_task_can_be_spawned() {
    use crate::support::tasks::run_in_task;
    use crate::support::{Child, TEST_TIMEOUT, read_proc_status, set_soft_limit};

    const STACK_SIZE: usize = 1 << 30;
    Child::new().workers(1).env("GREENSTD_STACK_SIZE", STACK_SIZE.to_string()).run(|| {
        let config = Arc::new(Authority::new().make_client_config());
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let addr = listener.addr();
        let error = run_in_task(move || {
            // This task holds the only stack, and the limit leaves no room for another.
            set_soft_limit(libc::RLIMIT_AS as _, read_proc_status("VmSize") + STACK_SIZE / 2);
            let dialer = Dialer::new().timeout(TEST_TIMEOUT);
            tls::dial_with(&dialer, "tcp", addr, config).unwrap_err()
        });
        assert!(error.to_string().contains("ulimit -v"), "{error}");
        assert_eq!(listener.accept().unwrap().read(&mut [0]).unwrap(), 0);
    });
}
