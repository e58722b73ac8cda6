//! A UDP socket.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, SockAddr, Socket, Type};

use super::addr::to_canonical;
use super::resolve::{ToSocketAddrs, try_each_addr};
use super::socket::{fmt_ip_socket, impl_ip_socket, impl_socket, impl_timeouts, to_socket_addr};
use crate::poll::Fd;

/// A UDP socket, as [`std::net::UdpSocket`], whose calls park only their task.
///
/// A clone is another handle on the same socket. Tasks that receive on it concurrently are serialized, and
/// each datagram goes to one of them.
///
/// ```
/// use greenstd::net::UdpSocket;
///
/// let server = UdpSocket::bind("127.0.0.1:0")?;
/// let client = UdpSocket::bind("127.0.0.1:0")?;
/// client.connect(server.local_addr()?)?;
///
/// greenstd::spawn(move || {
///     let mut datagram = [0; 1500];
///     let (len, sender) = server.recv_from(&mut datagram)?;
///     server.send_to(&datagram[..len].to_ascii_uppercase(), sender)
/// });
///
/// let mut reply = [0; 4];
/// client.send(b"ping")?;
/// client.recv(&mut reply)?;
/// assert_eq!(&reply, b"PING");
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone)]
pub struct UdpSocket(pub(crate) Fd, pub(super) AddressMapping);

/// How a socket converts addresses between its caller and the kernel.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AddressMapping {
    /// No conversion, as in std.
    Identity,
    /// The caller uses `a.b.c.d` and the kernel `::ffff:a.b.c.d`, as in Go. macOS and the BSDs reject
    /// an `AF_INET` address on an `AF_INET6` socket.
    DualStack,
}

impl AddressMapping {
    fn encode_address(self, address: SocketAddr) -> SockAddr {
        match (self, address) {
            (AddressMapping::DualStack, SocketAddr::V4(address)) => {
                SocketAddr::from((address.ip().to_ipv6_mapped(), address.port())).into()
            }
            _ => address.into(),
        }
    }

    fn decode_address(self, address: SockAddr) -> io::Result<SocketAddr> {
        let address = to_socket_addr(address)?;
        Ok(if self == AddressMapping::DualStack { to_canonical(address) } else { address })
    }
}

impl UdpSocket {
    /// Binds to the first of the addresses that can be bound. With port 0 the system picks one.
    pub fn bind<A: ToSocketAddrs>(addr: A) -> io::Result<UdpSocket> {
        try_each_addr(addr, |addr| {
            let fd = Fd::socket(Domain::for_address(addr), Type::DGRAM, None)?;
            fd.control(|socket| socket.bind(&addr.into()))?;
            Ok(UdpSocket(fd, AddressMapping::Identity))
        })
    }

    /// Makes the first usable address the target of [`send`](Self::send), and the only source that
    /// is accepted. No packet is sent, and a later call replaces the choice.
    pub fn connect<A: ToSocketAddrs>(&self, addr: A) -> io::Result<()> {
        try_each_addr(addr, |addr| {
            self.0.control(|socket| socket.connect(&self.1.encode_address(addr)))
        })
    }

