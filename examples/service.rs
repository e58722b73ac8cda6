//! A JSON service that stores notes, with middleware, an outbound call, static files, a computation
//! under a timeout, and a graceful shutdown.
//!
//! ```text
//! cargo run --release --features http --example service -- 127.0.0.1:8080 docs http://127.0.0.1:8080/notes/0
//! curl -d '{"text": "hello"}' http://127.0.0.1:8080/notes
//! curl http://127.0.0.1:8080/{notes/0,upstream,primes/1000000,static/}
//! ```
//!
//! This is a port of `bench/go/service`.

use std::sync::Arc;
use std::{env, io, process};

use greenstd::context::Context;
use greenstd::http::{
    self, Client, ClientRequest, FileServer, Handler, Request, ResponseWriter, ServeMux, Server,
    StatusCode, StripPrefix, TimeoutHandler, handler_fn, header,
};
use greenstd::signal::{self, SIGINT, SIGTERM};
use greenstd::sync::RwLock;
use greenstd::time::{Duration, Instant};
use greenstd::{defer, net};
use serde_json::{Value, json};

const MAX_NOTE_LEN: u64 = 4096;
const MAX_NOTE_COUNT: usize = 10_000;
const COMPUTE_TIMEOUT: Duration = Duration::from_secs(1);
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(2);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

struct Service {
    notes: RwLock<Vec<String>>,
    client: Client,
    upstream_url: http::Uri,
}

fn main() {
    tracing_subscriber::fmt().with_writer(io::stderr).init();
    if let Err(error) = run(&env::args().skip(1).collect::<Vec<_>>()) {
        eprintln!("service: {error}");
        process::exit(1);
    }
}

/// Serves until a signal comes, and then until the requests in progress have ended.
pub fn run(args: &[String]) -> io::Result<()> {
    let [addr, static_directory, upstream_url] = args else {
        return Err(io::Error::other("usage: service ADDR STATIC_DIRECTORY UPSTREAM_URL"));
    };
    let upstream_url =
        upstream_url.parse().map_err(|error| io::Error::other(format!("UPSTREAM_URL: {error}")))?;
    let service =
        Arc::new(Service { notes: RwLock::default(), client: Client::new(), upstream_url });
    let bind = |method: fn(&Service, &mut ResponseWriter, &mut Request) -> http::Result<()>| {
        let service = Arc::clone(&service);
        handler_fn(move |writer, request| method(&service, writer, request))
    };
    let mut mux = ServeMux::new();
    mux.handle("POST /notes", bind(Service::create_note));
    mux.handle("GET /notes/{id}", bind(Service::get_note));
    mux.handle("GET /upstream", bind(Service::check_upstream));
    let primes = TimeoutHandler::new(handler_fn(count_primes), COMPUTE_TIMEOUT, "too slow");
    mux.handle("GET /primes/{limit}", primes);
    mux.handle("GET /static/", StripPrefix::new("/static", FileServer::new(static_directory)?));

    let (ctx, stop) = signal::notify_context(&Context::background(), &[SIGINT, SIGTERM])?;
    defer!(stop.cancel());
    let listener = net::listen("tcp", addr)?;
    println!("listening on {}", listener.addr());
    let (server, handle) = (Server::new(log_requests(mux)), listener.clone());
    ctx.after_func(move || handle.close());
    server.serve(listener)?;
    server.shutdown(&Context::background().with_timeout(SHUTDOWN_TIMEOUT).0)
}

fn log_requests(next: impl Handler) -> impl Handler {
    handler_fn(move |writer, request| {
        let (method, path, start) = (request.method(), request.uri().path(), Instant::now());
        let _span = tracing::info_span!("request", %method, path).entered();
        let result = next.serve_http(writer, request);
        tracing::info!(elapsed = ?start.elapsed(), "served");
        result
    })
}

fn send_json(writer: &mut ResponseWriter, status: StatusCode, value: Value) -> http::Result<()> {
    writer.headers_mut().insert(header::CONTENT_TYPE, "application/json".parse()?);
    writer.set_status(status);
    Ok(serde_json::to_writer(writer, &value)?)
}

impl Service {
    fn create_note(&self, writer: &mut ResponseWriter, request: &mut Request) -> http::Result<()> {
        request.body_mut().set_max_len(MAX_NOTE_LEN);
        let text = match serde_json::from_reader(request)
            .map(|mut note: Value| note.get_mut("text").map(Value::take))
        {
            Ok(Some(Value::String(text))) => text,
            Ok(_) => return writer.send_error(StatusCode::BAD_REQUEST, "`text` must be a string"),
            Err(error) => return writer.send_error(StatusCode::BAD_REQUEST, error),
        };
        let mut notes = self.notes.write().unwrap();
        if notes.len() == MAX_NOTE_COUNT {
            return writer.send_error(StatusCode::INSUFFICIENT_STORAGE, "the store is full");
        }
        notes.push(text);
        send_json(writer, StatusCode::CREATED, json!({ "id": notes.len() - 1 }))
    }

    fn get_note(&self, writer: &mut ResponseWriter, request: &mut Request) -> http::Result<()> {
        let id = request.path_value("id").unwrap().parse::<usize>().ok();
        match id.and_then(|id| self.notes.read().unwrap().get(id).cloned()) {
            Some(text) => send_json(writer, StatusCode::OK, json!({ "text": text })),
            None => writer.send_status(StatusCode::NOT_FOUND),
        }
    }

    fn check_upstream(
        &self,
        writer: &mut ResponseWriter,
        request: &mut Request,
    ) -> http::Result<()> {
        let (ctx, _) = request.context().with_timeout(UPSTREAM_TIMEOUT);
        writer.set_failure_status(StatusCode::BAD_GATEWAY);
        let mut response =
            self.client.send(&ctx, ClientRequest::get(&self.upstream_url).body(())?)?;
        let length = io::copy(response.body_mut(), &mut io::sink())?;
        let summary = json!({ "status": response.status().as_u16(), "length": length });
        send_json(writer, StatusCode::OK, summary)
    }
}

/// Uses trial division, to be slow.
fn count_primes(writer: &mut ResponseWriter, request: &mut Request) -> http::Result<()> {
    let limit: u32 = match request.path_value("limit").unwrap().parse() {
        Ok(limit) => limit,
        Err(error) => return writer.send_error(StatusCode::BAD_REQUEST, error),
    };
    let candidates = (2..=limit).take_while(|_| request.context().err().is_none());
    let count = candidates.filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count();
    send_json(writer, StatusCode::OK, json!({ "count": count }))
}
