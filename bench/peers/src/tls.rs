//! rustls over a blocking stream, for may and std threads.

use std::io::{self, Read, Write};
use std::marker::PhantomData;
use std::time::Duration;

use kit::blocking::Net;
use kit::{Args, tls};
use rustls::{ClientConnection, ServerConnection, StreamOwned};

/// TLS on top of `N`.
pub struct Tls<N>(PhantomData<N>);

pub enum Stream<S: Read + Write> {
    Client(StreamOwned<ClientConnection, S>),
    Server(StreamOwned<ServerConnection, S>),
}

macro_rules! either {
    ($stream:expr, $side:ident => $call:expr) => {
        match $stream {
            Stream::Client($side) => $call,
            Stream::Server($side) => $call,
        }
    };
}

impl<S: Read + Write> Read for Stream<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        either!(self, side => side.read(buffer))
    }
}

impl<S: Read + Write> Write for Stream<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        either!(self, side => side.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        either!(self, side => side.flush())
    }
}

impl<N: Net> Net for Tls<N> {
    type Listener = N::Listener;
    type Addr = N::Addr;
    type Stream = Stream<N::Stream>;

    fn listen(args: &Args) -> io::Result<(N::Listener, N::Addr)> {
        N::listen(args)
    }

    fn accept(listener: &N::Listener) -> io::Result<Self::Stream> {
        let session = ServerConnection::new(tls::server()).map_err(io::Error::other)?;
        Ok(Stream::Server(StreamOwned::new(session, N::accept(listener)?)))
    }

    fn connect(addr: &N::Addr) -> io::Result<Self::Stream> {
        let session =
            ClientConnection::new(tls::client(), tls::server_name()).map_err(io::Error::other)?;
        Ok(Stream::Client(StreamOwned::new(session, N::connect(addr)?)))
    }

    fn set_read_timeout(stream: &Self::Stream, limit: Duration) -> io::Result<()> {
        either!(stream, side => N::set_read_timeout(&side.sock, limit))
    }
}
