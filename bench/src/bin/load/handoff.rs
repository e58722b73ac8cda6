//! Clients of `serve-mixed`, which time cheap requests beside slow ones that block or compute.
//!
//! The server has a worker on each core, so this process shares its cores, and sleeps in `poll`
//! rather than spin. Cheap requests are sent on schedule whether or not earlier ones have a reply.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use kit::request::{Operation, REPLY_SIZE, Request};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use crate::server::{SERVER_TIMEOUT, Server};
use crate::{Options, Outcome};

/// Cheap requests rotate over this many connections, so that every worker is likely to have some.
const PROBE_COUNT: usize = 8;
const PROBE_INTERVAL: Duration = Duration::from_millis(1);
/// The time with only cheap requests before each trial of `worst-delay`.
const TRIAL_GAP: Duration = Duration::from_millis(50);
/// `tail-latency` measures for at least this long for each slow connection. On two cores, that is
/// enough for two requests of 50 ms on each.
const MIN_LENGTH_PER_CONNECTION: Duration = Duration::from_millis(50);

struct Connection {
    stream: TcpStream,
    /// The expected reply and the send time of each request that has no reply yet.
    pending: VecDeque<(u64, Instant)>,
    received: Vec<u8>,
}

struct Driver {
    poll: Poll,
    events: Events,
    /// The first [`PROBE_COUNT`] carry cheap requests.
    connections: Vec<Connection>,
    /// When the next cheap request is due, or `None` if no more are to be sent.
    next_probe_time: Option<Instant>,
    sent_probe_count: u64,
    /// The send time and the latency of each cheap request that has its reply.
    latencies: Vec<(Instant, Duration)>,
    slow_request: Request,
    expected_slow_reply: u64,
    /// Whether each slow reply is followed by another slow request.
    repeats_slow_requests: bool,
    slow_reply_count: usize,
}

impl Driver {
    fn new(options: &Options, server: &mut Server) -> io::Result<Driver> {
        let slow_request = Request { operation: options.operation, argument: options.argument };
        let mut driver = Driver {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            connections: Vec::new(),
            next_probe_time: None,
            sent_probe_count: 0,
            latencies: Vec::new(),
            slow_request,
            expected_slow_reply: slow_request.compute_reply(),
            repeats_slow_requests: false,
            slow_reply_count: 0,
        };
        driver.open_connections(server, PROBE_COUNT)?;
        Ok(driver)
    }

    /// Returns the indices of `count` new connections, each of which has had one cheap round trip.
    fn open_connections(&mut self, server: &mut Server, count: usize) -> io::Result<Vec<usize>> {
        let indices = self.connections.len()..self.connections.len() + count;
        for index in indices.clone() {
            let mut stream = server.connect()?;
            let (argument, mut reply) = (index as u64, [0; REPLY_SIZE]);
            stream.write_all(&Request { operation: Operation::Echo, argument }.encode())?;
            stream.read_exact(&mut reply)?;
            assert_eq!(u64::from_le_bytes(reply), argument, "wrong reply");
            stream.set_nonblocking(true)?;
            let mut source = SourceFd(&stream.as_raw_fd());
            self.poll.registry().register(&mut source, Token(index), Interest::READABLE)?;
            let (pending, received) = Default::default();
            self.connections.push(Connection { stream, pending, received });
        }
        Ok(indices.collect())
    }

    fn send_request(&mut self, index: usize, request: Request, expected: u64) -> io::Result<()> {
        let connection = &mut self.connections[index];
        connection.pending.push_back((expected, Instant::now()));
        connection.stream.write_all(&request.encode())
    }

    fn send_slow_request(&mut self, index: usize) -> io::Result<()> {
        self.send_request(index, self.slow_request, self.expected_slow_reply)
    }

    /// Keeps one slow request in flight on each of `count` new connections.
    fn start_slow_load(&mut self, server: &mut Server, count: usize) -> io::Result<()> {
        self.repeats_slow_requests = true;
        let indices = self.open_connections(server, count)?;
        indices.into_iter().try_for_each(|index| self.send_slow_request(index))
    }

    /// Sends a cheap request if one is due, and waits up to [`PROBE_INTERVAL`] for replies.
    fn poll_once(&mut self) -> io::Result<()> {
        let now = Instant::now();
        if self.next_probe_time.is_some_and(|time| time <= now) {
            let argument = self.sent_probe_count;
            let request = Request { operation: Operation::Echo, argument };
            self.send_request(argument as usize % PROBE_COUNT, request, argument)?;
            self.sent_probe_count += 1;
            self.next_probe_time = Some(now + PROBE_INTERVAL);
        }
        self.poll.poll(&mut self.events, Some(PROBE_INTERVAL))?;
        let indices: Vec<_> = self.events.iter().map(|event| event.token().0).collect();
        indices.into_iter().try_for_each(|index| self.receive_replies(index))
    }

