//! The socket options that dialling and listening share.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use socket2::{SockRef, Socket, TcpKeepalive};

use super::addr::{Addr, Transport};
use crate::context::Context;
use crate::poll::Fd;

const PROBE_INTERVAL: Duration = Duration::from_secs(15);

pub(super) type Hook = dyn Fn(&Addr, &Socket) -> io::Result<()> + Send + Sync;

#[derive(Clone)]
pub(super) struct Options {
    pub(super) context: Context,
    pub(super) keepalive: Option<Duration>,
    pub(super) reuse_port: bool,
    pub(super) hook: Option<Arc<Hook>>,
}

impl Default for Options {
    fn default() -> Options {
        let (context, keepalive) = (Context::background(), Some(PROBE_INTERVAL));
        Options { context, keepalive, reuse_port: false, hook: None }
    }
}

impl Options {
    /// Sets these options and Go's defaults on a new IP socket.
    pub(super) fn apply(&self, socket: &Socket, transport: Transport) -> io::Result<()> {
        if self.reuse_port {
            socket.set_reuse_port(true)?;
        }
        match transport {
            Transport::Tcp => set_tcp_options(socket, self.keepalive),
            Transport::Udp => socket.set_broadcast(true),
        }
    }

    /// The hook may set any option or keep a duplicate, so the descriptor is marked as borrowed.
    pub(super) fn run_hook(&self, fd: &Fd, addr: &Addr) -> io::Result<()> {
        let Some(hook) = &self.hook else { return Ok(()) };
        let fd = fd.as_fd();
        let socket = SockRef::from(&fd);
        hook(addr, &socket)?;
        socket.set_nonblocking(false)
    }
}

pub(super) fn set_tcp_options(socket: &Socket, keepalive: Option<Duration>) -> io::Result<()> {
    /// The maximum of `TCP_KEEPIDLE` on Linux.
    const MAX_IDLE_SECONDS: u128 = 32767;

    socket.set_tcp_nodelay(true)?;
    let Some(idle) = keepalive else { return Ok(()) };
    let seconds = idle.as_nanos().div_ceil(1_000_000_000).clamp(1, MAX_IDLE_SECONDS);
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(seconds as u64));
    #[cfg(not(target_os = "openbsd"))]
    let probes = probes.with_interval(PROBE_INTERVAL).with_retries(9);
    socket.set_tcp_keepalive(&probes)
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("context", &self.context)
            .field("keepalive", &self.keepalive)
            .field("reuse_port", &self.reuse_port)
            .field("has_control", &self.hook.is_some())
            .finish()
    }
}

/// Implements the builder methods for a type with an `options` field.
macro_rules! impl_option_setters {
    () => {
        /// Ends the call, at whatever stage, when the context is cancelled or its deadline passes.
        /// The context does not affect a socket that has been returned.
        pub fn context(mut self, context: &$crate::context::Context) -> Self {
            self.options.context = context.clone();
            self
        }

        /// Sets how long a TCP connection is idle before keepalive probes begin, or turns them off.
        ///
        /// The default is 15 s. The time is rounded up to whole seconds, and is 9 hours at most. Nine
        /// probes without an answer, 15 s apart, end the connection.
        pub fn keepalive(mut self, idle: Option<std::time::Duration>) -> Self {
            self.options.keepalive = idle;
            self
        }

        /// Sets `SO_REUSEPORT` on TCP and UDP sockets, so that several can be bound to one port.
        pub fn reuse_port(mut self, reuse: bool) -> Self {
            self.options.reuse_port = reuse;
            self
        }

        /// Calls `hook` with each address and its new socket, after the other options are set and
        /// before the socket is bound or connected: Go's `Control`. Its error fails that address.
        pub fn control(
            mut self,
            hook: impl Fn(&$crate::net::Addr, &socket2::Socket) -> std::io::Result<()>
            + Send
            + Sync
            + 'static,
        ) -> Self {
            self.options.hook = Some(std::sync::Arc::new(hook));
            self
        }
    };
}
pub(super) use impl_option_setters;
