//! What TLS adds to the contract.

mod config;
mod files;
mod handshake;
mod key_exchange;
mod renegotiation;
mod self_signed;
mod stream;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use greenstd::net::{Conn, OpError};
use greenstd::tls::rustls::pki_types::UnixTime;
use greenstd::tls::rustls::time_provider::TimeProvider;
use greenstd::tls::rustls::{self, SupportedProtocolVersion};
use greenstd::tls::{self, ClientConfig, ServerConfig, Session};

use crate::pki::Authority;

fn get_session(conn: &Conn) -> &Session {
    conn.downcast_ref().unwrap()
}

/// Returns a client and a server for `localhost`, before their handshake.
fn wrap_in_tls((a, b): (Conn, Conn), client: ClientConfig, server: ServerConfig) -> (Conn, Conn) {
    let client = tls::client(a, "localhost", Arc::new(client)).unwrap();
    (client, tls::server(b, Arc::new(server)).unwrap())
}

/// As [`wrap_in_tls`], with a client that trusts the server.
fn wrap_with_matching_configs(transports: (Conn, Conn)) -> (Conn, Conn) {
    let authority = Authority::new();
    wrap_in_tls(
        transports,
        authority.make_client_config(),
        authority.make_server_config(&["localhost"]),
    )
}

fn run_handshake(client: &Conn, server: &Conn) -> [io::Result<tls::State>; 2] {
    let server_task = greenstd::spawn(crate::support::sockets::with_clone(server, |end| {
        get_session(&end).handshake().cloned()
    }));
    [get_session(client).handshake().cloned(), server_task.join().unwrap()]
}

/// Returns a client and a server, after their handshake.
pub fn secure(
    transports: (Conn, Conn),
    version: &'static SupportedProtocolVersion,
) -> (Conn, Conn) {
    let authority = Authority::new();
    let config = make_client_config_for_version(&authority, version);
    let (client, server) =
        wrap_in_tls(transports, config, authority.make_server_config(&["localhost"]));
    for state in run_handshake(&client, &server) {
        assert_eq!(state.unwrap().version, version.version);
    }
    (client, server)
}

#[track_caller]
fn get_rustls_error<T>(result: io::Result<T>) -> rustls::Error {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{error}");
    let details = error.downcast::<OpError>().unwrap();
    details.cause().get_ref().unwrap().downcast_ref::<rustls::Error>().unwrap().clone()
}

fn make_client_config_for_version(
    authority: &Authority,
    version: &'static SupportedProtocolVersion,
) -> ClientConfig {
    ClientConfig::builder_with_provider(tls::provider())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_root_certificates(tls::load_roots(authority.root_path()).unwrap())
        .with_no_client_auth()
}

/// Returns the path of a file that `fixtures/generate` wrote.
fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conn/tls/fixtures").join(name)
}

/// A clock that is stopped in the given year, so that the fixtures never expire.
#[derive(Debug)]
struct FixedYear(u64);

/// A year in which the fixtures are valid.
const VALID_YEAR: u64 = 2060;

impl TimeProvider for FixedYear {
    fn current_time(&self) -> Option<UnixTime> {
        Some(UnixTime::since_unix_epoch(Duration::from_hours((self.0 - 1970) * 365 * 24)))
    }
}
