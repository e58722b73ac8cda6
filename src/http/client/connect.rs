//! From a URL to a connection that takes requests: proxies, TLS and the choice of protocol.

use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::uri::Authority;
use http::{Request, Uri, header};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::sender::Sender;
use super::upload::Upload;
use crate::block_on_context;
use crate::context::Context;
use crate::http::async_io::convert_upgraded;
use crate::http::body::{convert_error, invalid_input};
use crate::net::{Conn, Dialer};

/// For a proxy's answer to `CONNECT`, and for a TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// What two requests must have in common to share a connection.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PoolKey {
    is_https: bool,
    /// An upgrade, to WebSocket for example, does.
    requires_http1: bool,
    pub(super) authority: Authority,
}

pub(super) struct Route {
    pub(super) key: PoolKey,
    proxy: Option<Intercept>,
}

impl Route {
    /// The proxy that reads the request, rather than tunnel it.
    pub(super) fn get_forwarding_proxy(&self) -> Option<&Intercept> {
        self.proxy.as_ref().filter(|_| !self.key.is_https)
    }
}

impl PoolKey {
    fn from_uri(uri: &Uri) -> io::Result<PoolKey> {
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err(invalid_input("the URL must start with http:// or https://"));
        };
        let port = authority.as_str().rsplit(']').next().and_then(|rest| rest.rsplit_once(':'));
        if authority.host().is_empty()
            || authority.port().is_none() && port.is_some_and(|(_, port)| !port.is_empty())
        {
            return Err(invalid_input("the URL has no host, or an invalid port"));
        }
        Ok(PoolKey {
            is_https: scheme == "https",
            requires_http1: false,
            authority: authority.clone(),
        })
    }

    /// Without the brackets of an IPv6 address.
    fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    fn format_address(&self) -> String {
        let default_port = if self.is_https { 443 } else { 80 };
        crate::net::join_host_port(self.host(), self.authority.port_u16().unwrap_or(default_port))
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) dialer: Dialer,
    pub(super) assumes_http2: bool,
    proxies: Arc<Matcher>,
    proxies_loopback: bool,
    #[cfg(feature = "tls")]
    tls_config: Option<Arc<crate::tls::ClientConfig>>,
}

impl Connector {
    pub(super) fn new() -> Connector {
        Connector {
            dialer: Dialer::new().timeout(Duration::from_secs(30)),
            assumes_http2: false,
            proxies: Arc::new(Matcher::from_env()),
            proxies_loopback: false,
            #[cfg(feature = "tls")]
            tls_config: None,
        }
    }

    pub(super) fn set_proxies(&mut self, proxies: Matcher) {
        (self.proxies, self.proxies_loopback) = (Arc::new(proxies), true);
    }

    pub(super) fn find_route(&self, parts: &Parts) -> io::Result<Route> {
        let (uri, requires_http1) = (&parts.uri, parts.headers.contains_key(header::UPGRADE));
        let key = PoolKey { requires_http1, ..PoolKey::from_uri(uri)? };
        let is_loopback = key.host() == "localhost"
            || key.host().parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let proxy =
            (self.proxies_loopback || !is_loopback).then(|| self.proxies.intercept(uri)).flatten();
        Ok(Route { key, proxy })
    }

    pub(super) fn connect(&self, context: &Context, route: &Route) -> io::Result<Sender> {
        let dial = |key: &PoolKey| self.dialer.dial_context(context, "tcp", key.format_address());
        let limit = || context.with_timeout(HANDSHAKE_TIMEOUT).0;
        let conn = match &route.proxy {
            None => dial(&route.key)?,
            Some(proxy) => {
                let key = PoolKey::from_uri(proxy.uri())
                    .map_err(|error| crate::sys::add_context(error, "proxy"))?;
                let conn = dial(&key)?;
                let conn = if key.is_https {
                    self.start_tls(&limit(), conn, &key, false)?.0
                } else {
                    conn
                };
                if route.key.is_https {
                    open_tunnel(&limit(), conn, proxy, &route.key)?
                } else {
                    conn
                }
            }
        };
        let allows_http2 = !route.key.requires_http1;
        let (conn, is_http2) = match route.key.is_https {
            true => self.start_tls(&limit(), conn, &route.key, allows_http2)?,
            false => (conn, allows_http2 && self.assumes_http2 && route.proxy.is_none()),
        };
        if is_http2 { Sender::start_http2(context, conn) } else { Sender::start_http1(conn) }
    }

    #[cfg(feature = "tls")]
    pub(super) fn set_tls_config(&mut self, config: crate::tls::ClientConfig) {
        self.tls_config = Some(add_alpn_protocols(config));
    }

    /// Also returns whether the server has chosen HTTP/2.
    #[cfg(feature = "tls")]
    fn start_tls(
        &self,
        context: &Context,
        conn: Conn,
        key: &PoolKey,
        uses_alpn: bool,
    ) -> io::Result<(Conn, bool)> {
        use crate::sync::Mutex;
        use crate::tls::{self, ClientConfig, Session};

        /// One for the process, so that the roots are read once.
        static DEFAULT_CONFIG: Mutex<Option<Arc<ClientConfig>>> = Mutex::new(None);

        let mut config = match &self.tls_config {
            Some(config) => Arc::clone(config),
            None => match &mut *DEFAULT_CONFIG.lock_with_time_slice() {
                Some(config) => Arc::clone(config),
                vacant => Arc::clone(vacant.insert(add_alpn_protocols(tls::client_config()?))),
            },
        };
        if !uses_alpn {
            Arc::make_mut(&mut config).alpn_protocols.clear();
        }
        let conn = tls::client(conn, key.host(), config)?;
        let session = conn.downcast_ref::<Session>().expect("tls::client returns a session");
        let is_http2 = session.handshake_context(context)?.alpn_protocol.as_deref() == Some(b"h2");
        Ok((conn, is_http2))
    }

    #[cfg(not(feature = "tls"))]
    fn start_tls(&self, _: &Context, _: Conn, _: &PoolKey, _: bool) -> io::Result<(Conn, bool)> {
        Err(io::Error::new(ErrorKind::Unsupported, "HTTPS needs greenstd's Cargo feature `tls`"))
    }
}

#[cfg(feature = "tls")]
fn add_alpn_protocols(mut config: crate::tls::ClientConfig) -> Arc<crate::tls::ClientConfig> {
    if config.alpn_protocols.is_empty() {
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    }
    Arc::new(config)
}

fn open_tunnel(
    context: &Context,
    conn: Conn,
    proxy: &Intercept,
    target: &PoolKey,
) -> io::Result<Conn> {
    let address = target.format_address();
    let request = Request::connect(&address)
        .header(header::HOST, &address)
        .body(())
        .map_err(invalid_input)?;
    let mut parts = request.into_parts().0;
    parts
        .headers
        .extend(proxy.basic_auth().map(|value| (header::PROXY_AUTHORIZATION, value.clone())));
    let upload = Upload::new(().into(), &mut parts);
    let mut sender = Sender::start_http1(conn)?;
    let response = block_on_context(context, sender.send(Request::from_parts(parts, upload)))?;
    let response = response.map_err(|failure| convert_error(failure.into_error()))?;
    if !response.status().is_success() {
        let message = format!("the proxy has answered CONNECT with {}", response.status());
        return Err(io::Error::new(ErrorKind::ConnectionRefused, message));
    }
    sender.release_for_upgrade();
    convert_upgraded(context, hyper::upgrade::on(response))
}
