//! tokio's tasks and streams, as the async workloads use them.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kit::os::SocketPath;
use kit::{Args, Transport, tls};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
pub use tokio::spawn;
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

pub enum Addr {
    Tcp(SocketAddr),
    Tls(SocketAddr),
    Unix(SocketPath),
}

pub enum Listener {
    Tcp(TcpListener),
    Tls(TcpListener),
    Unix(UnixListener),
}

/// The TLS parts are boxed, so that they add nothing to the size of a plain connection's task.
pub enum Stream {
    Tcp(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
    Unix(UnixStream),
}

pub async fn join<T>(handle: tokio::task::JoinHandle<T>) -> T {
    handle.await.expect("join")
}

pub fn listen(args: &Args) -> io::Result<(Listener, Addr)> {
    if args.net == Transport::Unix {
        let path = SocketPath::default();
        return Ok((Listener::Unix(UnixListener::bind(&path.0)?), Addr::Unix(path)));
    }
    let listener = kit::os::bind_listener(args.addr)?;
    listener.set_nonblocking(true)?;
    let (addr, listener) = (listener.local_addr()?, TcpListener::from_std(listener)?);
    Ok(match args.net {
        Transport::Tls => (Listener::Tls(listener), Addr::Tls(addr)),
        _ => (Listener::Tcp(listener), Addr::Tcp(addr)),
    })
}

fn nodelay(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true).map(|()| stream)
}

pub async fn connect(addr: &Addr) -> io::Result<Stream> {
    Ok(match addr {
        Addr::Tcp(addr) => Stream::Tcp(nodelay(TcpStream::connect(addr).await?)?),
        Addr::Tls(addr) => {
            let stream = nodelay(TcpStream::connect(addr).await?)?;
            let handshake = TlsConnector::from(tls::client()).connect(tls::server_name(), stream);
            Stream::Tls(Box::new(Box::pin(handshake).await?.into()))
        }
        Addr::Unix(path) => Stream::Unix(UnixStream::connect(&path.0).await?),
    })
}

impl Listener {
    pub async fn accept(&self) -> io::Result<Stream> {
        Ok(match self {
            Listener::Tcp(listener) => Stream::Tcp(nodelay(listener.accept().await?.0)?),
            Listener::Tls(listener) => {
                let stream = nodelay(listener.accept().await?.0)?;
                let handshake = TlsAcceptor::from(tls::server()).accept(stream);
                Stream::Tls(Box::new(Box::pin(handshake).await?.into()))
            }
            Listener::Unix(listener) => Stream::Unix(listener.accept().await?.0),
        })
    }
}

impl Stream {
    pub async fn read(
        &mut self,
        buffer: &mut Vec<u8>,
        limit: Option<Duration>,
    ) -> io::Result<usize> {
        let read = async {
            match self {
                Stream::Tcp(stream) => stream.read_buf(buffer).await,
                Stream::Tls(stream) => stream.read_buf(buffer).await,
                Stream::Unix(stream) => stream.read_buf(buffer).await,
            }
        };
        match limit {
            Some(limit) => tokio::time::timeout(limit, read).await?,
            None => read.await,
        }
    }

    pub async fn write_all(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        match self {
            Stream::Tcp(stream) => stream.write_all(bytes).await,
            Stream::Tls(stream) => {
                stream.write_all(bytes).await?;
                stream.flush().await
            }
            Stream::Unix(stream) => stream.write_all(bytes).await,
        }
    }
}
