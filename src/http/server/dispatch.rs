//! One call of the handler, in either version of HTTP.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};

use http::uri::Authority;
use http::{StatusCode, Version, header};

use super::settings::Settings;
use crate::http::body::BoxError;
use crate::http::request::Request;
use crate::http::writer::ResponseWriter;

/// Runs the handler, calls `before_finish`, and ends the response. Returns `false` if that is incomplete.
pub(super) fn dispatch(
    settings: &Settings,
    writer: &mut ResponseWriter,
    request: &mut Request,
    before_finish: impl FnOnce(&mut ResponseWriter, &mut Request),
) -> bool {
    let result = match find_refusal(request) {
        // The thread-locals go back to a pool, so an idle connection keeps none of a handler's caches.
        None => crate::with_pooled_thread_locals(|| {
            catch_unwind(AssertUnwindSafe(|| settings.handler.serve_http(writer, request)))
                .unwrap_or_else(|panic| Err(describe_panic(&*panic)))
        }),
        Some((status, cause)) => writer.send_error(status, cause),
    };
    let client_error = request.body.failure_status();
    before_finish(writer, request);
    let Err(error) = result.and_then(|()| Ok(writer.finish()?)) else { return true };

    let has_client_left = writer.has_write_failed() || is_cancellation(&error);
    settings.report_error(Some(request), &error, client_error.is_some() || has_client_left);
    writer.fail(client_error)
}

/// What hyper accepts, and a handler would misread.
fn find_refusal(request: &Request) -> Option<(StatusCode, &'static str)> {
    let has_other_value = |name, value: &[u8]| {
        request
            .headers()
            .get_all(name)
            .iter()
            .any(|other| !other.as_bytes().eq_ignore_ascii_case(value))
    };
    let is_escape = |rest: &str| matches!(rest.as_bytes(), [a, b, ..] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit());
    if !has_valid_host(request) {
        Some((StatusCode::BAD_REQUEST, "missing or malformed Host header"))
    } else if !request.uri().path().split('%').skip(1).all(is_escape) {
        Some((StatusCode::BAD_REQUEST, "the path has a % without two hexadecimal digits"))
    } else if has_other_value(header::TRANSFER_ENCODING, b"chunked") {
        Some((StatusCode::NOT_IMPLEMENTED, "the only supported Transfer-Encoding is chunked"))
    } else if has_other_value(header::EXPECT, b"100-continue") {
        Some((StatusCode::EXPECTATION_FAILED, "the only supported Expect is 100-continue"))
    } else {
        None
    }
}

/// RFC 9112, section 3.2.
fn has_valid_host(request: &Request) -> bool {
    let mut hosts = request.headers().get_all(header::HOST).iter().map(|value| value.as_bytes());
    let is_plain =
        |host: &[u8]| host.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-:".contains(byte));
    match (hosts.next(), hosts.next()) {
        (None, _) => request.version() != Version::HTTP_11,
        (Some(host), None) => {
            is_plain(host) || !host.contains(&b'@') && Authority::try_from(host).is_ok()
        }
        _ => false,
    }
}

fn describe_panic(panic: &(dyn Any + Send)) -> BoxError {
    let message =
        panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    format!("the handler panicked: {}", message.unwrap_or("(no message)")).into()
}

fn is_cancellation(error: &BoxError) -> bool {
    let inner = error.downcast_ref::<io::Error>().filter(|error| error.kind() == ErrorKind::Other);
    let cause = inner.and_then(io::Error::get_ref).unwrap_or(&**error);
    cause.downcast_ref() == Some(&crate::context::Error::Canceled)
}
