//! A server for the Redis protocol, with expiry, pipelining and pub/sub.
//!
//! ```text
//! cargo run --release --example redis -- [ADDR]
//! ```
//!
//! This is a port of `bench/go/redis`, file for file.

mod client;
mod outbox;
mod resp;
mod store;
mod topics;

use std::io::{self, BufReader, ErrorKind};
use std::sync::Arc;
use std::{env, process};

use greenstd::context::Context;
use greenstd::net::{self, Conn};
use greenstd::signal::{self, SIGINT, SIGTERM};
use greenstd::sync::WaitGroup;
use greenstd::time::{self, Duration, Instant};
use greenstd::{defer, thread};

use client::Client;
use outbox::Outbox;
use store::Store;
use topics::Topics;

/// How long a client has to take its last replies after a signal.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// How long input is discarded before the connection is closed.
const LINGER: Duration = Duration::from_millis(250);

fn main() {
    if let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) {
        eprintln!("redis: {error}");
        process::exit(1);
    }
}

/// Serves until a signal comes.
pub fn run(args: &[String]) -> io::Result<()> {
    let addr = match args {
        [] => "127.0.0.1:6379",
        [addr] => addr,
        _ => return Err(io::Error::other("usage: redis [ADDR]")),
    };

    let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGINT, SIGTERM])?;
    defer!(stop.cancel());
    let listener = net::listen("tcp", addr)?;
    println!("listening on {}", listener.addr());
    let handle = listener.clone();
    ctx.after_func(move || handle.close());

    let (store, topics) = (Arc::new(Store::default()), Arc::new(Topics::default()));
    let tasks = WaitGroup::new();
    tasks.spawn({
        let (ctx, store) = (ctx.clone(), store.clone());
        move || store.sweep(&ctx)
    });
    for conn in listener.incoming() {
        let Ok(conn) = conn.inspect_err(|error| eprintln!("{error}")) else {
            time::sleep(Duration::from_millis(10));
            continue;
        };
        let (ctx, store, topics) = (ctx.clone(), store.clone(), topics.clone());
        tasks.spawn(move || {
            if let Err(error) = serve(&ctx, &conn, &store, &topics) {
                eprintln!("{}: {error}", conn.remote_addr());
            }
        });
    }
    tasks.wait();
    Ok(())
}

fn serve(ctx: &Context, conn: &Conn, store: &Store, topics: &Topics) -> io::Result<()> {
    defer!(conn.close());
    let handle = conn.clone();
    let interrupter = ctx.after_func(move || {
        handle.set_read_deadline(Some(Instant::now()))?;
        handle.set_write_deadline(Some(Instant::now() + GRACE_PERIOD))
    });
    defer!(interrupter.stop());

    let outbox = Arc::new(Outbox::new(conn.clone()));
    // The reader wakes the writer for every request. This keeps them on one worker even where tasks
    // cannot move, as with `Config::share_thread_locals`.
    let writer = thread::Builder::new().same_worker().spawn({
        let outbox = outbox.clone();
        move || outbox.deliver()
    })?;

    let mut client = Client::new(store, topics, &outbox);
    let mut reader = BufReader::with_capacity(resp::MAX_LINE, conn);
    while !client.has_quit {
        match resp::read_request(&mut reader) {
            Ok(request) => client.execute(request),
            Err(error) => {
                if error.kind() == ErrorKind::InvalidData {
                    outbox.push(&resp::failure(error));
                }
                break;
            }
        }
    }
    client.leave_topics();
    outbox.close();
    let _ = writer.join();

    // Closing with input unread resets the connection, which can destroy the last replies.
    let _ = conn.close_write();
    let _ = conn.set_read_deadline(Some(Instant::now() + LINGER));
    let _ = io::copy(&mut reader, &mut io::sink());
    Ok(())
}
