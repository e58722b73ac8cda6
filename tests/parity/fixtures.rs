//! Sockets of the library that `lib` names.

use super::lib::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};

pub fn bind_tcp_listener() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn make_tcp_pair() -> (TcpStream, TcpStream) {
    let (listener, address) = bind_tcp_listener();
    (TcpStream::connect(address).unwrap(), listener.accept().unwrap().0)
}

pub fn bind_udp_socket() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub fn make_udp_pair() -> (UdpSocket, UdpSocket) {
    let ((a, at_a), (b, at_b)) = (bind_udp_socket(), bind_udp_socket());
    a.connect(at_b).unwrap();
    b.connect(at_a).unwrap();
    (a, b)
}
