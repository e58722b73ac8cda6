//! Blocking crates that do not depend on greenstd, over its streams.
//!
//! Both ends of each connection are tasks with the default stack of `greenstd::spawn`, on one
//! worker too, where a call that blocked the thread would deadlock.

#[path = "../support/mod.rs"]
mod support;

mod json;
mod tls;
mod websocket;

use greenstd::net::{TcpListener, TcpStream};

/// Runs the two ends of a connection as tasks, and waits for both.
fn run_client_and_server(
    server: impl FnOnce(TcpStream) + Send + 'static,
    client: impl FnOnce(TcpStream) + Send + 'static,
) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = greenstd::spawn(move || server(listener.accept().unwrap().0));
    let client = greenstd::spawn(move || client(TcpStream::connect(address).unwrap()));
    client.join().unwrap();
    server.join().unwrap();
}
