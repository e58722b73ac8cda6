//! Configurations from PEM files and from the system's roots. Files are read off the worker.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::ServerCertVerifier;
use rustls::{ClientConfig, ServerConfig};

use super::error::{invalid_file, invalid_input};
use super::files::{load_certificates, load_private_key};
use super::key_exchange::provider;
use super::roots::read_system_roots;
use super::verifier::{load_server_verifier, make_server_verifier};
use crate::blocking;
use crate::sync::{Mutex, Once};

/// Returns the configuration of a server with this certificate chain, its own certificate first,
/// and this key: Go's `tls.LoadX509KeyPair`. The two may be one file.
///
/// It supports TLS 1.2 and 1.3, and requests no client certificate. For ALPN, set
/// `alpn_protocols` on it.
///
/// # Errors
///
/// Those of [`load_certificates`] and [`load_private_key`], and if the key is of an unsupported type
/// or does not match the first certificate.
pub fn server_config(chain: impl AsRef<Path>, key: impl AsRef<Path>) -> io::Result<ServerConfig> {
    let (chain, key) = (chain.as_ref(), key.as_ref());
    let add_paths = |error| match error {
        rustls::Error::InvalidCertificate(_) => invalid_file(chain, error),
        rustls::Error::InconsistentKeys(_) => {
            let cause = "the key does not match the first certificate, which must be the server's";
            invalid_file(key, format!("unusable with {}: {cause}", chain.display()))
        }
        _ => {
            let supported = "RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519";
            invalid_file(key, format!("the key is damaged, or is not {supported} ({error})"))
        }
    };
    seed_random_generator();
    ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(invalid_input)?
        .with_no_client_auth()
        .with_single_cert(load_certificates(chain)?, load_private_key(key)?)
        .map_err(add_paths)
}

/// Returns the configuration of a client that trusts the system's roots, or those that
/// `SSL_CERT_FILE` and `SSL_CERT_DIR` name. Each call reads them again.
///
/// The rules of [`client_config_trusting`] apply to them.
///
/// # Errors
///
/// [`NotFound`](io::ErrorKind::NotFound) if there are none.
pub fn client_config() -> io::Result<ClientConfig> {
    make_client_config(blocking(|| make_server_verifier(read_system_roots()?))?)
}

/// Returns the configuration of a client that trusts only the certificates in a PEM file. It is read
/// as by [`load_roots`](super::load_roots).
///
/// The server's certificate must chain to one of `roots` or be one of them, as the output of
/// `openssl req -x509` is when both ends use it. Its name and validity period are checked either way.
pub fn client_config_trusting(roots: impl AsRef<Path>) -> io::Result<ClientConfig> {
    make_client_config(load_server_verifier(roots)?)
}

/// One for the process, so that the roots are read once and sessions resume. An error is not cached.
pub(super) fn get_shared_client_config() -> io::Result<Arc<ClientConfig>> {
    static SHARED: Mutex<Option<Arc<ClientConfig>>> = Mutex::new(None);

    match &mut *SHARED.lock_with_time_slice() {
        Some(config) => Ok(Arc::clone(config)),
        vacant => Ok(Arc::clone(vacant.insert(Arc::new(client_config()?)))),
    }
}

fn make_client_config(verifier: Arc<dyn ServerCertVerifier>) -> io::Result<ClientConfig> {
    seed_random_generator();
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(invalid_input)?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

/// AWS-LC collects CPU jitter entropy on its first use in a process, which takes tens of
/// milliseconds. This does that off the worker, and outside the deadline of the first handshake.
fn seed_random_generator() {
    static SEEDED: Once = Once::new();

    // A failure recurs in the handshake, which reports it.
    SEEDED.call_once(|| _ = blocking(|| provider().secure_random.fill(&mut [0])));
}
