//! A server for tests.

use std::io;

use super::handler::Handler;
use super::server::Server;
use crate::net::{self, Addr};

/// A server on a loopback port of its own: Go's `httptest.Server`. Dropping it closes the server.
#[derive(Debug)]
pub struct TestServer {
    server: Server,
    addr: Addr,
}

impl TestServer {
    /// Starts a server with the default settings.
    pub fn new(handler: impl Handler) -> io::Result<TestServer> {
        TestServer::start(Server::new(handler))
    }

    /// Starts `server`.
    pub fn start(server: Server) -> io::Result<TestServer> {
        let listener = net::listen("tcp", "127.0.0.1:0")?;
        let (addr, handle) = (listener.addr(), server.clone());
        crate::thread::Builder::for_task().spawn(move || handle.serve(listener))?;
        Ok(TestServer { server, addr })
    }

    /// Returns the address that the server listens on.
    pub fn addr(&self) -> &Addr {
        &self.addr
    }

    /// Returns the URL of `path`, which starts with a slash.
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.addr)
    }
}

impl Drop for TestServer {
    fn drop(&mut self) {
        self.server.close();
    }
}
