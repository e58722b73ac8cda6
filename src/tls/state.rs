//! The outcome of a handshake.

use rustls::pki_types::CertificateDer;
use rustls::{
    Connection as Engine, HandshakeKind, NamedGroup, ProtocolVersion, SupportedCipherSuite,
};

/// What a handshake agreed on: Go's `tls.ConnectionState`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct State {
    /// The protocol chosen by ALPN, if both ends took part.
    pub alpn_protocol: Option<Vec<u8>>,
    /// The peer's own certificate, which the configuration's verifier accepted. This has one
    /// element, or none if a client sent no certificate.
    pub peer_certificates: Vec<CertificateDer<'static>>,
    /// Every certificate that the peer sent, its own first. **The others are not verified**: a peer
    /// can append any certificate, so base no authorization on them.
    pub unverified_certificates: Vec<CertificateDer<'static>>,
    /// On a server, the host name that the client asked for.
    pub server_name: Option<String>,
    /// The version of TLS.
    pub version: ProtocolVersion,
    /// The cipher suite.
    pub cipher_suite: SupportedCipherSuite,
    /// The key exchange group. A resumed TLS 1.2 session has none.
    pub key_exchange_group: Option<NamedGroup>,
    /// Whether an earlier session was resumed.
    pub did_resume: bool,
}

impl State {
    pub(super) fn from_engine(engine: &Engine) -> State {
        let certificates = engine.peer_certificates().unwrap_or_default();
        State {
            alpn_protocol: engine.alpn_protocol().map(Vec::from),
            peer_certificates: certificates.first().cloned().into_iter().collect(),
            unverified_certificates: certificates.to_vec(),
            server_name: match engine {
                Engine::Server(server) => server.server_name().map(String::from),
                Engine::Client(_) => None,
            },
            version: engine.protocol_version().expect("a handshake negotiates the version"),
            cipher_suite: engine
                .negotiated_cipher_suite()
                .expect("a handshake negotiates the suite"),
            key_exchange_group: engine.negotiated_key_exchange_group().map(|group| group.name()),
            did_resume: engine.handshake_kind() == Some(HandshakeKind::Resumed),
        }
    }
}
