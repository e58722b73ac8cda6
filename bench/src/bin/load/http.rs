//! Clients of the `http` example and of its Go twin.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use crate::lockstep::cpu_per_request;
use crate::server::Server;
use crate::{Options, Outcome};

fn send_request(mut stream: &TcpStream, id: u64) -> io::Result<()> {
    stream.write_all(format!("GET /items/{id} HTTP/1.1\r\nHost: localhost\r\n\r\n").as_bytes())
}

fn check_response(mut stream: &TcpStream, id: u64) -> io::Result<()> {
    let (mut buffer, mut len, suffix) = ([0; 512], 0, format!("\r\n\r\nitem {id}\n"));
    while !buffer[..len].ends_with(suffix.as_bytes()) {
        let read_len = stream.read(&mut buffer[len..])?;
        assert!(read_len > 0, "received `{}`", buffer[..len].escape_ascii());
        len += read_len;
    }
    assert!(buffer.starts_with(b"HTTP/1.1 200 "), "received `{}`", buffer[..len].escape_ascii());
    Ok(())
}

pub fn measure_cpu(options: &Options, server: &mut Server) -> Outcome {
    let streams = (0..options.conns).map(|_| server.connect()).collect::<io::Result<Vec<_>>>()?;
    let figures = cpu_per_request(options, server, options.conns, |iteration| {
        let numbered = || streams.iter().zip(iteration..);
        numbered().try_for_each(|(stream, id)| send_request(stream, id))?;
        numbered().try_for_each(|(stream, id)| check_response(stream, id))
    })?;
    Ok((figures, streams))
}

pub fn measure_idle_memory(options: &Options, server: &mut Server) -> Outcome {
    /// Longer than any server keeps a connection's buffers for another request.
    const IDLE_TIME: Duration = Duration::from_secs(3);

    let connect = |server: &mut Server, id| {
        let stream = server.connect()?;
        send_request(&stream, id).and_then(|()| check_response(&stream, id)).map(|()| stream)
    };
    // The first connection pays for starting the runtime, and does not count.
    let mut streams = vec![connect(server, 0)?];
    let before = server.get_memory_usage();
    for id in 1..=options.conns as u64 {
        streams.push(connect(server, id)?);
    }
    std::thread::sleep(IDLE_TIME);
    Ok((vec![("bytes", (server.get_memory_usage() - before) / options.conns as f64)], streams))
}
