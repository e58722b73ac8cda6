//! A chat room: every line that a client sends goes to all of them.
//!
//! ```text
//! cargo run --release --example chat -- [ADDR [IDLE_SECONDS]]
//! ```
//!
//! This is a port of `bench/go/chat`.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::{env, process};

use greenstd::context::Context;
use greenstd::net::{self, Conn, ErrorExt};
use greenstd::signal::{self, SIGINT, SIGTERM};
use greenstd::sync::{Chan, WaitGroup};
use greenstd::time::{self, Duration, Instant};
use greenstd::{defer, select};

const MAX_LINE: usize = 4096;
/// A client that does not read holds up the room for this long, and is then dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// Shared between its readers, as a string is in Go.
type Line = Arc<str>;

#[derive(Clone)]
struct Room {
    joins: Chan<Chan<Line>>,
    leaves: Chan<Chan<Line>>,
    lines: Chan<Line>,
}

fn main() {
    if let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) {
        eprintln!("chat: {error}");
        process::exit(1);
    }
}

/// Serves until a signal comes.
pub fn run(args: &[String]) -> io::Result<()> {
    let addr = args.first().map_or("127.0.0.1:7000", String::as_str);
    let idle = match args.get(1).map(|seconds| seconds.parse::<NonZeroU32>()) {
        None => Duration::from_secs(300),
        Some(Ok(seconds)) if args.len() == 2 => Duration::from_secs(seconds.get().into()),
        Some(_) => return Err(io::Error::other("usage: chat [ADDR [IDLE_SECONDS]]")),
    };

    let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGINT, SIGTERM])?;
    defer!(stop.cancel());
    let listener = net::listen("tcp", addr)?;
    println!("listening on {}", listener.addr());
    let handle = listener.clone();
    ctx.after_func(move || handle.close());

    let room = Room { joins: Chan::new(0), leaves: Chan::new(0), lines: Chan::new(0) };
    let tasks = WaitGroup::new();
    tasks.spawn({
        let (room, ctx) = (room.clone(), ctx.clone());
        move || room.broadcast(&ctx)
    });
    for conn in listener.incoming() {
        let Ok(conn) = conn.inspect_err(|error| eprintln!("{error}")) else {
            time::sleep(Duration::from_millis(10));
            continue;
        };
        let outbox = Chan::new(64);
        tasks.spawn({
            let (conn, outbox) = (conn.clone(), outbox.clone());
            move || deliver(conn, &outbox)
        });
        let (room, ctx) = (room.clone(), ctx.clone());
        tasks.spawn(move || room.serve(&ctx, &conn, &outbox, idle));
    }
    tasks.wait();
    Ok(())
}

impl Room {
    /// Owns the list of members, and closes the outbox of each that leaves.
    #[expect(clippy::mutable_key_type, reason = "a channel is hashed by its identity")]
    fn broadcast(&self, ctx: &Context) {
        let mut members = HashSet::new();
        loop {
            select! {
                recv(self.joins) -> outbox => {
                    members.insert(outbox.unwrap());
                }
                recv(self.leaves) -> outbox => {
                    let outbox = outbox.unwrap();
                    members.remove(&outbox);
                    outbox.close();
                }
                recv(self.lines) -> line => {
                    let line = line.unwrap();
                    for outbox in &members {
                        outbox.send(line.clone());
                    }
                }
                recv(ctx.done()) => {
                    for outbox in &members {
                        outbox.send("* the server is shutting down\n".into());
                        outbox.close();
                    }
                    return;
                }
            }
        }
    }

    /// Reads one client's lines.
    fn serve(&self, ctx: &Context, conn: &Conn, outbox: &Chan<Line>, idle: Duration) {
        let name = conn.remote_addr().to_string();
        outbox.send(format!("* you are {name}\n").into());
        if !send(ctx, &self.joins, outbox.clone()) {
            outbox.close();
            return;
        }
        defer!(send(ctx, &self.leaves, outbox.clone()));
        send(ctx, &self.lines, format!("* {name} has joined\n").into());

        let (mut reader, mut line) = (BufReader::with_capacity(MAX_LINE, conn), Vec::new());
        let why = loop {
            let _ = conn.set_read_deadline(Some(Instant::now() + idle));
            line.clear();
            match reader.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line) {
                Err(error) if error.is_deadline_exceeded() => break "was idle for too long",
                Ok(MAX_LINE) if !line.ends_with(b"\n") => break "sent too long a line",
                _ if line.is_empty() => break "has left",
                _ => {
                    let text = String::from_utf8_lossy(&line);
                    let text = text.trim_end_matches(['\r', '\n']);
                    send(ctx, &self.lines, format!("{name}: {text}\n").into());
                }
            }
        };
        send(ctx, &self.lines, format!("* {name} {why}\n").into());
    }
}

/// Writes one client's lines, and hangs up after the last.
fn deliver(conn: Conn, outbox: &Chan<Line>) {
    defer!(conn.close());
    for line in outbox {
        let _ = conn.set_write_deadline(Some(Instant::now() + WRITE_TIMEOUT));
        if (&conn).write_all(line.as_bytes()).is_err() {
            let _ = conn.close();
        }
    }
}

/// Gives up, and returns false, once the broadcaster may have gone.
fn send<T>(ctx: &Context, to: &Chan<T>, value: T) -> bool {
    select! {
        send(to, value) => true,
        recv(ctx.done()) => false,
    }
}
