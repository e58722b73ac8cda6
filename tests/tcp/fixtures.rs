//! Sockets in the states that the tests need.

use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::time::Duration;

use greenstd::net::{ErrorExt, TcpListener, TcpStream};
use socket2::SockRef;

use crate::support::TEST_TIMEOUT;
pub use crate::support::make_test_bytes;
pub use crate::support::sockets::{OVERSIZED_WRITE_LEN, assert_closed, deadline_after, read_all};

/// The far end of a connection. It is std's, so that it shares no fault with the end under test.
pub type Peer = std::net::TcpStream;

pub fn bind_listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn make_pair() -> (TcpStream, TcpStream) {
    let (listener, address) = bind_listener();
    let client = TcpStream::connect(address).unwrap();
    (client, listener.accept().unwrap().0)
}

pub fn connect_to_peer() -> (TcpStream, Peer) {
    connect_to_peer_with(|address| TcpStream::connect(address).unwrap())
}

pub fn connect_to_peer_with<S>(connect: impl FnOnce(SocketAddr) -> S) -> (S, Peer) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = connect(listener.local_addr().unwrap());
    let (peer, _) = listener.accept().unwrap();
    peer.set_nodelay(true).unwrap();
    peer.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    // A fixed size stops the kernel from growing the buffer until `OVERSIZED_WRITE_LEN` fits.
    SockRef::from(&peer).set_recv_buffer_size(1 << 17).unwrap();
    (stream, peer)
}

/// Ends the connection with a reset.
pub fn reset_connection(peer: Peer) {
    let socket = SockRef::from(&peer);
    socket.set_linger(Some(Duration::ZERO)).unwrap();
}

/// The result of one `read`.
pub fn read_some(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut buffer = [0; 256];
    let count = stream.read(&mut buffer)?;
    Ok(buffer[..count].to_vec())
}

/// A closure that reads once from a clone of `stream`.
pub fn make_read_closure(stream: &TcpStream) -> impl FnOnce() -> io::Result<Vec<u8>> + use<> {
    let stream = stream.clone();
    move || read_some(stream)
}

/// A closure that writes to a clone of `stream` until that fails.
pub fn make_endless_write_closure(stream: &TcpStream) -> impl FnOnce() -> io::Result<()> + use<> {
    let (mut stream, bytes) = (stream.clone(), vec![0; OVERSIZED_WRITE_LEN]);
    move || loop {
        stream.write_all(&bytes)?;
    }
}

pub fn echo(mut stream: &TcpStream) {
    let mut buffer = [0; 1024];
    while let count @ 1.. = stream.read(&mut buffer).unwrap() {
        stream.write_all(&buffer[..count]).unwrap();
    }
}

pub fn assert_round_trip(mut stream: impl Read + Write) {
    let mut reply = [0; 4];
    stream.write_all(b"ping").unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"ping");
}

#[track_caller]
pub fn assert_past_deadline(result: io::Result<impl Debug>) {
    assert_timeout(result, ErrorKind::TimedOut);
}

#[track_caller]
pub fn assert_timeout(result: io::Result<impl Debug>, kind: ErrorKind) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error:?}");
    assert!(error.is_timeout() && !error.is_closed(), "{error:?}");
}
