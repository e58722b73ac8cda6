//! An open-loop client. Requests fall due at random, at a fixed mean rate, whether or not earlier
//! ones have been answered, and each is timed from when it was due. So a stall counts against every
//! request that it delays. The client spins, so that its own wake-ups are not in the figures.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use kit::work::Message;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::server::{SERVER_TIMEOUT, Server};
use crate::{Options, Outcome, lockstep};

const SIZE: usize = 64;

struct Connection {
    stream: TcpStream,
    message: Message,
    /// The number and the due time of each request that has no reply yet.
    pending: VecDeque<(u64, Instant)>,
    received: Vec<u8>,
}

pub fn run(options: &Options, server: &mut Server) -> Outcome {
    let mut poll = Poll::new()?;
    let mut connections = Vec::new();
    for number in 0..options.conns {
        let stream = lockstep::open_echo(server, number)?;
        stream.set_nonblocking(true)?;
        let mut source = SourceFd(&stream.as_raw_fd());
        poll.registry().register(&mut source, Token(number), Interest::READABLE)?;
        let message = Message::new(SIZE, number);
        connections.push(Connection {
            stream,
            message,
            pending: VecDeque::new(),
            received: Vec::new(),
        });
    }

    let length = Duration::from_millis(options.ms);
    let mut random = fastrand::Rng::with_seed(1);
    let mut events = Events::with_capacity(options.conns);
    let mut buffer = vec![0; 64 << 10];
    // Filled once, so that no page fault lands inside the measurement.
    let mut latencies =
        vec![Duration::MAX; (1.2 * length.as_secs_f64() * f64::from(options.rate)) as usize];
    latencies.clear();
    let cpu_before = server.get_cpu_time();
    let mut due = Instant::now();
    let (open, close) = (due + length / 5, due + length / 5 + length);
    let (mut sent, mut answered) = (0, 0);
    while due < close || answered < sent {
        let now = Instant::now();
        assert!(now < close + SERVER_TIMEOUT, "{} requests got no reply", sent - answered);
        if due <= now && due < close {
            let connection = &mut connections[random.usize(..options.conns)];
            connection.stream.write_all(connection.message.stamp(sent))?;
            connection.pending.push_back((sent, due));
            sent += 1;
            due += Duration::from_secs_f64(-(1.0 - random.f64()).ln() / f64::from(options.rate));
        }
        poll.poll(&mut events, Some(Duration::ZERO))?;
        for event in &events {
            let Connection { stream, message, pending, received } =
                &mut connections[event.token().0];
            match stream.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => received.extend(&buffer[..count]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            let now = Instant::now();
            for reply in received.as_chunks::<SIZE>().0 {
                let (number, due) = pending.pop_front().expect("a reply has a request");
                message.stamp(number);
                message.check(reply);
                latencies.extend((due >= open).then(|| now - due));
                answered += 1;
            }
            received.drain(..received.len() / SIZE * SIZE);
        }
    }
    let cpu = (server.get_cpu_time() - cpu_before).as_nanos() as f64 / answered as f64;

    assert!(!latencies.is_empty(), "no request fell due inside the window");
    latencies.sort();
    let at =
        |fraction: f64| latencies[(fraction * latencies.len() as f64) as usize].as_nanos() as f64;
    let figures = vec![("p50", at(0.5)), ("p99", at(0.99)), ("p99.9", at(0.999)), ("cpu", cpu)];
    Ok((figures, connections.into_iter().map(|it| it.stream).collect()))
}
