//! The client: redirects and retries, over a pool of connections.

mod connect;
mod pool;
mod redirect;
mod sender;
mod upload;

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode, Uri, header};
use hyper::body::Incoming;
use hyper_util::client::proxy::matcher::Matcher;

use super::body::{Body, convert_error, invalid_input};
use crate::context::Context;
use crate::net::Dialer;
use crate::sys::add_context;
use connect::{Connector, Route};
use pool::Pool;
use sender::Sender;

/// An HTTP client: Go's `http.Client`. Keep one and share it: a clone has the same pool of connections.
///
/// - HTTPS needs the feature `tls`, and uses HTTP/2 where the server offers it.
/// - It follows up to 10 redirects. `Authorization` and `Cookie` are not sent on to another origin.
/// - It obeys `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, except for loopback hosts.
/// - A request that fails on a reused connection is sent again only if the server cannot have seen it, or
///   if it is idempotent and its body is in memory.
/// - A status such as 404 is not an error. Bodies are not decompressed.
///
/// Read a response's body to its end, so that its connection can be reused. A setting gives the client
/// a new pool.
#[derive(Clone)]
#[must_use]
pub struct Client {
    connector: Arc<Connector>,
    pool: Arc<Pool>,
    timeout: Option<Duration>,
    max_redirects: usize,
}

impl Default for Client {
    fn default() -> Client {
        Client::new()
    }
}

impl Client {
    /// Returns a client with the default settings.
    pub fn new() -> Client {
        Client {
            connector: Arc::new(Connector::new()),
            pool: Arc::default(),
            timeout: None,
            max_redirects: 10,
        }
    }

    fn change_connector(mut self, change: impl FnOnce(&mut Connector)) -> Client {
        change(Arc::make_mut(&mut self.connector));
        Client { pool: Arc::default(), ..self }
    }

    /// Limits each request, from its start to the end of its response's body. There is none by default.
    pub fn timeout(self, timeout: Duration) -> Client {
        Client { timeout: Some(timeout), pool: Arc::default(), ..self }
    }

    /// Sets how many redirects one request may follow. With 0, a redirect is returned as the response.
    pub fn max_redirects(self, max_count: usize) -> Client {
        Client { max_redirects: max_count, pool: Arc::default(), ..self }
    }

    /// Sets the options of new connections. The default has a timeout of 30 s.
    pub fn dialer(self, dialer: Dialer) -> Client {
        self.change_connector(|connector| connector.dialer = dialer)
    }

    /// Sends every request through the proxy at `url`, or through none, whatever the environment says.
    ///
    /// # Errors
    ///
    /// If `url` is not valid.
    pub fn proxy(self, url: Option<&str>) -> io::Result<Client> {
        let builder = url.into_iter().fold(Matcher::builder(), |builder, url| builder.all(url));
        let matcher = builder
            .build_strict()
            .map_err(|error| invalid_input(format!("invalid proxy: {error}")))?;
        Ok(self.change_connector(|connector| connector.set_proxies(matcher)))
    }

    /// Speaks HTTP/2 on `http` URLs, to servers that are known to accept it.
    pub fn http2_prior_knowledge(self) -> Client {
        self.change_connector(|connector| connector.assumes_http2 = true)
    }

    /// Sets the TLS configuration. The default trusts the system's roots. Unless `config` has ALPN
    /// protocols, it offers HTTP/2 and 1.1.
    #[cfg(feature = "tls")]
    pub fn tls_config(self, config: crate::tls::ClientConfig) -> Client {
        self.change_connector(|connector| connector.set_tls_config(config))
    }

    /// Sends a `GET`.
    pub fn get(&self, url: impl AsRef<str>) -> io::Result<Response<Body>> {
        let request = http::Request::get(redirect::parse_url(url.as_ref())?).body(());
        self.send(&Context::background(), request.map_err(invalid_input)?)
    }

    /// Sends a `POST`.
    pub fn post(
        &self,
        url: impl AsRef<str>,
        content_type: &str,
        body: impl Into<Body>,
    ) -> io::Result<Response<Body>> {
        let builder = http::Request::post(redirect::parse_url(url.as_ref())?);
        let request = builder.header(header::CONTENT_TYPE, content_type).body(body);
        self.send(&Context::background(), request.map_err(invalid_input)?)
    }

    /// Sends `request`, and returns once the head of the response has come. `context` ends the request at
    /// any stage, the reading of the response's body included.
    ///
    /// The [`Uri`] that answered, after any redirects, is among the response's extensions.
    pub fn send(
        &self,
        context: &Context,
        request: http::Request<impl Into<Body>>,
    ) -> io::Result<Response<Body>> {
        let (parts, body) = request.into_parts();
        let context =
            self.timeout.map_or_else(|| context.clone(), |timeout| context.with_timeout(timeout).0);
        self.follow_redirects(&context, parts, body.into())
    }

