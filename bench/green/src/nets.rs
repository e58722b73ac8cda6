//! greenstd's sockets, under std's names and under Go's.

use std::io;
use std::time::{Duration, Instant};

use greenstd::net::{self, Conn, Listener, SocketAddr, TcpListener, TcpStream, UdpSocket};
use greenstd::os::unix::net::{UnixListener, UnixStream};
use greenstd::tls;
use kit::Args;
use kit::blocking::Net;

kit::tcp_adapter!(
    Tcp,
    TcpListener,
    TcpStream,
    TcpListener::bind,
    fn copy(from: TcpStream, to: TcpStream) -> io::Result<u64> {
        from.copy_to(&to)
    }
);
kit::unix_adapter!(Unix, UnixListener, UnixStream);
kit::udp_adapter!(Udp, UdpSocket);

/// `listen`, `dial` and `Conn`, with their defaults.
pub struct Dial;

impl Net for Dial {
    type Listener = Listener;
    type Addr = String;
    type Stream = Conn;

    fn listen(args: &Args) -> io::Result<(Listener, String)> {
        let listener = net::listen("tcp", args.addr)?;
        let addr = listener.addr().to_string();
        Ok((listener, addr))
    }

    fn accept(listener: &Listener) -> io::Result<Conn> {
        listener.accept()
    }

    fn connect(addr: &String) -> io::Result<Conn> {
        net::dial("tcp", addr)
    }

    fn set_read_timeout(conn: &Conn, limit: Duration) -> io::Result<()> {
        conn.set_read_deadline(Some(Instant::now() + limit))
    }

    fn copy(from: Conn, to: Conn) -> io::Result<u64> {
        from.copy_to(&to)
    }
}

/// TLS on the same sockets as [`Tcp`].
pub struct Tls;

impl Net for Tls {
    type Listener = TcpListener;
    type Addr = SocketAddr;
    type Stream = Conn;

    fn listen(args: &Args) -> io::Result<(TcpListener, SocketAddr)> {
        Tcp::listen(args)
    }

    fn accept(listener: &TcpListener) -> io::Result<Conn> {
        tls::server(Tcp::accept(listener)?, kit::tls::server())
    }

    fn connect(addr: &SocketAddr) -> io::Result<Conn> {
        tls::client(Tcp::connect(addr)?, kit::tls::HOST, kit::tls::client())
    }

    fn set_read_timeout(conn: &Conn, limit: Duration) -> io::Result<()> {
        Dial::set_read_timeout(conn, limit)
    }
}
