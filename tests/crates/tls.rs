use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use greenstd::net::{ErrorExt, TcpStream};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::run_client_and_server;
use crate::support::{error_kind, make_test_bytes, ms, run_with_each_worker_count};

/// A server's certificate for `localhost`, and a client that trusts it.
#[derive(Clone)]
pub struct Tls(Arc<ServerConfig>, Arc<ClientConfig>);

impl Tls {
    pub fn new() -> Tls {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let server = ServerConfig::builder_with_provider(Arc::clone(&provider));
        let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let server = server.with_single_cert(vec![identity.cert.into()], key.into()).unwrap();
        let client = ClientConfig::builder_with_provider(provider);
        let client = client.with_safe_default_protocol_versions().unwrap();
        let client = client.with_root_certificates(roots).with_no_client_auth();
        Tls(server.into(), client.into())
    }

    pub fn server(self, stream: TcpStream) -> StreamOwned<ServerConnection, TcpStream> {
        StreamOwned::new(ServerConnection::new(self.0).unwrap(), stream)
    }

    pub fn client(self, stream: TcpStream) -> StreamOwned<ClientConnection, TcpStream> {
        let name = "localhost".try_into().unwrap();
        StreamOwned::new(ClientConnection::new(self.1, name).unwrap(), stream)
    }
}

#[test]
fn rustls_carries_megabytes_each_way_and_closes_cleanly() {
    const LEN: usize = 8 << 20;
    run_with_each_worker_count(|| {
        let tls = Tls::new();
        let server_tls = tls.clone();
        let server = |stream| {
            let (mut stream, mut request) = (server_tls.server(stream), vec![0; LEN]);
            stream.read_exact(&mut request).unwrap();
            stream.write_all(&request).unwrap();
            stream.conn.send_close_notify();
            stream.flush().unwrap();
        };
        run_client_and_server(server, |stream| {
            let (mut stream, bytes, mut reply) =
                (tls.client(stream), make_test_bytes(0, LEN), vec![]);
            stream.write_all(&bytes).unwrap();
            stream.read_to_end(&mut reply).unwrap();
            assert!(reply == bytes);
        });
    });
}

#[test]
fn rustls_refuses_a_certificate_that_it_does_not_trust() {
    run_with_each_worker_count(|| {
        run_client_and_server(
            |stream| drop(Tls::new().server(stream).read(&mut [0]).unwrap_err()),
            |stream| {
                let error = Tls::new().client(stream).write(b"secret").unwrap_err();
                let cause = error.downcast::<rustls::Error>().unwrap();
                assert!(matches!(cause, rustls::Error::InvalidCertificate(_)), "{cause}");
            },
        );
    });
}

#[test]
fn timeouts_deadlines_and_close_reach_through_rustls() {
    run_with_each_worker_count(|| {
        let tls = Tls::new();
        let server_tls = tls.clone();
        let server = |stream| {
            let (mut stream, mut request) = (server_tls.server(stream), [0; 2]);
            stream.read_exact(&mut request).unwrap();
            stream.write_all(&request).unwrap();
            // The client disconnects without a close_notify.
            assert_eq!(error_kind(io::read_to_string(stream)), ErrorKind::UnexpectedEof);
        };
        run_client_and_server(server, |socket| {
            let (mut stream, mut reply) = (tls.client(socket.clone()), [0; 2]);
            stream.write_all(b"a").unwrap();
            socket.set_read_timeout(Some(ms(5))).unwrap();
            assert_eq!(error_kind(stream.read(&mut reply)), ErrorKind::WouldBlock);
            socket.set_read_timeout(None).unwrap();
            socket.set_read_deadline(Some(Instant::now() + ms(5))).unwrap();
            assert_eq!(error_kind(stream.read(&mut reply)), ErrorKind::TimedOut);
            socket.set_read_deadline(None).unwrap();

            stream.write_all(b"b").unwrap();
            stream.read_exact(&mut reply).unwrap();
            assert_eq!(&reply, b"ab");
            greenstd::spawn(move || socket.close());
            assert!(stream.read(&mut reply).unwrap_err().is_closed());
        });
    });
}