    fn follow_redirects(
        &self,
        context: &Context,
        mut parts: Parts,
        mut body: Body,
    ) -> io::Result<Response<Body>> {
        redirect::move_credentials_to_header(&mut parts)?;
        for redirect_count in 0.. {
            let mut replay = body.as_bytes().cloned();
            let result = self.send_with_retries(context, &parts, body).and_then(|response| {
                match self.max_redirects > 0
                    && redirect::prepare_next(&mut parts, &mut replay, &response)?
                {
                    true if redirect_count == self.max_redirects => {
                        Err(io::Error::other(format!("stopped after {redirect_count} redirects")))
                    }
                    is_redirect => Ok((is_redirect, response)),
                }
            });
            // The query may hold secrets, and errors go to logs.
            let describe = || {
                format!(
                    "{} {}",
                    parts.method,
                    parts.uri.to_string().split('?').next().unwrap_or_default()
                )
            };
            match result.map_err(|error| add_context(error, describe()))? {
                (true, response) => redirect::discard_body(response.into_body()),
                (false, mut response) => {
                    response.extensions_mut().insert(parts.uri);
                    return Ok(response);
                }
            }
            body = replay.unwrap_or_default().into();
        }
        unreachable!("the number of redirects is limited")
    }

    pub(super) fn send_with_retries(
        &self,
        context: &Context,
        parts: &Parts,
        mut body: Body,
    ) -> io::Result<Response<Body>> {
        /// Each stale connection in the pool costs one attempt, and a server may refuse streams for ever.
        const MAX_REUSED_ATTEMPTS: usize = 3;

        let route = self.connector.find_route(parts)?;
        for attempt_index in 0.. {
            context.err().map_or(Ok(()), Err)?;
            let pooled = (attempt_index < MAX_REUSED_ATTEMPTS)
                .then(|| self.pool.take(&route.key, context))
                .flatten();
            let is_reused = pooled.is_some();
            let mut sender = pooled.map_or_else(|| self.connect(context, &route), Ok)?;
            let replay = body.as_bytes().cloned();
            let request = build_request(parts, body, &route, &sender)?;
            let mut failure = match crate::block_on_context(context, sender.send(request))? {
                Ok(response) => return Ok(self.wrap_response(context, route, sender, response)),
                Err(failure) => failure,
            };
            let unsent = failure.take_message().map(|request| request.into_body().into_unsent());
            let error = failure.into_error();
            let may_repeat =
                is_refused(&error) || is_idempotent(parts) && !error.is_parse() && !error.is_user();
            match unsent.or_else(|| replay.filter(|_| may_repeat).map(Body::from)) {
                Some(unsent) if is_reused => body = unsent,
                _ => return Err(convert_error(error)),
            }
        }
        unreachable!("an attempt on a new connection is the last")
    }

    fn connect(&self, context: &Context, route: &Route) -> io::Result<Sender> {
        let sender = self.connector.connect(context, route)?;
        if let Sender::Http2(shared) = &sender {
            self.pool.put(route.key.clone(), Sender::Http2(shared.clone()));
        }
        Ok(sender)
    }

    fn wrap_response(
        &self,
        context: &Context,
        route: Route,
        sender: Sender,
        response: Response<Incoming>,
    ) -> Response<Body> {
        let mut response =
            response.map(|incoming| Body::from_async(incoming, context.clone(), None));
        match sender {
            _ if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                sender.release_for_upgrade()
            }
            Sender::Http1(..) => {
                let pool = Arc::clone(&self.pool);
                response.body_mut().on_end(move || pool.put(route.key, sender));
            }
            Sender::Http2(_) => response.body_mut().on_end(move || drop(sender)),
        }
        response
    }
}

fn build_request(
    parts: &Parts,
    body: Body,
    route: &Route,
    sender: &Sender,
) -> io::Result<http::Request<upload::Upload>> {
    let mut parts = parts.clone();
    let user_agent =
        const { HeaderValue::from_static(concat!("greenstd/", env!("CARGO_PKG_VERSION"))) };
    parts.headers.entry(header::USER_AGENT).or_insert(user_agent);
    let upload = upload::Upload::new(body, &mut parts);
    parts.version = http::Version::HTTP_11;
    match sender {
        Sender::Http1(..) => {
            if !parts.headers.contains_key(header::HOST) {
                parts.headers.insert(
                    header::HOST,
                    route.key.authority.as_str().try_into().map_err(invalid_input)?,
                );
            }
            match route.get_forwarding_proxy() {
                Some(proxy) => parts.headers.extend(
                    proxy.basic_auth().map(|value| (header::PROXY_AUTHORIZATION, value.clone())),
                ),
                None => {
                    parts.uri =
                        parts.uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from)
                }
            }
        }
        // In HTTP/2 the host is a part of the target.
        Sender::Http2(_) => {
            if let Some(host) = parts.headers.remove(header::HOST) {
                let mut uri = parts.uri.into_parts();
                uri.authority = Some(host.as_bytes().try_into().map_err(invalid_input)?);
                parts.uri = uri.try_into().map_err(invalid_input)?;
            }
        }
    }
    Ok(http::Request::from_parts(parts, upload))
}

/// `PUT` and `DELETE` are left out, as in Go, since many servers do not make them idempotent.
fn is_idempotent(parts: &Parts) -> bool {
    [Method::GET, Method::HEAD, Method::OPTIONS, Method::TRACE].contains(&parts.method)
        || parts.headers.contains_key("idempotency-key")
}

/// Whether an HTTP/2 server has said that it did not process the request.
fn is_refused(error: &hyper::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| match cause.reason() {
        Some(h2::Reason::REFUSED_STREAM) => true,
        Some(h2::Reason::NO_ERROR) => cause.is_go_away() && cause.is_remote(),
        _ => false,
    })
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
