//! Passing requests on to another server.

use std::io::{self, BufRead, Write};
use std::{fmt, mem};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Response, StatusCode, Uri};
use http_body::Body as _;

use crate::http::async_io::convert_upgraded;
use crate::http::body::{Body, invalid_input};
use crate::http::client::Client;
use crate::http::handler::{Handler, Result};
use crate::http::request::Request;
use crate::http::writer::ResponseWriter;
use crate::net::ErrorExt;
use crate::thread::Builder;

type RewriteHook = dyn Fn(&Request, &mut Parts) -> Result<()> + Send + Sync;

/// Passes each request on to one server, and streams both bodies: Go's `httputil.ReverseProxy`.
///
/// Hop-by-hop headers are removed. `X-Forwarded-For`, `-Host` and `-Proto` describe the client, and
/// replace any that it has sent. Trailers and upgrades, such as WebSocket, pass through. If the server
/// cannot be reached, the response is a 502, or a 504 after a timeout.
pub struct ReverseProxy {
    target: Uri,
    client: Client,
    rewrite: Option<Box<RewriteHook>>,
}

impl ReverseProxy {
    /// The path of `target` is put in front of each request's.
    ///
    /// # Errors
    ///
    /// If `target` is not an `http` or `https` URL, or has a query or credentials.
    pub fn new(target: &str) -> io::Result<ReverseProxy> {
        let is_valid = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.query().is_none()
                && !target.contains('@')
        };
        let Some(target) = target.parse().ok().filter(is_valid) else {
            return Err(invalid_input(
                "the target must be an http:// or https:// URL without a query or credentials",
            ));
        };
        Ok(ReverseProxy { target, client: Client::new(), rewrite: None })
    }

    /// Connects with the settings of `client`. Its timeout and its redirects do not apply.
    #[must_use]
    pub fn client(self, client: Client) -> ReverseProxy {
        ReverseProxy { client, ..self }
    }

    /// Calls `hook` with each request and the one that is about to be sent for it: Go's `Rewrite`.
    #[must_use]
    pub fn rewrite(
        self,
        hook: impl Fn(&Request, &mut Parts) -> Result<()> + Send + Sync + 'static,
    ) -> ReverseProxy {
        ReverseProxy { rewrite: Some(Box::new(hook)), ..self }
    }

    fn build_head(&self, request: &Request) -> Result<Parts> {
        let mut parts = http::Request::new(()).into_parts().0;
        let (mut uri, path) = (self.target.clone().into_parts(), request.uri().path_and_query());
        let path = format!(
            "{}{}",
            self.target.path().trim_end_matches('/'),
            path.map_or("/", |path| path.as_str())
        );
        uri.path_and_query = Some(path.try_into()?);
        (parts.method, parts.uri) = (request.method().clone(), uri.try_into()?);

        let mut headers = request.headers().clone();
        let upgrade = get_upgrade(&headers);
        let accepts_trailers = has_token(&headers, header::TE, b"trailers");
        remove_hop_by_hop(&mut headers);
        for name in [header::HOST, header::FORWARDED, header::EXPECT, X_FORWARDED_FOR] {
            headers.remove(name);
        }
        if let Some(protocol) = upgrade {
            headers.insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
            headers.insert(header::UPGRADE, protocol);
        }
        if accepts_trailers {
            headers.insert(header::TE, HeaderValue::from_static("trailers"));
        }
        if let Some(ip) = request.remote_addr().ip() {
            headers.insert(X_FORWARDED_FOR, ip.to_string().try_into()?);
        }
        headers.insert("x-forwarded-host", request.host().try_into()?);
        headers.insert("x-forwarded-proto", HeaderValue::from_static(request.scheme()));
        parts.headers = headers;
        self.rewrite.iter().try_for_each(|hook| hook(request, &mut parts))?;
        Ok(parts)
    }
}

const X_FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

