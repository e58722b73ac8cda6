//! A response, as its handler writes it.

use std::io::{self, ErrorKind, Write};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use std::{fmt, mem};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body::Frame;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::body::BoxError;
use super::outgoing::{FrameSender, Outgoing, create_pipe};
use super::transport::Http1Transport;
use crate::net::Conn;
use crate::sys::primitives::lock_ignoring_poison;

/// A response up to this length gets a `Content-Length`, and is replaced if its handler fails.
const MAX_BUFFERED_LEN: usize = 32 << 10;
const MAX_FRAME_LEN: usize = 256 << 10;
/// The limit where nothing can be sent before the handler returns.
const MAX_HELD_LEN: usize = 16 << 20;

/// Where hyper's service waits for a handler's response.
#[derive(Default)]
pub(super) struct ResponseSlot(Mutex<(Option<Response<Outgoing>>, Option<Waker>)>);

impl ResponseSlot {
    fn fill(&self, response: Response<Outgoing>) {
        let (_, waker) = mem::replace(&mut *lock_ignoring_poison(&self.0), (Some(response), None));
        waker.into_iter().for_each(Waker::wake);
    }

    /// Without a `context`, the caller polls again of its own accord.
    pub(super) fn poll_response(&self, context: Option<&Context<'_>>) -> Poll<Response<Outgoing>> {
        let (response, waker) = &mut *lock_ignoring_poison(&self.0);
        *waker = context.map(|context| context.waker().clone());
        response.take().map_or(Poll::Pending, Poll::Ready)
    }
}

/// The connection that a response goes to.
pub(super) struct Destination {
    /// Gone once the client has left.
    pub(super) slot: std::sync::Weak<ResponseSlot>,
    pub(super) transport: Option<Arc<dyn Http1Transport>>,
    pub(super) write_timeout: Duration,
}

enum Phase {
    Buffering,
    Streaming(FrameSender),
    /// The body can only be broken off.
    Failed,
    /// The response has no body, and its head has been sent.
    Complete,
    Hijacked,
}

/// The response to a request. Writing to it writes the body.
///
/// The head is sent by `flush`, by a body that outgrows 32 KiB, or when the handler returns. Until then
/// the status and the headers can change. After that, each write waits for the client to keep up.
///
/// The default status is 200. A body without a `Content-Type` is `text/plain`, and is never sniffed.
pub struct ResponseWriter {
    status: StatusCode,
    headers: HeaderMap,
    trailers: HeaderMap,
    buffer: Vec<u8>,
    written_len: u64,
    /// The `Content-Length` of a head that has been sent.
    declared_len: Option<u64>,
    is_head_request: bool,
    has_default_content_type: bool,
    failure_status: StatusCode,
    phase: Phase,
    /// `None` holds the whole response, for [`copy_to`](Self::copy_to).
    destination: Option<Destination>,
}

impl ResponseWriter {
    pub(super) fn new(destination: Option<Destination>, is_head_request: bool) -> ResponseWriter {
        ResponseWriter {
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            trailers: HeaderMap::new(),
            buffer: Vec::new(),
            written_len: 0,
            declared_len: None,
            is_head_request,
            has_default_content_type: true,
            failure_status: StatusCode::INTERNAL_SERVER_ERROR,
            phase: Phase::Buffering,
            destination,
        }
    }

    /// Returns the status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// Sets the status, unless the head has been sent. A 1xx status is sent as a 500.
    pub fn set_status(&mut self, status: StatusCode) {
        if !self.is_head_sent() {
            self.status =
                if status.is_informational() { StatusCode::INTERNAL_SERVER_ERROR } else { status };
        }
    }

    /// Returns the headers, which are empty once the head has been sent.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Borrows the headers. A [`HeaderValue`] cannot hold a line break, so no text can add a header.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    /// Borrows the trailers, which follow the body. An HTTP/1.1 client gets them only if it has sent
    /// `TE: trailers`, and only those that exist, or that a `Trailer` header names, when the head is sent.
    pub fn trailers_mut(&mut self) -> &mut HeaderMap {
        &mut self.trailers
    }

    /// Returns the length of the body so far.
    pub fn written_len(&self) -> u64 {
        self.written_len
    }

    /// Sets the status that replaces the response if the handler returns an error. The default is 500.
    pub fn set_failure_status(&mut self, status: StatusCode) {
        self.failure_status = status;
    }

    pub(super) fn omit_default_content_type(&mut self) {
        self.has_default_content_type = false;
    }

    pub(super) fn has_write_failed(&self) -> bool {
        matches!(self.phase, Phase::Failed) || self.is_head_request && self.is_head_sent()
    }

    pub(super) fn failure_status(&self) -> StatusCode {
        self.failure_status
    }

    /// Returns whether it is too late to change the status and the headers.
    pub fn is_head_sent(&self) -> bool {
        !matches!(self.phase, Phase::Buffering)
    }

