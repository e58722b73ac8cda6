//! An HTTP/1 connection. One task reads a request, runs its handler, and polls hyper as needed.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::task::{self, Waker};
use std::time::{Duration, Instant};

use http::{HeaderValue, Method, Version, header};
use http_body::Body as _;
use hyper::body::Incoming;
use hyper::server::conn::http1::{Builder, Connection};

use super::close_watch::CloseWatch;
use super::dispatch::dispatch;
use super::http1_io::{Channel, Endpoint};
use super::registry::{Tracked, abort_connection, reset_connection};
use super::settings::{Settings, compute_deadline};
use crate::context::Context;
use crate::http::body::Body;
use crate::http::prefixed::prepend;
use crate::http::request::Request;
use crate::http::transport::Http1Transport;
use crate::http::writer::{Destination, ResponseWriter};
use crate::net::{Conn, ErrorExt};
use crate::sync::Mutex;

/// A connection that has been idle for this long gives up its buffers and its task.
pub(super) const SUSPEND_DELAY: Duration = Duration::from_secs(1);
/// Up to this much of a body that its handler has not read is discarded, to keep the connection.
const MAX_DISCARDED_LEN: u64 = 256 << 10;
/// How long that may take in all.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a closing connection discards input. A close with unread input is a reset, which can
/// destroy the response on its way.
const LINGER_TIME: Duration = Duration::from_millis(500);

pub(super) enum Outcome {
    Finished,
    Hijacked,
    Idle,
}

struct Http1 {
    tracked: Arc<Tracked>,
    channel: Arc<Channel>,
    waker: Waker,
    /// `None` once hyper has finished, or has been taken apart.
    hyper: Mutex<Option<Connection<Endpoint, Endpoint>>>,
    close_watch: Mutex<CloseWatch>,
    read_timeout: Duration,
    /// Overrides `read_timeout`. It is locked during each read of a body, which any task may make.
    discard_deadline: Mutex<Option<Instant>>,
    is_body_detached: AtomicBool,
    is_hijacked: AtomicBool,
}

pub(super) fn serve(tracked: &Arc<Tracked>, settings: &Settings, mut received: Vec<u8>) -> Outcome {
    loop {
        let connection = Arc::new(Http1::new(tracked, settings, received));
        match connection.serve_requests(settings) {
            Outcome::Idle => received = connection.take_unparsed(),
            outcome => return outcome,
        }
        // Otherwise a part of a request has come with the one before it.
        if received.is_empty() {
            return Outcome::Idle;
        }
    }
}

impl Http1 {
    fn new(tracked: &Arc<Tracked>, settings: &Settings, received: Vec<u8>) -> Http1 {
        let channel =
            Arc::new(Channel::new(tracked.conn().clone(), settings.write_timeout, received));
        let max_header_len = settings.max_header_len as usize;
        let hyper = Builder::new()
            .half_close(true)
            .header_read_timeout(None)
            .max_header_size(max_header_len)
            .max_buf_size(max_header_len.max(400 << 10))
            .serve_connection(Endpoint(Arc::clone(&channel)), Endpoint(Arc::clone(&channel)));
        Http1 {
            tracked: Arc::clone(tracked),
            waker: Arc::clone(&channel).into(),
            channel,
            hyper: Mutex::new(Some(hyper)),
            close_watch: Mutex::default(),
            read_timeout: settings.read_timeout,
            discard_deadline: Mutex::default(),
            is_body_detached: AtomicBool::new(false),
            is_hijacked: AtomicBool::new(false),
        }
    }

    fn serve_requests(self: &Arc<Self>, settings: &Settings) -> Outcome {
        let conn = &self.channel.conn;
        // Whether a part of the next request has been received, and from when on that is too slow.
        let (mut has_begun, mut header_deadline) = (true, None);
        let mut is_open = self.poll_hyper();
        loop {
            if let Some(request) = self.channel.take_request() {
                if let Some(outcome) = self.serve_request(settings, request) {
                    return outcome;
                }
                (has_begun, header_deadline) = (self.channel.has_unread(), None);
            } else if !is_open {
                return self.linger();
            } else if has_begun {
                let _ = conn.set_read_deadline(
                    *header_deadline
                        .get_or_insert_with(|| compute_deadline(settings.header_timeout)),
                );
                if !self.channel.receive().unwrap_or(false) {
                    return Outcome::Finished;
                }
            } else {
                let _ = conn
                    .set_read_deadline(compute_deadline(settings.idle_timeout.min(SUSPEND_DELAY)));
                match self.tracked.read_while_idle(|| self.channel.receive()) {
                    Some(Ok(true)) => has_begun = true,
                    Some(Err(error)) if error.is_deadline_exceeded() => return Outcome::Idle,
                    _ => return Outcome::Finished,
                }
            }
            is_open = self.poll_hyper();
        }
    }

