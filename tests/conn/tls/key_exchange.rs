//! The key exchange group that a server selects.

use std::io::{self, Read};
use std::sync::Arc;

use greenstd::net::{Conn, Connection};
use greenstd::tls::rustls::NamedGroup::{X25519, X25519MLKEM768, secp256r1, secp384r1};
use greenstd::tls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use greenstd::tls::rustls::version::TLS12;
use greenstd::tls::rustls::{ClientConnection, HandshakeKind, NamedGroup};
use greenstd::tls::{self, ClientConfig, ServerConfig};

use super::{get_session, make_client_config_for_version};
use crate::pki::Authority;
use crate::support::sockets::make_tcp_conn_pair;
use crate::support::tasks::run_in_task_and_thread;

/// Returns `base` with only `groups`, in that order.
fn restrict_groups(base: &CryptoProvider, groups: &[NamedGroup]) -> Arc<CryptoProvider> {
    let find_group = |&name| *base.kx_groups.iter().find(|group| group.name() == name).unwrap();
    Arc::new(CryptoProvider { kx_groups: groups.iter().map(find_group).collect(), ..base.clone() })
}

/// Makes a client that lists `groups`, and sends a key share for the first.
fn make_client_config(authority: &Authority, groups: &[NamedGroup]) -> ClientConfig {
    ClientConfig::builder_with_provider(restrict_groups(&aws_lc_rs::default_provider(), groups))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(tls::load_roots(authority.root_path()).unwrap())
        .with_no_client_auth()
}

/// A transport that delivers the ClientHello in several reads.
struct ShortReads(Conn);

impl Connection for ShortReads {
    fn inner(&self) -> Option<&Conn> {
        Some(&self.0)
    }

    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        (&self.0).take(100).read(buf)
    }
}

/// Connects a bare rustls client, which reports a HelloRetryRequest in its `HandshakeKind`.
fn negotiate_group(client: ClientConfig, server: ServerConfig) -> (NamedGroup, HandshakeKind) {
    let (mut client_transport, server_transport) = make_tcp_conn_pair();
    let server = tls::server(Conn::new(ShortReads(server_transport)), Arc::new(server)).unwrap();
    let server_task = greenstd::spawn(move || {
        get_session(&server).handshake().cloned().map(|state| (state, server))
    });
    let server_name = "localhost".try_into().unwrap();
    let mut client = ClientConnection::new(Arc::new(client), server_name).unwrap();
    client.complete_io(&mut client_transport).unwrap();
    let (state, _server) = server_task.join().unwrap().unwrap();
    (state.key_exchange_group.unwrap(), client.handshake_kind().unwrap())
}

#[test]
fn the_default_configurations_use_a_post_quantum_group_without_a_retry() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let server = authority.make_server_config(&["localhost"]);
        let result = negotiate_group(authority.make_client_config(), server);
        assert_eq!(result, (X25519MLKEM768, HandshakeKind::Full));
    });
}

#[test]
fn tls12_uses_x25519() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let server = authority.make_server_config(&["localhost"]);
        let client = make_client_config_for_version(&authority, &TLS12);
        assert_eq!(negotiate_group(client, server).0, X25519);
    });
}

#[test]
fn the_server_uses_the_clients_key_share_without_a_retry() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let server = authority.make_server_config(&["localhost"]);
        for groups in [
            &[X25519][..],
            &[X25519, secp256r1, secp384r1],
            &[secp256r1, secp384r1, X25519],
            &[secp384r1, X25519],
            &[secp384r1],
        ] {
            let result = negotiate_group(make_client_config(&authority, groups), server.clone());
            assert_eq!(result, (groups[0], HandshakeKind::Full), "{groups:?}");
        }
    });
}

#[test]
fn a_server_that_is_restricted_to_p384_still_selects_it() {
    run_in_task_and_thread(|| {
        let authority = Authority::new();
        let resolver = authority.make_server_config(&["localhost"]).cert_resolver;
        let provider = restrict_groups(&tls::provider(), &[secp384r1]);
        let server = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(resolver);
        let result = negotiate_group(authority.make_client_config(), server);
        assert_eq!(result, (secp384r1, HandshakeKind::FullWithHelloRetryRequest));
    });
}
