//! Cases with many tasks on one socket, pipe or listener. Each reads or writes one byte.

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use greenstd::net::{self, Conn, ErrorExt, IpAddr, TcpListener, TcpStream, UdpSocket};
use greenstd::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use greenstd::poll::Fd;
use greenstd::tls;
use kit::LOOPBACK;
use kit::os::SocketPath;
use on_greenstd::leak;

use crate::Case;
use crate::timing::{LONG_TIMEOUT, create_wait_group, time_callers, time_waiters};

/// The byte that tasks read and write. A send buffer is filled with zeros.
const PAYLOAD: u8 = 1;
/// The datagrams or connections in flight. The kernel's default queues hold this many.
const BATCH_SIZE: usize = 100;
/// A send buffer counts as full once writes have run into a deadline that is this far away.
const FILL_TIMEOUT: Duration = Duration::from_millis(20);

pub const CASES: &[Case] = &[
    ("pipe-readers", time_pipe_readers),
    ("pipe-writers", |count| time_writers(count, net::pipe())),
    ("pipe-close", |count| time_stream_close(count, net::pipe(), Conn::close)),
    ("tcp-readers", |count| time_readers(count, connect_tcp(), |_| ())),
    ("tcp-writers", |count| time_blocked_writers(count, connect_tcp(), TcpStream::set_deadline)),
    ("tcp-acceptors", time_tcp_acceptors),
    ("tcp-close", |count| time_stream_close(count, connect_tcp(), TcpStream::close)),
    ("udp-readers", time_udp_readers),
    ("udp-writers", time_udp_writers),
    ("unix-readers", |count| time_readers(count, connect_unix(), |_| ())),
    ("unix-writers", |count| time_blocked_writers(count, connect_unix(), UnixStream::set_deadline)),
    ("unix-acceptors", time_unix_acceptors),
    ("unix-datagram-writers", time_unix_datagram_writers),
    ("conn-readers", |count| time_readers(count, connect_conns(), |_| ())),
    ("conn-writers", |count| time_blocked_writers(count, connect_conns(), Conn::set_deadline)),
    ("listener-close", time_listener_close),
    ("tls-readers", |count| time_readers(count, connect_tls(), |_| ())),
    ("tls-writers", |count| time_writers(count, connect_tls())),
    ("fd-readers", |count| time_readers(count, open_os_pipe(), |_| ())),
    ("lookup-host", time_lookups),
];

fn connect_tcp() -> (TcpStream, TcpStream) {
    let listener = kit::os::bind_listener(LOOPBACK.parse().expect("parse")).expect("listen");
    kit::os::connected_pair(&listener).expect("connect").map(TcpStream::from).into()
}

fn connect_unix() -> (UnixStream, UnixStream) {
    UnixStream::pair().expect("socketpair")
}

fn connect_conns() -> (Conn, Conn) {
    let listener = net::listen("tcp", LOOPBACK).expect("listen");
    (net::dial("tcp", listener.addr()).expect("dial"), listener.accept().expect("accept"))
}

/// The handshake starts with the first call, so the other tasks wait for it.
fn connect_tls() -> (Conn, Conn) {
    let (client, server) = connect_conns();
    let client = tls::client(client, kit::tls::HOST, kit::tls::client()).expect("tls::client");
    (client, tls::server(server, kit::tls::server()).expect("tls::server"))
}

/// Returns the read end and the write end.
fn open_os_pipe() -> (Fd, Fd) {
    let (reader, writer) = io::pipe().expect("pipe");
    [reader.into(), writer.into()].map(|fd| Fd::new(fd).expect("Fd::new")).into()
}

/// Each task calls `before_read`, and waits for one byte from the first stream of `pair`.
fn time_readers<S: Sync + 'static>(count: usize, pair: (S, S), before_read: fn(&S)) -> Duration
where
    for<'a> &'a S: Read + Write,
{
    let (stream, peer) = leak(pair);
    let wait = move |_| {
        before_read(stream);
        let mut buffer = [0];
        { stream }.read_exact(&mut buffer).expect("read");
        assert_eq!(buffer, [PAYLOAD]);
    };
    time_waiters(count, wait, || { peer }.write_all(&vec![PAYLOAD; count]).expect("write"))
}

fn time_pipe_readers(count: usize) -> Duration {
    time_readers(count, net::pipe(), |conn| {
        conn.set_read_deadline(Some(Instant::now() + LONG_TIMEOUT)).expect("set_read_deadline");
    })
}

/// Each task writes one byte to the first stream of `pair`, which is drained once all have begun.
fn time_writers<S: Sync + 'static>(count: usize, pair: (S, S)) -> Duration
where
    for<'a> &'a S: Read + Write,
{
    let (stream, peer) = leak(pair);
    let (mut buffer, mut received_count) = (vec![0; 64 << 10], 0);
    let drain = || {
        while received_count < count {
            let len = { peer }.read(&mut buffer).expect("read");
            assert_ne!(len, 0, "end of stream after {received_count} of {count} bytes");
            let payload = buffer[..len].rsplit(|&byte| byte != PAYLOAD).next();
            received_count += payload.map_or(0, <[u8]>::len);
        }
        assert_eq!(received_count, count);
    };
    time_waiters(count, move |_| { stream }.write_all(&[PAYLOAD]).expect("write"), drain)
}

