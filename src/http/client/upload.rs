//! A request's body, as hyper takes it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, header};
use http_body::{Body as _, Frame, SizeHint};

use crate::http::body::Body;
use crate::http::outgoing::{FrameSender, Outgoing, create_pipe};
use crate::thread::Builder;

pub(super) struct Upload {
    outgoing: Outgoing,
    /// Read by a task from the first poll on, so that a request that was not sent still has all of it.
    unread: Option<Box<(Body, FrameSender)>>,
}

impl Upload {
    /// Also sets the headers that frame the body.
    pub(super) fn new(body: Body, parts: &mut Parts) -> Upload {
        let headers = &mut parts.headers;
        if let Some(bytes) = body.as_bytes() {
            if !bytes.is_empty()
                || [Method::POST, Method::PUT, Method::PATCH].contains(&parts.method)
            {
                headers.insert(header::CONTENT_LENGTH, bytes.len().into());
            } else {
                headers.remove(header::CONTENT_LENGTH);
            }
            return Upload { outgoing: Outgoing::Complete(bytes.clone()), unread: None };
        }
        if let Some(len) = body.size_hint().exact() {
            headers.insert(header::CONTENT_LENGTH, len.into());
        } else if !headers.contains_key(header::CONTENT_LENGTH) {
            // hyper would otherwise drop the body of a GET.
            headers
                .insert(header::TRANSFER_ENCODING, const { HeaderValue::from_static("chunked") });
        }
        let (sender, receiver) = create_pipe();
        Upload { outgoing: Outgoing::Streamed(receiver), unread: Some(Box::new((body, sender))) }
    }

    pub(super) fn into_unsent(self) -> Body {
        match (self.unread, self.outgoing) {
            (Some(unread), _) => unread.0,
            (None, Outgoing::Complete(bytes)) => bytes.into(),
            (None, Outgoing::Streamed(_)) => {
                unreachable!("hyper returns only a request that it has not polled")
            }
        }
    }
}

fn send_frames(mut body: Body, sender: &FrameSender) -> io::Result<()> {
    let send = |frame| sender.send(frame, Duration::MAX, || ());
    loop {
        match body.read_chunk()? {
            chunk if chunk.is_empty() => {
                return body.trailers().cloned().map(Frame::trailers).map_or(Ok(()), send);
            }
            chunk => send(Frame::data(chunk))?,
        }
    }
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let Some((body, sender)) = self.unread.take().map(|unread| *unread) {
            Builder::for_task().spawn(|| {
                let result = send_frames(body, &sender);
                sender.finish(result);
            })?;
        }
        Pin::new(&mut self.outgoing).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.outgoing.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.outgoing.size_hint()
    }
}
