//! Mounting a handler below a path.

use http::StatusCode;

use crate::http::handler::{Handler, Result};
use crate::http::path::append_query;
use crate::http::request::Request;
use crate::http::writer::ResponseWriter;

/// Removes a prefix from the path before its handler sees it: Go's `http.StripPrefix`.
///
/// The prefix ends at a slash, so `/api` does not match `/apiary`. Any other path gets a 404.
#[derive(Clone, Debug)]
pub struct StripPrefix<H> {
    prefix: String,
    handler: H,
}

impl<H: Handler> StripPrefix<H> {
    /// `prefix` is compared with the path as the client has encoded it. Its final slash is optional.
    pub fn new(prefix: &str, handler: H) -> StripPrefix<H> {
        StripPrefix { prefix: prefix.trim_end_matches('/').into(), handler }
    }
}

impl<H: Handler> Handler for StripPrefix<H> {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        let path = match request.uri().path().strip_prefix(&self.prefix) {
            Some("") => "/",
            Some(path) if path.starts_with('/') => path,
            _ => return writer.send_error(StatusCode::NOT_FOUND, "404 page not found"),
        };
        let mut parts = request.uri().clone().into_parts();
        parts.path_and_query = Some(append_query(path, request.uri()).try_into()?);
        let original = std::mem::replace(request.uri_mut(), parts.try_into()?);
        let result = self.handler.serve_http(writer, request);
        *request.uri_mut() = original;
        result
    }
}
