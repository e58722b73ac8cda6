//! A request, as its handler sees it.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use http::request::Parts;
use http::{Extensions, HeaderMap, Method, Uri, Version, header};

use super::body::Body;
use super::transport::Http1Transport;
use crate::context::Context;
use crate::net::{Addr, Conn};

/// A request to a server. Reading it reads its body, and sends `100 Continue` if the client waits for it.
///
/// `read_to_end` and `read_to_string` stop at the server's
/// [`max_buffered_body_len`](super::Server::max_buffered_body_len). Other reads have no limit unless
/// [`Body::set_max_len`] sets one. If a read fails and the handler returns an error, the response is a
/// 413, a 408 or a 400 in place of a 500.
pub struct Request {
    pub(super) parts: Parts,
    pub(super) body: Body,
    conn: Conn,
    max_buffered_len: u64,
    context: OnceLock<Context>,
    /// Creates `context` on first use.
    transport: Option<Arc<dyn Http1Transport>>,
    route: Option<Arc<RouteInfo>>,
    /// In the order of the route's `wildcard_names`.
    path_values: Vec<String>,
}

/// What a request keeps of the pattern that it has matched.
#[derive(Debug)]
pub(super) struct RouteInfo {
    pub(super) pattern: String,
    pub(super) wildcard_names: Vec<String>,
}

impl Request {
    pub(super) fn new(
        parts: Parts,
        body: Body,
        conn: Conn,
        max_buffered_len: u64,
        transport: Option<Arc<dyn Http1Transport>>,
    ) -> Request {
        let (context, route, path_values) = Default::default();
        Request { parts, body, conn, max_buffered_len, context, transport, route, path_values }
    }

    /// Returns a copy that has the body, and that may outlive the handler.
    pub(super) fn detach(&mut self, context: Context) -> Request {
        Request {
            parts: self.parts.clone(),
            body: mem::take(&mut self.body),
            conn: self.conn.clone(),
            max_buffered_len: self.max_buffered_len,
            context: context.into(),
            transport: None,
            route: self.route.clone(),
            path_values: self.path_values.clone(),
        }
    }

    /// Takes back what a handler has done to the result of [`detach`](Self::detach).
    pub(super) fn reattach(&mut self, detached: Request) {
        (self.parts, self.body) = (detached.parts, detached.body);
        (self.route, self.path_values) = (detached.route, detached.path_values);
    }

    pub(super) fn set_route(&mut self, route: Arc<RouteInfo>, path_values: Vec<String>) {
        (self.route, self.path_values) = (Some(route), path_values);
    }

    /// Returns the method.
    pub fn method(&self) -> &Method {
        &self.parts.method
    }

    /// Returns the target, as the client encoded it. In HTTP/1 it usually has only a path and a query.
    pub fn uri(&self) -> &Uri {
        &self.parts.uri
    }

    /// Borrows the target, for middleware that rewrites it.
    pub fn uri_mut(&mut self) -> &mut Uri {
        &mut self.parts.uri
    }

    /// Returns the version of HTTP.
    pub fn version(&self) -> Version {
        self.parts.version
    }

    /// Returns the headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.parts.headers
    }

    /// Borrows the headers, for middleware that changes them.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.parts.headers
    }

    /// Returns the values that middleware has attached, by type.
    pub fn extensions(&self) -> &Extensions {
        &self.parts.extensions
    }

    /// Borrows the values that middleware attaches.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.parts.extensions
    }

    /// Borrows the body, to limit it, to get its trailers, or to take it with [`std::mem::take`].
    pub fn body_mut(&mut self) -> &mut Body {
        &mut self.body
    }

    /// Returns the host and the port that the client asked for, from the target or from `Host`.
    pub fn host(&self) -> &str {
        let from_header = || self.headers().get(header::HOST)?.to_str().ok();
        let authority = self.uri().authority().and_then(|text| text.as_str().rsplit('@').next());
        authority.or_else(from_header).unwrap_or_default()
    }

    /// Returns the [`ServeMux`](super::ServeMux) pattern that has matched, if any.
    pub fn pattern(&self) -> Option<&str> {
        self.route.as_deref().map(|route| &*route.pattern)
    }

    /// Returns the decoded text that the pattern's wildcard `name` has matched.
    pub fn path_value(&self, name: &str) -> Option<&str> {
        let index = self.route.as_deref()?.wildcard_names.iter().position(|other| other == name)?;
        Some(&self.path_values[index])
    }

    /// Returns the decoded names and values of the query, in order.
    pub fn query_pairs(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        url::form_urlencoded::parse(self.uri().query().unwrap_or_default().as_bytes())
    }

    /// Returns the first decoded value of `name` in the query.
    pub fn query_value(&self, name: &str) -> Option<Cow<'_, str>> {
        self.query_pairs().find_map(|(other, value)| (other == name).then_some(value))
    }

    /// Returns a context that ends when the client leaves, or the handler returns. In HTTP/1, a client
    /// that leaves is noticed once its body has been read.
    pub fn context(&self) -> &Context {
        let create = || self.transport.as_deref().map(Http1Transport::create_context);
        self.context.get_or_init(|| create().unwrap_or_default())
    }

    /// Replaces the context for the handlers that follow: Go's `WithContext`.
    pub fn set_context(&mut self, context: Context) {
        self.context = context.into();
    }

    /// Returns the address of the client, or of the last proxy.
    pub fn remote_addr(&self) -> Addr {
        self.conn.remote_addr()
    }

    /// Returns the address on which the server accepted the connection.
    pub fn local_addr(&self) -> Addr {
        self.conn.local_addr()
    }

    /// Returns what the TLS handshake agreed on, if the request came over TLS.
    #[cfg(feature = "tls")]
    pub fn tls(&self) -> Option<&crate::tls::State> {
        self.conn.downcast_ref::<crate::tls::Session>()?.state()
    }

    pub(super) fn scheme(&self) -> &'static str {
        #[cfg(feature = "tls")]
        if self.tls().is_some() {
            return "https";
        }
        "http"
    }

    fn limit_for_buffering(&mut self) -> &mut Body {
        self.body.set_max_len(self.body.max_len().unwrap_or(self.max_buffered_len));
        &mut self.body
    }
}

impl Read for Request {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        self.body.read(buf)
    }

    fn read_to_end(&mut self, buf: &mut Vec<u8>) -> io::Result<usize> {
        self.limit_for_buffering().read_to_end(buf)
    }

    fn read_to_string(&mut self, buf: &mut String) -> io::Result<usize> {
        self.limit_for_buffering().read_to_string(buf)
    }
}

impl BufRead for Request {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.body.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.body.consume(amount);
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", self.method())
            .field("uri", self.uri())
            .finish_non_exhaustive()
    }
}
