//! Full TLS handshakes with greenstd's default settings. `go/workloads/handshake.go` has Go's twin.

use std::error::Error;
use std::fs;
use std::io::{self, Read, Write};
use std::sync::Arc;

use greenstd::net::{Addr, Conn};
use greenstd::tls::rustls::ProtocolVersion;
use greenstd::tls::rustls::client::Resumption;
use greenstd::tls::{self, ClientConfig, ServerConfig, Session};
use kit::Args;
use kit::blocking::run_in_window;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::Green;

const GREETING: &[u8] = b"ok";

/// Reports the time per connection from `--tasks` clients: the dial, the handshake, a greeting from
/// the server and the close of both ends.
pub fn repeat_handshakes(args: &Args) -> ! {
    let host = args.addr.ip().to_string();
    let (client_config, server_config) = create_configs(host).expect("create the TLS configs");
    let listener = tls::listen("tcp", args.addr, Arc::new(server_config)).expect("listen");
    let (addr, client_config) = on_greenstd::leak((listener.addr(), Arc::new(client_config)));
    greenstd::spawn(move || {
        for conn in listener.incoming() {
            greenstd::spawn(move || conn.and_then(send_greeting).expect("serve"));
        }
    });
    let (window, _) = run_in_window::<Green, _, _>(args, 0..args.tasks, move |_, mut counter| {
        while counter.advance() {
            receive_greeting(addr, client_config).expect("dial and read");
        }
    });
    window.report(1)
}

/// The server closes first, so that TIME_WAIT does not use up the clients' ports.
fn send_greeting(mut conn: Conn) -> io::Result<()> {
    conn.write_all(GREETING)?;
    conn.close()
}

fn receive_greeting(addr: &Addr, config: &Arc<ClientConfig>) -> io::Result<()> {
    let mut conn = tls::dial("tcp", addr, Arc::clone(config))?;
    let state = conn.downcast_ref().and_then(Session::state).expect("dial completes the handshake");
    assert_eq!((state.version, state.did_resume), (ProtocolVersion::TLSv1_3, false));
    let mut received = Vec::new();
    conn.read_to_end(&mut received)?;
    assert_eq!(received, GREETING);
    conn.close()
}

/// Creates a CA and a certificate for `host`, both ECDSA P-256. With a self-signed certificate, a
/// client could skip the verification of its signature.
fn create_configs(host: String) -> Result<(ClientConfig, ServerConfig), Box<dyn Error>> {
    let generate_key = || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256);
    let mut ca_params = CertificateParams::default();
    ca_params.distinguished_name.push(DnType::CommonName, "benchmark CA");
    ca_params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let ca = CertifiedIssuer::self_signed(ca_params, generate_key()?)?;
    let key = generate_key()?;
    let certificate = CertificateParams::new([host])?.signed_by(&key, &ca)?;

    let directory = tempfile::tempdir()?;
    let write_file = |name: &str, pem: String| {
        let path = directory.path().join(name);
        fs::write(&path, pem).map(|()| path)
    };
    let mut client_config = tls::client_config_trusting(write_file("ca.pem", ca.pem())?)?;
    // Go's default too.
    client_config.resumption = Resumption::disabled();
    let certificate_path = write_file("cert.pem", certificate.pem())?;
    let key_path = write_file("key.pem", key.serialize_pem())?;
    Ok((client_config, tls::server_config(certificate_path, key_path)?))
}