    /// Returns the address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.1.decode_address(self.0.local_addr()?)
    }

    /// Returns the address that the socket is [connected](Self::connect) to.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.1.decode_address(self.0.peer_addr()?)
    }

    /// Waits for a datagram, and returns how many bytes it put in `buf`. The rest are discarded.
    pub fn recv(&self, buf: &mut [u8]) -> io::Result<usize> {
        (&self.0).read(buf)
    }

    /// As [`recv`](Self::recv), and also returns the sender.
    pub fn recv_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) = self.0.recv_from(buf)?;
        Ok((len, self.1.decode_address(sender)?))
    }

    /// As [`recv`](Self::recv), but leaves the datagram queued.
    pub fn peek(&self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.peek_from(buf)?.0)
    }

    /// As [`recv_from`](Self::recv_from), but leaves the datagram queued.
    pub fn peek_from(&self, buf: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) = self.0.peek_from(buf)?;
        Ok((len, self.1.decode_address(sender)?))
    }

    /// Sends `buf` as one datagram to the [connected](Self::connect) address.
    pub fn send(&self, buf: &[u8]) -> io::Result<usize> {
        (&self.0).write(buf)
    }

    /// Sends `buf` as one datagram to the first of the addresses.
    pub fn send_to<A: ToSocketAddrs>(&self, buf: &[u8], addr: A) -> io::Result<usize> {
        match addr.to_socket_addrs()?.next() {
            Some(addr) => self.0.send_to(buf, &self.1.encode_address(addr)),
            None => {
                Err(io::Error::new(io::ErrorKind::InvalidInput, "no addresses to send data to"))
            }
        }
    }

    /// Allows sending to a broadcast address (`SO_BROADCAST`).
    pub fn set_broadcast(&self, broadcast: bool) -> io::Result<()> {
        self.0.control(|socket| socket.set_broadcast(broadcast))
    }

    /// Returns the value of `SO_BROADCAST`.
    pub fn broadcast(&self) -> io::Result<bool> {
        self.0.control(Socket::broadcast)
    }

    /// Joins an IPv4 group on the interface with this address. Given the unspecified address, the
    /// system picks an interface.
    pub fn join_multicast_v4(&self, multiaddr: &Ipv4Addr, interface: &Ipv4Addr) -> io::Result<()> {
        self.0.control(|socket| socket.join_multicast_v4(multiaddr, interface))
    }

    /// Undoes [`join_multicast_v4`](Self::join_multicast_v4).
    pub fn leave_multicast_v4(&self, multiaddr: &Ipv4Addr, interface: &Ipv4Addr) -> io::Result<()> {
        self.0.control(|socket| socket.leave_multicast_v4(multiaddr, interface))
    }

    /// Joins an IPv6 group on the interface with this index. Given 0, the system picks one.
    pub fn join_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.0.control(|socket| socket.join_multicast_v6(multiaddr, interface))
    }

    /// Undoes [`join_multicast_v6`](Self::join_multicast_v6).
    pub fn leave_multicast_v6(&self, multiaddr: &Ipv6Addr, interface: u32) -> io::Result<()> {
        self.0.control(|socket| socket.leave_multicast_v6(multiaddr, interface))
    }

    /// Sets whether members on this host receive what the socket sends to an IPv4 group
    /// (`IP_MULTICAST_LOOP`).
    pub fn set_multicast_loop_v4(&self, multicast_loop_v4: bool) -> io::Result<()> {
        self.0.control_udp(|socket| socket.set_multicast_loop_v4(multicast_loop_v4))
    }

    /// Returns the value of `IP_MULTICAST_LOOP`.
    pub fn multicast_loop_v4(&self) -> io::Result<bool> {
        self.0.control_udp(std::net::UdpSocket::multicast_loop_v4)
    }

    /// As [`set_multicast_loop_v4`](Self::set_multicast_loop_v4), for IPv6.
    pub fn set_multicast_loop_v6(&self, multicast_loop_v6: bool) -> io::Result<()> {
        self.0.control(|socket| socket.set_multicast_loop_v6(multicast_loop_v6))
    }

    /// Returns the value of `IPV6_MULTICAST_LOOP`.
    pub fn multicast_loop_v6(&self) -> io::Result<bool> {
        self.0.control(Socket::multicast_loop_v6)
    }

    /// Sets the time-to-live of what the socket sends to an IPv4 group (`IP_MULTICAST_TTL`). The
    /// default of 1 keeps it within the local network.
    pub fn set_multicast_ttl_v4(&self, multicast_ttl_v4: u32) -> io::Result<()> {
        self.0.control_udp(|socket| socket.set_multicast_ttl_v4(multicast_ttl_v4))
    }

    /// Returns the value of `IP_MULTICAST_TTL`.
    pub fn multicast_ttl_v4(&self) -> io::Result<u32> {
        self.0.control_udp(std::net::UdpSocket::multicast_ttl_v4)
    }
}

impl_socket!(UdpSocket, std::net::UdpSocket, Datagram, AddressMapping::Identity);
impl_ip_socket!(UdpSocket);
impl_timeouts!(UdpSocket);

impl fmt::Debug for UdpSocket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt_ip_socket(f, "UdpSocket", &self.0, self.local_addr().ok(), None)
    }
}