    fn receive_replies(&mut self, index: usize) -> io::Result<()> {
        let Connection { stream, pending, received } = &mut self.connections[index];
        match stream.read_to_end(received) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return result.and(Err(ErrorKind::UnexpectedEof.into())),
        }
        let now = Instant::now();
        let replies = received.as_chunks::<REPLY_SIZE>().0;
        let reply_count = replies.len();
        for &reply in replies {
            let (expected, send_time) = pending.pop_front().expect("a reply has no request");
            assert_eq!(u64::from_le_bytes(reply), expected, "wrong reply");
            self.latencies.extend((index < PROBE_COUNT).then(|| (send_time, now - send_time)));
        }
        received.drain(..reply_count * REPLY_SIZE);
        if index >= PROBE_COUNT && reply_count != 0 {
            self.slow_reply_count += reply_count;
            if self.repeats_slow_requests {
                self.send_slow_request(index)?;
            }
        }
        Ok(())
    }

    fn run_for(&mut self, duration: Duration) -> io::Result<()> {
        let end = Instant::now() + duration;
        while Instant::now() < end {
            self.poll_once()?;
        }
        Ok(())
    }

    fn run_until(&mut self, is_done: impl Fn(&Driver) -> bool) -> io::Result<()> {
        let start = Instant::now();
        while !is_done(self) {
            assert!(
                start.elapsed() < SERVER_TIMEOUT,
                "a request has had no reply for {SERVER_TIMEOUT:?}"
            );
            self.poll_once()?;
        }
        Ok(())
    }

    fn start_probes(&mut self) {
        self.next_probe_time = Some(Instant::now());
    }

    /// Returns the sorted latencies of the cheap requests that were sent from `start` on.
    fn finish_probes(&mut self, start: Instant) -> io::Result<Vec<Duration>> {
        self.next_probe_time = None;
        self.run_until(|driver| {
            driver.connections[..PROBE_COUNT].iter().all(|probe| probe.pending.is_empty())
        })?;
        let samples = self.latencies.drain(..).filter(|&(send_time, _)| send_time >= start);
        let mut latencies: Vec<_> = samples.map(|(_, latency)| latency).collect();
        assert!(!latencies.is_empty(), "no cheap request was sent inside the window");
        latencies.sort();
        Ok(latencies)
    }

    fn into_outcome(self, figures: &[(&'static str, Duration)]) -> Outcome {
        let figures = figures.iter().map(|&(name, time)| (name, time.as_nanos() as f64));
        Ok((figures.collect(), self.connections.into_iter().map(|it| it.stream).collect()))
    }
}

/// Each trial sends one slow request on each of `--conns` connections, and finds the highest latency
/// until they have their replies. The connections are new, so a runtime cannot know their tasks.
pub fn measure_worst_delay(options: &Options, server: &mut Server) -> Outcome {
    let mut driver = Driver::new(options, server)?;
    let (mut delays, end) = (Vec::new(), Instant::now() + Duration::from_millis(options.ms));
    while delays.is_empty() || Instant::now() < end {
        let is_lock = options.operation == Operation::Lock;
        let mut indices = driver.open_connections(server, options.conns + usize::from(is_lock))?;
        let expected_reply_count = driver.slow_reply_count + indices.len();
        driver.start_probes();
        driver.run_for(TRIAL_GAP)?;
        let start = Instant::now();
        let mut request = driver.slow_request;
        if let Some(holder_index) = indices.pop_if(|_| is_lock) {
            // The extra connection holds the lock. The others release it as soon as they have it.
            driver.send_slow_request(holder_index)?;
            driver.run_until(|driver| driver.connections[holder_index].pending.is_empty())?;
            request.argument = 0;
        }
        let expected = if is_lock { request.argument } else { driver.expected_slow_reply };
        indices.into_iter().try_for_each(|index| driver.send_request(index, request, expected))?;
        driver.run_until(|driver| driver.slow_reply_count == expected_reply_count)?;
        delays.extend(driver.finish_probes(start)?.pop());
    }
    delays.sort();
    driver.into_outcome(&[("delay", delays[delays.len() / 2]), ("max", delays[delays.len() - 1])])
}

/// The percentiles of cheap requests, while `--conns` connections repeat the slow request.
pub fn measure_tail_latency(options: &Options, server: &mut Server) -> Outcome {
    let min_length = MIN_LENGTH_PER_CONNECTION * options.conns as u32;
    let length = Duration::from_millis(options.ms).max(min_length);
    let mut driver = Driver::new(options, server)?;
    driver.start_slow_load(server, options.conns)?;
    driver.start_probes();
    driver.run_for(length / 5)?;
    let start = Instant::now();
    driver.run_for(length)?;
    let latencies = driver.finish_probes(start)?;
    // A runtime must not get its figure by starving the slow requests.
    driver.run_until(|driver| driver.slow_reply_count >= options.conns)?;
    let get_percentile = |percent: usize| latencies[latencies.len() * percent / 100];
    driver.into_outcome(&[("p50", get_percentile(50)), ("p99", get_percentile(99))])
}

/// Wall time over the replies, while `--conns` connections repeat the slow request.
pub fn measure_throughput(options: &Options, server: &mut Server) -> Outcome {
    let length = Duration::from_millis(options.ms);
    let mut driver = Driver::new(options, server)?;
    driver.start_slow_load(server, options.conns)?;
    driver.run_for(length / 5)?;
    let (start, earlier_reply_count) = (Instant::now(), driver.slow_reply_count);
    driver.run_for(length)?;
    driver.run_until(|driver| driver.slow_reply_count > earlier_reply_count)?;
    let time = start.elapsed() / (driver.slow_reply_count - earlier_reply_count) as u32;
    driver.into_outcome(&[("ns", time)])
}
