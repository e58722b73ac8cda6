//! Records, key updates, and the ways a stream ends.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use greenstd::net::{self, Conn, Connection};
use greenstd::spawn;
use greenstd::tls;
use greenstd::tls::rustls::version::TLS13;
use greenstd::tls::rustls::{self, Error, StreamOwned};

use super::{get_rustls_error, get_session, secure};
use crate::pki::Authority;
use crate::support::sockets::*;
use crate::support::tasks::{
    run_in_task, run_in_task_and_thread, run_isolated_in_task, spawn_and_wait_until_parked,
};
use crate::support::{make_test_bytes, ms, run_with_each_worker_count, run_with_workers};

/// Returns a sender and a receiver that are not connected, and the far end of each one's transport.
/// The test copies records from the first of those to the second.
fn make_intercepted_pair() -> (Conn, Conn, Conn, Conn) {
    let ((a, sender_tap), (receiver_tap, b)) = (make_tcp_conn_pair(), make_tcp_conn_pair());
    let relays = [(&sender_tap, &receiver_tap), (&receiver_tap, &sender_tap)].map(|(from, to)| {
        let (from, to) = (from.clone(), to.clone());
        spawn(move || io::copy(&mut &from, &mut &to))
    });
    let (sender, receiver) = secure((a, b), &TLS13);
    for (end, relay) in [&sender_tap, &receiver_tap].into_iter().zip(relays) {
        end.set_read_deadline(deadline_now()).unwrap();
        assert_timed_out(relay.join().unwrap());
        end.set_read_deadline(None).unwrap();
    }
    (sender, receiver, sender_tap, receiver_tap)
}

fn capture_record(text: &str, mut sender: &Conn, tap: &Conn) -> Vec<u8> {
    sender.write_all(text.as_bytes()).unwrap();
    let header = read_bytes(tap, 5);
    [header.clone(), read_bytes(tap, u16::from_be_bytes([header[3], header[4]]).into())].concat()
}

#[test]
fn a_read_that_times_out_inside_a_record_loses_nothing() {
    run_in_task_and_thread(|| {
        let (sender, mut receiver, sender_tap, mut receiver_tap) = make_intercepted_pair();
        let record = capture_record("in one piece", &sender, &sender_tap);
        for chunk in [&record[..3], &record[3..12]] {
            receiver_tap.write_all(chunk).unwrap();
            receiver.set_read_deadline(deadline_after(ms(10))).unwrap();
            assert_timed_out(receiver.read(&mut [0]));
        }
        receiver.set_read_deadline(None).unwrap();
        receiver_tap.write_all(&record[12..]).unwrap();
        assert_eq!(read_bytes(&receiver, 12), b"in one piece");
    });
}

