//! Files, roots and names.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::Arc;

use greenstd::net::{self, Addr};
use greenstd::tls::rustls::{CertificateError, Error};
use greenstd::tls::{self, ServerConfig};

use super::{get_rustls_error, get_session};
use crate::pki::Authority;
use crate::support::{Child, TempDir, run_with_workers};

/// Writes "hello" to every client that completes a handshake.
fn spawn_hello_server(config: ServerConfig) -> Addr {
    let listener = tls::listen("tcp", "127.0.0.1:0", Arc::new(config)).unwrap();
    let addr = listener.addr();
    greenstd::spawn(move || {
        for mut conn in listener.incoming().flatten() {
            greenstd::spawn(move || conn.write_all(b"hello"));
        }
    });
    addr
}

#[test]
fn dial_checks_the_certificate_against_the_host_in_the_address() {
    run_with_workers(1, || {
        let authority = Authority::new();
        let config = Arc::new(authority.make_client_config());
        for (certified_host, other) in [("localhost", "127.0.0.1"), ("127.0.0.1", "localhost")] {
            let port =
                spawn_hello_server(authority.make_server_config(&[certified_host])).port().unwrap();
            let dial = |host| tls::dial("tcp4", net::join_host_port(host, port), config.clone());
            assert_eq!(io::read_to_string(dial(certified_host).unwrap()).unwrap(), "hello");
            let error = get_rustls_error(dial(other));
            assert!(error.to_string().contains("not valid for name"), "{error}");
        }
    });
}

#[test]
fn a_second_dial_resumes_the_session() {
    run_with_workers(1, || {
        let authority = Authority::new();
        let addr = spawn_hello_server(authority.make_server_config(&["127.0.0.1"]));
        let config = Arc::new(authority.make_client_config());
        for did_resume in [false, true] {
            let conn = tls::dial("tcp", &addr, config.clone()).unwrap();
            assert_eq!(get_session(&conn).state().unwrap().did_resume, did_resume);
            assert_eq!(io::read_to_string(conn).unwrap(), "hello");
        }
    });
}

#[test]
fn without_a_configuration_only_the_systems_roots_are_trusted() {
    // The child writes the file that `SSL_CERT_FILE` names.
    let directory = tempfile::tempdir().unwrap();
    let child = Child::new().env("SSL_CERT_FILE", directory.path().join("roots.pem"));
    child.env_remove("SSL_CERT_DIR").run(|| {
        let (trusted, unknown) = (Authority::new(), Authority::new());
        let [good, bad] = [&trusted, &unknown]
            .map(|issuer| spawn_hello_server(issuer.make_server_config(&["127.0.0.1"])));

        let error = tls::dial("tcp", &good, None).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains("SSL_CERT_FILE"), "{error}");

        fs::copy(trusted.root_path(), std::env::var("SSL_CERT_FILE").unwrap()).unwrap();
        assert_eq!(io::read_to_string(tls::dial("tcp", good, None).unwrap()).unwrap(), "hello");
        let expected = Error::InvalidCertificate(CertificateError::UnknownIssuer);
        assert_eq!(get_rustls_error(tls::dial("tcp", bad, None)), expected);
    });
}

#[test]
fn a_bad_file_is_named_with_what_is_wrong() {
    run_with_workers(1, || {
        let authority = Authority::new();
        let ((cert, key), (_, other_key)) =
            (authority.issue_certificate(&["a"]), authority.issue_certificate(&["b"]));
        let (missing, truncated) =
            (cert.with_file_name("missing"), cert.with_file_name("truncated"));
        fs::write(&truncated, &fs::read(&cert).unwrap()[..100]).unwrap();
        for (chain, private_key, expected_path, expected_cause) in [
            (&missing, &key, &missing, "No such file"),
            (&key, &key, &key, "holds no certificate"),
            (&cert, &cert, &cert, "holds no unencrypted private key"),
            (&truncated, &key, &truncated, ":1: the PEM block has no complete END marker"),
            (&cert, &other_key, &other_key, "unusable with"),
        ] {
            let message = tls::server_config(chain, private_key).unwrap_err().to_string();
            let rest = message.strip_prefix(expected_path.to_str().unwrap());
            assert!(rest.is_some_and(|rest| rest.contains(expected_cause)), "{message}");
        }

        let both = cert.with_file_name("both");
        fs::write(&both, [fs::read(key).unwrap(), fs::read(cert).unwrap()].concat()).unwrap();
        tls::server_config(&both, &both).unwrap();
    });
}

#[test]
fn a_bad_name_or_configuration_is_refused_at_once() {
    run_with_workers(1, || {
        let authority = Authority::new();
        let error = tls::client(net::pipe().0, "a host", Arc::new(authority.make_client_config()))
            .unwrap_err();
        assert!(error.to_string().contains("\"a host\" is neither"), "{error}");
        let error =
            tls::dial("tcp", "localhost", Arc::new(authority.make_client_config())).unwrap_err();
        assert!(error.to_string().contains("missing port"), "{error}");

        let mut config = authority.make_server_config(&["localhost"]);
        config.max_fragment_size = Some(1);
        let error = tls::listen("tcp", "127.0.0.1:0", Arc::new(config)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    });
}

#[test]
fn the_system_roots_survive_a_byte_order_mark_concatenation_and_a_damaged_entry() {
    for variable in ["SSL_CERT_FILE", "SSL_CERT_DIR"] {
        let directory = TempDir::new();
        let value = directory.path(if variable == "SSL_CERT_FILE" { "roots.pem" } else { "" });
        let child = Child::new().env_remove("SSL_CERT_FILE").env_remove("SSL_CERT_DIR");
        let body = || {
            let mut path = PathBuf::from(std::env::var_os(variable).unwrap());
            if path.is_dir() {
                fs::write(path.join("README"), "not a certificate").unwrap();
                std::os::unix::fs::symlink("roots.pem", path.join("0123abcd.0")).unwrap();
                path.push("roots.pem");
            }
            let authorities = [Authority::new(), Authority::new()];
            let [first, second] = authorities
                .each_ref()
                .map(|issuer| fs::read_to_string(issuer.root_path()).unwrap());
            let (damaged, first) = (&first[..100], first.trim_end());
            fs::write(path, format!("\u{feff}{first}{damaged}{second}")).unwrap();
            for authority in authorities {
                let addr = spawn_hello_server(authority.make_server_config(&["127.0.0.1"]));
                let conn = tls::dial("tcp", addr, None).unwrap();
                assert_eq!(io::read_to_string(conn).unwrap(), "hello");
            }
        };
        child.env(variable, value).inspect(body, |outcome| {
            assert!(outcome.succeeded());
            assert_eq!(outcome.stderr.matches("skipped a TLS root").count(), 1);
            outcome.assert_stderr_has(&["roots.pem:", "no complete END marker"]);
        });
    }
}
