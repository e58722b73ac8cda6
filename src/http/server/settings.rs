//! What every connection of one listener shares.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::http::body::BoxError;
use crate::http::handler::Handler;
use crate::http::request::Request;

type ErrorHook = dyn Fn(Option<&Request>, &BoxError) + Send + Sync;

/// See the methods of `Server`.
#[derive(Clone)]
pub(super) struct Settings {
    pub(super) handler: Arc<dyn Handler>,
    pub(super) header_timeout: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) read_timeout: Duration,
    pub(super) write_timeout: Duration,
    pub(super) max_header_len: u32,
    pub(super) max_concurrent_streams: u32,
    pub(super) max_buffered_body_len: u64,
    pub(super) on_error: Option<Arc<ErrorHook>>,
}

impl Settings {
    pub(super) fn new(handler: Arc<dyn Handler>) -> Settings {
        Settings {
            handler,
            header_timeout: Duration::from_secs(10),
            idle_timeout: Duration::from_secs(120),
            read_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(60),
            max_header_len: 64 << 10,
            max_concurrent_streams: 250,
            max_buffered_body_len: 10 << 20,
            on_error: None,
        }
    }

    pub(super) fn report_error(
        &self,
        request: Option<&Request>,
        error: &BoxError,
        is_caused_by_client: bool,
    ) {
        let line = match (&self.on_error, request) {
            (Some(hook), _) => return hook(request, error),
            (None, _) if is_caused_by_client => return,
            (None, None) => format!("cannot serve a connection: {error}"),
            (None, Some(request)) => {
                format!("{} {}: {error}", request.method(), request.uri().path())
            }
        };
        // The error may quote the client, whose text must not start a line of its own.
        crate::sys::write_stderr(
            format!("greenstd: http: {}\n", line.replace(char::is_control, " ")).as_bytes(),
        );
    }
}

/// `None` if `timeout` is too long to represent, which means no deadline.
pub(super) fn compute_deadline(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}
