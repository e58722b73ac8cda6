//! The path of a request's target.

use std::borrow::Cow;

use http::Uri;

/// Removes empty, `.` and `..` segments, and keeps a final slash.
pub(super) fn clean_path(path: &str) -> Cow<'_, str> {
    let is_suspect = |pair: &[u8]| matches!(pair, b"//" | b"/.");
    if path.starts_with('/') && !path.as_bytes().windows(2).any(is_suspect) {
        return path.into();
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.extend(path.ends_with('/').then_some(""));
    format!("/{}", segments.join("/")).into()
}

/// Returns `path` with the query of `uri`.
pub(super) fn append_query(path: &str, uri: &Uri) -> String {
    uri.query().map_or_else(|| path.into(), |query| format!("{path}?{query}"))
}
