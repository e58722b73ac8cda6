//! What answers a request.

use std::sync::Arc;

use super::body::BoxError;
use super::request::Request;
use super::writer::ResponseWriter;

/// What a handler returns.
pub type Result<T> = std::result::Result<T, BoxError>;

/// Answers requests: Go's `http.Handler`. Middleware is a handler that holds another.
///
/// A handler may block. If it fails or panics, the client gets a 500 that reveals nothing, or, if the
/// head has been sent, a broken response. [`Server::on_error`](super::Server::on_error) gets the error.
///
/// ```
/// use greenstd::http::{self, Handler};
///
/// fn log_requests(next: impl Handler) -> impl Handler {
///     http::handler_fn(move |writer, request| {
///         next.serve_http(writer, request)?;
///         println!("{} {} {}", request.method(), request.uri(), writer.status());
///         Ok(())
///     })
/// }
/// ```
pub trait Handler: Send + Sync + 'static {
    /// Writes the response to `request`. It is complete when this returns.
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()>;
}

impl<H: Handler + ?Sized> Handler for Arc<H> {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        (**self).serve_http(writer, request)
    }
}

impl<H: Handler + ?Sized> Handler for Box<H> {
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        (**self).serve_http(writer, request)
    }
}

/// What [`handler_fn`] returns.
#[derive(Clone, Copy, Debug)]
pub struct HandlerFn<F>(F);

/// Makes a handler of a function: Go's `http.HandlerFunc`.
pub fn handler_fn<F>(function: F) -> HandlerFn<F>
where
    F: Fn(&mut ResponseWriter, &mut Request) -> Result<()> + Send + Sync + 'static,
{
    HandlerFn(function)
}

impl<F> Handler for HandlerFn<F>
where
    F: Fn(&mut ResponseWriter, &mut Request) -> Result<()> + Send + Sync + 'static,
{
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        (self.0)(writer, request)
    }
}
