//! Routing by method, host and path.

mod pattern;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use http::{Method, StatusCode, header};

use super::handler::{Handler, Result, handler_fn};
use super::path::{append_query, clean_path};
use super::request::Request;
use super::writer::ResponseWriter;
use pattern::{Pattern, Relation, Segment, decode_segment};
use tree::{Node, Route};

/// Passes each request to the handler of the most specific pattern that matches it: Go's `http.ServeMux`.
///
/// A pattern is `[METHOD ][HOST]/[PATH]`.
///
/// | Pattern | Matches |
/// |---|---|
/// | `/about` | that path, with any method |
/// | `GET /items/{id}` | `GET` and `HEAD`, with any one segment as `id` |
/// | `/static/`, `/files/{path...}` | every path below |
/// | `/{$}` | only `/` |
/// | `example.com/` | every path of that host, ahead of the patterns without a host |
///
/// One pattern is more specific than another if it matches only some of its requests. The order of
/// registration does not matter. A path with `//`, `.` or `..` is redirected to its clean form, and
/// `/static` to `/static/`. A path that matches only with other methods gets a 405 with `Allow`.
#[derive(Default)]
pub struct ServeMux {
    any_host: Node,
    by_host: BTreeMap<String, Node>,
}

/// A pattern that is malformed, or that conflicts with an earlier one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatternError {
    pattern: String,
    cause: String,
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid pattern {:?}: {}", self.pattern, self.cause)
    }
}

impl std::error::Error for PatternError {}

impl ServeMux {
    /// Returns a mux that answers every request with a 404.
    #[must_use]
    pub fn new() -> ServeMux {
        ServeMux::default()
    }

    /// Registers `handler` for `pattern`.
    ///
    /// # Panics
    ///
    /// Where [`try_handle`](Self::try_handle) fails.
    #[track_caller]
    pub fn handle(&mut self, pattern: &str, handler: impl Handler) -> &mut Self {
        if let Err(error) = self.try_handle(pattern, handler) {
            panic!("{error}");
        }
        self
    }

    /// As [`handle`](Self::handle), for a function.
    #[track_caller]
    pub fn handle_fn<F>(&mut self, pattern: &str, function: F) -> &mut Self
    where
        F: Fn(&mut ResponseWriter, &mut Request) -> Result<()> + Send + Sync + 'static,
    {
        self.handle(pattern, handler_fn(function))
    }

    /// Registers `handler` for `pattern`.
    ///
    /// # Errors
    ///
    /// If `pattern` is malformed, or shares a request with an earlier one and neither is more specific.
    pub fn try_handle(
        &mut self,
        pattern: &str,
        handler: impl Handler,
    ) -> std::result::Result<(), PatternError> {
        let fail = |cause| PatternError { pattern: pattern.into(), cause };
        let pattern = Pattern::parse(pattern).map_err(fail)?;
        let root = match &*pattern.host {
            "" => &mut self.any_host,
            host => self.by_host.entry(host.into()).or_default(),
        };
        let mut candidates = Vec::new();
        root.collect_overlapping(&pattern.segments, &mut candidates);
        for Route { pattern: other, .. } in candidates {
            let cause = match pattern.compare(other) {
                Relation::Equal => "both match the same requests",
                Relation::Overlapping => "both match some requests, and neither is more specific",
                _ => continue,
            };
            return Err(fail(format!("it conflicts with {:?}: {cause}", other.info.pattern)));
        }
        root.insert(Route { pattern, handler: Box::new(handler) });
        Ok(())
    }

    /// The tree of the request's host, if there is one, and then the tree for any host.
    fn list_trees(&self, request: &Request) -> impl Iterator<Item = &Node> + Clone + use<'_> {
        let find_tree = || {
            let host = request.host();
            let name = crate::net::split_host_port(host).map_or(host, |(name, _)| name);
            self.by_host.get(&name.to_ascii_lowercase())
        };
        (!self.by_host.is_empty()).then(find_tree).flatten().into_iter().chain([&self.any_host])
    }
}

/// Whether `route` matches `path` without the help of a wildcard for the rest.
fn is_exact_match(route: &Route, path: &str) -> bool {
    let segments = &route.pattern.segments;
    segments.last() != Some(&Segment::Rest)
        || path.ends_with('/') && path.matches('/').count() == segments.len()
}

fn extract_values(pattern: &Pattern, path: &str) -> Vec<String> {
    let texts = path[1..].splitn(pattern.segments.len(), '/');
    let wildcards = pattern
        .segments
        .iter()
        .zip(texts)
        .filter(|(segment, _)| !matches!(segment, Segment::Literal(_)));
    let decode = |(_, text)| String::from_utf8_lossy(&decode_segment(text)).into_owned();
    wildcards.take(pattern.info.wildcard_names.len()).map(decode).collect()
}

impl Handler for ServeMux {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        if !request.uri().path().starts_with('/') {
            let is_connect = request.method() == Method::CONNECT;
            return writer.send_status(if is_connect {
                StatusCode::NOT_FOUND
            } else {
                StatusCode::BAD_REQUEST
            });
        }
        let (path, trees) = (clean_path(request.uri().path()), self.list_trees(request));
        let find_route =
            |path: &str| trees.clone().find_map(|tree| tree.find_route(request.method(), path));
        let mut redirect = |path: &str| {
            writer.send_redirect(StatusCode::TEMPORARY_REDIRECT, &append_query(path, request.uri()))
        };

        let route = find_route(&path);
        let mut with_slash = None;
        if !route.is_some_and(|route| is_exact_match(route, &path)) && !path.ends_with('/') {
            let path = with_slash.insert(format!("{path}/"));
            if find_route(path).is_some_and(|route| is_exact_match(route, path)) {
                return redirect(path);
            }
        }
        if path != request.uri().path() {
            return redirect(&path);
        }
        if let Some(Route { pattern, handler }) = route {
            let values = extract_values(pattern, &path);
            request.set_route(Arc::clone(&pattern.info), values);
            return handler.serve_http(writer, request);
        }

        let mut methods = BTreeSet::new();
        for path in [Some(&*path), with_slash.as_deref()].into_iter().flatten() {
            trees.clone().for_each(|tree| tree.list_methods(path, &mut methods));
        }
        if methods.is_empty() {
            return writer.send_error(StatusCode::NOT_FOUND, "404 page not found");
        }
        methods.extend(methods.contains("GET").then_some("HEAD"));
        writer.headers_mut().insert(header::ALLOW, Vec::from_iter(methods).join(", ").try_into()?);
        writer.send_status(StatusCode::METHOD_NOT_ALLOWED)
    }
}

impl fmt::Debug for ServeMux {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServeMux").finish_non_exhaustive()
    }
}
