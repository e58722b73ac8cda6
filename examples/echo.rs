//! Sends every byte back to the client that sent it, with one task for each connection.
//!
//! ```text
//! cargo run --release --example echo -- 127.0.0.1:7878
//! ```

mod args;

use std::io::{self, Read, Write};
use std::time::Duration;

use greenstd::net::{ErrorExt, TcpStream};

/// A client that neither sends nor receives for this long is dropped.
const IDLE: Duration = Duration::from_secs(300);

fn main() -> io::Result<()> {
    let listener = args::listener("127.0.0.1:7878");
    println!("listening on {}", listener.local_addr()?);
    loop {
        match listener.accept() {
            Ok((stream, peer)) => {
                greenstd::spawn(move || match echo(stream) {
                    Ok(()) => {}
                    Err(error) if error.is_deadline_exceeded() => {
                        eprintln!("{peer}: idle for {IDLE:?}")
                    }
                    Err(error) => eprintln!("{peer}: {error}"),
                });
            }
            // Running out of descriptors is temporary, and new clients wait in the backlog.
            Err(error) => eprintln!("cannot accept: {error}"),
        }
    }
}

fn echo(mut stream: TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(IDLE))?;
    stream.set_write_timeout(Some(IDLE))?;
    let mut buffer = [0; 4096];
    loop {
        match stream.read(&mut buffer)? {
            0 => return Ok(()),
            count => stream.write_all(&buffer[..count])?,
        }
    }
}