    /// Replaces the response with `status` and one line of plain text: Go's `http.Error`.
    ///
    /// # Errors
    ///
    /// If the head has been sent.
    pub fn send_error(
        &mut self,
        status: StatusCode,
        message: impl fmt::Display,
    ) -> Result<(), BoxError> {
        self.restart(status)?;
        self.headers
            .insert(header::X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
        Ok(writeln!(self, "{message}")?)
    }

    /// As [`send_error`](Self::send_error), with the standard text of `status`.
    pub fn send_status(&mut self, status: StatusCode) -> Result<(), BoxError> {
        self.send_error(status, status.canonical_reason().unwrap_or_default())
    }

    /// Replaces the response with a redirect to `location`, in which control characters, spaces and
    /// non-ASCII text are percent-encoded: Go's `http.Redirect`.
    ///
    /// # Errors
    ///
    /// If the head has been sent.
    pub fn send_redirect(&mut self, status: StatusCode, location: &str) -> Result<(), BoxError> {
        /// Browsers read a backslash as a slash, so `/\host` would leave the site.
        const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'\\');

        self.restart(status)?;
        let location = utf8_percent_encode(location, ESCAPED).to_string();
        self.headers.insert(header::LOCATION, location.try_into()?);
        Ok(())
    }

    /// Takes over an HTTP/1 connection, for WebSocket for example. Nothing of the response is sent, so
    /// write the head to the connection. It has no deadlines, and the server no longer tracks it.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) in HTTP/2, under a
    /// [`TimeoutHandler`](super::TimeoutHandler), and once the head has been sent.
    pub fn hijack(&mut self) -> io::Result<Conn> {
        let transport = self.destination.as_ref().and_then(|to| to.transport.as_ref());
        let Some(transport) = transport.filter(|_| !self.is_head_sent()) else {
            let message =
                "only an HTTP/1 connection can be hijacked, and only before the head is sent";
            return Err(io::Error::new(ErrorKind::Unsupported, message));
        };
        let conn = transport.hijack()?;
        self.phase = Phase::Hijacked;
        Ok(conn)
    }

    /// Discards the body, and the headers that describe it.
    fn restart(&mut self, status: StatusCode) -> io::Result<()> {
        use header::*;

        if self.is_head_sent() {
            return Err(io::Error::other("the head of the response has already been sent"));
        }
        for name in [CONTENT_LENGTH, CONTENT_TYPE, CONTENT_ENCODING, ETAG, LAST_MODIFIED] {
            self.headers.remove(name);
        }
        self.set_status(status);
        self.buffer.clear();
        self.trailers.clear();
        (self.written_len, self.has_default_content_type) = (0, true);
        Ok(())
    }

