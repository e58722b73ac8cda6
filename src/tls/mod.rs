//! TLS on [`rustls`], as a [`Conn`]: Go's `crypto/tls`. It needs the Cargo feature `tls`.
//!
//! One task can read while another writes, and neither waits for the other. [`Session`] has the
//! rules, and what the handshake agreed on.
//!
//! ```
//! use std::io::{self, Write};
//! use std::sync::Arc;
//!
//! use greenstd::tls;
//!
//! # let dir = tempfile::tempdir()?;
//! # std::env::set_current_dir(&dir)?;
//! # let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
//! # std::fs::write("cert.pem", identity.cert.pem())?;
//! # std::fs::write("ca.pem", identity.cert.pem())?;
//! # std::fs::write("key.pem", identity.signing_key.serialize_pem())?;
//! let config = tls::server_config("cert.pem", "key.pem")?;
//! let listener = tls::listen("tcp", "127.0.0.1:0", Arc::new(config))?;
//! let addr = listener.addr();
//! greenstd::spawn(move || listener.accept()?.write_all(b"a secret"));
//!
//! // `None` in place of a configuration trusts the system's roots.
//! let conn = tls::dial("tcp", addr, Arc::new(tls::client_config_trusting("ca.pem")?))?;
//! assert_eq!(io::read_to_string(conn)?, "a secret");
//! # io::Result::Ok(())
//! ```

mod config;
mod error;
mod files;
mod key_exchange;
mod key_usage;
mod pem_file;
mod records;
mod roots;
mod session;
mod state;
mod verifier;

use std::fmt::Display;
use std::io;
use std::sync::Arc;

pub use rustls;
use rustls::pki_types::ServerName;
pub use rustls::{ClientConfig, ServerConfig};
use rustls::{ClientConnection, ServerConnection};

pub use config::{client_config, client_config_trusting, server_config};
pub use files::{load_certificates, load_private_key};
pub use key_exchange::provider;
pub use roots::load_roots;
pub use session::Session;
pub use state::State;
pub use verifier::{load_client_verifier, load_server_verifier};

use self::error::invalid_input;
use self::key_exchange::GroupSelector;
use crate::net::{self, Acceptor, Conn, Dialer, Listener, OpError};

/// Makes `transport` the client's end of a TLS connection. The handshake waits for the first read or
/// write, or for [`Session::handshake`].
///
/// The server must prove that it is `server_name`, a host name or an IP address. `config` is an
/// `Arc<ClientConfig>`, or `None` for a shared [`client_config`].
///
/// # Errors
///
/// If the name or the configuration is not valid.
pub fn client(
    transport: impl Into<Conn>,
    server_name: &str,
    config: impl Into<Option<Arc<ClientConfig>>>,
) -> io::Result<Conn> {
    let engine = make_client_engine(server_name, config.into())?;
    Ok(Conn::new(Session::new(transport.into(), engine, GroupSelector::P384Enabled)))
}

/// Makes `transport` the server's end of a TLS connection. The handshake waits for the first read or
/// write, or for [`Session::handshake`].
///
/// # Errors
///
/// If the configuration is not valid.
pub fn server(transport: impl Into<Conn>, config: Arc<ServerConfig>) -> io::Result<Conn> {
    let group_selector = GroupSelector::for_server(&config);
    Ok(Conn::new(Session::new(transport.into(), make_server_engine(config)?, group_selector)))
}

/// Connects as [`net::dial`] does, and completes the handshake. The server must prove that it is the
/// host in `address`. `config` is as for [`client`].
///
/// This has no time limit, as in Go. [`dial_with`] takes one.
pub fn dial(
    network: &str,
    address: impl Display,
    config: impl Into<Option<Arc<ClientConfig>>>,
) -> io::Result<Conn> {
    dial_with(&Dialer::new(), network, address, config)
}

/// As [`dial`], with a dialer's options. Its timeout, deadline and context cover the connection and
/// the handshake together. With any of them, this spawns a task, as
/// [`Session::handshake_context`] does.
pub fn dial_with(
    dialer: &Dialer,
    network: &str,
    address: impl Display,
    config: impl Into<Option<Arc<ClientConfig>>>,
) -> io::Result<Conn> {
    let (address, ctx) = (address.to_string(), dialer.cutoff_context());
    let wrap_op_error = |error| OpError::wrap("dial", network, &address, error);
    let engine = parse_host(&address).and_then(|host| make_client_engine(host, config.into()));
    let engine = engine.map_err(wrap_op_error)?;
    let session = Session::new(dialer.dial(network, &address)?, engine, GroupSelector::P384Enabled);
    session.handshake_context(&ctx)?;
    Ok(Conn::new(session))
}

/// Listens as [`net::listen`] does, and gives each connection to [`server`].
///
/// `accept` makes no handshake, so a silent client delays nobody else. Give each connection a
/// deadline, or such a client keeps its handler for ever.
pub fn listen(
    network: &str,
    address: impl Display,
    config: Arc<ServerConfig>,
) -> io::Result<Listener> {
    listener(net::listen(network, address)?, config)
}

/// As [`listen`], on a listener that exists: Go's `tls.NewListener`.
pub fn listener(inner: impl Into<Listener>, config: Arc<ServerConfig>) -> io::Result<Listener> {
    // A bad configuration fails now, and not in every `accept`.
    make_server_engine(Arc::clone(&config))?;
    Ok(Listener::new(TlsAcceptor { inner: inner.into(), config }))
}

struct TlsAcceptor {
    inner: Listener,
    config: Arc<ServerConfig>,
}

impl Acceptor for TlsAcceptor {
    fn inner(&self) -> Option<&Listener> {
        Some(&self.inner)
    }

    fn accept(&self) -> io::Result<Conn> {
        server(self.inner.accept()?, Arc::clone(&self.config))
    }
}

/// Returns the host in `host:port`, without its zone. An empty host is `localhost`, as in a dial.
fn parse_host(address: &str) -> io::Result<&str> {
    let (host, _) = net::split_host_port(address)?;
    let host = host.split_once('%').map_or(host, |(ip, _zone)| ip);
    Ok(if host.is_empty() { "localhost" } else { host })
}

fn make_client_engine(
    name: &str,
    config: Option<Arc<ClientConfig>>,
) -> io::Result<rustls::Connection> {
    let name = ServerName::try_from(name.to_owned())
        .map_err(|_| invalid_input(format!("{name:?} is neither a host name nor an IP address")))?;
    let config = config.map_or_else(config::get_shared_client_config, Ok)?;
    let engine = key_exchange::run_with_p384(true, || ClientConnection::new(config, name));
    Ok(engine.map_err(invalid_input)?.into())
}

fn make_server_engine(config: Arc<ServerConfig>) -> io::Result<rustls::Connection> {
    let mut engine = ServerConnection::new(config).map_err(invalid_input)?;
    // `Session` never reads 0-RTT data. After a rejection, the client resends it as ordinary data.
    engine.reject_early_data();
    Ok(engine.into())
}
