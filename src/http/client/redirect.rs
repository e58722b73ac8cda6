//! URLs, and what a redirect does to a request.

use std::io::{self, Read};

use bytes::Bytes;
use headers::{Authorization, HeaderMapExt};
use http::request::Parts;
use http::{Method, Response, StatusCode, Uri, header};
use http_body::Body as _;
use percent_encoding::percent_decode_str;
use url::Url;

use crate::http::body::{Body, invalid_input};

/// Also takes what `Uri` refuses, such as spaces and international host names.
pub(super) fn parse_url(text: &str) -> io::Result<Uri> {
    let convert = |url: Url| url.as_str().parse().map_err(invalid_input);
    let parse_loosely =
        || Url::parse(text).map_err(|error| invalid_input(format!("invalid URL: {error}")));
    text.parse().ok().filter(|_| text.is_ascii()).map_or_else(|| convert(parse_loosely()?), Ok)
}

/// Turns `user:password@` into an `Authorization` header, unless there is one.
pub(super) fn move_credentials_to_header(parts: &mut Parts) -> io::Result<()> {
    let authority = parts.uri.authority().map(|authority| authority.as_str());
    let Some((credentials, host)) = authority.and_then(|authority| authority.rsplit_once('@'))
    else {
        return Ok(());
    };
    if !parts.headers.contains_key(header::AUTHORIZATION) {
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let [user, password] =
            [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy());
        parts.headers.typed_insert(Authorization::basic(&user, &password));
    }
    let mut uri = parts.uri.clone().into_parts();
    uri.authority = Some(host.parse().map_err(invalid_input)?);
    parts.uri = uri.try_into().map_err(invalid_input)?;
    Ok(())
}

/// Changes `parts` and `body` into the request that `response` asks for. Returns `false` if it asks for
/// none, or for one that needs a body which is gone.
pub(super) fn prepare_next(
    parts: &mut Parts,
    body: &mut Option<Bytes>,
    response: &Response<Body>,
) -> io::Result<bool> {
    use header::*;

    let keeps_body = match response.status() {
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => false,
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT if body.is_some() => true,
        _ => return Ok(false),
    };
    let Some(location) = response.headers().get(LOCATION) else { return Ok(false) };
    let current = Url::parse(&parts.uri.to_string()).map_err(invalid_input)?;
    let next = current.join(&String::from_utf8_lossy(location.as_bytes())).map_err(|error| {
        io::Error::new(
            io::ErrorKind::InvalidData,
            format!("invalid Location {location:?}: {error}"),
        )
    })?;
    let mut remove =
        |names: &[HeaderName]| names.iter().for_each(|name| _ = parts.headers.remove(name));
    if next.origin() != current.origin() {
        remove(&[AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE, WWW_AUTHENTICATE, HOST]);
    }
    if !keeps_body {
        remove(&[
            CONTENT_TYPE,
            CONTENT_LENGTH,
            CONTENT_ENCODING,
            CONTENT_LANGUAGE,
            CONTENT_LOCATION,
            TRANSFER_ENCODING,
        ]);
        *body = None;
        if parts.method != Method::HEAD {
            parts.method = Method::GET;
        }
    }
    parts.uri = next.as_str().parse().map_err(invalid_input)?;
    move_credentials_to_header(parts).map(|()| true)
}

/// Reads a redirect's body if it is short, so that its connection can be reused.
pub(super) fn discard_body(body: Body) {
    const MAX_LEN: u64 = 2048;

    if body.size_hint().exact().is_some_and(|len| len <= MAX_LEN) {
        let _ = io::copy(&mut body.take(MAX_LEN), &mut io::sink());
    }
}
