//! `listen` and `listen_packet`, and the `ListenConfig` that holds their options.

use std::fmt::Display;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Mutex;

use socket2::{Domain, Type};

use super::listener::Listener;
use super::socket_file::SocketFile;
use super::socket_listener::{OptionSource, SocketListener};
use crate::net::addr::{
    Addr, Family, Network, Transport, invalid_network_error, parse_unix_path, to_unspecified,
};
use crate::net::dial_context::DialContext;
use crate::net::error::OpError;
use crate::net::options::{Options, impl_option_setters};
use crate::net::resolve::resolve_address;
use crate::net::socket::BACKLOG;
use crate::net::tcp::TcpListener;
use crate::net::udp::{AddressMapping, UdpSocket};
use crate::net::unix::UnixListener;
use crate::poll::Fd;
use crate::sys::MonotonicTime;

/// Listens on `tcp`, `tcp4`, `tcp6` or `unix`, with Go's defaults. [`ListenConfig`] changes them.
///
/// | Address | Listens on |
/// |---|---|
/// | `:8080`, `0.0.0.0:8080`, `[::]:8080` | every address: of both IPv4 and IPv6 on `tcp` |
/// | `127.0.0.1:0`, `[::1]:` | a port that the system picks, which [`Listener::addr`] returns |
/// | `localhost:http` | one address of the name, IPv4 if it has one; the service's port |
/// | `[fe80::1%eth0]:80` | a link-local address, with its interface by name or by number |
/// | `/run/app.sock` | on `unix`: a new file, which closing or dropping the listener removes |
/// | `@app` | on `unix`: an abstract name, on Linux |
///
/// Accepted TCP connections have nodelay on, and keepalive after 15 s.
///
/// ```
/// use greenstd::net;
///
/// let listener = net::listen("tcp", "localhost:0")?;
/// let client = net::dial("tcp", listener.addr())?;
/// assert_eq!(listener.accept()?.remote_addr(), client.local_addr());
/// # std::io::Result::Ok(())
/// ```
pub fn listen(network: &str, address: impl Display) -> io::Result<Listener> {
    ListenConfig::new().listen(network, address)
}

/// Binds a socket on `udp`, `udp4` or `udp6`, to an address as [`listen`] reads it.
///
/// The socket may broadcast. For a multicast address it is bound to that port on every address,
/// with `SO_REUSEADDR`, and joining the group is left to the caller.
///
/// A dual-stack socket reports and accepts IPv4 addresses as `a.b.c.d`, not as `::ffff:a.b.c.d`. Its
/// clones do too. After a conversion to a descriptor or to std's type, std's behaviour applies.
///
/// ```
/// use std::io::Write;
///
/// use greenstd::net;
///
/// let socket = net::listen_packet("udp", "127.0.0.1:0")?;
/// net::dial("udp", socket.local_addr()?)?.write_all(b"ping")?;
/// assert_eq!(socket.recv_from(&mut [0; 16])?.0, 4);
/// # std::io::Result::Ok(())
/// ```
pub fn listen_packet(network: &str, address: impl Display) -> io::Result<UdpSocket> {
    ListenConfig::new().listen_packet(network, address)
}

/// Options for [`listen`] and [`listen_packet`].
///
/// ```
/// use greenstd::net::ListenConfig;
///
/// let config = ListenConfig::new()
///     .reuse_port(true)
///     .control(|_, socket| socket.set_recv_buffer_size(1 << 20));
/// let first = config.listen("tcp", "127.0.0.1:0")?;
/// let second = config.listen("tcp", first.addr())?;
/// assert_eq!(first.addr(), second.addr());
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ListenConfig {
    options: Options,
    keeps_file: bool,
}

impl ListenConfig {
    /// Returns the defaults.
    pub fn new() -> ListenConfig {
        ListenConfig::default()
    }

    impl_option_setters!();

    /// Sets whether a Unix listener removes its file when it is closed or dropped, as it does by
    /// default. Turn this off for a socket that is passed to another process.
    pub fn unlink_on_close(mut self, unlink: bool) -> Self {
        self.keeps_file = !unlink;
        self
    }

    /// As [`listen`], with these options.
    pub fn listen(&self, network: &str, address: impl Display) -> io::Result<Listener> {
        let address = address.to_string();
        let wrap_op_error = |error| OpError::wrap("listen", network, &address, error);
        let result = match network.parse().map_err(wrap_op_error)? {
            Network::Ip(Transport::Tcp, family) => self.listen_tcp(family, &address),
            Network::Unix => self.listen_unix(&address),
            _ => Err(invalid_network_error("this network has no connections: see `listen_packet`")),
        };
        result.map(Listener::new).map_err(wrap_op_error)
    }

