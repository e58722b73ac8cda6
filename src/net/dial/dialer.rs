//! `dial`, and the `Dialer` that holds its options.

use std::fmt::Display;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::{Duration, Instant};

use socket2::{Domain, SockAddr, Type};

use super::happy_eyeballs::dial_parallel;
use crate::context::Context;
use crate::net::addr::{
    Addr, Family, Network, Transport, parse_unix_path, to_canonical, to_unspecified,
};
use crate::net::conn::Conn;
use crate::net::dial_context::DialContext;
use crate::net::error::{OpError, invalid_address_error, missing_address_error};
use crate::net::options::{Options, impl_option_setters};
use crate::net::resolve::resolve_address;
use crate::net::tcp::TcpStream;
use crate::net::udp::{AddressMapping, UdpSocket};
use crate::net::unix::{UnixDatagram, UnixStream};
use crate::poll::Fd;
use crate::sys::MonotonicTime;

/// Connects on `tcp`, `tcp4`, `tcp6`, `udp`, `udp4`, `udp6`, `unix` or `unixgram`, with Go's
/// defaults. [`Dialer`] changes them.
///
/// Addresses are written as for [`listen`](crate::net::listen()), and an empty or unspecified host is this
/// machine. A name's addresses are tried in turn. If it has both IPv6 and IPv4 ones, the second
/// family starts when the first has failed or has had 300 ms, and the first connection wins (Happy
/// Eyeballs). If none succeeds, the error is the first address's.
///
/// A TCP connection has nodelay on, and keepalive after 15 s.
///
/// ```
/// use greenstd::net;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let port = listener.addr().port().unwrap();
/// let conn = net::dial("tcp", format!("localhost:{port}"))?;
/// assert_eq!(conn.remote_addr(), listener.addr());
/// # std::io::Result::Ok(())
/// ```
pub fn dial(network: &str, address: impl Display) -> io::Result<Conn> {
    Dialer::new().dial(network, address)
}

/// As [`dial`], with a [timeout](Dialer::timeout).
pub fn dial_timeout(network: &str, address: impl Display, timeout: Duration) -> io::Result<Conn> {
    Dialer::new().timeout(timeout).dial(network, address)
}

/// Options for [`dial`].
///
/// ```
/// use std::time::Duration;
///
/// use greenstd::context::Context;
/// use greenstd::net::{self, Dialer};
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let (ctx, cancel) = Context::background().with_cancel();
/// let dialer = Dialer::new().timeout(Duration::from_secs(30)).context(&ctx);
/// assert!(dialer.dial("tcp", listener.addr()).is_ok());
///
/// cancel.cancel();
/// let error = dialer.dial("tcp", listener.addr()).unwrap_err();
/// assert!(error.to_string().ends_with("context canceled"));
/// # std::io::Result::Ok(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dialer {
    options: Options,
    timeout: Duration,
    deadline: Option<Instant>,
    local: Option<Addr>,
    fallback_delay: Option<Duration>,
}

impl Default for Dialer {
    fn default() -> Dialer {
        Dialer {
            options: Options::default(),
            timeout: Duration::ZERO,
            deadline: None,
            local: None,
            fallback_delay: Some(Duration::from_millis(300)),
        }
    }
}

impl Dialer {
    /// Returns the defaults.
    pub fn new() -> Dialer {
        Dialer::default()
    }

    impl_option_setters!();

    /// Fails each dial with [`TimedOut`](io::ErrorKind::TimedOut) after this long, name lookup included.
    /// A name's addresses share the time. As in Go, zero is the default and means no limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// As [`timeout`](Self::timeout), at a fixed time. The earlier of the two applies.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Connects from this address, which must be of the network that is dialled. Unless its IP
    /// address is unspecified, only addresses of its family are tried.
    pub fn local_addr(mut self, local: Addr) -> Self {
        self.local = Some(local);
        self
    }

    /// Sets the delay before a name's second address family is tried, 300 ms by default. With
    /// `None`, all addresses are tried sequentially.
    pub fn fallback_delay(mut self, delay: Option<Duration>) -> Self {
        self.fallback_delay = delay;
        self
    }

    /// As [`dial`](Self::dial), under this [context](Self::context) and not the dialer's own.
    pub fn dial_context(
        &self,
        context: &Context,
        network: &str,
        address: impl Display,
    ) -> io::Result<Conn> {
        self.clone().context(context).dial(network, address)
    }

