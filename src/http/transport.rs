//! What a request, its body and its response need of an HTTP/1 connection.

use std::io;

use crate::context::Context;
use crate::net::Conn;

/// A server's HTTP/1 connection, which makes progress only when its handler calls these methods.
pub(super) trait Http1Transport: Send + Sync {
    /// Lets hyper parse what has been received, and send what the handler has produced.
    fn poll_protocol(&self);

    /// Waits for more of the request's body.
    fn receive_body(&self) -> io::Result<()>;

    /// Records that the request's body has been read to its end.
    fn finish_body(&self);

    /// Creates the context of the current request.
    fn create_context(&self) -> Context;

    /// Takes the connection away from hyper and from the server.
    fn hijack(&self) -> io::Result<Conn>;
}
