//! What `Conn` adds to the connection inside it.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use greenstd::net::{self, Conn, Connection, ErrorExt, TcpListener, TcpStream, UdpSocket};

use crate::fixtures::reset_connection;
use crate::support::sockets::{assert_closed, assert_transfers, make_tcp_conn_pair, read_all};
use crate::support::tasks::{
    Flag, for_each_caller, run_isolated_in_task, run_without_parallelism, spawn_on_same_worker,
};
use crate::support::{error_kind, skip_in_mode, wait_until_with_sleep};

#[test]
fn errors_name_the_operation_and_both_ends() {
    let (mut conn, _peer) = make_tcp_conn_pair();
    let ends = format!("tcp {}->{}: ", conn.local_addr(), conn.remote_addr());
    conn.set_deadline(Some(Instant::now())).unwrap();
    let error = conn.read(&mut [0]).unwrap_err();
    assert!(error.is_timeout() && !error.is_closed() && error.kind() == ErrorKind::TimedOut);
    assert!(error.to_string().starts_with(&format!("read {ends}")), "{error}");

    conn.close().unwrap();
    for (op, error) in [
        ("read", conn.read(&mut []).unwrap_err()),
        ("write", conn.write_all(b"x").unwrap_err()),
        ("close", conn.close().unwrap_err()),
        ("close", conn.close_write().unwrap_err()),
        ("set", conn.set_deadline(None).unwrap_err()),
    ] {
        assert!(error.is_closed() && !error.is_timeout());
        assert!(error.to_string().starts_with(&format!("{op} {ends}")), "{error}");
    }
}

#[test]
fn addresses_survive_a_reset_and_a_close_even_on_an_adopted_socket() {
    let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
    let addr = listener.addr().socket_addr().unwrap();
    let adopted = TcpStream::from(std::net::TcpStream::connect(addr).unwrap());
    for mut conn in [Conn::from(adopted), net::dial("tcp", addr).unwrap()] {
        let peer = listener.accept().unwrap();
        let expected = (peer.remote_addr(), listener.addr());
        reset_connection(peer);
        assert_eq!(conn.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
        assert_eq!((conn.local_addr(), conn.remote_addr()), expected);
        conn.close().unwrap();
        assert_eq!((conn.local_addr(), conn.remote_addr()), expected);
    }
}

#[test]
fn a_socket_converts_as_it_is_and_comes_back_by_downcast() {
    let listener = net::Listener::from(TcpListener::bind("127.0.0.1:0").unwrap());
    let client = Conn::from(TcpStream::connect(listener.addr().to_string()).unwrap());
    assert_transfers(&client, &listener.accept().unwrap());
    assert!(!client.downcast_ref::<TcpStream>().unwrap().nodelay().unwrap());
    assert!(client.downcast_ref::<UdpSocket>().is_none());
}

struct Uppercase(Conn);

impl Connection for Uppercase {
    fn inner(&self) -> Option<&Conn> {
        Some(&self.0)
    }

    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        (&self.0).write(&buf.to_ascii_uppercase())
    }
}

#[test]
fn a_wrapper_changes_one_method_and_inherits_the_rest() {
    for_each_caller(|caller| {
        let (inner, peer) = make_tcp_conn_pair();
        let mut conn = Conn::new(Uppercase(inner));
        assert!(conn.downcast_ref::<Uppercase>().is_some());
        assert_eq!(
            (conn.local_addr(), conn.remote_addr()),
            (peer.remote_addr(), peer.local_addr())
        );
        assert_transfers(&peer, &conn);

        conn.write_all(b"a").unwrap();
        assert_eq!(conn.write_vectored(&[IoSlice::new(b"b"), IoSlice::new(b"c")]).unwrap(), 2);
        conn.close_write().unwrap();
        assert_eq!(read_all(&peer), b"ABC");

        let read = |mut conn: Conn| caller.park(move || conn.read(&mut [0]).unwrap_err());
        let reader = read(conn.clone());
        conn.set_deadline(Some(Instant::now())).unwrap();
        assert!(reader.wait().is_timeout());
        conn.set_deadline(None).unwrap();
        let reader = read(conn.clone());
        conn.close().unwrap();
        assert!(reader.wait().is_closed());
    });
}

#[test]
fn conn_adds_no_yield_to_a_write_that_can_complete() {
    skip_in_mode!(OsThread, "there are no workers");
    struct Discard;

    impl Connection for Discard {
        fn write(&self, buf: &[u8]) -> io::Result<usize> {
            Ok(buf.len())
        }
    }

    // With a second worker, the other task could be stolen, and run without a yield.
    run_without_parallelism(|| {
        let mut conn = Conn::new(Discard);
        // A round in which the time slice ends does yield. The budget would make every round yield.
        wait_until_with_sleep(greenstd::thread::sleep, || {
            greenstd::thread::yield_now();
            let ran = Flag::new();
            spawn_on_same_worker(ran.set_before(|| ()));
            (0..200).for_each(|_| conn.write_all(b"x").unwrap());
            !ran.is_set()
        });
    });
}

