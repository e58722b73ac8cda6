//! The cryptography provider, and a server's choice of the key exchange group.
//!
//! A rustls server ranks the groups that both ends support: post-quantum ones, then P-384, then the
//! rest in the client's order. It considers neither its provider's order nor the client's key
//! shares. Nearly every client lists P-384, so one without post-quantum support would get a
//! HelloRetryRequest and the slowest curve. Removing P-384 from the provider would reject the peers
//! that have no other group.
//!
//! So [`GroupSelector`] reads the ClientHello first, and disables [`OptionalP384`] for that
//! handshake if the client lists a faster curve before it.

use std::cell::Cell;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs::{self, kx_group};
use rustls::crypto::{ActiveKeyExchange, CryptoProvider, SupportedKxGroup};
use rustls::ffdhe_groups::FfdheGroup;
use rustls::server::Acceptor;
use rustls::{NamedGroup, ProtocolVersion, ServerConfig};

crate::task_local! {
    /// rustls passes no connection state to a group. This is task-local, not thread-local, since
    /// a certificate resolver may park while it is set.
    static IS_P384_DISABLED: Cell<bool> = Cell::new(false);
}

/// Returns the cryptography provider of this module's configurations, for rustls's
/// `builder_with_provider`.
///
/// It is rustls's default, `aws-lc-rs`, with the key exchange groups X25519MLKEM768, X25519, P-256
/// and P-384, in that order. A server of this module selects X25519MLKEM768, which is post-quantum,
/// if the client supports it, and otherwise the client's first choice.
///
/// A configuration built on any other provider works with this module as well.
pub fn provider() -> Arc<CryptoProvider> {
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, &OptionalP384];
    Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() })
}

/// P-384, unless `IS_P384_DISABLED` is set.
#[derive(Debug)]
struct OptionalP384;

impl SupportedKxGroup for OptionalP384 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, rustls::Error> {
        kx_group::SECP384R1.start()
    }

    fn ffdhe_group(&self) -> Option<FfdheGroup<'static>> {
        None
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp384r1
    }

    fn fips(&self) -> bool {
        kx_group::SECP384R1.fips()
    }

    fn usable_for_version(&self, _version: ProtocolVersion) -> bool {
        IS_P384_DISABLED.try_with(Cell::get) != Ok(true)
    }
}

/// Decides whether one handshake may use P-384.
pub(super) enum GroupSelector {
    AwaitingClientHello { parser: Box<Acceptor>, provider: Arc<CryptoProvider> },
    P384Disabled,
    P384Enabled,
}

impl GroupSelector {
    pub(super) fn for_server(config: &ServerConfig) -> GroupSelector {
        let provider = Arc::clone(config.crypto_provider());
        GroupSelector::AwaitingClientHello { parser: Box::default(), provider }
    }

    /// Parses the next `bytes` from the peer, until the ClientHello is complete. If it is invalid,
    /// the engine reports that when it gets the same bytes.
    pub(super) fn inspect_input(&mut self, mut bytes: &[u8]) {
        while let GroupSelector::AwaitingClientHello { parser, provider } = self
            && !bytes.is_empty()
        {
            let accepted = parser.read_tls(&mut bytes).ok().and_then(|_| parser.accept().ok());
            *self = match accepted {
                Some(None) => continue,
                Some(Some(accepted))
                    if prefers_faster_curve(accepted.client_hello().named_groups(), provider) =>
                {
                    GroupSelector::P384Disabled
                }
                _ => GroupSelector::P384Enabled,
            };
        }
    }

    /// Calls `process_packets` with the decision in effect.
    pub(super) fn apply<T>(&self, process_packets: impl FnOnce() -> T) -> T {
        run_with_p384(!matches!(self, GroupSelector::P384Disabled), process_packets)
    }
}

/// Calls can nest, since a certificate resolver may make a TLS connection of its own.
pub(super) fn run_with_p384<T>(is_enabled: bool, f: impl FnOnce() -> T) -> T {
    let was_disabled = IS_P384_DISABLED.try_with(|flag| flag.replace(!is_enabled)) == Ok(true);
    crate::defer! { _ = IS_P384_DISABLED.try_with(|flag| flag.set(was_disabled)); }
    f()
}

/// Returns whether `client_groups` has X25519 or P-256 before P-384, and `provider` has it too.
fn prefers_faster_curve(client_groups: Option<&[NamedGroup]>, provider: &CryptoProvider) -> bool {
    let groups = client_groups.unwrap_or_default().iter();
    groups
        .take_while(|&&group| group != NamedGroup::secp384r1)
        .filter(|group| matches!(group, NamedGroup::X25519 | NamedGroup::secp256r1))
        .any(|&group| provider.kx_groups.iter().any(|supported| supported.name() == group))
}
