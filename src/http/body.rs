//! The body of a request or a response, as a blocking reader.

use std::error::Error;
use std::io::{self, BufRead, ErrorKind, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll, Waker};
use std::time::Duration;
use std::{fmt, future, mem};

use bytes::{Buf, Bytes};
use http::{HeaderMap, StatusCode};
use http_body::{Body as _, Frame, SizeHint};
use hyper::body::Incoming;

use super::transport::Http1Transport;
use crate::context::Context;
use crate::net::ErrorExt;

const READ_LEN: usize = 64 << 10;

/// Any error, so that `?` works on everything in a handler.
pub type BoxError = Box<dyn Error + Send + Sync>;

/// The body of a message: bytes in memory, a reader, or what a peer is sending.
///
/// A body that the peer cuts short is an error, never a clean end. Dropping one that has not been read
/// to its end may close its connection.
#[derive(Default)]
pub struct Body {
    unread: Bytes,
    source: Source,
    trailers: Option<HeaderMap>,
    received_len: u64,
    max_len: Option<u64>,
    /// Repeated by every later read.
    failure: Option<(ErrorKind, StatusCode)>,
    on_end: Option<Box<dyn FnOnce() + Send + Sync>>,
}

#[derive(Default)]
enum Source {
    #[default]
    Ended,
    /// The mutex only makes a `Body` `Sync`.
    Reader(Mutex<Box<dyn Read + Send>>),
    /// The reader drives the connection.
    Http1(Incoming, Arc<dyn Http1Transport>),
    /// Another task drives the connection. The context, or the timeout of one read, ends a wait.
    Async(Incoming, Context, Option<Duration>),
}

impl Body {
    /// Returns a body with no bytes.
    #[must_use]
    pub fn empty() -> Body {
        Body::default()
    }

    /// Returns a body that streams from `reader`. Set `Content-Length` if the length is known. A request
    /// with such a body is not retried, and does not follow a 307 or a 308.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Body {
        Body { source: Source::Reader(Mutex::new(Box::new(reader))), ..Body::default() }
    }

    pub(super) fn from_http1(incoming: Incoming, transport: Arc<dyn Http1Transport>) -> Body {
        Body { source: Source::Http1(incoming, transport), ..Body::default() }
    }

    pub(super) fn from_async(
        incoming: Incoming,
        context: Context,
        timeout: Option<Duration>,
    ) -> Body {
        match incoming.is_end_stream() {
            true => Body::empty(),
            false => Body { source: Source::Async(incoming, context, timeout), ..Body::default() },
        }
    }

    /// Calls `f` once the peer has sent all of the body.
    pub(super) fn on_end(&mut self, f: impl FnOnce() + Send + Sync + 'static) {
        match self.source {
            Source::Ended => f(),
            _ => self.on_end = Some(Box::new(f)),
        }
    }

    /// Returns the trailers, once the body has been read to its end.
    #[must_use]
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.trailers.as_ref()
    }

    /// Makes reads fail with [`FileTooLarge`](ErrorKind::FileTooLarge) if the whole body is longer than
    /// `max_len` bytes: Go's `http.MaxBytesReader`. A declared length is refused before it is read.
    pub fn set_max_len(&mut self, max_len: u64) {
        self.max_len = Some(max_len);
    }

    pub(super) fn max_len(&self) -> Option<u64> {
        self.max_len
    }

    /// The status for a request whose handler has failed after this body did.
    pub(super) fn failure_status(&self) -> Option<StatusCode> {
        self.failure.map(|(_, status)| status)
    }

    /// The rest of the body, if all of it is in memory.
    pub(super) fn as_bytes(&self) -> Option<&Bytes> {
        (matches!(self.source, Source::Ended) && self.trailers.is_none()).then_some(&self.unread)
    }

    /// Takes the next piece, which is empty at the end.
    pub(super) fn read_chunk(&mut self) -> io::Result<Bytes> {
        self.fill_buf()?;
        Ok(mem::take(&mut self.unread))
    }

    fn get_pending_len(&self) -> SizeHint {
        match &self.source {
            Source::Ended => SizeHint::with_exact(0),
            Source::Reader(_) => SizeHint::default(),
            Source::Http1(incoming, _) | Source::Async(incoming, ..) => incoming.size_hint(),
        }
    }

    fn check_len(&self) -> io::Result<()> {
        match self.max_len {
            Some(max_len)
                if self.received_len.saturating_add(self.get_pending_len().lower()) > max_len =>
            {
                let message = format!("the body is longer than the limit of {max_len} bytes");
                Err(io::Error::new(ErrorKind::FileTooLarge, message))
            }
            _ => Ok(()),
        }
    }

    fn receive_chunk(&mut self) -> io::Result<()> {
        self.check_len()?;
        let (frame, has_ended) = self.source.receive_frame()?;
        match frame.map(Frame::into_data) {
            Some(Ok(data)) => self.unread = data,
            Some(Err(frame)) => self.trailers = frame.into_trailers().ok(),
            None => {}
        }
        self.received_len += self.unread.len() as u64;
        if has_ended {
            if let Source::Http1(_, transport) = mem::take(&mut self.source) {
                transport.finish_body();
            }
            self.on_end.take().into_iter().for_each(|f| f());
        }
        self.check_len()
    }
}

