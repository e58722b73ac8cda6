//! Root certificates, from a PEM file or from the system. The readers block their thread.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;

use super::files::{make_missing_block_error, parse_certificates};
use super::pem_file::read_text;
use crate::{blocking, sys};

/// Reads the certificates in a PEM file as roots to trust, for rustls's builders.
///
/// A damaged entry is skipped, with one line on standard error that names the file and the line.
///
/// The store is for authorities: rustls lets each of its certificates sign others, even without
/// `CA:TRUE`, and rejects a peer that presents one with `CA:TRUE`. To trust peers' own certificates, use
/// [`load_server_verifier`](super::load_server_verifier) or
/// [`load_client_verifier`](super::load_client_verifier).
///
/// # Errors
///
/// If the file cannot be read, or has no usable certificate.
pub fn load_roots(path: impl AsRef<Path>) -> io::Result<RootCertStore> {
    let path = path.as_ref();
    blocking(|| read_roots(path).map(|roots| make_root_store(&roots)))
}

pub(super) fn make_root_store<'a>(
    roots: impl IntoIterator<Item = &'a CertificateDer<'static>>,
) -> RootCertStore {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.into_iter().map(|root| CertificateDer::from(&**root)));
    store
}

pub(super) fn read_roots(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let mut collector = RootCollector::default();
    collector.add_file(path);
    collector.finish().map_err(|cause| cause.expect("`add_file` adds a root or an error"))
}

/// Reads the roots in `SSL_CERT_FILE` and `SSL_CERT_DIR`. If neither is set, reads the platform's.
pub(super) fn read_system_roots() -> io::Result<Vec<CertificateDer<'static>>> {
    let mut file = env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let directory_list = env::var_os("SSL_CERT_DIR").unwrap_or_default();
    let mut directories: Vec<_> =
        env::split_paths(&directory_list).filter(|path| !path.as_os_str().is_empty()).collect();

    let mut collector = RootCollector::default();
    if file.is_none() && directories.is_empty() {
        if cfg!(target_os = "macos") {
            let keychain = rustls_native_certs::load_native_certs();
            collector.roots = keychain.certs;
            collector.errors.extend(keychain.errors.into_iter().map(io::Error::other));
        } else {
            // The locations that `rustls_native_certs` uses. Its PEM parser drops blocks silently.
            let locations = openssl_probe::probe();
            file = locations.cert_file;
            directories = locations.cert_dir;
            directories.retain(|path| !path.as_os_str().is_empty());
        }
    }
    file.iter().for_each(|path| collector.add_file(path));
    directories.iter().for_each(|path| collector.add_directory(path));
    let mut roots = collector.finish().map_err(|cause| {
        let cause = cause.map(|error| format!(" ({error})")).unwrap_or_default();
        let fix = "install ca-certificates, or set SSL_CERT_FILE";
        let message = format!("the system has no root certificates{cause}: {fix}");
        io::Error::new(ErrorKind::NotFound, message)
    })?;
    // A directory usually repeats the contents of the bundle.
    roots.sort_unstable_by(|a, b| a[..].cmp(b));
    roots.dedup();
    Ok(roots)
}

#[derive(Default)]
struct RootCollector {
    roots: Vec<CertificateDer<'static>>,
    errors: Vec<io::Error>,
    /// Canonical paths. `openssl rehash` adds a symbolic link to each file of a directory.
    visited_paths: BTreeSet<PathBuf>,
}

impl RootCollector {
    fn add_file(&mut self, path: &Path) {
        self.visited_paths.extend(fs::canonicalize(path));
        match read_text(path) {
            Ok(text) => self.add_text(path, &text),
            Err(error) => self.errors.push(error),
        }
    }

    /// Files with no certificate, and unreadable ones, are not errors: such a directory also holds
    /// revocation lists, scripts and private keys.
    fn add_directory(&mut self, directory: &Path) {
        let entries = match fs::read_dir(directory) {
            Ok(entries) => entries,
            Err(error) => {
                let message = format!("{}: {error}", directory.display());
                return self.errors.push(io::Error::new(error.kind(), message));
            }
        };
        for path in entries.flatten().flat_map(|entry| fs::canonicalize(entry.path())) {
            if path.is_file()
                && self.visited_paths.insert(path.clone())
                && let Ok(text) = read_text(&path)
                && text.contains("BEGIN CERTIFICATE")
            {
                self.add_text(&path, &text);
            }
        }
    }

    fn add_text(&mut self, path: &Path, text: &str) {
        let mut entries = parse_certificates(path, text).peekable();
        if entries.peek().is_none() {
            self.errors.push(make_missing_block_error(path, "certificate"));
        }
        for entry in entries {
            match entry {
                Ok((_, root)) => self.roots.push(root),
                Err(error) => self.errors.push(error),
            }
        }
    }

    /// Returns the roots and reports each error. If there is no root, returns the first error.
    fn finish(self) -> Result<Vec<CertificateDer<'static>>, Option<io::Error>> {
        if self.roots.is_empty() {
            return Err(self.errors.into_iter().next());
        }
        for error in self.errors {
            sys::write_stderr(format!("greenstd: skipped a TLS root: {error}\n").as_bytes());
        }
        Ok(self.roots)
    }
}