    fn allows_body(&self) -> bool {
        !matches!(self.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
    }

    fn parse_content_length(&self) -> io::Result<Option<u64>> {
        let parse = |value: &HeaderValue| {
            let len = value.to_str().ok().and_then(|text| text.parse().ok());
            len.ok_or_else(|| io::Error::other(format!("invalid Content-Length {value:?}")))
        };
        self.headers.get(header::CONTENT_LENGTH).map(parse).transpose()
    }

    fn poll_transport(&self) {
        self.destination
            .iter()
            .flat_map(|to| &to.transport)
            .for_each(|transport| transport.poll_protocol());
    }

    /// Passes the head to hyper, which sends it when it is next polled.
    fn submit_head(&mut self, body: Outgoing) {
        if self.has_default_content_type
            && (self.written_len > 0 || matches!(body, Outgoing::Streamed(_)))
        {
            let plain_text = const { HeaderValue::from_static("text/plain; charset=utf-8") };
            self.headers.entry(header::CONTENT_TYPE).or_insert(plain_text);
        }
        let mut response = Response::new(body);
        *response.status_mut() = self.status;
        *response.headers_mut() = mem::take(&mut self.headers);
        if let Some(slot) = self.destination.as_ref().and_then(|to| to.slot.upgrade()) {
            slot.fill(response);
        }
    }

    fn start_streaming(&mut self) -> io::Result<()> {
        self.declared_len = self.parse_content_length()?;
        self.check_declared_len(self.written_len)?;
        if self.is_head_request || !self.allows_body() {
            self.submit_head(Outgoing::Complete(Bytes::new()));
            self.phase = Phase::Complete;
            return Ok(());
        }
        for name in self.trailers.keys() {
            self.headers.append(header::TRAILER, name.clone().into());
        }
        let (sender, receiver) = create_pipe();
        self.submit_head(Outgoing::Streamed(receiver));
        self.phase = Phase::Streaming(sender);
        Ok(())
    }

    fn check_declared_len(&self, len: u64) -> io::Result<()> {
        match self.declared_len {
            Some(declared_len) if len > declared_len => Err(io::Error::other(format!(
                "the body is longer than its Content-Length of {declared_len}"
            ))),
            _ => Ok(()),
        }
    }

    fn send_frame(&mut self, frame: Frame<Bytes>) -> io::Result<()> {
        let (Phase::Streaming(sender), Some(destination)) = (&self.phase, &self.destination) else {
            return Ok(());
        };
        let result = sender.send(frame, destination.write_timeout, || self.poll_transport());
        result.inspect_err(|_| self.phase = Phase::Failed)
    }

    fn check_writable(&self) -> io::Result<()> {
        match self.phase {
            Phase::Failed => {
                Err(io::Error::new(ErrorKind::BrokenPipe, "an earlier write has failed"))
            }
            Phase::Hijacked => Err(io::Error::other("the connection has been hijacked")),
            _ => Ok(()),
        }
    }

    /// Completes the response of a handler that has succeeded. The caller polls the transport.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        if matches!(self.phase, Phase::Hijacked | Phase::Complete) {
            return Ok(());
        }
        self.check_writable()?;
        let declared_len =
            if self.is_head_sent() { self.declared_len } else { self.parse_content_length()? };
        let has_body = self.allows_body() && !self.is_head_request;
        if let Some(declared_len) = declared_len.filter(|&len| has_body && len != self.written_len)
        {
            let message = format!(
                "the body has {} bytes, and its Content-Length is {declared_len}",
                self.written_len
            );
            return Err(io::Error::other(message));
        }
        if !self.is_head_sent() && (self.trailers.is_empty() || !has_body) {
            if self.is_head_request && self.written_len > 0 {
                self.headers.entry(header::CONTENT_LENGTH).or_insert(self.written_len.into());
            }
            let body = if has_body { mem::take(&mut self.buffer).into() } else { Bytes::new() };
            self.submit_head(Outgoing::Complete(body));
            self.phase = Phase::Complete;
            return Ok(());
        }
        self.flush()?;
        if !self.trailers.is_empty() {
            // hyper has ended a body with a `Content-Length` already.
            let trailers = Frame::trailers(mem::take(&mut self.trailers));
            let _ = self.send_frame(trailers);
        }
        if let Phase::Streaming(sender) = mem::replace(&mut self.phase, Phase::Complete) {
            sender.finish(Ok(()));
        }
        Ok(())
    }

    /// Ends the response of a handler that has failed. Returns `false` if that leaves it incomplete.
    pub(super) fn fail(&mut self, status: Option<StatusCode>) -> bool {
        if self.is_head_sent() {
            return matches!(
                mem::replace(&mut self.phase, Phase::Failed),
                Phase::Complete | Phase::Hijacked
            );
        }
        let connection = self.headers.remove(header::CONNECTION);
        self.headers = connection.map(|value| (header::CONNECTION, value)).into_iter().collect();
        self.send_status(status.unwrap_or(self.failure_status)).is_ok() && self.finish().is_ok()
    }

    /// Moves a response that has been held to `writer`.
    pub(super) fn copy_to(self, writer: &mut ResponseWriter) -> io::Result<()> {
        writer.has_default_content_type = self.has_default_content_type;
        writer.set_status(self.status);
        (writer.headers, writer.trailers) = (self.headers, self.trailers);
        if self.is_head_request {
            writer.written_len += self.written_len;
        }
        writer.write_all(&self.buffer)
    }
}

impl Write for ResponseWriter {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        self.check_writable()?;
        if !self.allows_body() && !buf.is_empty() {
            return Err(io::Error::other(format!(
                "a response with status {} has no body",
                self.status
            )));
        }
        self.check_declared_len(self.written_len + buf.len() as u64)?;
        if self.is_head_request {
            // An endless stream would otherwise keep the connection from its next request.
            if self.is_head_sent() {
                return Err(io::Error::new(
                    ErrorKind::BrokenPipe,
                    "the response to HEAD is complete",
                ));
            }
            self.written_len += buf.len() as u64;
            return Ok(buf.len());
        }
        if self.destination.is_none() && self.buffer.len() + buf.len() > MAX_HELD_LEN {
            let message =
                format!("a response under a TimeoutHandler is limited to {MAX_HELD_LEN} bytes");
            return Err(io::Error::other(message));
        }
        let len = buf.len().min(MAX_FRAME_LEN);
        self.buffer.extend_from_slice(&buf[..len]);
        self.written_len += len as u64;
        if self.buffer.len() > MAX_BUFFERED_LEN {
            self.flush()?;
        }
        Ok(len)
    }

    /// Sends the head and the body so far, as server-sent events need.
    fn flush(&mut self) -> io::Result<()> {
        self.check_writable()?;
        if self.destination.is_none() {
            return Ok(());
        }
        if !self.is_head_sent() {
            self.start_streaming()?;
        }
        if self.buffer.is_empty() {
            self.poll_transport();
            return Ok(());
        }
        let frame = Frame::data(mem::take(&mut self.buffer).into());
        self.send_frame(frame)
    }
}

impl fmt::Debug for ResponseWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseWriter").field("status", &self.status).finish_non_exhaustive()
    }
}
