//! Certificates and keys in the forms in which editors and tools save them.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use greenstd::tls;
use greenstd::tls::rustls::pki_types::pem::PemObject;
use greenstd::tls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::{FixedYear, VALID_YEAR, get_fixture_path, run_handshake, wrap_in_tls};
use crate::support::sockets::make_tcp_conn_pair;
use crate::support::{Child, TempDir, run_with_workers};

fn read_fixture(name: &str) -> String {
    fs::read_to_string(get_fixture_path(name)).unwrap()
}

fn write_file(directory: &TempDir, contents: impl AsRef<[u8]>) -> PathBuf {
    let path = directory.path("input.pem");
    fs::write(&path, contents).unwrap();
    path
}

fn parse_certificate(text: &str) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(text.as_bytes()).unwrap()
}

fn comment_out(text: &str) -> String {
    text.lines().map(|line| format!("# {line}\n")).collect()
}

fn encode_utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[track_caller]
fn assert_file_error(result: io::Result<impl Debug>, path: &Path, line: usize, expected: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    let message = error.to_string();
    assert!(message.starts_with(&format!("{}:{line}: ", path.display())), "{message}");
    assert!(expected.iter().all(|part| message.contains(part)), "{message}");
}

/// Returns files that hold the blocks `first` and `second`, and nothing else that counts.
fn make_layouts(first: &str, second: &str) -> Vec<Vec<u8>> {
    let both = format!("{first}{second}");
    let texts = [
        format!("{}{}", first.trim_end(), second.trim_end()),
        format!("\u{feff}{first}\u{feff}{second}"),
        format!("Bag Attributes\n  friendlyName: é\n{first}----------\n# BEGIN to END\n{second}"),
        format!("{}{both}", comment_out(second)),
        format!("{both}\0"),
        both.replace('\n', "\r\n"),
        both.replace('\n', "\r"),
        both.replace('\n', "\n\n"),
        both.replace('\n', " \n    "),
        both.replace('\n', " "),
    ];
    let latin1 = [b"subject=Soci\xe9t\xe9\n", both.as_bytes()].concat();
    texts.into_iter().map(String::into_bytes).chain([latin1]).collect()
}

#[test]
fn every_block_loads_in_any_layout() {
    run_with_workers(1, || {
        let directory = TempDir::new();
        let [leaf, issuer, key] = ["p256.pem", "p521.pem", "p256.key"].map(read_fixture);
        for contents in make_layouts(&leaf, &issuer) {
            let path = write_file(&directory, contents);
            let expected = [parse_certificate(&leaf), parse_certificate(&issuer)];
            assert_eq!(tls::load_certificates(&path).unwrap(), expected);
            assert_eq!(tls::load_roots(&path).unwrap().len(), 2);
        }
        let expected = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
        for contents in [make_layouts(&key, &leaf), make_layouts(&leaf, &key)].concat() {
            assert_eq!(tls::load_private_key(write_file(&directory, contents)).unwrap(), expected);
        }
    });
}

/// Returns damaged copies of `block`, each with the line index and a part of the expected error.
fn make_damaged_blocks(block: &str) -> Vec<(Vec<u8>, usize, &'static str)> {
    let lines: Vec<_> = block.split_inclusive('\n').collect();
    let end_index = lines.len() - 1;
    let remove_line = |index: usize| [&lines[..index], &lines[index + 1..]].concat().concat();
    let texts = [
        (remove_line(0), end_index - 1, "END marker has no"),
        (remove_line(2), 0, "not a valid X.509 certificate"),
        (remove_line(end_index), 0, "no complete END marker"),
        (block.replacen("MII", "M?I", 1), 0, "damaged"),
        (block.replace("END CERTIFICATE", "END X509 CRL"), 0, "damaged"),
        (block.replace("-----", "—–"), end_index, "END marker has no"),
        (block.replace("CERTIFICATE", "TRUSTED CERTIFICATE"), 0, "openssl x509"),
        (block.replace("CERTIFICATE", "PKCS7"), 0, "openssl pkcs7"),
        (format!("#{block}"), 0, "commented out"),
    ];
    let texts = texts.map(|(text, line_index, cause)| (text.into_bytes(), line_index, cause));
    texts.into_iter().chain([(encode_utf16(block), 0, "UTF-16")]).collect()
}

