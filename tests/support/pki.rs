//! A certificate authority that lasts for one test, with its PEM files in a directory of its own.

#![allow(dead_code, reason = "each binary uses a part")]

use std::fs;
use std::path::PathBuf;

use greenstd::tls::{self, ClientConfig, ServerConfig};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub struct Authority {
    directory: TempDir,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

impl Authority {
    pub fn new() -> Authority {
        let directory = tempfile::tempdir().unwrap();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, directory.path().to_str().unwrap());
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Authority { directory, issuer };
        fs::write(authority.root_path(), authority.issuer.pem()).unwrap();
        authority
    }

    pub fn root_path(&self) -> PathBuf {
        self.directory.path().join("root.pem")
    }

    /// Returns the paths of a certificate for these names, and of its key.
    pub fn issue_certificate(&self, names: &[&str]) -> (PathBuf, PathBuf) {
        let paths = ["cert", "key"].map(|part| format!("{}.{part}.pem", names[0]));
        let [cert_path, key_path] = paths.map(|name| self.directory.path().join(name));
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new(names).unwrap().signed_by(&key, &self.issuer).unwrap();
        fs::write(&cert_path, cert.pem()).unwrap();
        fs::write(&key_path, key.serialize_pem()).unwrap();
        (cert_path, key_path)
    }

    pub fn make_server_config(&self, names: &[&str]) -> ServerConfig {
        let (cert, key) = self.issue_certificate(names);
        tls::server_config(cert, key).unwrap()
    }

    pub fn make_client_config(&self) -> ClientConfig {
        tls::client_config_trusting(self.root_path()).unwrap()
    }
}
