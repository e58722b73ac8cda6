//! Go's `net/http`: an HTTP/1.1 and HTTP/2 server whose handlers block, and a client. It needs the
//! Cargo feature `http`, and for HTTPS also `tls`.
//!
//! hyper implements the protocols, and no tokio runtime is involved.
//!
//! ```
//! use std::io::{self, Write};
//!
//! use greenstd::http::{self, Client, ServeMux};
//!
//! let mut mux = ServeMux::new();
//! mux.handle_fn("GET /items/{id}", |writer, request| {
//!     Ok(write!(writer, "item {}", request.path_value("id").unwrap())?)
//! });
//!
//! // A real server calls `http::listen_and_serve(":8080", mux)`.
//! let server = http::TestServer::new(mux)?;
//! let response = Client::new().get(server.url("/items/7"))?;
//! assert_eq!(io::read_to_string(response.into_body())?, "item 7");
//! # io::Result::Ok(())
//! ```

mod async_io;
mod body;
mod client;
mod handler;
mod handlers;
mod mux;
mod outgoing;
mod path;
mod prefixed;
mod request;
mod server;
mod test_server;
mod transport;
mod writer;

/// The `http` crate, whose types this module uses.
pub use ::http as types;
pub use ::http::{
    Extensions, HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode, Uri, Version,
    header,
};

pub use body::{Body, BoxError};
pub use client::Client;
pub use handler::{Handler, HandlerFn, Result, handler_fn};
pub use handlers::{FileServer, ReverseProxy, StripPrefix, TimeoutHandler};
pub use mux::{PatternError, ServeMux};
pub use request::Request;
#[cfg(feature = "tls")]
pub use server::listen_and_serve_tls;
pub use server::{Server, listen_and_serve, serve_tower};
pub use test_server::TestServer;
pub use writer::ResponseWriter;

/// What [`Client::send`] takes: the `http` crate's request, with its builders such as
/// `ClientRequest::put(url)`.
pub type ClientRequest<B = Body> = ::http::Request<B>;
