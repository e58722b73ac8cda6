//! Starts an echo server, drives thousands of clients against it, and prints what it measured.
//!
//! ```text
//! cargo run --release --example demo
//! ```

mod args;

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::process;
use std::time::{Duration, Instant};

use greenstd::TaskMode;
use greenstd::net::{TcpListener, TcpStream};

const MOST_CLIENTS: u64 = 5_000;
/// A client takes two tasks, and macOS allows a process as few as 2,048 threads.
const MAX_OS_THREAD_CLIENTS: u64 = 250;
const ROUND_TRIPS: usize = 40;
const MESSAGE: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(30);

fn main() {
    if let Err(error) = run(args::listener("127.0.0.1:0")) {
        eprintln!("demo failed: {error}");
        process::exit(1);
    }
}

fn run(listener: TcpListener) -> io::Result<()> {
    let clients = affordable_clients(get_max_clients())?;
    let address = listener.local_addr()?;
    greenstd::spawn(move || serve(listener));
    println!("echo server on {address}, with a task for each end of each connection");

    let start = Instant::now();
    let streams = greenstd::spawn(move || (0..clients).map(|_| connect(address)).collect());
    let streams: io::Result<Vec<_>> = streams.join().expect("the dialler panicked");
    let streams = streams?;
    println!("{clients} clients connected in {:.0?}", start.elapsed());

    // Each client has a clone, so that every connection stays open until the last is done.
    let start = Instant::now();
    let talk = |(client, stream)| greenstd::spawn(move || talk(client, stream));
    let tasks: Vec<_> = streams.iter().cloned().enumerate().map(talk).collect();
    let mut latencies = Vec::new();
    for task in tasks {
        latencies.extend(task.join().expect("a client panicked")?);
    }
    report(latencies, start.elapsed());
    Ok(())
}

fn get_max_clients() -> u64 {
    let stats = greenstd::stats();
    if stats.task_mode != TaskMode::OsThread {
        return MOST_CLIENTS;
    }
    let reason = stats.task_mode_fallback.unwrap_or_else(|| "GREENSTD_TASK_MODE is set".into());
    println!(
        "tasks are OS threads, so there are at most {MAX_OS_THREAD_CLIENTS} clients: {reason}"
    );
    MAX_OS_THREAD_CLIENTS
}

fn affordable_clients(max_clients: u64) -> io::Result<u64> {
    // Both ends of a connection are in this process. An OS thread that waits for a socket also has
    // a notifier, which is a pipe on some systems.
    let descriptors_per_client =
        if greenstd::stats().task_mode == TaskMode::OsThread { 6 } else { 2 };
    // Each worker has a poller, which takes a few.
    let reserved = 32 + 4 * std::thread::available_parallelism()?.get() as u64;
    let limit = greenstd::net::raise_descriptor_limit()?;
    let clients = max_clients.min(limit.saturating_sub(reserved) / descriptors_per_client);
    let shortage = format!("a limit of {limit} descriptors (ulimit -n) allows {clients} clients");
    match clients {
        0 => return Err(io::Error::other(shortage)),
        _ if clients < max_clients => println!("{shortage}"),
        _ => {}
    }
    Ok(clients)
}

fn serve(listener: TcpListener) {
    for stream in listener.incoming() {
        match stream {
            // An error here is seen, and reported, by the client at the other end.
            Ok(stream) => drop(greenstd::spawn(move || echo(stream))),
            Err(error) => eprintln!("cannot accept: {error}"),
        }
    }
}

fn echo(mut stream: TcpStream) -> io::Result<()> {
    let mut message = [0; MESSAGE];
    loop {
        stream.read_exact(&mut message)?;
        stream.write_all(&message)?;
    }
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    Ok(stream)
}

/// Sends messages that no other client sends, checks each reply, and returns how long each took.
fn talk(client: usize, mut stream: TcpStream) -> io::Result<Vec<Duration>> {
    let round_trip = |round| {
        let (mut message, mut reply) = ([b'.'; MESSAGE], [0; MESSAGE]);
        write!(&mut message[..], "client {client}, round {round}")?;
        let start = Instant::now();
        stream.write_all(&message)?;
        stream.read_exact(&mut reply)?;
        if reply != message {
            return Err(io::Error::other(format!("client {client}: wrong reply")));
        }
        Ok(start.elapsed())
    };
    (0..ROUND_TRIPS).map(round_trip).collect()
}

fn report(mut latencies: Vec<Duration>, elapsed: Duration) {
    latencies.sort_unstable();
    let count = latencies.len();
    let rate = count as f64 / elapsed.as_secs_f64();
    println!("{count} round trips of {MESSAGE} bytes in {elapsed:.2?}, every reply intact");
    println!("{rate:.0} round trips a second");
    println!(
        "latency with every client sending at once: median {:.1?}, 99th percentile {:.1?}",
        latencies[count / 2],
        latencies[count * 99 / 100],
    );
    if cfg!(debug_assertions) {
        println!("this is a debug build: add --release for real figures");
    }
}
