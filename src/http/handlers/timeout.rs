//! A limit on a handler's time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};

use crate::http::handler::{Handler, Result};
use crate::http::request::Request;
use crate::http::writer::ResponseWriter;
use crate::sync::Chan;
use crate::thread::Builder;

/// Answers with a 503 if its handler takes too long: Go's `http.TimeoutHandler`.
///
/// The handler runs in a task of its own, and the request's context ends at the timeout. Its response is
/// held until it returns, so `flush` does nothing, and the body is limited to 16 MiB.
#[derive(Debug)]
pub struct TimeoutHandler<H> {
    handler: Arc<H>,
    timeout: Duration,
    message: String,
}

impl<H: Handler> TimeoutHandler<H> {
    /// `message` is the body of the 503.
    pub fn new(handler: H, timeout: Duration, message: impl Into<String>) -> TimeoutHandler<H> {
        TimeoutHandler { handler: Arc::new(handler), timeout, message: message.into() }
    }
}

impl<H: Handler> Handler for TimeoutHandler<H> {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        let (context, cancel) = request.context().with_timeout(self.timeout);
        let _cancel_guard = cancel.on_drop();
        let mut held_writer = ResponseWriter::new(None, request.method() == Method::HEAD);
        *held_writer.headers_mut() = writer.headers().clone();
        let (mut detached, handler) = (request.detach(context.clone()), Arc::clone(&self.handler));
        let finished = Chan::new(1);
        let sender = finished.sender();
        Builder::for_task().spawn(move || {
            let serve = || handler.serve_http(&mut held_writer, &mut detached);
            let outcome = catch_unwind(AssertUnwindSafe(serve));
            sender.send((outcome, held_writer, detached));
        })?;

        let finished = crate::select! {
            recv(finished) -> finished => finished,
            recv(context.done()) => None,
        };
        // A handler that obeys its context fails, or stops with a partial result, just as that ends.
        let is_late = |outcome: &std::thread::Result<_>| outcome.is_ok() && context.err().is_some();
        let Some((outcome, held_writer, detached)) =
            finished.filter(|(outcome, ..)| !is_late(outcome))
        else {
            return writer.send_error(StatusCode::SERVICE_UNAVAILABLE, &self.message);
        };
        request.reattach(detached);
        writer.set_failure_status(held_writer.failure_status());
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(held_writer.copy_to(writer)?)
    }
}
