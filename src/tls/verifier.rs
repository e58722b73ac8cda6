//! WebPKI verification that also accepts a peer whose certificate is itself a root, as Go does.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore,
    SignatureScheme,
};
use webpki::EndEntityCert;

use super::error::invalid_input;
use super::key_exchange::provider;
use super::key_usage::{CLIENT_AUTH, SERVER_AUTH, allows_purpose, may_sign_certificates};
use super::roots::{make_root_store, read_roots};
use crate::blocking;

/// Returns the verifier of [`client_config_trusting`](super::client_config_trusting), for rustls's
/// `with_custom_certificate_verifier`. `roots` is read as by [`load_roots`](super::load_roots).
pub fn load_server_verifier(roots: impl AsRef<Path>) -> io::Result<Arc<dyn ServerCertVerifier>> {
    let path = roots.as_ref();
    blocking(|| make_server_verifier(read_roots(path)?))
}

/// Returns a verifier that requires a client certificate, for rustls's `with_client_cert_verifier`:
/// Go's `RequireAndVerifyClientCert`. `roots` is read as by [`load_roots`](super::load_roots).
///
/// The client's certificate must chain to one of `roots`, or be one of them and within its validity
/// period. A root without `CA:TRUE` stands only for itself.
pub fn load_client_verifier(roots: impl AsRef<Path>) -> io::Result<Arc<dyn ClientCertVerifier>> {
    let path = roots.as_ref();
    let roots = blocking(|| read_roots(path))?;
    let build = |store| WebPkiClientVerifier::builder_with_provider(store, provider()).build();
    Ok(Arc::new(Verifier::new(roots, build).map_err(invalid_input)?))
}

pub(super) fn make_server_verifier(
    roots: Vec<CertificateDer<'static>>,
) -> io::Result<Arc<dyn ServerCertVerifier>> {
    let build = |store| WebPkiServerVerifier::builder_with_provider(store, provider()).build();
    Ok(Arc::new(Verifier::new(roots, build).map_err(invalid_input)?))
}

#[derive(Debug)]
struct Verifier<V: ?Sized> {
    /// Trusts all of `roots`. webpki lets each of them sign other certificates.
    inner: Arc<V>,
    /// Trusts those of `roots` that may sign others, if there are any.
    authorities: Option<Arc<V>>,
    roots: Vec<CertificateDer<'static>>,
}

impl<V: ?Sized> Verifier<V> {
    fn new<E>(
        roots: Vec<CertificateDer<'static>>,
        build: impl Fn(Arc<RootCertStore>) -> Result<Arc<V>, E>,
    ) -> Result<Verifier<V>, E> {
        let inner = build(Arc::new(make_root_store(&roots)))?;
        let signers: Vec<_> = roots.iter().filter(|root| may_sign_certificates(root)).collect();
        let authorities = match signers.len() {
            0 => None,
            count if count == roots.len() => Some(Arc::clone(&inner)),
            _ => Some(build(Arc::new(make_root_store(signers)))?),
        };
        Ok(Verifier { inner, authorities, roots })
    }

    /// Accepts `end_entity` if it chains to an authority, or is byte for byte one of the roots.
    fn verify(
        &self,
        end_entity: &CertificateDer<'_>,
        purpose: &[u64],
        verify_chain: impl FnOnce(&V) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let unknown_issuer = Error::from(CertificateError::UnknownIssuer);
        let is_root = self.roots.contains(end_entity);
        let verifier = if is_root { Some(&self.inner) } else { self.authorities.as_ref() };
        let Err(error) = verify_chain(verifier.ok_or(CertificateError::UnknownIssuer)?) else {
            return Ok(());
        };
        let is_ca = match &error {
            Error::InvalidCertificate(CertificateError::Other(cause)) => {
                cause.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
            }
            _ => false,
        };
        // webpki checks the validity period before it can return either of these errors.
        if is_root && (is_ca || error == unknown_issuer) {
            return match allows_purpose(end_entity, purpose) {
                true => Ok(()),
                false => Err(CertificateError::InvalidPurpose.into()),
            };
        }
        // What a self-signed certificate lacks is trust, so that is the error to report.
        let is_self_issued = EndEntityCert::try_from(end_entity)
            .is_ok_and(|certificate| certificate.issuer() == certificate.subject());
        Err(if is_ca && is_self_issued { unknown_issuer } else { error })
    }
}

/// Forwards the methods that both verifier traits have to `inner`.
macro_rules! forward_signature_methods {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.inner.verify_tls12_signature(message, certificate, signature)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.inner.verify_tls13_signature(message, certificate, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            self.inner.supported_verify_schemes()
        }
    };
}

impl ServerCertVerifier for Verifier<WebPkiServerVerifier> {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify(end_entity, SERVER_AUTH, |verifier| {
            verifier
                .verify_server_cert(end_entity, intermediates, server_name, ocsp_response, now)
                .map(drop)
        })?;
        // webpki has not checked the name of a root whose chain it has rejected.
        verify_server_name(&ParsedCertificate::try_from(end_entity)?, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    forward_signature_methods!();
}

impl ClientCertVerifier for Verifier<dyn ClientCertVerifier> {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.inner.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify(end_entity, CLIENT_AUTH, |verifier| {
            verifier.verify_client_cert(end_entity, intermediates, now).map(drop)
        })?;
        Ok(ClientCertVerified::assertion())
    }

    forward_signature_methods!();
}
