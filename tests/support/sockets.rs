//! Connections in the states that tests need, and assertions on them.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use greenstd::net::{self, Conn, ErrorExt};
use socket2::{Domain, Socket, Type};

use super::TempDir;

/// More than the kernel buffers for a connection, so that a write of this length waits for a reader.
pub const OVERSIZED_WRITE_LEN: usize = 16 << 20;

pub fn has_ipv6() -> bool {
    std::net::TcpListener::bind("[::1]:0").is_ok()
}

/// Returns the dialled and the accepted end of a TCP connection.
pub fn make_tcp_conn_pair() -> (Conn, Conn) {
    dial_and_accept("tcp", "127.0.0.1:0")
}

/// Returns the dialled and the accepted end of a Unix stream connection.
pub fn make_unix_conn_pair() -> (Conn, Conn) {
    dial_and_accept("unix", TempDir::new().path("socket").to_str().unwrap())
}

fn dial_and_accept(network: &str, address: &str) -> (Conn, Conn) {
    let listener = net::listen(network, address).unwrap();
    (net::dial(network, listener.addr()).unwrap(), listener.accept().unwrap())
}

/// Reserves a TCP port on 127.0.0.1. Linux refuses connections to it until the socket listens.
pub fn bind_without_listen() -> (Socket, SocketAddr) {
    try_bind_without_listen((Ipv4Addr::LOCALHOST, 0).into()).unwrap()
}

/// As [`bind_without_listen`], on `address`.
pub fn try_bind_without_listen(address: SocketAddr) -> io::Result<(Socket, SocketAddr)> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.bind(&address.into())?;
    let address = socket.local_addr()?.as_socket().unwrap();
    Ok((socket, address))
}

/// Makes `socket` listen with a backlog that the returned connection fills. Linux then drops each
/// SYN, so that a connect stays pending.
#[cfg(target_os = "linux")]
pub fn fill_backlog(socket: &Socket) -> std::net::TcpStream {
    use std::os::fd::AsRawFd;

    socket.listen(0).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    let queued_stream = std::net::TcpStream::connect(address).unwrap();
    let mut poll_fd = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `poll_fd` is one valid entry.
    super::wait_until(|| unsafe { libc::poll(&mut poll_fd, 1, 0) } == 1);
    queued_stream
}

/// Returns the argument of `set_deadline` for a deadline `delay` from now.
pub fn deadline_after(delay: Duration) -> Option<Instant> {
    Some(Instant::now() + delay)
}

/// Returns the argument of `set_deadline` for a deadline that has just passed.
pub fn deadline_now() -> Option<Instant> {
    Some(Instant::now())
}

/// Returns a closure that calls `body` with a clone of `conn`, so that a task can own it.
pub fn with_clone<T, F: FnOnce(Conn) -> T>(conn: &Conn, body: F) -> impl FnOnce() -> T + use<T, F> {
    let conn = conn.clone();
    move || body(conn)
}

/// Reads exactly `len` bytes.
#[track_caller]
pub fn read_bytes(mut reader: impl Read, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    reader.read_exact(&mut bytes).unwrap();
    bytes
}

/// Reads until the end of the stream, and panics on an error.
#[track_caller]
pub fn read_all(reader: impl Read) -> Vec<u8> {
    let (bytes, result) = try_read_all(reader);
    result.unwrap();
    bytes
}

/// Reads until the end of the stream or an error. Returns the bytes and `read_to_end`'s result.
pub fn try_read_all(mut reader: impl Read) -> (Vec<u8>, io::Result<usize>) {
    let mut bytes = Vec::new();
    let result = reader.read_to_end(&mut bytes);
    (bytes, result)
}

/// Asserts that 4 bytes written to `from` are read from `to`. A task writes them, since a
/// `net::pipe` has no buffer.
#[track_caller]
pub fn assert_transfers(from: &Conn, to: &Conn) {
    let writer = greenstd::spawn(with_clone(from, |mut from| from.write_all(b"ping")));
    assert_eq!(read_bytes(to, 4), b"ping");
    writer.join().unwrap().unwrap();
}

#[track_caller]
pub fn assert_timed_out<T>(result: io::Result<T>) {
    let error = result.map(drop).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut, "{error}");
}

#[track_caller]
pub fn assert_closed<T>(result: io::Result<T>) {
    let error = result.map(drop).unwrap_err();
    assert!(error.is_closed(), "{error}");
}