    /// As [`dial`], with these options.
    pub fn dial(&self, network: &str, address: impl Display) -> io::Result<Conn> {
        let address = address.to_string();
        let dial_context = self.make_dial_context();
        let wrap_op_error = |error| OpError::wrap("dial", network, &address, error);

        let (transport, family) = match network.parse().map_err(wrap_op_error)? {
            Network::Ip(transport, family) => (transport, family),
            Network::Unix => {
                let fd = self
                    .connect_unix(Type::STREAM, &address, dial_context)
                    .map_err(wrap_op_error)?;
                return Ok(UnixStream(fd).into());
            }
            Network::Unixgram => {
                let fd = self
                    .connect_unix(Type::DGRAM, &address, dial_context)
                    .map_err(wrap_op_error)?;
                return Ok(UnixDatagram(fd).into());
            }
        };
        let (from, targets) = self
            .resolve_targets(transport, family, &address, dial_context)
            .map_err(wrap_op_error)?;
        let connect = |to, dial_context: DialContext<'_>| {
            let to = replace_unspecified(to);
            self.connect_ip(transport, from, to, dial_context)
                .map_err(|error| OpError::wrap("dial", network, transport.make_addr(to), error))
        };
        // UDP has no handshake to wait for, and the local host responds immediately.
        let may_stall = transport == Transport::Tcp && !targets[0].ip().is_unspecified();
        let delay = self.fallback_delay.filter(|_| may_stall);
        let fd = dial_parallel(&targets, delay, dial_context, connect)?;
        Ok(match transport {
            Transport::Tcp => TcpStream(fd).into(),
            Transport::Udp => UdpSocket(fd, AddressMapping::Identity).into(),
        })
    }

    /// Returns the context and the deadline for a dial that starts now.
    fn make_dial_context(&self) -> DialContext<'_> {
        let expiry = if self.timeout.is_zero() {
            MonotonicTime::MAX
        } else {
            MonotonicTime::after(self.timeout)
        };
        DialContext::new(&self.options.context, expiry.min(self.deadline.into()))
    }

    /// Returns the limits of a dial that starts now as a `Context`, for a handshake that is part of it.
    #[cfg(feature = "tls")]
    pub(crate) fn cutoff_context(&self) -> crate::context::Context {
        let DialContext { context, deadline } = self.make_dial_context();
        deadline.to_instant().map_or_else(|| context.clone(), |at| context.with_deadline(at).0)
    }

    /// Returns the local address, and at least one address that it can reach.
    fn resolve_targets(
        &self,
        transport: Transport,
        family: Family,
        address: &str,
        dial_context: DialContext<'_>,
    ) -> io::Result<(Option<SocketAddr>, Vec<SocketAddr>)> {
        if address.is_empty() {
            return Err(missing_address_error());
        }
        let from = match &self.local {
            Some(local) if local.network() != transport.name() => {
                return Err(mismatched_local_error(local));
            }
            local => local.as_ref().and_then(Addr::socket_addr).map(to_canonical),
        };
        let mut targets = resolve_address(transport, family, address, dial_context)?;
        if let Some(from) = from.filter(|from| !from.ip().is_unspecified()) {
            targets.retain(|to| to.is_ipv4() == from.is_ipv4());
            if targets.is_empty() {
                return Err(invalid_address_error(
                    from,
                    "no suitable address found for this local address",
                ));
            }
        }
        Ok((from, targets))
    }

    fn connect_ip(
        &self,
        transport: Transport,
        from: Option<SocketAddr>,
        to: SocketAddr,
        dial_context: DialContext<'_>,
    ) -> io::Result<Fd> {
        dial_context.check_active()?;
        let peer = (transport == Transport::Tcp).then_some(to);
        let fd = Fd::socket(Domain::for_address(to), transport.socket_type(), peer)?;
        fd.control(|socket| self.options.apply(socket, transport))?;
        self.options.run_hook(&fd, &transport.make_addr(to))?;
        if let Some(from) = from {
            let from =
                if from.ip().is_unspecified() { to_unspecified(to, from.port()) } else { from };
            fd.control(|socket| socket.bind(&from.into()))?;
        }
        connect_fd(&fd, &to.into(), dial_context)?;

        // If nothing listens on a local port, the kernel may pick it as the source port, and TCP then
        // connects the socket to itself. A reset leaves the port free for its server.
        let is_ephemeral_port = from.is_none_or(|from| from.port() == 0);
        if peer.is_some() && is_ephemeral_port && fd.local_addr()?.as_socket() == peer {
            fd.control(|socket| socket.set_linger(Some(Duration::ZERO)))?;
            return Err(io::Error::from_raw_os_error(libc::ECONNREFUSED));
        }
        Ok(fd)
    }

    fn connect_unix(&self, ty: Type, path: &str, dial_context: DialContext<'_>) -> io::Result<Fd> {
        let to = parse_unix_path(path.as_ref())?;
        let from = match &self.local {
            Some(Addr::Unix(path)) => Some(parse_unix_path(path)?),
            Some(local) => return Err(mismatched_local_error(local)),
            None => None,
        };
        dial_context.check_active()?;
        let fd = Fd::socket(Domain::UNIX, ty, None)?;
        self.options.run_hook(&fd, &Addr::Unix(path.into()))?;
        if let Some(from) = from {
            fd.control(|socket| socket.bind(&from))?;
        }
        connect_fd(&fd, &to, dial_context).map(|()| fd)
    }
}

fn connect_fd(fd: &Fd, to: &SockAddr, dial_context: DialContext<'_>) -> io::Result<()> {
    dial_context.context.waking_on_cancel(|| {
        fd.connect_by_while(to, dial_context.deadline, || dial_context.check_active())
    })
}

/// Replaces an unspecified IP address with loopback. Not every system connects to the former, and
/// the connection stores its peer's address.
fn replace_unspecified(to: SocketAddr) -> SocketAddr {
    match to {
        _ if !to.ip().is_unspecified() => to,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, to.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, to.port()).into(),
    }
}

fn mismatched_local_error(local: &Addr) -> io::Error {
    invalid_address_error(
        local,
        format_args!("mismatched local address type ({})", local.network()),
    )
}