    /// As [`listen_packet`], with these options.
    pub fn listen_packet(&self, network: &str, address: impl Display) -> io::Result<UdpSocket> {
        let address = address.to_string();
        let wrap_op_error = |error| OpError::wrap("listen", network, &address, error);
        let result = match network.parse().map_err(wrap_op_error)? {
            Network::Ip(Transport::Udp, family) => self.listen_udp(family, &address),
            Network::Unixgram => {
                Err(invalid_network_error("use `UnixDatagram::bind` for this network"))
            }
            _ => Err(invalid_network_error("this network has no packets: see `listen`")),
        };
        result.map_err(wrap_op_error)
    }

    fn listen_tcp(&self, family: Family, address: &str) -> io::Result<SocketListener> {
        let fd = self.bind_ip(Transport::Tcp, family, address)?;
        fd.control(|socket| socket.listen(BACKLOG))?;
        // Linux copies every option of the listener, which saves five calls for each connection.
        let option_source = match crate::sys::kernel::has_linux_sockets() {
            true => OptionSource::Inherited,
            false => OptionSource::SetOnAccept { keepalive: self.options.keepalive },
        };
        Ok(SocketListener::Tcp { listener: TcpListener(fd), option_source })
    }

    fn listen_udp(&self, family: Family, address: &str) -> io::Result<UdpSocket> {
        let fd = self.bind_ip(Transport::Udp, family, address)?;
        // The `control` hook may have changed `IPV6_V6ONLY`, so `family` does not decide this.
        let is_dual_stack =
            fd.control(|socket| Ok(socket.local_addr()?.is_ipv6() && !socket.only_v6()?))?;
        let mapping =
            if is_dual_stack { AddressMapping::DualStack } else { AddressMapping::Identity };
        Ok(UdpSocket(fd, mapping))
    }

    fn listen_unix(&self, path: &str) -> io::Result<SocketListener> {
        let address = parse_unix_path(path.as_ref())?;
        let fd = Fd::socket(Domain::UNIX, Type::STREAM, None)?;
        self.options.run_hook(&fd, &Addr::Unix(path.into()))?;
        fd.control(|socket| socket.bind(&address))?;
        let file = if self.keeps_file { None } else { SocketFile::for_address(&address) };
        fd.control(|socket| socket.listen(BACKLOG))?;
        Ok(SocketListener::Unix { file: Mutex::new(file), listener: UnixListener(fd) })
    }

    fn bind_ip(&self, transport: Transport, family: Family, address: &str) -> io::Result<Fd> {
        let dial_context = DialContext::new(&self.options.context, MonotonicTime::MAX);
        let addresses = resolve_address(transport, family, address, dial_context)?;
        let addr = *addresses.iter().find(|addr| addr.is_ipv4()).unwrap_or(&addresses[0]);

        let open_socket = |addr: SocketAddr| {
            let fd = Fd::socket(Domain::for_address(addr), transport.socket_type(), None)?;
            if addr.is_ipv6() {
                fd.control(|socket| socket.set_only_v6(family == Family::V6))?;
            }
            io::Result::Ok((fd, addr))
        };
        let is_multicast = transport == Transport::Udp && addr.ip().is_multicast();
        let (fd, addr) = if addr.ip().is_unspecified() && family == Family::Any {
            // A host without IPv6, or without dual-stack sockets, fails the first call.
            let dual_stack = open_socket((Ipv6Addr::UNSPECIFIED, addr.port()).into());
            dual_stack.or_else(|_| open_socket((Ipv4Addr::UNSPECIFIED, addr.port()).into()))?
        } else {
            open_socket(if is_multicast { to_unspecified(addr, addr.port()) } else { addr })?
        };

        fd.control(|socket| {
            if transport == Transport::Tcp || is_multicast {
                socket.set_reuse_address(true)?;
            }
            // Outside Linux, only this lets the members of a group share the wildcard address.
            if is_multicast && !cfg!(target_os = "linux") {
                socket.set_reuse_port(true)?;
            }
            self.options.apply(socket, transport)
        })?;
        self.options.run_hook(&fd, &transport.make_addr(addr))?;
        fd.control(|socket| socket.bind(&addr.into()))?;
        Ok(fd)
    }
}