fn list_tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lists = headers.get_all(name).into_iter().map(HeaderValue::as_bytes);
    lists.flat_map(|list| list.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

fn has_token(headers: &HeaderMap, name: HeaderName, token: &[u8]) -> bool {
    list_tokens(headers, name).any(|other| other.eq_ignore_ascii_case(token))
}

/// An upgrade to `h2c` would tunnel further requests past this server's routing.
fn get_upgrade(headers: &HeaderMap) -> Option<HeaderValue> {
    let is_requested = has_token(headers, header::CONNECTION, b"upgrade")
        && !has_token(headers, header::UPGRADE, b"h2c");
    headers.get(header::UPGRADE).filter(|_| is_requested).cloned()
}

fn is_requested_upgrade(request: &HeaderMap, response: &HeaderMap) -> bool {
    let protocol = response.get(header::UPGRADE);
    protocol.is_some_and(|protocol| has_token(request, header::UPGRADE, protocol.as_bytes()))
}

/// Whether any server might read a part of `path` as `..`. Some decode `%2F` first, some take `\` for a
/// separator, and some drop what follows `;`.
fn has_parent_segment(path: &str) -> bool {
    let decoded: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
    decoded
        .split(|byte| b"/\\".contains(byte))
        .any(|segment| matches!(segment, b".." | [b'.', b'.', b';', ..]))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    use header::*;

    let listed: Vec<HeaderName> =
        list_tokens(headers, CONNECTION).filter_map(|token| token.try_into().ok()).collect();
    let unofficial =
        ["http2-settings", "keep-alive", "proxy-connection"].map(HeaderName::from_static);
    let standard =
        [CONNECTION, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TE, TRANSFER_ENCODING, UPGRADE];
    listed.into_iter().chain(unofficial).chain(standard).for_each(|name| _ = headers.remove(name));
}

impl Handler for ReverseProxy {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        if !request.uri().path().starts_with('/') || has_parent_segment(request.uri().path()) {
            return writer.send_status(StatusCode::BAD_REQUEST);
        }
        let (head, body) = (self.build_head(request)?, mem::take(request.body_mut()));
        let response = match self.client.send_with_retries(request.context(), &head, body) {
            Ok(response) if response.status() != StatusCode::SWITCHING_PROTOCOLS => response,
            Ok(response) if is_requested_upgrade(&head.headers, response.headers()) => {
                return relay_upgraded(writer, request, response);
            }
            result => {
                let error = result.err().unwrap_or_else(|| {
                    io::Error::other("the server has switched to a protocol that was not requested")
                });
                let is_timeout = error.is_timeout();
                writer.set_failure_status(if is_timeout {
                    StatusCode::GATEWAY_TIMEOUT
                } else {
                    StatusCode::BAD_GATEWAY
                });
                return Err(error.into());
            }
        };
        let (mut parts, mut body) = response.into_parts();
        remove_hop_by_hop(&mut parts.headers);
        writer.set_status(parts.status);
        writer.headers_mut().extend(parts.headers);
        writer.omit_default_content_type();
        writer.set_failure_status(StatusCode::BAD_GATEWAY);
        loop {
            // The next read may wait for long, as it does for server-sent events.
            if body.size_hint().exact().is_none()
                || writer.written_len() > 0 && !body.is_end_stream()
            {
                writer.flush()?;
            }
            match body.fill_buf()? {
                [] => break,
                chunk => {
                    let len = chunk.len();
                    writer.write_all(chunk)?;
                    body.consume(len);
                }
            }
        }
        writer.trailers_mut().extend(body.trailers().cloned().unwrap_or_default());
        Ok(())
    }
}

fn relay_upgraded(
    writer: &mut ResponseWriter,
    request: &Request,
    mut response: Response<Body>,
) -> Result<()> {
    let server = convert_upgraded(request.context(), hyper::upgrade::on(&mut response))?;
    let mut client = writer.hijack()?;
    let mut head = b"HTTP/1.1 101 Switching Protocols\r\n".to_vec();
    for (name, value) in response.headers() {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    client.write_all(&[&head, &b"\r\n"[..]].concat())?;

    let (from, to) = (client.clone(), server.clone());
    let upload = Builder::for_task()
        .spawn(move || from.copy_to(&to).and_then(|_| to.close_write()).or_else(|_| to.close()))?;
    if server.copy_to(&client).and_then(|_| client.close_write()).is_err() {
        let _ = client.close();
    }
    let _ = upload.join();
    Ok(())
}

impl fmt::Debug for ReverseProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReverseProxy").field("target", &self.target).finish_non_exhaustive()
    }
}
