//! A body on its way to hyper, from code that blocks.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Frame, SizeHint};

use crate::context::CancelGuard;
use crate::sync::Chan;
use crate::sys::primitives::lock_ignoring_poison;

pub(super) enum Outgoing {
    Complete(Bytes),
    Streamed(FrameReceiver),
}

/// Holds one frame, so the sender is never far ahead of the peer.
struct Pipe {
    state: Mutex<State>,
    /// Gets a value when the frame is taken, and closes when the receiver is dropped.
    progress: Chan<()>,
}

#[derive(Default)]
struct State {
    frame: Option<Frame<Bytes>>,
    end: Option<io::Result<()>>,
    waker: Option<Waker>,
}

/// Dropping this before [`finish`](Self::finish) breaks the body.
pub(super) struct FrameSender(Arc<Pipe>);

pub(super) struct FrameReceiver {
    pipe: Arc<Pipe>,
    /// Tells the sender's side that hyper has dropped the body.
    pub(super) cancel_guard: Option<CancelGuard>,
}

pub(super) fn create_pipe() -> (FrameSender, FrameReceiver) {
    let pipe = Arc::new(Pipe { state: Mutex::default(), progress: Chan::new(1) });
    (FrameSender(Arc::clone(&pipe)), FrameReceiver { pipe, cancel_guard: None })
}

impl FrameSender {
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock_ignoring_poison(&self.0.state);
        change(&mut state);
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Offers `frame`, calls `poll_receiver`, and waits until the frame has been taken.
    pub(super) fn send(
        &self,
        frame: Frame<Bytes>,
        timeout: Duration,
        poll_receiver: impl FnOnce(),
    ) -> io::Result<()> {
        self.update(|state| state.frame = Some(frame));
        poll_receiver();
        self.0.progress.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => io::Error::new(
                ErrorKind::TimedOut,
                format!("the peer has read nothing for {timeout:?}"),
            ),
            RecvTimeoutError::Disconnected => {
                io::Error::new(ErrorKind::BrokenPipe, "the peer no longer reads the body")
            }
        })
    }

    pub(super) fn finish(self, result: io::Result<()>) {
        self.update(|state| state.end = Some(result));
    }
}

impl Drop for FrameSender {
    fn drop(&mut self) {
        self.update(|state| {
            _ = state.end.get_or_insert_with(|| Err(ErrorKind::ConnectionAborted.into()))
        });
    }
}

impl FrameReceiver {
    pub(super) fn poll_frame(
        &self,
        context: &Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut state = lock_ignoring_poison(&self.pipe.state);
        if let Some(frame) = state.frame.take() {
            drop(state);
            let _ = self.pipe.progress.try_send(());
            return Poll::Ready(Some(Ok(frame)));
        }
        match &mut state.end {
            Some(Ok(())) => Poll::Ready(None),
            Some(Err(error)) => {
                let kind = error.kind();
                Poll::Ready(Some(Err(std::mem::replace(error, kind.into()))))
            }
            None => {
                state.waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Drop for FrameReceiver {
    fn drop(&mut self) {
        self.pipe.progress.close();
    }
}

impl http_body::Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        match self.get_mut() {
            Outgoing::Complete(bytes) if bytes.is_empty() => Poll::Ready(None),
            Outgoing::Complete(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Outgoing::Streamed(receiver) => receiver.poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Outgoing::Complete(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Outgoing::Complete(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Outgoing::Streamed(_) => SizeHint::default(),
        }
    }
}
