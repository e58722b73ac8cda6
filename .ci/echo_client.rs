//! Starts the echo server that its argument names on a free loopback port, checks it, and stops it.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

const TIMEOUT: Duration = Duration::from_secs(20);

fn main() -> io::Result<()> {
    let program = env::args_os().nth(1).expect("the path of a server");
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut server = Command::new(program).arg(address.to_string()).spawn()?;
    let result = check(&mut server, address);
    server.kill()?;
    server.wait()?;
    result
}

/// The last client to connect speaks first, which a server that takes one at a time fails.
fn check(server: &mut Child, address: SocketAddr) -> io::Result<()> {
    let clients = (0..10).map(|_| connect(server, address)).collect::<io::Result<Vec<_>>>()?;
    for (number, mut client) in clients.iter().enumerate().rev() {
        let message = format!("hello from client {number}\n");
        let mut echo = vec![0; message.len()];
        client.set_read_timeout(Some(TIMEOUT))?;
        client.write_all(message.as_bytes())?;
        let silence = |error| io::Error::other(format!("no echo of {message:?}: {error}"));
        client.read_exact(&mut echo).map_err(silence)?;
        if echo != message.as_bytes() {
            return Err(io::Error::other(format!("{message:?} came back as {echo:?}")));
        }
    }
    Ok(())
}

fn connect(server: &mut Child, address: SocketAddr) -> io::Result<TcpStream> {
    let give_up = Instant::now() + TIMEOUT;
    loop {
        if let Some(status) = server.try_wait()? {
            return Err(io::Error::other(format!("the server ended: {status}")));
        }
        match TcpStream::connect(address) {
            Err(e) if e.kind() == ErrorKind::ConnectionRefused && Instant::now() < give_up => {
                thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}
