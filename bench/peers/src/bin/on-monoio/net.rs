//! monoio's tasks and streams, as the async workloads use them.

use std::time::Duration;
use std::{io, mem};

use kit::Args;
use monoio::buf::IoBufMut;
use monoio::io::{AsyncReadRent, AsyncWriteRentExt};
use monoio::net::{TcpListener, TcpStream};
pub use monoio::spawn;

pub type Addr = std::net::SocketAddr;
pub struct Listener(TcpListener);
pub struct Stream(TcpStream);

pub async fn join<T>(handle: monoio::task::JoinHandle<T>) -> T {
    handle.await
}

pub fn listen(args: &Args) -> io::Result<(Listener, Addr)> {
    let listener = kit::os::bind_listener(args.addr)?;
    let addr = listener.local_addr()?;
    Ok((Listener(TcpListener::from_std(listener)?), addr))
}

pub async fn connect(addr: &Addr) -> io::Result<Stream> {
    Stream::new(TcpStream::connect_addr(*addr).await?)
}

impl Listener {
    pub async fn accept(&self) -> io::Result<Stream> {
        Stream::new(self.0.accept().await?.0)
    }
}

impl Stream {
    fn new(stream: TcpStream) -> io::Result<Stream> {
        stream.set_nodelay(true).map(|()| Stream(stream))
    }

    pub async fn read(
        &mut self,
        buffer: &mut Vec<u8>,
        limit: Option<Duration>,
    ) -> io::Result<usize> {
        let spare = buffer.len()..buffer.capacity();
        let read = self.0.read(mem::take(buffer).slice_mut(spare));
        let (result, slice) = match limit {
            Some(limit) => monoio::time::timeout(limit, read).await?,
            None => read.await,
        };
        *buffer = slice.into_inner();
        result
    }

    pub async fn write_all(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let result;
        (result, *bytes) = self.0.write_all(mem::take(bytes)).await;
        result.map(drop)
    }
}