#[test]
fn a_damaged_block_in_a_chain_is_an_error_that_names_its_line() {
    run_with_workers(1, || {
        let directory = TempDir::new();
        let [leaf, issuer] = ["p256.pem", "p521.pem"].map(read_fixture);
        for (damaged, line_index, cause) in make_damaged_blocks(&issuer) {
            for suffix in ["", &issuer] {
                let contents = [leaf.as_bytes(), &damaged, suffix.as_bytes()].concat();
                let path = write_file(&directory, contents);
                let line = leaf.lines().count() + 1 + line_index;
                assert_file_error(tls::load_certificates(&path), &path, line, &[cause]);
            }
        }
    });
}

#[test]
fn a_damaged_root_is_reported_and_the_others_load() {
    let [first, second, third] = ["p256.pem", "p521.pem", "rsa.pem"].map(read_fixture);
    let damaged_blocks = make_damaged_blocks(&second);
    let body = || {
        let directory = TempDir::new();
        for (damaged, line_index, cause) in &damaged_blocks {
            let contents = [first.as_bytes(), damaged, third.as_bytes()].concat();
            assert_eq!(tls::load_roots(write_file(&directory, contents)).unwrap().len(), 2);
            let path = write_file(&directory, damaged);
            assert_file_error(tls::load_roots(&path), &path, 1 + line_index, &[cause]);
        }
    };
    Child::new().inspect(body, |outcome| {
        assert!(outcome.succeeded());
        let reports = outcome.stderr.lines().filter(|line| line.contains("skipped a TLS root"));
        let reports: Vec<_> = reports.collect();
        assert_eq!(reports.len(), damaged_blocks.len());
        for (report, (_, line_index, cause)) in reports.iter().zip(&damaged_blocks) {
            let location = format!("input.pem:{}: ", first.lines().count() + 1 + line_index);
            assert!(report.contains(&location) && report.contains(cause), "{report}");
        }
    });
}

#[test]
fn each_key_type_and_format_completes_a_handshake() {
    run_with_workers(1, || {
        for (certificate, key) in [
            ("p256.pem", "p256_no_public.key"),
            ("p256.pem", "p256_no_public_pkcs8.key"),
            ("p521.pem", "p521.key"),
            ("rsa.pem", "rsa.key"),
            ("rsa.pem", "rsa_pkcs1.key"),
            ("ed25519.pem", "ed25519.key"),
        ] {
            let [certificate, key] = [certificate, key].map(get_fixture_path);
            let mut client = tls::client_config_trusting(&certificate).unwrap();
            client.time_provider = Arc::new(FixedYear(VALID_YEAR));
            let server = tls::server_config(&certificate, key).unwrap();
            let (client, server) = wrap_in_tls(make_tcp_conn_pair(), client, server);
            let [state, _] = run_handshake(&client, &server).map(Result::unwrap);
            assert_eq!(state.peer_certificates, tls::load_certificates(certificate).unwrap());
        }
    });
}

#[test]
fn the_contents_of_a_key_override_its_label() {
    run_with_workers(1, || {
        let directory = TempDir::new();
        let path = write_file(&directory, read_fixture("rsa_pkcs1.key").replace(" RSA ", " "));
        assert!(matches!(tls::load_private_key(path).unwrap(), PrivateKeyDer::Pkcs1(_)));
    });
}

#[test]
fn an_unsupported_file_is_an_error_that_names_the_cause_and_the_fix() {
    run_with_workers(1, || {
        let [certificate, key, version1] =
            ["p256.pem", "p256.key", "version1.pem"].map(get_fixture_path);
        let result = tls::server_config(&version1, &key);
        assert_file_error(result, &version1, 1, &["X.509 version 1", "subjectAltName"]);
        assert_eq!(tls::load_roots(version1).unwrap().len(), 1);

        for path in ["encrypted_traditional.key", "encrypted_pkcs8.key"].map(get_fixture_path) {
            let result = tls::server_config(&certificate, &path);
            assert_file_error(result, &path, 1, &["is encrypted", "openssl pkey"]);
        }

        let directory = TempDir::new();
        let der = parse_certificate(&read_fixture("p256.pem"));
        let line_index = der.split(|&byte| byte == b'\n').position(|line| line.contains(&0));
        let path = write_file(&directory, der);
        let result = tls::server_config(&path, &key);
        assert_file_error(result, &path, 1 + line_index.unwrap(), &["-inform DER"]);
        let path = write_file(&directory, encode_utf16(&read_fixture("p256.key")));
        assert_file_error(tls::server_config(&certificate, &path), &path, 1, &["UTF-16", "UTF-8"]);
    });
}
