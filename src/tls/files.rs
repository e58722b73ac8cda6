//! Certificates and keys from PEM files. Files are read and parsed off the worker.

use std::io;
use std::path::Path;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use webpki::EndEntityCert;

use super::error::{invalid_file, invalid_line};
use super::pem_file::{Block, CONVERSION_HINT, parse_blocks, read_text};
use crate::blocking;

/// Reads the certificate chain in a PEM file, for rustls's builders. The end-entity certificate
/// comes first. Keys, and text outside the blocks, are ignored.
///
/// # Errors
///
/// If the file has no certificate, any block is damaged, or the first certificate is not X.509
/// version 3. The message names the file and the line.
pub fn load_certificates(path: impl AsRef<Path>) -> io::Result<Vec<CertificateDer<'static>>> {
    let path = path.as_ref();
    blocking(|| {
        let chain: io::Result<Vec<_>> = parse_certificates(path, &read_text(path)?).collect();
        let (line_numbers, chain): (Vec<_>, Vec<_>) = chain?.into_iter().unzip();
        let leaf = chain.first().ok_or_else(|| make_missing_block_error(path, "certificate"))?;
        if let Err(webpki::Error::UnsupportedCertVersion) = EndEntityCert::try_from(leaf) {
            let cause = "the certificate is X.509 version 1, and rustls requires version 3: \
                reissue it with a subjectAltName extension, as in `openssl x509 -req -extfile FILE`";
            return Err(invalid_line(path, line_numbers[0], cause));
        }
        Ok(chain)
    })
}

/// Reads the first private key in a PEM file, for rustls's builders. It may be in the PKCS #8,
/// PKCS #1 or SEC 1 format.
///
/// # Errors
///
/// If the file has no key, the key is encrypted, or it or a block before it is damaged. The message
/// names the file and the line.
pub fn load_private_key(path: impl AsRef<Path>) -> io::Result<PrivateKeyDer<'static>> {
    let path = path.as_ref();
    blocking(|| {
        for block in parse_blocks(path, &read_text(path)?) {
            let Block { line_number, label, der } = block?;
            if label.ends_with("PRIVATE KEY") {
                let key = parse_private_key(&label, der);
                return key.map_err(|cause| invalid_line(path, line_number, cause));
            }
        }
        Err(make_missing_block_error(path, "unencrypted private key"))
    })
}

fn parse_private_key(label: &str, der: Vec<u8>) -> Result<PrivateKeyDer<'static>, &'static str> {
    match label {
        "ENCRYPTED PRIVATE KEY" => Err(
            "the private key is encrypted: decrypt it with `openssl pkey -in FILE -out NEW_FILE`",
        ),
        "OPENSSH PRIVATE KEY" => {
            Err("the private key is in OpenSSH's format: convert it with `ssh-keygen -p -m PKCS8`")
        }
        // As in Go, the contents determine the format, since some tools write the wrong label.
        _ => PrivateKeyDer::try_from(der)
            .map_err(|_| "the private key is not valid PKCS #8, PKCS #1 or SEC 1"),
    }
}

/// Yields each certificate in `text` with its line number, and an error for each damaged block.
pub(super) fn parse_certificates(
    path: &Path,
    text: &str,
) -> impl Iterator<Item = io::Result<(usize, CertificateDer<'static>)>> {
    let blocks = parse_blocks(path, text).into_iter();
    blocks.filter_map(|block| block.and_then(|block| parse_certificate(path, block)).transpose())
}

/// Returns `None` for a block of another type, such as a key.
fn parse_certificate(
    path: &Path,
    Block { line_number, label, der }: Block,
) -> io::Result<Option<(usize, CertificateDer<'static>)>> {
    let cause = match label.as_str() {
        "CERTIFICATE" | "X509 CERTIFICATE" => {
            let certificate = CertificateDer::from(der);
            // This parser accepts every X.509 version, and unknown extensions.
            match webpki::anchor_from_trusted_cert(&certificate) {
                Ok(_) => return Ok(Some((line_number, certificate))),
                Err(error) => format!("the PEM block is not a valid X.509 certificate: {error}"),
            }
        }
        "TRUSTED CERTIFICATE" => {
            format!("a {label} block is unsupported: convert it with `openssl x509 -in FILE`")
        }
        "PKCS7" => {
            format!("a {label} block is unsupported: convert it with `openssl pkcs7 -print_certs`")
        }
        _ => return Ok(None),
    };
    Err(invalid_line(path, line_number, cause))
}

pub(super) fn make_missing_block_error(path: &Path, expected: &str) -> io::Error {
    invalid_file(path, format!("holds no {expected} in PEM form: {CONVERSION_HINT}"))
}
