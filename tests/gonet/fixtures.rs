//! Helpers that several modules share.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use greenstd::net::{Addr, Conn, Dialer, TcpStream};
use socket2::{SockRef, Socket};

use crate::support::sockets::try_bind_without_listen;

pub fn get_socket(conn: &Conn) -> SockRef<'_> {
    SockRef::from(conn.downcast_ref::<TcpStream>().unwrap())
}

pub fn reset_connection(conn: Conn) {
    get_socket(&conn).set_linger(Some(Duration::ZERO)).unwrap();
    conn.close().unwrap();
}

/// Binds one port on both loopback addresses, `first` and `second`, without listening.
pub fn bind_same_port_on_both(first: &str, second: &str) -> (Socket, Socket, u16) {
    loop {
        let (a, addr) =
            try_bind_without_listen(SocketAddr::new(first.parse().unwrap(), 0)).unwrap();
        match try_bind_without_listen(SocketAddr::new(second.parse().unwrap(), addr.port())) {
            Ok((b, _)) => return (a, b, addr.port()),
            Err(error) => assert_eq!(error.kind(), io::ErrorKind::AddrInUse),
        }
    }
}

/// Returns the addresses that a dial tries, in order. The hook fails each attempt before `connect`.
pub fn list_dial_targets(network: &str, address: &str) -> Result<Vec<Addr>, io::Error> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&seen);
    let dialer = Dialer::new().control(move |addr, _| {
        record.lock().unwrap().push(addr.clone());
        Err(io::Error::other("stopped"))
    });
    let error = dialer.fallback_delay(None).dial(network, address).unwrap_err();
    let seen = seen.lock().unwrap().clone();
    if seen.is_empty() { Err(error) } else { Ok(seen) }
}