impl Source {
    /// Also returns whether the body has ended.
    fn receive_frame(&mut self) -> io::Result<(Option<Frame<Bytes>>, bool)> {
        let (frame, incoming) = match self {
            Source::Ended => return Ok((None, true)),
            Source::Reader(reader) => {
                let reader = reader.get_mut().expect("the mutex is never locked");
                let mut buffer = vec![0; READ_LEN];
                let len = reader.read(&mut buffer)?;
                buffer.truncate(len);
                return Ok((Some(Frame::data(buffer.into())), len == 0));
            }
            Source::Http1(incoming, transport) => {
                let mut context = task::Context::from_waker(Waker::noop());
                let mut poll_frame = || Pin::new(&mut *incoming).poll_frame(&mut context);
                // The first poll tells hyper that a `100 Continue` is due.
                let mut polled = poll_frame();
                let frame = loop {
                    if polled.is_pending() {
                        transport.poll_protocol();
                        polled = poll_frame();
                    }
                    match polled {
                        Poll::Ready(frame) => break frame,
                        Poll::Pending => transport.receive_body()?,
                    }
                };
                (frame, incoming)
            }
            Source::Async(incoming, context, timeout) => {
                let limited = timeout.map(|timeout| context.with_timeout(timeout).0);
                let frame = future::poll_fn(|context| Pin::new(&mut *incoming).poll_frame(context));
                (crate::block_on_context(limited.as_ref().unwrap_or(context), frame)?, incoming)
            }
        };
        let frame = frame.transpose().map_err(convert_error)?;
        let has_ended = frame.is_none() || incoming.is_end_stream();
        Ok((frame, has_ended))
    }
}

/// Keeps the kind of the I/O error that caused `error`, and names the cause, as hyper does not.
pub(super) fn convert_error(error: hyper::Error) -> io::Error {
    let causes = || std::iter::successors(error.source(), |&cause| cause.source());
    let kind = match causes().find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) => cause.kind(),
        None if error.is_parse() => ErrorKind::InvalidData,
        None if error.is_incomplete_message() => ErrorKind::UnexpectedEof,
        None => ErrorKind::ConnectionAborted,
    };
    match error.source() {
        Some(cause) => io::Error::new(kind, format!("{error}: {cause}")),
        None => io::Error::new(kind, error),
    }
}

pub(super) fn invalid_input(error: impl Into<BoxError>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, error)
}

impl BufRead for Body {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if let Some((kind, _)) = self.failure {
            return Err(io::Error::new(kind, "an earlier read of the body has failed"));
        }
        while self.unread.is_empty() && !matches!(self.source, Source::Ended) {
            match self.receive_chunk() {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    let status = match error.kind() {
                        ErrorKind::FileTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                        _ if error.is_deadline_exceeded() => StatusCode::REQUEST_TIMEOUT,
                        _ => StatusCode::BAD_REQUEST,
                    };
                    self.failure = Some((error.kind(), status));
                    return Err(error);
                }
            }
        }
        Ok(&self.unread)
    }

    fn consume(&mut self, amount: usize) {
        self.unread.advance(amount.min(self.unread.len()));
    }
}

impl Read for Body {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let len = if buf.is_empty() { 0 } else { self.fill_buf()?.read(buf)? };
        self.consume(len);
        Ok(len)
    }
}

/// For tower services. A poll blocks its task until there is a frame.
impl http_body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let body = self.get_mut();
        Poll::Ready(match body.read_chunk() {
            Ok(chunk) if chunk.is_empty() => body.trailers.take().map(Frame::trailers).map(Ok),
            result => Some(result.map(Frame::data)),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.as_bytes().is_some_and(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        let pending_len = self.get_pending_len().exact();
        pending_len.map_or_else(SizeHint::default, |len| {
            SizeHint::with_exact(len + self.unread.len() as u64)
        })
    }
}

macro_rules! from_bytes {
    ($($type:ty),*) => {$(
        impl From<$type> for Body {
            fn from(bytes: $type) -> Body {
                Body { unread: bytes.into(), ..Body::default() }
            }
        }
    )*};
}

from_bytes!(Bytes, Vec<u8>, String, &'static str, &'static [u8]);

impl From<()> for Body {
    fn from((): ()) -> Body {
        Body::empty()
    }
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").field("len", &self.size_hint().exact()).finish_non_exhaustive()
    }
}
