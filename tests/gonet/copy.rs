//! `copy_to`, with or without `splice`.

use std::io::{self, ErrorKind, Read, Write};
use std::time::Instant;

use greenstd::net::{self, Conn, ErrorExt, TcpStream};
use greenstd::os::unix::net::UnixStream;
use greenstd::poll::Fd;

use crate::support::sockets::{
    assert_transfers, make_tcp_conn_pair, make_unix_conn_pair, read_all,
};
use crate::support::tasks::{Call, Caller, for_each_caller};
use crate::support::{make_test_bytes, ms};

/// `client` → `from` → the copy → `to` → `server`.
pub struct Relay {
    pub client: Conn,
    pub from: Conn,
    pub to: Conn,
    pub server: Conn,
}

impl Relay {
    pub fn new((client, from): (Conn, Conn), (to, server): (Conn, Conn)) -> Relay {
        Relay { client, from, to, server }
    }

    pub fn tcp() -> Relay {
        Relay::new(make_tcp_conn_pair(), make_tcp_conn_pair())
    }

    pub fn start(&self, caller: Caller) -> Call<io::Result<u64>> {
        let (from, to) = (self.from.clone(), self.to.clone());
        caller.start(move || from.copy_to(&to))
    }

    /// Writes to the copy until that fails.
    pub fn start_endless_write(&self) -> Call<()> {
        let (mut client, block) = (self.client.clone(), make_test_bytes(0, 1 << 20));
        Caller::Thread.start(move || while client.write_all(&block).is_ok() {})
    }

    /// Sends `len` bytes through a copy, to their end.
    #[track_caller]
    pub fn assert_copies(&self, caller: Caller, len: usize) {
        let (mut client, from, to) = (self.client.clone(), self.from.clone(), self.to.clone());
        let sender = Caller::Thread
            .start(move || client.write_all(&make_test_bytes(0, len)).and(client.close_write()));
        let copy = caller.start(move || (from.copy_to(&to), to.close_write()));
        assert!(read_all(&self.server) == make_test_bytes(0, len), "wrong bytes of {len}");
        assert_eq!(copy.wait().0.unwrap(), len as u64);
        sender.wait().unwrap();
    }
}

#[test]
fn every_byte_arrives_between_every_two_kinds() {
    for_each_caller(|caller| {
        let kinds = [make_tcp_conn_pair, make_unix_conn_pair, net::pipe];
        for (source, sink) in kinds.iter().flat_map(|a| kinds.iter().map(move |b| (a, b))) {
            for len in [0, 1, 4096, 69_632, 1_000_003] {
                Relay::new(source(), sink()).assert_copies(caller, len);
            }
        }
    });
}

#[test]
fn concrete_streams_and_descriptors_copy_to_one_another() {
    let ((mut client, from), (to, server)) = (make_tcp_conn_pair(), UnixStream::pair().unwrap());
    let (reader, writer) = io::pipe().unwrap();
    let (reader, writer) = (Fd::new(reader.into()).unwrap(), Fd::new(writer.into()).unwrap());
    let (last, end) = net::pipe();
    let copies = [
        greenstd::spawn(move || from.downcast_ref::<TcpStream>().unwrap().copy_to(&to)),
        greenstd::spawn(move || server.copy_to(&writer)),
        greenstd::spawn(move || reader.copy_to(&last)),
    ];
    greenstd::spawn(move || client.write_all(&make_test_bytes(0, 500_000)));
    assert!(read_all(end) == make_test_bytes(0, 500_000));
    assert_eq!(copies.map(|copy| copy.join().unwrap().unwrap()), [500_000; 3]);
}

#[test]
fn a_connection_copied_to_itself_echoes() {
    for_each_caller(|caller| {
        let (client, server) = make_tcp_conn_pair();
        let echo = caller.start(move || server.copy_to(&server).unwrap());
        assert_transfers(&client, &client);
        let mut writer = client.clone();
        greenstd::spawn(move || {
            writer.write_all(&make_test_bytes(0, 3 << 20)).and(writer.close_write())
        });
        assert!(read_all(client) == make_test_bytes(0, 3 << 20));
        assert_eq!(echo.wait(), (3 << 20) + 4);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_datagram_stays_whole() {
    use greenstd::os::unix::net::UnixDatagram;

    let make_pair = || UnixDatagram::pair().map(|(a, b)| (a.into(), b.into())).unwrap();
    let mut relay = Relay::new(make_pair(), make_pair());
    let copy = relay.start(Caller::Task);
    relay.client.write_all(&make_test_bytes(0, 50_000)).unwrap();
    assert_eq!(relay.server.read(&mut vec![0; 60_000]).unwrap(), 50_000);
    relay.from.close().unwrap();
    assert!(copy.wait().unwrap_err().is_closed());
}

type Interruption = (fn(&Conn), fn(&io::Error) -> bool);

const CLOSE: Interruption = (|conn| conn.close().unwrap(), io::Error::is_closed);
const DEADLINE: Interruption = (
    |conn| conn.set_deadline(Some(Instant::now() + ms(2))).unwrap(),
    |error| error.kind() == ErrorKind::TimedOut,
);
const TIMEOUT: Interruption = (
    |conn| {
        let stream = conn.downcast_ref::<TcpStream>().unwrap();
        stream.set_read_timeout(Some(ms(2))).and(stream.set_write_timeout(Some(ms(2)))).unwrap();
    },
    |error| error.kind() == ErrorKind::WouldBlock,
);

#[test]
fn a_close_or_a_deadline_of_the_source_ends_a_copy_idle_or_busy() {
    for_each_caller(|caller| {
        for ((interrupt, is_expected), is_busy) in
            [(CLOSE, false), (CLOSE, true), (DEADLINE, false), (DEADLINE, true)]
        {
            let relay = Relay::tcp();
            let copy = relay.start(caller);
            assert_transfers(&relay.client, &relay.server);
            let _writer = is_busy.then(|| relay.start_endless_write());
            if is_busy {
                (&relay.server).read_exact(&mut vec![0; 2 << 20]).unwrap();
            }
            let mut server = relay.server.clone();
            std::thread::spawn(move || io::copy(&mut server, &mut io::sink()));
            interrupt(&relay.from);
            let error = copy.wait().unwrap_err();
            assert!(is_expected(&error) && error.to_string().starts_with("read tcp"), "{error}");
        }
    });
}

#[test]
fn a_close_or_a_deadline_of_the_destination_ends_a_copy_that_waits_to_write() {
    for_each_caller(|caller| {
        for (interrupt, is_expected) in [CLOSE, DEADLINE] {
            let relay = Relay::tcp();
            let (copy, _writer) = (relay.start(caller), relay.start_endless_write());
            (&relay.server).read_exact(&mut vec![0; 1 << 20]).unwrap();
            copy.assert_still_waiting();
            interrupt(&relay.to);
            let error = copy.wait().unwrap_err();
            assert!(is_expected(&error) && error.to_string().starts_with("write tcp"), "{error}");
        }
    });
}

#[test]
fn each_sides_timeout_applies() {
    for_each_caller(|caller| {
        let (set, is_expected) = TIMEOUT;
        let relay = Relay::tcp();
        set(&relay.from);
        assert!(is_expected(&relay.start(caller).wait().unwrap_err()));

        let relay = Relay::tcp();
        set(&relay.to);
        let _writer = relay.start_endless_write();
        assert!(is_expected(&relay.start(caller).wait().unwrap_err()));
    });
}
