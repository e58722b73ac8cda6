//! An HTTP/2 connection. One task drives hyper, and each request's handler has another.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue, Method, Response, header};
use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;

use super::dispatch::dispatch;
use super::registry::Tracked;
use super::settings::Settings;
use crate::block_on_context;
use crate::compat::Async;
use crate::context::{Cancel, Context};
use crate::http::async_io::{AsyncIo, TaskExecutor};
use crate::http::body::Body;
use crate::http::outgoing::Outgoing;
use crate::http::prefixed::prepend;
use crate::http::request::Request;
use crate::http::writer::{Destination, ResponseSlot, ResponseWriter};
use crate::sys::primitives::lock_ignoring_poison;

/// What the handlers of one connection share. A shutdown waits until the last has dropped it.
struct Streams {
    tracked: Arc<Tracked>,
    settings: Arc<Settings>,
    /// Ends with the connection.
    context: Context,
    /// The number of running handlers, and when the last of them returned.
    activity: Mutex<(u32, Instant)>,
}

impl Streams {
    /// What remains of `timeout` since the last handler returned. It does not count while one runs.
    fn get_remaining_time(&self, timeout: Duration) -> Duration {
        match *lock_ignoring_poison(&self.activity) {
            (0, idle_since) => timeout.saturating_sub(idle_since.elapsed()),
            _ => timeout,
        }
    }

    /// Polls `future` until it ends, `context` ends, or no handler has run for `timeout`. Returns whether it
    /// has ended.
    fn drive(
        &self,
        mut future: Pin<&mut impl Future>,
        context: &Context,
        timeout: Duration,
    ) -> bool {
        loop {
            let remaining_time = self.get_remaining_time(timeout);
            if remaining_time.is_zero() || context.err().is_some() {
                return false;
            }
            if block_on_context(&context.with_timeout(remaining_time).0, future.as_mut()).is_ok() {
                return true;
            }
        }
    }
}

#[inline(never)]
pub(super) fn serve(tracked: &Arc<Tracked>, settings: &Arc<Settings>, received: Vec<u8>) {
    let _ = tracked.conn().set_read_deadline(None);
    let (context, cancel) = Context::background().with_cancel();
    let _cancel_guard = cancel.on_drop();
    let start_time = Instant::now();
    let activity = Mutex::new((0, start_time));
    let streams = Arc::new(Streams {
        tracked: Arc::clone(tracked),
        settings: Arc::clone(settings),
        context,
        activity,
    });

    let io = AsyncIo::new(Async::new(prepend(received, tracked.conn().clone())));
    let service = service_fn(|request| start_handler(&streams, request));
    let mut connection = pin!(
        Builder::new(TaskExecutor)
            .max_concurrent_streams(settings.max_concurrent_streams)
            .max_header_list_size(settings.max_header_len)
            .serve_connection(io, service)
    );
    let running = &tracked.registry.running;
    let first_request = running.with_timeout(settings.header_timeout.min(settings.idle_timeout)).0;
    if block_on_context(&first_request, connection.as_mut()).is_ok() {
        return;
    }
    let is_unused = *lock_ignoring_poison(&streams.activity) == (0, start_time);
    if is_unused && running.err().is_none() {
        return;
    }
    if !streams.drive(connection.as_mut(), running, settings.idle_timeout) {
        connection.as_mut().graceful_shutdown();
        // The client has this long to acknowledge, and to read the last responses.
        lock_ignoring_poison(&streams.activity).1 = Instant::now();
        streams.drive(connection, &Context::background(), settings.header_timeout);
    }
}

fn start_handler(streams: &Arc<Streams>, request: http::Request<Incoming>) -> PendingResponse {
    let (context, cancel) = streams.context.with_cancel();
    let slot = Arc::<ResponseSlot>::default();
    let (streams, weak_slot) = (Arc::clone(streams), Arc::downgrade(&slot));
    let response = PendingResponse { slot, cancel: Some(cancel.clone()) };

    // A stream that the client has reset no longer counts for hyper, though its handler may still run.
    let mut activity = lock_ignoring_poison(&streams.activity);
    if activity.0 >= streams.settings.max_concurrent_streams.saturating_mul(2) {
        return PendingResponse { cancel: None, slot: Arc::clone(&response.slot) };
    }
    activity.0 += 1;
    drop(activity);
    let counted = Arc::clone(&streams);
    let count_guard = crate::Deferred::new(move || {
        let mut activity = lock_ignoring_poison(&counted.activity);
        *activity = (activity.0 - 1, Instant::now());
    });

    let handle_request = move || {
        let (_count_guard, _cancel_guard, settings) =
            (count_guard, cancel.on_drop(), &*streams.settings);
        let (mut parts, incoming) = request.into_parts();
        join_cookies(&mut parts.headers);
        let body = Body::from_async(incoming, context.clone(), Some(settings.read_timeout));
        let destination =
            Destination { slot: weak_slot, transport: None, write_timeout: settings.write_timeout };
        let mut writer = ResponseWriter::new(Some(destination), parts.method == Method::HEAD);
        let conn = streams.tracked.conn().clone();
        let mut request = Request::new(parts, body, conn, settings.max_buffered_body_len, None);
        request.set_context(context);
        dispatch(settings, &mut writer, &mut request, |_, _| ());
    };
    match crate::thread::Builder::for_task().spawn(handle_request) {
        Ok(_) => response,
        Err(_) => PendingResponse { cancel: None, slot: Arc::clone(&response.slot) },
    }
}

/// An HTTP/2 client may send each cookie in a field of its own (RFC 9113, section 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = cookies.join(&b"; "[..]).try_into().expect("each part is a valid value");
        headers.insert(header::COOKIE, joined);
    }
}

/// hyper drops this, or the body that it returns, when the client resets the stream.
struct PendingResponse {
    slot: Arc<ResponseSlot>,
    /// `None` if the request has been refused.
    cancel: Option<Cancel>,
}

impl Future for PendingResponse {
    type Output = Result<Response<Outgoing>, h2::Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Self::Output> {
        if self.cancel.is_none() {
            return Poll::Ready(Err(h2::Reason::REFUSED_STREAM.into()));
        }
        let mut response = task::ready!(self.slot.poll_response(Some(context)));
        if let (Outgoing::Streamed(receiver), Some(cancel)) =
            (response.body_mut(), self.cancel.take())
        {
            receiver.cancel_guard = Some(cancel.on_drop());
        }
        Poll::Ready(Ok(response))
    }
}

impl Drop for PendingResponse {
    fn drop(&mut self) {
        self.cancel.iter().for_each(Cancel::cancel);
    }
}
