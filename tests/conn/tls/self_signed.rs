//! A peer whose own certificate is a trusted root.

use std::sync::Arc;
use std::{fs, io};

use greenstd::tls::rustls::pki_types::{CertificateDer, UnixTime};
use greenstd::tls::rustls::{CertificateError, Error};
use greenstd::tls::{self, ClientConfig, ServerConfig, State};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};

use super::{
    FixedYear, VALID_YEAR, get_fixture_path, get_rustls_error, run_handshake, wrap_in_tls,
};
use crate::pki::Authority;
use crate::support::run_with_workers;
use crate::support::sockets::make_tcp_conn_pair;

/// Returns the client's result of a handshake with a server that presents `p256.pem`.
fn verify_server(root: &str, server_name: &str, year: u64) -> io::Result<State> {
    let mut client = tls::client_config_trusting(get_fixture_path(root)).unwrap();
    client.time_provider = Arc::new(FixedYear(year));
    let server = tls::server_config(get_fixture_path("p256.pem"), get_fixture_path("p256.key"));
    let (client_transport, server_transport) = make_tcp_conn_pair();
    let client = tls::client(client_transport, server_name, Arc::new(client)).unwrap();
    let server = tls::server(server_transport, Arc::new(server.unwrap())).unwrap();
    let [client_result, _] = run_handshake(&client, &server);
    client_result
}

/// Returns the server's result of a handshake with a client that presents `p256.pem`.
fn verify_client(root: &str, year: u64) -> io::Result<State> {
    let authority = Authority::new();
    let (chain, key) = authority.issue_certificate(&["localhost"]);
    let mut server = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(tls::load_client_verifier(get_fixture_path(root)).unwrap())
        .with_single_cert(
            tls::load_certificates(chain).unwrap(),
            tls::load_private_key(key).unwrap(),
        )
        .unwrap();
    server.time_provider = Arc::new(FixedYear(year));
    let client = ClientConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(tls::load_server_verifier(authority.root_path()).unwrap())
        .with_client_auth_cert(
            tls::load_certificates(get_fixture_path("p256.pem")).unwrap(),
            tls::load_private_key(get_fixture_path("p256.key")).unwrap(),
        )
        .unwrap();
    let (client, server) = wrap_in_tls(make_tcp_conn_pair(), client, server);
    let [_, server_result] = run_handshake(&client, &server);
    server_result
}

#[track_caller]
fn get_certificate_error(result: io::Result<State>) -> CertificateError {
    match get_rustls_error(result) {
        Error::InvalidCertificate(error) => error,
        error => panic!("expected a certificate error, got {error}"),
    }
}

#[test]
fn the_output_of_openssl_req_is_accepted_only_if_trusted_and_within_its_validity_period() {
    run_with_workers(1, || {
        let expected = tls::load_certificates(get_fixture_path("p256.pem")).unwrap();
        let verifiers: [fn(&str, u64) -> io::Result<State>; 2] =
            [|root, year| verify_server(root, "localhost", year), verify_client];
        for verify in verifiers {
            assert_eq!(verify("p256.pem", VALID_YEAR).unwrap().peer_certificates, expected);
            let error = get_certificate_error(verify("p256.pem", 2000));
            assert!(matches!(error, CertificateError::NotValidYetContext { .. }), "{error}");
            let error = get_certificate_error(verify("p256.pem", 2500));
            assert!(matches!(error, CertificateError::ExpiredContext { .. }), "{error}");
            // The first has the same subject, and the second has the same key as well.
            for other_root in ["p521.pem", "version1.pem"] {
                let error = get_certificate_error(verify(other_root, VALID_YEAR));
                assert_eq!(error, CertificateError::UnknownIssuer);
            }
        }
    });
}

#[test]
fn a_trusted_server_certificate_must_have_the_server_name() {
    run_with_workers(1, || {
        let error = get_certificate_error(verify_server("p256.pem", "other.test", VALID_YEAR));
        assert!(matches!(error, CertificateError::NotValidForNameContext { .. }), "{error}");
    });
}

#[test]
fn a_leaf_can_be_trusted_without_its_issuer_within_its_validity_period() {
    run_with_workers(1, || {
        let authority = Authority::new();
        let (chain, key) = authority.issue_certificate(&["localhost"]);
        let connect = |year| {
            let mut client = tls::client_config_trusting(&chain).unwrap();
            client.time_provider = Arc::new(FixedYear(year));
            let server = tls::server_config(&chain, &key).unwrap();
            let (client, server) = wrap_in_tls(make_tcp_conn_pair(), client, server);
            let [client_result, _] = run_handshake(&client, &server);
            client_result
        };
        let expected = tls::load_certificates(&chain).unwrap();
        assert_eq!(connect(VALID_YEAR).unwrap().peer_certificates, expected);
        // rcgen's certificates expire in 4096.
        let error = get_certificate_error(connect(5000));
        assert!(matches!(error, CertificateError::ExpiredContext { .. }), "{error}");
    });
}

fn make_root(
    is_ca: IsCa,
    purposes: &[ExtendedKeyUsagePurpose],
) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, "root");
    (params.is_ca, params.extended_key_usages) = (is_ca, purposes.into());
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// Returns the results for `certificate` as a server's and as a client's.
fn verify_in_both_roles(
    roots_pem: &str,
    certificate: &CertificateDer<'_>,
) -> [Result<(), Error>; 2] {
    let (file, now) = (tempfile::NamedTempFile::new().unwrap(), UnixTime::now());
    fs::write(&file, roots_pem).unwrap();
    let name = "localhost".try_into().unwrap();
    let (server, client) = (tls::load_server_verifier(&file), tls::load_client_verifier(&file));
    [
        server.unwrap().verify_server_cert(certificate, &[], &name, &[], now).map(drop),
        client.unwrap().verify_client_cert(certificate, &[], now).map(drop),
    ]
}

#[test]
fn a_root_that_is_no_authority_cannot_sign_for_others() {
    run_with_workers(1, || {
        let other_root = fs::read_to_string(Authority::new().root_path()).unwrap();
        for is_ca in [IsCa::NoCa, IsCa::ExplicitNoCa, IsCa::Ca(BasicConstraints::Constrained(0))] {
            let expected = match is_ca {
                IsCa::Ca(_) => Ok(()),
                _ => Err(Error::from(CertificateError::UnknownIssuer)),
            };
            let root = make_root(is_ca, &[]);
            let params = CertificateParams::new(["localhost".into()]).unwrap();
            let signed = params.signed_by(&KeyPair::generate().unwrap(), &root).unwrap();
            for roots in [root.pem(), root.pem() + &other_root] {
                assert_eq!(verify_in_both_roles(&roots, root.der()), [Ok(()), Ok(())]);
                let results = verify_in_both_roles(&roots, signed.der());
                assert_eq!(results, [expected.clone(), expected.clone()]);
            }
        }
    });
}

#[test]
fn a_trusted_certificate_serves_only_its_listed_purposes() {
    use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};

    run_with_workers(1, || {
        for is_ca in [IsCa::NoCa, IsCa::Ca(BasicConstraints::Unconstrained)] {
            for (purpose, expected) in [(ServerAuth, [true, false]), (ClientAuth, [false, true])] {
                let root = make_root(is_ca, &[purpose]);
                let results = verify_in_both_roles(&root.pem(), root.der());
                assert_eq!(results.map(|result| result.is_ok()), expected);
            }
        }
    });
}
