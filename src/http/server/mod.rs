//! The server: its settings, its accept loop and its shutdown.

mod close_watch;
mod connection;
mod dispatch;
mod http1;
mod http1_io;
mod http2;
mod registry;
mod settings;
mod tower;

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use super::body::BoxError;
use super::handler::Handler;
use super::request::Request;
use crate::context::Context;
use crate::net::{self, ErrorExt, Listener};
use crate::thread::Builder;
use registry::Registry;
use settings::Settings;
use tower::TowerHandler;

/// Listens on a TCP address as [`net::listen`] reads it, and serves with a [`Server`]'s defaults.
pub fn listen_and_serve(address: impl Display, handler: impl Handler) -> io::Result<()> {
    Server::new(handler).serve(net::listen("tcp", address)?)
}

/// As [`listen_and_serve`], for HTTPS with a certificate chain and a key in PEM files.
#[cfg(feature = "tls")]
pub fn listen_and_serve_tls(
    address: impl Display,
    chain_path: impl AsRef<std::path::Path>,
    key_path: impl AsRef<std::path::Path>,
    handler: impl Handler,
) -> io::Result<()> {
    let config = crate::tls::server_config(chain_path, key_path)?;
    Server::new(handler).serve_tls(net::listen("tcp", address)?, config)
}

/// Serves a tower service, such as an axum `Router`, with a [`Server`]'s defaults.
///
/// Each request's future runs on its own task, so it may block. It cannot use what needs a tokio runtime.
pub fn serve_tower<S, B>(listener: impl Into<Listener>, service: S) -> io::Result<()>
where
    S: tower_service::Service<http::Request<super::body::Body>, Response = http::Response<B>>,
    S: Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    B: http_body::Body<Error: Into<BoxError>>,
{
    Server::from_tower(service).serve(listener)
}

/// An HTTP server: Go's `http.Server`. A clone has the same listeners and connections.
///
/// It speaks HTTP/1.1, and HTTP/2 to a client that has chosen it by ALPN or by prior knowledge. A
/// setting applies to the later calls of [`serve`](Self::serve) on this value and on its later clones.
///
/// ```
/// use std::time::Duration;
///
/// use greenstd::context::Context;
/// use greenstd::http::{ServeMux, Server};
///
/// let server = Server::new(ServeMux::new()).idle_timeout(Duration::from_secs(30));
/// let (listener, handle) = (greenstd::net::listen("tcp", "127.0.0.1:0")?, server.clone());
/// let serving = greenstd::spawn(move || server.serve(listener));
///
/// let (grace_period, _) = Context::background().with_timeout(Duration::from_secs(10));
/// handle.shutdown(&grace_period)?;
/// serving.join().unwrap()?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Server {
    settings: Settings,
    registry: Arc<Registry>,
}

impl Server {
    /// Returns a server with the default settings.
    pub fn new(handler: impl Handler) -> Server {
        Server { settings: Settings::new(Arc::new(handler)), registry: Arc::new(Registry::new()) }
    }

    /// As [`new`](Self::new), for a tower service. A request's [`Context`] and its remote
    /// [`Addr`](net::Addr) are among its extensions.
    pub fn from_tower<S, B>(service: S) -> Server
    where
        S: tower_service::Service<http::Request<super::body::Body>, Response = http::Response<B>>,
        S: Clone + Send + Sync + 'static,
        S::Error: Into<BoxError>,
        B: http_body::Body<Error: Into<BoxError>>,
    {
        Server::new(TowerHandler(service))
    }

    /// Limits the time for the head of a request, from its first byte, and for a new connection's
    /// first byte. In HTTP/2 it covers only the first request. The default is 10 s.
    /// [`Duration::MAX`] turns this or any other timeout off.
    pub fn header_timeout(mut self, timeout: Duration) -> Self {
        self.settings.header_timeout = timeout;
        self
    }

