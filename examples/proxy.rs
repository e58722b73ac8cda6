//! A TCP proxy that passes on half-closes. Given a certificate, it terminates TLS.
//!
//! ```text
//! cargo run --release --features tls --example proxy -- [ADDR] BACKEND [CERT.pem KEY.pem]
//! ```
//!
//! This is a port of `bench/go/proxy`.

use std::sync::Arc;
use std::{env, io, process};

use greenstd::context::Context;
use greenstd::net::{self, Conn, Dialer, Listener};
use greenstd::signal::{self, SIGINT, SIGTERM};
use greenstd::sync::{Chan, WaitGroup};
use greenstd::time::{self, Duration, Instant};
use greenstd::{defer, select, tls};

/// For the handshake, and again for reaching the backend.
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long open connections may go on after a signal.
const GRACE: Duration = Duration::from_secs(3);

fn main() {
    if let Err(error) = run(env::args().skip(1).collect()) {
        eprintln!("proxy: {error}");
        process::exit(1);
    }
}

/// Serves until a signal comes.
pub fn run(mut args: Vec<String>) -> io::Result<()> {
    if args.len() % 2 == 1 {
        args.insert(0, "127.0.0.1:7001".into());
    }
    let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGINT, SIGTERM])?;
    defer!(stop.cancel());
    let listener = listen(&args)?;
    println!("listening on {}", listener.addr());
    let handle = listener.clone();
    ctx.after_func(move || handle.close());

    let (relays, cut) = Context::background().with_cancel();
    let tasks = WaitGroup::new();
    for front in listener.incoming() {
        let Ok(front) = front.inspect_err(|error| eprintln!("{error}")) else {
            time::sleep(Duration::from_millis(10));
            continue;
        };
        let (relays, backend) = (relays.clone(), args[1].clone());
        tasks.spawn(move || {
            if let Err(error) = relay(&relays, &front, &backend) {
                eprintln!("{}: {error}", front.remote_addr());
            }
        });
    }
    time::after_func(GRACE, move || cut.cancel());
    tasks.wait();
    Ok(())
}

fn listen(args: &[String]) -> io::Result<Listener> {
    match args {
        [addr, _] => net::listen("tcp", addr),
        [addr, _, cert, key] => tls::listen("tcp", addr, Arc::new(tls::server_config(cert, key)?)),
        _ => Err(io::Error::other("usage: proxy [ADDR] BACKEND [CERT.pem KEY.pem]")),
    }
}

/// Returns when both directions have ended, when either fails, or when `ctx` is cancelled.
fn relay(ctx: &Context, front: &Conn, backend: &str) -> io::Result<()> {
    defer!(front.close());
    let handle = front.clone();
    let closer = ctx.after_func(move || handle.close());
    defer!(closer.stop());

    if let Some(session) = front.downcast_ref::<tls::Session>() {
        front.set_deadline(Some(Instant::now() + SETUP_TIMEOUT))?;
        session.handshake()?;
        front.set_deadline(None)?;
    }
    let dialer = Dialer::new().timeout(SETUP_TIMEOUT).context(ctx);
    let back = &dialer.dial("tcp", backend)?;
    defer!(back.close());

    let results = Chan::new(2);
    for (from, to) in [(front, back), (back, front)] {
        let (from, to, results) = (from.clone(), to.clone(), results.clone());
        greenstd::spawn(move || results.send(forward(&from, &to)));
    }
    for _ in 0..2 {
        select! {
            recv(results) -> result => result.unwrap()?,
            recv(ctx.done()) => return Err(ctx.err().unwrap().into()),
        }
    }
    Ok(())
}

/// Copies one direction, and then passes its end on.
fn forward(from: &Conn, to: &Conn) -> io::Result<()> {
    from.copy_to(to)?;
    to.close_write()
}
