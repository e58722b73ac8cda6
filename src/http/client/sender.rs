//! The handle through which a connection takes requests. A task of its own drives the connection.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::rt::Executor;

use super::upload::Upload;
use crate::compat::Async;
use crate::context::Context;
use crate::http::async_io::{AsyncIo, TaskExecutor};
use crate::http::body::convert_error;
use crate::net::Conn;

const MAX_HTTP2_HEADER_LEN: u32 = 400 << 10;
/// What RFC 9113 recommends as the least limit. It holds until the server has sent its own.
const ASSUMED_STREAM_LIMIT: usize = 100;

pub(super) enum Sender {
    Http1(http1::SendRequest<Upload>, WriteLimit),
    Http2(Http2Sender),
}

/// The pool has one clone, and each request in progress has another.
#[derive(Clone)]
pub(super) struct Http2Sender {
    inner: http2::SendRequest<Upload>,
    stream_limit: Arc<AtomicUsize>,
}

impl Http2Sender {
    /// Whether the server would take another request now. The caller is the pool.
    pub(super) fn has_capacity(&self) -> bool {
        !self.inner.is_closed()
            && Arc::strong_count(&self.stream_limit) <= self.stream_limit.load(Relaxed)
    }
}

/// On drop, ends an upload that the server has stopped reading. hyper would wait to flush it for ever.
pub(super) struct WriteLimit(Option<Conn>);

impl Drop for WriteLimit {
    fn drop(&mut self) {
        const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);
        if let Some(conn) = &self.0 {
            let _ = conn.set_write_deadline(Some(Instant::now() + FLUSH_TIMEOUT));
        }
    }
}

impl Sender {
    pub(super) fn start_http1(conn: Conn) -> io::Result<Sender> {
        let handshake = http1::handshake(AsyncIo::new(Async::new(conn.clone())));
        let (sender, connection) = crate::block_on(handshake).map_err(convert_error)?;
        TaskExecutor.execute(connection.with_upgrades());
        Ok(Sender::Http1(sender, WriteLimit(Some(conn))))
    }

    pub(super) fn start_http2(context: &Context, conn: Conn) -> io::Result<Sender> {
        let handshake = http2::Builder::new(TaskExecutor)
            .initial_max_send_streams(ASSUMED_STREAM_LIMIT)
            .max_header_list_size(MAX_HTTP2_HEADER_LEN)
            .handshake(AsyncIo::new(Async::new(conn)));
        let (inner, mut connection) =
            crate::block_on_context(context, handshake)?.map_err(convert_error)?;
        let stream_limit = Arc::new(AtomicUsize::new(ASSUMED_STREAM_LIMIT));
        let weak_limit = Arc::downgrade(&stream_limit);
        // hyper wakes this for each request, so the limit is that which the previous request saw.
        TaskExecutor.execute(poll_fn(move |context| {
            if let Some(limit) = weak_limit.upgrade() {
                limit.store(connection.current_max_send_streams(), Relaxed);
            }
            Pin::new(&mut connection).poll(context)
        }));
        Ok(Sender::Http2(Http2Sender { inner, stream_limit }))
    }

    #[allow(clippy::result_large_err, reason = "the error holds the request, as hyper returns it")]
    pub(super) async fn send(
        &mut self,
        request: Request<Upload>,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        match self {
            Sender::Http1(sender, _) => sender.try_send_request(request).await,
            Sender::Http2(sender) => sender.inner.try_send_request(request).await,
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        match self {
            Sender::Http1(sender, _) => sender.is_closed(),
            Sender::Http2(sender) => sender.inner.is_closed(),
        }
    }

    /// Leaves the connection to another protocol.
    pub(super) fn release_for_upgrade(self) {
        if let Sender::Http1(_, mut limit) = self {
            limit.0 = None;
        }
    }
}
