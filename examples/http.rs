//! An HTTP/1.1 and HTTP/2 server, with a path parameter, a streamed body and server-sent events.
//!
//! ```text
//! cargo run --release --features http --example http -- [ADDR]
//! curl http://127.0.0.1:8080/items/7
//! curl --data-binary @Cargo.toml http://127.0.0.1:8080/echo
//! curl http://127.0.0.1:8080/events
//! ```
//!
//! This is a port of `bench/go/http`.

use std::io::{self, Write};
use std::{env, process};

use greenstd::http::{self, Request, ResponseWriter, ServeMux, Server, header};
use greenstd::time::{Duration, Ticker};
use greenstd::{net, select};

fn main() {
    if let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) {
        eprintln!("http: {error}");
        process::exit(1);
    }
}

/// Serves until the process is killed.
pub fn run(args: &[String]) -> io::Result<()> {
    let addr = match args {
        [] => "127.0.0.1:8080",
        [addr] => addr,
        _ => return Err(io::Error::other("usage: http [ADDR]")),
    };
    let mut mux = ServeMux::new();
    mux.handle_fn("GET /{$}", |writer, _| Ok(writer.write_all(b"Hello from greenstd\n")?));
    mux.handle_fn("GET /items/{id}", |writer, request| {
        Ok(writeln!(writer, "item {}", request.path_value("id").unwrap())?)
    });
    mux.handle_fn("POST /echo", |writer, request| {
        writer.headers_mut().insert(header::CONTENT_TYPE, "application/octet-stream".parse()?);
        Ok(io::copy(request, writer).map(drop)?)
    });
    mux.handle_fn("GET /events", send_events);

    let listener = net::listen("tcp", addr)?;
    println!("listening on {}", listener.addr());
    Server::new(mux).serve(listener)
}

/// Counts, once a second, until the client leaves.
fn send_events(writer: &mut ResponseWriter, request: &mut Request) -> http::Result<()> {
    writer.headers_mut().insert(header::CONTENT_TYPE, "text/event-stream".parse()?);
    let ticker = Ticker::new(Duration::from_secs(1));
    for count in 0u64.. {
        write!(writer, "data: {count}\n\n")?;
        writer.flush()?;
        select! {
            recv(ticker) => {}
            recv(request.context().done()) => break,
        }
    }
    Ok(())
}