/// Accepts one byte per call, up to a total length, and yields before each.
struct OneByteWriter(Arc<Mutex<Vec<u8>>>, usize);

impl Connection for OneByteWriter {
    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        greenstd::thread::yield_now();
        let mut bytes = self.0.lock().unwrap();
        if bytes.len() == self.1 {
            return Err(ErrorKind::StorageFull.into());
        }
        bytes.push(buf[0]);
        Ok(1)
    }
}

#[test]
fn writes_are_complete_and_do_not_interleave_despite_short_writes() {
    run_isolated_in_task(|| {
        let bytes = Arc::default();
        let conn = Conn::new(OneByteWriter(Arc::clone(&bytes), usize::MAX));
        greenstd::thread::scope(|scope| {
            for letter in 'a'..='l' {
                let (mut conn, half) = (&conn, letter.to_string().repeat(8));
                scope.spawn(move || match letter as u8 % 3 {
                    0 => assert_eq!(conn.write(half.repeat(2).as_bytes()).unwrap(), 16),
                    1 => conn.write_all(half.repeat(2).as_bytes()).unwrap(),
                    _ => write!(conn, "{half}{half}").unwrap(),
                });
            }
        });
        let bytes = bytes.lock().unwrap();
        let runs: Vec<_> = bytes.chunk_by(|a, b| a == b).map(<[u8]>::len).collect();
        assert_eq!(runs, [16; 12]);
    });
}

#[test]
fn a_partial_write_returns_its_count_and_a_missing_method_is_unsupported() {
    let mut conn = Conn::new(OneByteWriter(Arc::default(), 3));
    assert_eq!(conn.write(b"hello").unwrap(), 3);
    assert_eq!(conn.write(b"lo").unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!(conn.set_deadline(None).unwrap_err().kind(), ErrorKind::Unsupported);
}

/// Accepts one byte per call, except that the second call fails. It is at its end of stream.
struct FailOnce {
    write_count: AtomicUsize,
    make_error: fn() -> io::Error,
    is_closed: Flag,
}

impl Connection for FailOnce {
    fn read(&self, _: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }

    fn write(&self, _: &[u8]) -> io::Result<usize> {
        match self.write_count.fetch_add(1, SeqCst) {
            _ if self.is_closed.is_set() => Err(net::closed_error()),
            1 => Err((self.make_error)()),
            _ => Ok(1),
        }
    }

    fn close(&self) -> io::Result<()> {
        self.is_closed.set();
        Ok(())
    }
}

/// Returns a connection on which a write has made progress and has then met `make_error`'s error.
fn make_conn_after_partial_write(make_error: fn() -> io::Error) -> Conn {
    let write_count = AtomicUsize::new(0);
    let mut conn = Conn::new(FailOnce { write_count, make_error, is_closed: Flag::new() });
    assert_eq!(conn.write(b"ab").unwrap(), 1);
    conn
}

#[test]
fn an_error_after_a_partial_write_is_reported_once_by_the_next_write_or_read() {
    let errors: [fn() -> io::Error; 3] = [
        || ErrorKind::ConnectionReset.into(),
        || io::Error::from_raw_os_error(libc::ETIMEDOUT),
        || io::Error::new(ErrorKind::TimedOut, io::Error::from_raw_os_error(libc::ETIMEDOUT)),
    ];
    let calls: [fn(&Conn) -> io::Result<()>; 3] = [
        |mut conn| conn.write(b"b").map(drop),
        |mut conn| conn.write_all(b"b"),
        |mut conn| conn.read(&mut [0]).map(drop),
    ];
    for make_error in errors {
        for call in calls {
            let mut conn = make_conn_after_partial_write(make_error);
            assert_eq!(conn.read(&mut []).unwrap(), 0);
            assert_eq!(error_kind(call(&conn)), make_error().kind());
            assert_eq!((conn.read(&mut [0]).unwrap(), conn.write(b"b").unwrap()), (0, 1));
        }
    }
}

#[test]
fn a_broken_pipe_after_a_partial_write_fails_only_the_next_write() {
    let mut conn = make_conn_after_partial_write(|| ErrorKind::BrokenPipe.into());
    assert_eq!(conn.read(&mut [0]).unwrap(), 0);
    assert_eq!(error_kind(conn.write(b"b")), ErrorKind::BrokenPipe);
}

#[test]
fn a_timeout_after_a_partial_write_fails_no_later_call() {
    let errors: [fn() -> io::Error; 2] =
        [|| ErrorKind::TimedOut.into(), || io::Error::from_raw_os_error(libc::EAGAIN)];
    for make_error in errors {
        let mut conn = make_conn_after_partial_write(make_error);
        assert_eq!((conn.read(&mut [0]).unwrap(), conn.write(b"b").unwrap()), (0, 1));
    }
}

#[test]
fn a_close_replaces_the_error_of_a_partial_write() {
    let mut conn = make_conn_after_partial_write(|| ErrorKind::ConnectionReset.into());
    conn.close().unwrap();
    assert_closed(conn.write(b"b"));
}
