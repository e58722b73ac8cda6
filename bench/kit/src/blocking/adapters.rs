//! Adapters for socket types that have std's methods, but share no trait.

/// Defines `$name`, a [`Net`](super::Net) on TCP. `$bind` makes a listener from an address, and
/// further items override the trait's defaults.
#[macro_export]
macro_rules! tcp_adapter {
    ($name:ident, $listener:ty, $stream:ty, $bind:expr $(, $item:item)*) => {
        pub struct $name;

        impl $crate::blocking::Net for $name {
            type Listener = $listener;
            type Addr = std::net::SocketAddr;
            type Stream = $stream;

            fn listen(args: &$crate::Args) -> std::io::Result<($listener, Self::Addr)> {
                let listener = $bind(args.addr)?;
                let addr = listener.local_addr()?;
                Ok((listener, addr))
            }

            fn accept(listener: &$listener) -> std::io::Result<$stream> {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true).map(|()| stream)
            }

            fn connect(addr: &Self::Addr) -> std::io::Result<$stream> {
                let stream = <$stream>::connect(addr)?;
                stream.set_nodelay(true).map(|()| stream)
            }

            fn set_read_timeout(stream: &$stream, limit: std::time::Duration) -> std::io::Result<()> {
                stream.set_read_timeout(Some(limit))
            }

            $($item)*
        }
    };
}

/// Defines `$name`, a [`Net`](super::Net) on Unix stream sockets.
#[macro_export]
macro_rules! unix_adapter {
    ($name:ident, $listener:ty, $stream:ty) => {
        pub struct $name;

        impl $crate::blocking::Net for $name {
            type Listener = $listener;
            type Addr = $crate::os::SocketPath;
            type Stream = $stream;

            fn listen(_: &$crate::Args) -> std::io::Result<($listener, Self::Addr)> {
                let path = Self::Addr::default();
                Ok((<$listener>::bind(&path.0)?, path))
            }

            fn accept(listener: &$listener) -> std::io::Result<$stream> {
                Ok(listener.accept()?.0)
            }

            fn connect(path: &Self::Addr) -> std::io::Result<$stream> {
                <$stream>::connect(&path.0)
            }

            fn set_read_timeout(
                stream: &$stream,
                limit: std::time::Duration,
            ) -> std::io::Result<()> {
                stream.set_read_timeout(Some(limit))
            }
        }
    };
}

/// Defines `$name`, a [`Datagram`](super::Datagram) on UDP.
#[macro_export]
macro_rules! udp_adapter {
    ($name:ident, $socket:ty) => {
        pub struct $name($socket);

        impl $crate::blocking::Datagram for $name {
            fn pair() -> std::io::Result<[Self; 2]> {
                let bind = || <$socket>::bind($crate::LOOPBACK);
                let (a, b) = (bind()?, bind()?);
                a.connect(b.local_addr()?)?;
                b.connect(a.local_addr()?)?;
                Ok([Self(a), Self(b)])
            }

            fn send(&self, datagram: &[u8]) -> std::io::Result<usize> {
                self.0.send(datagram)
            }

            fn recv(&self, buffer: &mut [u8]) -> std::io::Result<usize> {
                self.0.recv(buffer)
            }
        }
    };
}