/// Fills the send buffer first, so that the writers have to wait. The time includes draining it.
fn time_blocked_writers<S: Sync + 'static>(
    count: usize,
    pair: (S, S),
    set_deadline: fn(&S, Option<Instant>) -> io::Result<()>,
) -> Duration
where
    for<'a> &'a S: Read + Write,
{
    let (mut stream, zeros) = (&pair.0, vec![0; 64 << 10]);
    set_deadline(stream, Some(Instant::now() + FILL_TIMEOUT)).expect("set_deadline");
    let error = loop {
        if let Err(error) = stream.write_all(&zeros) {
            break error;
        }
    };
    assert!(error.is_timeout(), "filling the send buffer failed: {error}");
    set_deadline(stream, None).expect("set_deadline");
    time_writers(count, pair)
}

fn time_stream_close<S: Sync + 'static>(
    count: usize,
    pair: (S, S),
    close: fn(&S) -> io::Result<()>,
) -> Duration
where
    for<'a> &'a S: Read,
{
    let (stream, _peer) = leak(pair);
    let wait = move |_| check_closed({ stream }.read(&mut [0]));
    time_waiters(count, wait, || close(stream).expect("close"))
}

fn time_listener_close(count: usize) -> Duration {
    let listener = leak(net::listen("tcp", LOOPBACK).expect("listen"));
    time_waiters(count, |_| check_closed(listener.accept()), || listener.close().expect("close"))
}

fn check_closed<T>(result: io::Result<T>) {
    let error = result.map(drop).expect_err("a call succeeded, although only close() could end it");
    assert!(error.is_closed(), "expected is_closed() for: {error}");
}

/// Each task calls `consume` once. The caller calls `produce` as often, in batches that a kernel
/// queue can hold, and keeps the results of a batch until it has been consumed.
fn time_batches<T>(
    count: usize,
    consume: impl Fn() + Send + Sync + 'static,
    produce: impl Fn() -> T,
) -> Duration {
    let in_flight = create_wait_group(0);
    let wait = move |_| {
        consume();
        in_flight.done();
    };
    time_waiters(count, wait, || {
        for first_index in (0..count).step_by(BATCH_SIZE) {
            let batch_size = BATCH_SIZE.min(count - first_index);
            in_flight.add(batch_size);
            let _batch: Vec<_> = (0..batch_size).map(|_| produce()).collect();
            in_flight.wait();
        }
    })
}

/// The clients are std's, whose connect does not park. The server closes first, so that TIME_WAIT
/// does not use up their ports.
fn time_tcp_acceptors(count: usize) -> Duration {
    let listener = TcpListener::bind(LOOPBACK).expect("bind");
    let addr = listener.local_addr().expect("local_addr");
    let accept = move || drop(listener.accept().expect("accept"));
    time_batches(count, accept, || std::net::TcpStream::connect(addr).expect("connect"))
}

fn time_unix_acceptors(count: usize) -> Duration {
    let path = SocketPath::default();
    let listener = UnixListener::bind(&path.0).expect("bind");
    let accept = move || drop(listener.accept().expect("accept"));
    time_batches(count, accept, || UnixStream::connect(&path.0).expect("connect"))
}

/// Returns a sender that is connected to a receiver.
fn connect_udp() -> &'static [UdpSocket; 2] {
    let sockets = leak([(); 2].map(|()| UdpSocket::bind(LOOPBACK).expect("bind")));
    sockets[0].connect(sockets[1].local_addr().expect("local_addr")).expect("connect");
    sockets
}

fn check_datagram(receive: impl FnOnce(&mut [u8]) -> io::Result<usize>) {
    let mut buffer = [0; 2];
    let len = receive(&mut buffer).expect("recv");
    assert_eq!(buffer[..len], [PAYLOAD]);
}

fn time_udp_readers(count: usize) -> Duration {
    let [sender, receiver] = connect_udp();
    let receive = || check_datagram(|buffer| receiver.recv(buffer));
    time_batches(count, receive, || sender.send(&[PAYLOAD]).expect("send"))
}

/// A UDP send on loopback never waits: the kernel drops what the receiver has no space for.
fn time_udp_writers(count: usize) -> Duration {
    let [sender, receiver] = connect_udp();
    let elapsed = time_callers(count, |_| assert_eq!(sender.send(&[PAYLOAD]).expect("send"), 1));
    check_datagram(|buffer| receiver.recv(buffer));
    elapsed
}

fn time_unix_datagram_writers(count: usize) -> Duration {
    let (sender, receiver) = UnixDatagram::pair().expect("socketpair");
    let wait = move |_| assert_eq!(sender.send(&[PAYLOAD]).expect("send"), 1);
    let drain = || (0..count).for_each(|_| check_datagram(|buffer| receiver.recv(buffer)));
    time_waiters(count, wait, drain)
}

fn time_lookups(count: usize) -> Duration {
    let look_up = |_| {
        let addresses = net::lookup_host("localhost").expect("lookup_host");
        let is_loopback = |text: &String| text.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        assert!(addresses.iter().any(is_loopback), "localhost resolved to {addresses:?}");
    };
    // The first lookup loads the resolver's configuration.
    look_up(0);
    time_callers(count, look_up)
}
