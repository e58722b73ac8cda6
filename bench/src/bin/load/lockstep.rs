//! Closed-loop clients, which send on every connection and then collect every reply.
//!
//! Such a client can saturate before the server does, so the figure is the server's CPU time.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use kit::work::Message;

use crate::server::{self, Server};
use crate::{Options, Outcome};

fn expect(mut stream: &TcpStream, expected: &[u8]) -> io::Result<()> {
    let mut buffer = [0; 128];
    let received = &mut buffer[..expected.len()];
    stream.read_exact(received)?;
    let (actual_text, expected_text) = (received.escape_ascii(), expected.escape_ascii());
    assert!(received == expected, "received `{actual_text}`, expected `{expected_text}`");
    Ok(())
}

/// Repeats `iteration`, which makes `requests` requests, and returns the server's CPU time for each.
pub fn cpu_per_request(
    options: &Options,
    server: &Server,
    requests: usize,
    mut iteration: impl FnMut(u64) -> io::Result<()>,
) -> io::Result<Vec<(&'static str, f64)>> {
    let mut iteration_count = 0;
    let mut run_for = |length| {
        let (began, first, cpu) = (Instant::now(), iteration_count, server.get_cpu_time());
        while iteration_count == first || began.elapsed() < length {
            iteration(iteration_count)?;
            iteration_count += 1;
        }
        let cpu = (server.get_cpu_time() - cpu).as_nanos() as f64;
        io::Result::Ok(cpu / (iteration_count - first) as f64 / requests as f64)
    };
    let length = Duration::from_millis(options.ms);
    run_for(length / 5)?;
    Ok(vec![("cpu", run_for(length)?)])
}

/// A connection to an echo server that has made one round trip.
pub fn open_echo(server: &mut Server, number: usize) -> io::Result<TcpStream> {
    let (mut stream, Message(message)) = (server.connect()?, Message::new(64, number));
    stream.write_all(&message)?;
    expect(&stream, &message).map(|()| stream)
}

pub fn idle(options: &Options, server: &mut Server) -> Outcome {
    // The first connection pays for starting the runtime, and does not count.
    let mut streams = vec![open_echo(server, 0)?];
    let before = server.get_memory_usage();
    for number in 1..=options.conns {
        streams.push(open_echo(server, number)?);
    }
    Ok((vec![("bytes", (server.get_memory_usage() - before) / options.conns as f64)], streams))
}

/// The clients take turns to say a line, and all the others wait to hear it.
pub fn chat(options: &Options, server: &mut Server) -> Outcome {
    let mut line = String::new();
    let mut say = |clients: &mut [BufReader<TcpStream>], speaker: usize, words: String| {
        clients[speaker].get_mut().write_all(words.as_bytes())?;
        for client in clients {
            line.clear();
            while !line.ends_with(&words) {
                line.clear();
                assert!(client.read_line(&mut line)? > 0, "the server hung up");
            }
        }
        io::Result::Ok(())
    };
    let mut clients = Vec::new();
    for number in 0..options.conns {
        // A client that has heard itself has joined, and has read past the greetings.
        clients.push(BufReader::new(server.connect()?));
        say(&mut clients, number, format!("client {number} is here\n"))?;
    }
    let figures = cpu_per_request(options, server, 1, |iteration| {
        say(&mut clients, iteration as usize % options.conns, format!("this is line {iteration}\n"))
    })?;
    Ok((figures, clients.into_iter().map(BufReader::into_inner).collect()))
}

/// This process is both the clients and the backend, and 64 bytes go each way.
pub fn proxy(options: &Options, server: &mut Server, backend: &TcpListener) -> Outcome {
    let (mut fronts, mut backs, mut messages) = (Vec::new(), Vec::new(), Vec::new());
    for number in 0..options.conns {
        fronts.push(server.connect()?);
        backs.push(server::prepare(backend.accept()?.0)?);
        messages.push(Message::new(64, number));
    }
    let figures = cpu_per_request(options, server, options.conns, |iteration| {
        for (senders, receivers) in [(&fronts, &backs), (&backs, &fronts)] {
            for (mut sender, message) in senders.iter().zip(&mut messages) {
                sender.write_all(message.stamp(iteration))?;
            }
            for (receiver, message) in receivers.iter().zip(&messages) {
                expect(receiver, &message.0)?;
            }
        }
        Ok(())
    })?;
    fronts.append(&mut backs);
    Ok((figures, fronts))
}

/// Each client sets one of its 100 keys to a new value, and gets it back.
pub fn redis(options: &Options, server: &mut Server) -> Outcome {
    let clients = (0..options.conns).map(|_| server.connect()).collect::<io::Result<Vec<_>>>()?;
    let bulk = |text: String| format!("${}\r\n{text}\r\n", text.len());
    let figures = cpu_per_request(options, server, 2 * options.conns, |iteration| {
        let key = |client| bulk(format!("key:{client}:{}", iteration % 100));
        let value = |client| bulk(format!("value {iteration:020} of client {client}"));
        for (i, mut client) in clients.iter().enumerate() {
            client.write_all(format!("*3\r\n$3\r\nSET\r\n{}{}", key(i), value(i)).as_bytes())?;
        }
        clients.iter().try_for_each(|client| expect(client, b"+OK\r\n"))?;
        for (i, mut client) in clients.iter().enumerate() {
            client.write_all(format!("*2\r\n$3\r\nGET\r\n{}", key(i)).as_bytes())?;
        }
        let mut numbered = clients.iter().enumerate();
        numbered.try_for_each(|(i, client)| expect(client, value(i).as_bytes()))
    })?;
    Ok((figures, clients))
}