#[test]
fn an_end_without_close_notify_is_an_error_after_the_data() {
    run_in_task_and_thread(|| {
        for truncated_len in [0, 9] {
            let (sender, mut receiver, sender_tap, mut receiver_tap) = make_intercepted_pair();
            receiver_tap.write_all(&capture_record("pay 100", &sender, &sender_tap)).unwrap();
            receiver_tap
                .write_all(&capture_record(" cents", &sender, &sender_tap)[..truncated_len])
                .unwrap();
            receiver_tap.close_write().unwrap();
            let (bytes, end) = try_read_all(&receiver);
            assert_eq!(bytes, b"pay 100");
            assert!(end.unwrap_err().to_string().ends_with("without TLS close_notify"));
            assert_eq!(receiver.read(&mut [0]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    });
}

#[test]
fn a_damaged_record_is_an_error_permanently_after_the_data_before_it() {
    run_in_task_and_thread(|| {
        let (sender, mut receiver, sender_tap, mut receiver_tap) = make_intercepted_pair();
        let mut records =
            ["good", "damaged", "good"].map(|text| capture_record(text, &sender, &sender_tap));
        records[1][8] ^= 1;
        receiver_tap.write_all(&records.concat()).unwrap();
        let (bytes, end) = try_read_all(&receiver);
        assert_eq!((&bytes[..], get_rustls_error(end)), (&b"good"[..], Error::DecryptError));
        assert_eq!(get_rustls_error(receiver.read(&mut [0])), Error::DecryptError);
    });
}

#[cfg(any(panic = "unwind", not(debug_assertions)))]
#[test]
fn a_damaged_record_after_close_write_is_an_error() {
    run_in_task_and_thread(|| {
        let (sender, mut receiver, sender_tap, mut receiver_tap) = make_intercepted_pair();
        let mut records =
            ["good", "damaged"].map(|text| capture_record(text, &sender, &sender_tap));
        records[1][8] ^= 1;
        receiver.close_write().unwrap();
        receiver_tap.write_all(&records.concat()).unwrap();
        let (bytes, end) = try_read_all(&receiver);
        assert_eq!(bytes, b"good");
        assert_eq!(get_rustls_error(end), get_rustls_error(receiver.read(&mut [0])));
    });
}

#[test]
fn a_key_update_is_processed_while_the_response_cannot_be_written() {
    run_in_task_and_thread(|| {
        let (a, b) = secure(make_tcp_conn_pair(), &TLS13);
        let spawn_blocked_writer = |end| {
            spawn_and_wait_until_parked(with_clone(end, |mut end| {
                end.write_all(&make_test_bytes(0, OVERSIZED_WRITE_LEN))
            }))
        };
        let writers = [spawn_blocked_writer(&a), spawn_blocked_writer(&b)];
        let first_bytes = [read_bytes(&b, 1), read_bytes(&a, 1)];
        // Both writers are blocked, and each direction gets a request behind its full buffers.
        [&a, &b].into_iter().try_for_each(|end| get_session(end).update_keys()).unwrap();
        for (end, first) in [&b, &a].into_iter().zip(first_bytes) {
            assert!(
                [first, read_bytes(end, OVERSIZED_WRITE_LEN - 1)].concat()
                    == make_test_bytes(0, OVERSIZED_WRITE_LEN)
            );
        }
        writers.into_iter().for_each(|writer| writer.join().unwrap().unwrap());

        for (mut from, to) in [(&a, &b), (&b, &a)] {
            from.write_all(b"new keys").unwrap();
            assert_eq!(read_bytes(to, 8), b"new keys");
        }
    });
}

#[test]
fn a_write_that_was_partial_is_never_followed_by_close_notify() {
    run_in_task_and_thread(|| {
        let interruptions: [fn(&Conn); 2] =
            [|a| a.set_write_deadline(deadline_now()).unwrap(), |a| a.close().unwrap()];
        for interrupt in interruptions {
            let (mut a, b) = secure(make_tcp_conn_pair(), &TLS13);
            let writer = spawn(with_clone(&a, |mut a| a.write_all(&vec![0; OVERSIZED_WRITE_LEN])));
            read_bytes(&b, 1);
            interrupt(&a);
            writer.join().unwrap().unwrap_err();
            if a.set_write_deadline(None).is_ok() {
                assert_eq!(a.write(b"more").unwrap_err().kind(), ErrorKind::BrokenPipe);
                assert_eq!(a.close_write().unwrap_err().kind(), ErrorKind::BrokenPipe);
                a.close().unwrap();
            }
            assert_eq!(try_read_all(&b).1.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_handler_that_panics_sends_no_close_notify() {
    run_isolated_in_task(|| {
        let (mut a, b) = secure(make_tcp_conn_pair(), &TLS13);
        spawn(move || {
            a.write_all(b"half of an ans").unwrap();
            panic!("on purpose");
        });
        let (bytes, end) = try_read_all(&b);
        assert_eq!(bytes, b"half of an ans");
        assert_eq!(end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    });
}

#[test]
fn close_sends_close_notify_despite_a_past_deadline() {
    run_in_task_and_thread(|| {
        let (a, mut b) = secure(make_tcp_conn_pair(), &TLS13);
        a.set_deadline(deadline_now()).unwrap();
        a.close().unwrap();
        assert_eq!(b.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn close_wakes_readers_immediately_and_times_out_on_a_peer_that_does_not_read() {
    run_with_workers(1, || {
        run_in_task(|| {
            let (a, b) = secure(net::pipe(), &TLS13);
            let reader = spawn_and_wait_until_parked(with_clone(&a, |mut a| a.read(&mut [0])));
            let closer = spawn_and_wait_until_parked(with_clone(&a, |a| a.close()));
            assert_closed(reader.join().unwrap());
            assert!(!closer.is_finished());
            assert_timed_out(closer.join().unwrap());
            assert_eq!(try_read_all(&b).1.unwrap_err().kind(), ErrorKind::UnexpectedEof);
        });
    });
}

/// Counts the calls that would be system calls, and the bytes that are read_count in.
#[derive(Default)]
struct MeteredTransport {
    conn: Option<Conn>,
    writes: AtomicUsize,
    received: AtomicUsize,
}

impl Connection for MeteredTransport {
    fn inner(&self) -> Option<&Conn> {
        self.conn.as_ref()
    }

    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.inner().unwrap().read(buf).inspect(|&len| _ = self.received.fetch_add(len, Relaxed))
    }

    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        self.writes.fetch_add(1, Relaxed);
        assert!(buf.len() < 80_000, "{} bytes were encrypted ahead", buf.len());
        self.inner().unwrap().write(buf)
    }
}

#[test]
fn records_travel_in_bounded_batches() {
    run_isolated_in_task(|| {
        let add_meter =
            |conn| Conn::new(MeteredTransport { conn: Some(conn), ..MeteredTransport::default() });
        let (a, b) = make_tcp_conn_pair();
        let (a, b) = (add_meter(a), add_meter(b));
        let (mut sender, receiver) = secure((a.clone(), b.clone()), &TLS13);
        let [a, b] = [&a, &b].map(|end| end.downcast_ref::<MeteredTransport>().unwrap());
        assert_eq!([a, b].map(|meter| meter.writes.swap(0, Relaxed)), [2, 1]);

        let writer = spawn(move || sender.write_all(&vec![0; 1 << 20]).map(|()| sender));
        for read_count in (0..1 << 20).step_by(1024) {
            read_bytes(&receiver, 1024);
            assert!(b.received.load(Relaxed) < read_count + 100_000, "it reads receiver_tap ahead");
        }
        let _sender = writer.join().unwrap().unwrap();
        assert_eq!(a.writes.load(Relaxed), 16);
    });
}

#[test]
fn rustls_on_a_blocking_socket_interoperates() {
    run_with_each_worker_count(|| {
        let authority = Authority::new();
        let mut config = authority.make_server_config(&["localhost"]);
        config.max_early_data_size = 1024;
        let listener = tls::listen("tcp", "127.0.0.1:0", Arc::new(config)).unwrap();
        let addr = listener.addr().socket_addr().unwrap();
        spawn(move || listener.incoming().flatten().for_each(|end| _ = end.copy_to(&end)));

        let mut config = authority.make_client_config();
        config.enable_early_data = true;
        let config = Arc::new(config);
        for is_resuming in [false, true] {
            let name = "localhost".try_into().unwrap();
            let mut engine = rustls::ClientConnection::new(config.clone(), name).unwrap();
            let early = engine.early_data().map(|mut early| early.write_all(b"0-RTT").unwrap());
            assert_eq!(early.is_some(), is_resuming);

            let mut stream = StreamOwned::new(engine, std::net::TcpStream::connect(addr).unwrap());
            stream.write_all(b"echo").unwrap();
            stream.conn.send_close_notify();
            assert_eq!(io::read_to_string(&mut stream).unwrap(), "echo");
            assert!(!stream.conn.is_early_data_accepted(), "nothing would have read it");
        }
    });
}