    /// Returns `None` if the connection may go on, in which case the caller polls hyper.
    fn serve_request(
        self: &Arc<Self>,
        settings: &Settings,
        request: http::Request<Incoming>,
    ) -> Option<Outcome> {
        let transport = || Arc::clone(self) as Arc<dyn Http1Transport>;
        let (parts, incoming) = request.into_parts();
        let has_body = !incoming.is_end_stream();
        let mut body = Body::empty();
        if has_body {
            self.close_watch.lock_with_time_slice().is_body_pending = true;
            body = Body::from_http1(incoming, transport());
        }
        let slot = Arc::downgrade(&self.channel.response);
        let destination = Destination {
            slot,
            transport: Some(transport()),
            write_timeout: settings.write_timeout,
        };
        let mut writer = ResponseWriter::new(Some(destination), parts.method == Method::HEAD);
        let (conn, version) = (self.channel.conn.clone(), parts.version);
        let mut request =
            Request::new(parts, body, conn, settings.max_buffered_body_len, Some(transport()));

        let mut must_close = false;
        let is_complete = dispatch(settings, &mut writer, &mut request, |writer, request| {
            must_close =
                has_body && !self.discard_body(request) || self.tracked.registry.is_shutting_down();
            if must_close {
                writer
                    .headers_mut()
                    .insert(header::CONNECTION, const { HeaderValue::from_static("close") });
            }
        });
        self.close_watch.lock_with_time_slice().reset(&self.channel);
        if self.is_hijacked.load(Relaxed) {
            return Some(Outcome::Hijacked);
        }
        if !is_complete {
            self.abort(version);
            return Some(Outcome::Finished);
        }
        must_close.then(|| {
            self.poll_hyper();
            self.linger()
        })
    }

    /// Returns whether the next request can be read.
    fn discard_body(&self, request: &mut Request) -> bool {
        let is_pending = || self.close_watch.lock_with_time_slice().is_body_pending;
        // A client that waits for `100 Continue` need not send the body at all.
        if is_pending()
            && !self.is_hijacked.load(Relaxed)
            && !request.headers().contains_key(header::EXPECT)
            && request.body.size_hint().lower() <= MAX_DISCARDED_LEN
            // Otherwise another task has the body, and may hold the lock.
            && !request.body.is_end_stream()
        {
            *self.discard_deadline.lock_with_time_slice() = Some(Instant::now() + DISCARD_TIMEOUT);
            let _ = io::copy(&mut (&mut request.body).take(MAX_DISCARDED_LEN + 1), &mut io::sink());
            *self.discard_deadline.lock_with_time_slice() = None;
        }
        !is_pending()
    }

    /// Returns whether hyper can go on.
    fn poll_hyper(&self) -> bool {
        let mut hyper = self.hyper.lock_with_time_slice();
        let mut context = task::Context::from_waker(&self.waker);
        while let Some(connection) = &mut *hyper {
            self.channel.was_woken.store(false, Relaxed);
            if connection.poll_without_shutdown(&mut context).is_ready() {
                *hyper = None;
            } else if !self.channel.was_woken.load(Relaxed) {
                return true;
            }
        }
        false
    }

    /// Ends hyper, and returns the bytes that it has not parsed.
    fn take_unparsed(&self) -> Vec<u8> {
        let hyper = self.hyper.lock_with_time_slice().take();
        let buffered = hyper.map(|connection| connection.into_parts().read_buf).unwrap_or_default();
        [&buffered[..], &self.channel.take_unread()].concat()
    }

    /// Makes reads of the body fail, and waits for one that another task has begun.
    ///
    /// This sets the flag and then the deadline. `receive_body` sets the deadline and then tests the flag, so
    /// it either fails or has its deadline replaced.
    fn detach_body(&self) {
        self.is_body_detached.store(true, SeqCst);
        let _ = self.channel.conn.set_read_deadline(Some(Instant::now()));
        drop(self.discard_deadline.lock_with_time_slice());
    }

    fn linger(&self) -> Outcome {
        let mut conn = &self.channel.conn;
        self.detach_body();
        if self.channel.has_write_failed.load(Relaxed) {
            reset_connection(conn);
        } else if conn.close_write().is_ok()
            && conn.set_read_deadline(Some(Instant::now() + LINGER_TIME)).is_ok()
        {
            let _ = io::copy(&mut conn, &mut io::sink());
        }
        Outcome::Finished
    }

    /// Ends a response that is incomplete.
    fn abort(&self, version: Version) {
        let conn = &self.channel.conn;
        match version {
            Version::HTTP_10 => reset_connection(conn),
            _ => abort_connection(conn),
        }
    }
}

impl Http1Transport for Http1 {
    fn poll_protocol(&self) {
        self.poll_hyper();
    }

    fn receive_body(&self) -> io::Result<()> {
        let check_attached = || match self.is_body_detached.load(SeqCst) {
            true => Err(io::Error::other("the body is read after its response has ended")),
            false => Ok(()),
        };
        let discard_deadline = self.discard_deadline.lock_with_time_slice();
        check_attached()?;
        let deadline = discard_deadline.or_else(|| compute_deadline(self.read_timeout));
        let _ = self.channel.conn.set_read_deadline(deadline);
        check_attached()?;
        let result = self.channel.receive();
        drop(discard_deadline);
        if !matches!(result, Ok(true)) {
            self.close_watch.lock_with_time_slice().cancel_context();
        }
        result.map(drop)
    }

    fn finish_body(&self) {
        if !self.is_hijacked.load(Relaxed) {
            self.close_watch.lock_with_time_slice().finish_body(&self.channel);
        }
    }

    fn create_context(&self) -> Context {
        match self.is_hijacked.load(Relaxed) {
            true => Context::background(),
            false => self.close_watch.lock_with_time_slice().create_context(&self.channel),
        }
    }

    fn hijack(&self) -> io::Result<Conn> {
        self.is_hijacked.store(true, Relaxed);
        self.close_watch.lock_with_time_slice().stop_reading(&self.channel);
        self.detach_body();
        self.tracked.untrack();
        let _ = self.channel.conn.set_deadline(None);
        Ok(prepend(self.take_unparsed(), self.channel.conn.clone()))
    }
}
