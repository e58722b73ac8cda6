//! What hyper sees of an HTTP/1 connection.
//!
//! hyper never waits to read: it gets what has been received, or `Pending`, and its driver then makes a
//! blocking read. Its writes block. So a request needs no waker and no second task, on any `Conn`.

use std::convert::Infallible;
use std::io::{self, IoSlice, Read, Write};
use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::rt::ReadBufCursor;

use super::settings::compute_deadline;
use crate::http::outgoing::Outgoing;
use crate::http::writer::ResponseSlot;
use crate::net::{Conn, ErrorExt};
use crate::sys::primitives::lock_ignoring_poison;

const MIN_BUFFER_LEN: usize = 1 << 10;
const MAX_BUFFER_LEN: usize = 128 << 10;

/// What hyper and its driver share. As a waker, it records that hyper should be polled again.
pub(super) struct Channel {
    pub(super) conn: Conn,
    write_timeout: Duration,
    input: Mutex<Input>,
    request: Mutex<Option<Request<Incoming>>>,
    pub(super) response: Arc<ResponseSlot>,
    pub(super) was_woken: AtomicBool,
    pub(super) has_write_failed: AtomicBool,
}

#[derive(Default)]
struct Input {
    buffer: Vec<u8>,
    unread: Range<usize>,
    has_ended: bool,
}

impl Channel {
    pub(super) fn new(conn: Conn, write_timeout: Duration, received: Vec<u8>) -> Channel {
        let input =
            Mutex::new(Input { unread: 0..received.len(), buffer: received, has_ended: false });
        let (request, response, was_woken, has_write_failed) = Default::default();
        Channel { conn, write_timeout, input, request, response, was_woken, has_write_failed }
    }

    /// Waits for bytes, unless hyper has yet to take some. Returns `false` at the end of the stream.
    /// There is one caller at a time.
    pub(super) fn receive(&self) -> io::Result<bool> {
        let mut input = lock_ignoring_poison(&self.input);
        if !input.unread.is_empty() || input.has_ended {
            return Ok(!input.has_ended);
        }
        let Input { mut buffer, unread, .. } = std::mem::take(&mut *input);
        drop(input);
        if unread.end == buffer.len() {
            buffer.resize((buffer.len() * 4).clamp(MIN_BUFFER_LEN, MAX_BUFFER_LEN), 0);
        }
        let result = (&self.conn).read(&mut buffer);
        let (len, has_ended) = match &result {
            Ok(len) => (*len, *len == 0),
            Err(error) => (0, !error.is_deadline_exceeded()),
        };
        *lock_ignoring_poison(&self.input) = Input { buffer, unread: 0..len, has_ended };
        result.map(|len| len > 0)
    }

    /// Writes all of `bufs`, and returns their length.
    fn send(&self, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        /// Up to this length, a copy and `send` are faster than `sendmsg`.
        const MAX_JOINED_LEN: usize = 1024;

        let (mut conn, total_len) = (&self.conn, bufs.iter().map(|buf| buf.len()).sum());
        let _ = conn.set_write_deadline(compute_deadline(self.write_timeout));
        let len = if total_len <= MAX_JOINED_LEN {
            let mut joined = [0; MAX_JOINED_LEN];
            let len = (&mut joined[..]).write_vectored(bufs)?;
            conn.write(&joined[..len])?
        } else {
            conn.write_vectored(bufs)?
        };
        // A write is short only after an error. Another would get a new deadline.
        if len < total_len {
            return Err(io::Error::new(
                io::ErrorKind::BrokenPipe,
                "the client has stopped reading",
            ));
        }
        conn.flush().map(|()| len)
    }

    pub(super) fn has_unread(&self) -> bool {
        !lock_ignoring_poison(&self.input).unread.is_empty()
    }

    pub(super) fn take_unread(&self) -> Vec<u8> {
        let input = std::mem::take(&mut *lock_ignoring_poison(&self.input));
        input.buffer[input.unread].to_vec()
    }

    pub(super) fn take_request(&self) -> Option<Request<Incoming>> {
        lock_ignoring_poison(&self.request).take()
    }
}

impl Wake for Channel {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.was_woken.store(true, Relaxed);
    }
}

/// hyper's transport, its service, and the future of each response.
pub(super) struct Endpoint(pub(super) Arc<Channel>);

impl hyper::rt::Read for Endpoint {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        mut buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let Input { buffer, unread, has_ended } = &mut *lock_ignoring_poison(&self.0.input);
        if Range::is_empty(unread) && !*has_ended {
            return Poll::Pending;
        }
        let len = unread.len().min(buf.remaining());
        buf.put_slice(&buffer[unread.start..][..len]);
        unread.start += len;
        Poll::Ready(Ok(()))
    }
}

impl hyper::rt::Write for Endpoint {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.send(bufs).inspect_err(|_| self.0.has_write_failed.store(true, Relaxed)))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl hyper::service::Service<Request<Incoming>> for Endpoint {
    type Response = Response<Outgoing>;
    type Error = Infallible;
    type Future = Endpoint;

    fn call(&self, request: Request<Incoming>) -> Endpoint {
        *lock_ignoring_poison(&self.0.request) = Some(request);
        Endpoint(Arc::clone(&self.0))
    }
}

impl Future for Endpoint {
    type Output = Result<Response<Outgoing>, Infallible>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.response.poll_response(None).map(Ok)
    }
}
