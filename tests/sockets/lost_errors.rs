//! Errors and messages that must reach the caller, and waits that must end.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};

use greenstd::net::{Conn, ErrorExt, TcpStream, UdpSocket};
#[cfg(target_os = "linux")]
use greenstd::os::unix::net::{UnixDatagram, UnixStream};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{error_kind, ms};

/// Resets the connection in the middle of one write, which returns a count.
fn reset_during_write(stream: &TcpStream, mut peer: Peer, is_vectored: bool) {
    let resetter = std::thread::spawn(move || {
        peer.read_exact(&mut [0]).unwrap();
        reset_connection(peer);
    });
    let (bytes, mut stream) = (vec![0; OVERSIZED_WRITE_LEN], stream);
    let result = match is_vectored {
        true => stream.write_vectored(&[IoSlice::new(b"head"), IoSlice::new(&bytes)]),
        false => stream.write(&bytes),
    };
    assert!((1..OVERSIZED_WRITE_LEN).contains(&result.unwrap()));
    resetter.join().unwrap();
}

#[test]
fn a_reset_during_a_write_is_reported_once_by_the_next_call() {
    run_in_task_and_thread(|| {
        let calls: [fn(&TcpStream) -> io::Result<usize>; 7] = [
            |mut stream| stream.read(&mut [0]),
            |mut stream| stream.read_vectored(&mut [IoSliceMut::new(&mut [0])]),
            |stream| stream.peek(&mut [0]),
            |mut stream| stream.write(b"x"),
            |mut stream| stream.write_all(b"x").map(|()| 1),
            |stream| stream.take_error()?.map_or(Ok(0), Err),
            |stream| Conn::from(stream.clone()).read(&mut [0]),
        ];
        for (index, call) in calls.into_iter().enumerate() {
            let (stream, peer) = connect_to_peer();
            reset_during_write(&stream, peer, index % 2 == 1);
            assert_eq!(error_kind(call(&stream)), ErrorKind::ConnectionReset, "call {index}");
            assert_eq!(read_some(&stream).unwrap(), b"");
        }
    });
}

#[test]
fn a_parked_reader_gets_the_reset_that_ends_a_write() {
    for_each_caller(|caller| {
        let (stream, peer) = connect_to_peer();
        let reader = caller.park(make_read_closure(&stream));
        reset_during_write(&stream, peer, false);
        assert_eq!(error_kind(reader.wait()), ErrorKind::ConnectionReset);
    });
}

#[test]
fn deadlines_and_timeouts_are_deadline_errors() {
    run_in_task_and_thread(|| {
        let (stream, _peer) = connect_to_peer();
        stream.set_read_timeout(Some(ms(1))).unwrap();
        assert!(read_some(&stream).unwrap_err().is_deadline_exceeded());
        stream.set_deadline(deadline_after(ms(0))).unwrap();
        assert!(read_some(Conn::from(stream)).unwrap_err().is_deadline_exceeded());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_connection_that_the_kernel_gives_up_is_no_deadline_error() {
    crate::support::run_with_workers(1, || {
        let (stream, _peer) = connect_to_peer();
        socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(ms(1))).unwrap();
        // The peer's window stays closed, and the kernel's probes of it count towards the timeout.
        let error = Conn::from(stream).write_all(&vec![0; OVERSIZED_WRITE_LEN]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        assert!(error.is_timeout() && !error.is_deadline_exceeded(), "{error:?}");
    });
}

#[test]
fn an_empty_datagram_does_not_end_a_copy() {
    for_each_caller(|caller| {
        let [sender, receiver] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
        let (stream, mut peer) = connect_to_peer();
        for datagram in ["one", "", "two"] {
            sender.send_to(datagram.as_bytes(), receiver.local_addr().unwrap()).unwrap();
        }
        let source = Conn::from(receiver.clone());
        let copy = caller.start(move || source.copy_to(&stream));
        let mut received = [0; 6];
        peer.read_exact(&mut received).unwrap();
        assert_eq!(&received, b"onetwo");
        receiver.close().unwrap();
        assert_closed(copy.wait());
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_copy_from_a_datagram_socket_ends_after_its_shutdown_and_its_last_datagram() {
    run_in_task_and_thread(|| {
        let ((sender, receiver), (stream, peer)) =
            (UnixDatagram::pair().unwrap(), connect_to_peer());
        for datagram in ["", "one", "", "", "two", ""] {
            sender.send(datagram.as_bytes()).unwrap();
        }
        receiver.shutdown(std::net::Shutdown::Read).unwrap();
        assert_eq!(Conn::from(receiver).copy_to(&stream).unwrap(), 6);
        drop(stream);
        assert_eq!(read_all(peer), b"onetwo");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_to_a_full_unix_socket_fails_when_the_peer_stops_reading() {
    for_each_caller(|caller| {
        let (mut stream, peer) = UnixStream::pair().unwrap();
        let write = caller.park(move || stream.write_all(&vec![0; OVERSIZED_WRITE_LEN]));
        write.assert_still_waiting();
        peer.shutdown(std::net::Shutdown::Read).unwrap();
        assert_eq!(error_kind(write.wait()), ErrorKind::BrokenPipe);
    });
}