    /// Limits how long a connection stays open between requests. The default is 2 minutes.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = timeout;
        self
    }

    /// Limits how long one read of a request's body waits for the client. The default is 1 minute.
    pub fn read_timeout(mut self, timeout: Duration) -> Self {
        self.settings.read_timeout = timeout;
        self
    }

    /// Limits how long a client may take to accept the next 256 KiB of a response. The default is 1 minute.
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.settings.write_timeout = timeout;
        self
    }

    /// Limits the bytes in a request's head, which gets a 431 beyond that. The default is 64 KiB, and the
    /// minimum is 8 KiB. In HTTP/1 there is also a limit of 100 headers.
    pub fn max_header_len(mut self, max_len: u32) -> Self {
        self.settings.max_header_len = max_len.max(8 << 10);
        self
    }

    /// Limits the requests in progress on one HTTP/2 connection. The default is 250.
    pub fn max_concurrent_streams(mut self, max_count: u32) -> Self {
        self.settings.max_concurrent_streams = max_count.max(1);
        self
    }

    /// Limits the bytes that `read_to_end` and `read_to_string` take from a [`Request`]. The default is
    /// 10 MiB.
    pub fn max_buffered_body_len(mut self, max_len: u64) -> Self {
        self.settings.max_buffered_body_len = max_len;
        self
    }

    /// Calls `hook` with each error or panic of a handler, and with each error of `accept`, which has no
    /// request. By default, those that the client has not caused are printed on standard error.
    pub fn on_error(
        mut self,
        hook: impl Fn(Option<&Request>, &BoxError) + Send + Sync + 'static,
    ) -> Self {
        self.settings.on_error = Some(Arc::new(hook));
        self
    }

    /// Serves each connection of `listener` in a task of its own.
    ///
    /// It returns `Ok` as soon as the listener is closed, by a shutdown for example. Requests may then
    /// still be in progress: wait for [`shutdown`](Self::shutdown) to return before exiting.
    ///
    /// # Errors
    ///
    /// If `accept` fails in a way that cannot pass.
    pub fn serve(&self, listener: impl Into<Listener>) -> io::Result<()> {
        const RETRY_DELAY: Duration = Duration::from_millis(10);

        let (listener, settings) = (listener.into(), Arc::new(self.settings.clone()));
        let _registration = self.registry.add_listener(&listener);
        for accepted in listener.incoming() {
            let result = match accepted {
                Ok(conn) => {
                    let (tracked, settings) =
                        (self.registry.add_connection(conn), Arc::clone(&settings));
                    Builder::for_task().spawn(|| connection::serve_new(tracked, settings)).map(drop)
                }
                Err(error)
                    if error.is_deadline_exceeded() || error.kind() == ErrorKind::InvalidInput =>
                {
                    return Err(error);
                }
                Err(error) => Err(error),
            };
            if let Err(error) = result {
                settings.report_error(None, &error.into(), false);
                crate::thread::sleep(RETRY_DELAY);
            }
        }
        Ok(())
    }

    /// As [`serve`](Self::serve), over TLS. Unless `config` has ALPN protocols, it offers HTTP/2 and 1.1.
    #[cfg(feature = "tls")]
    pub fn serve_tls(
        &self,
        listener: impl Into<Listener>,
        mut config: crate::tls::ServerConfig,
    ) -> io::Result<()> {
        if config.alpn_protocols.is_empty() {
            config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        self.serve(crate::tls::listener(listener, Arc::new(config))?)
    }

    /// Closes the listeners and the idle connections, and waits for the requests in progress. Hijacked
    /// connections are left alone.
    ///
    /// # Errors
    ///
    /// That of `context`, if it ends first. [`close`](Self::close) then ends what remains.
    pub fn shutdown(&self, context: &Context) -> io::Result<()> {
        self.registry.begin_shutdown();
        self.registry.wait_until_empty(context)
    }

    /// Closes the listeners and every connection that has not been hijacked. Handlers are not waited for.
    pub fn close(&self) {
        self.registry.begin_shutdown();
        self.registry.close_connections();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
