//! A client in a process of its own. It starts a server on one core, drives it from another, checks
//! every reply, and prints figures as a contestant does. The clients in `handoff` share both cores
//! with the server instead.

mod handoff;
mod http;
mod latency;
mod lockstep;
mod server;

use std::io;

use clap::{Parser, ValueEnum};
use kit::request::Operation;

use server::Server;

/// Starts a server, drives it, and prints what it measured.
#[derive(Parser)]
pub struct Options {
    client: Client,
    /// Connections
    #[arg(long, default_value_t = 32)]
    conns: usize,
    /// Requests a second, for `latency`
    #[arg(long, default_value_t = 30_000)]
    rate: u32,
    /// What a slow request makes `serve-mixed` do
    #[arg(long, default_value = "syscall")]
    operation: Operation,
    /// The rounds or milliseconds of that operation
    #[arg(long, default_value_t = 10)]
    argument: u64,
    /// Milliseconds to measure for, after a warm-up of a fifth as long
    #[arg(long, default_value_t = 1000)]
    ms: u64,
    /// The server's command line, with {addr} where it is to listen and {backend} for a proxy's target
    #[arg(last = true, required = true)]
    server: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Client {
    /// Echo at a fixed rate: the percentiles, and the server's CPU time for a request
    Latency,
    /// Echo once on each connection: the server's memory for a connection
    Idle,
    /// The highest latency of a cheap request during one slow request on each connection
    WorstDelay,
    /// The percentiles of cheap requests, while each connection repeats a slow one
    TailLatency,
    /// The time per request, while each connection repeats a slow one
    Throughput,
    Chat,
    Http,
    /// One request on each connection: the HTTP server's memory for an idle connection
    HttpIdle,
    Proxy,
    Redis,
}

fn main() -> io::Result<()> {
    let options = Options::parse();
    kit::exit_on_panic();
    kit::os::raise_descriptor_limit(2 * options.conns);
    let backend = kit::os::bind_listener(kit::LOOPBACK.parse().expect("an address"))?;
    let shares_cores =
        matches!(options.client, Client::WorstDelay | Client::TailLatency | Client::Throughput);
    let mut server = Server::start(&options.server, backend.local_addr()?, shares_cores)?;
    let (figures, _connections) = match options.client {
        Client::Latency => latency::run(&options, &mut server)?,
        Client::Idle => lockstep::idle(&options, &mut server)?,
        Client::WorstDelay => handoff::measure_worst_delay(&options, &mut server)?,
        Client::TailLatency => handoff::measure_tail_latency(&options, &mut server)?,
        Client::Throughput => handoff::measure_throughput(&options, &mut server)?,
        Client::Chat => lockstep::chat(&options, &mut server)?,
        Client::Http => http::measure_cpu(&options, &mut server)?,
        Client::HttpIdle => http::measure_idle_memory(&options, &mut server)?,
        Client::Proxy => lockstep::proxy(&options, &mut server, &backend)?,
        Client::Redis => lockstep::redis(&options, &mut server)?,
    };
    drop(server);
    kit::report(&figures)
}

/// A client's figures, and its connections, which stay open until the server is gone.
type Outcome = io::Result<(Vec<(&'static str, f64)>, Vec<std::net::TcpStream>)>;
