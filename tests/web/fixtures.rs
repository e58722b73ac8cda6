//! Servers, clients for each protocol, and a client that sends any bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};

use greenstd::context::Context;
use greenstd::http::{
    self, Body, Client, ClientRequest, Request, Response, ResponseWriter, Server, TestServer,
    handler_fn,
};

use crate::support::{TEST_TIMEOUT, run_with_each_worker_count};

pub fn make_server(
    handler: impl Fn(&mut ResponseWriter, &mut Request) -> http::Result<()> + Send + Sync + 'static,
) -> Server {
    Server::new(handler_fn(handler))
        .on_error(|_, error| println!("the handler has failed: {error}"))
}

pub fn start_server(
    handler: impl Fn(&mut ResponseWriter, &mut Request) -> http::Result<()> + Send + Sync + 'static,
) -> TestServer {
    TestServer::start(make_server(handler)).unwrap()
}

pub fn echo_body(writer: &mut ResponseWriter, request: &mut Request) -> http::Result<()> {
    Ok(io::copy(request, writer).map(drop)?)
}

/// Runs `body` with an HTTP/1.1 client and with an HTTP/2 one, on one worker and on several.
pub fn run_with_each_protocol(body: impl Fn(Client)) {
    run_with_each_worker_count(|| {
        for (name, client) in [("1.1", Client::new()), ("2", Client::new().http2_prior_knowledge())]
        {
            println!("HTTP/{name}");
            body(client.timeout(2 * TEST_TIMEOUT));
        }
    });
}

#[track_caller]
pub fn send_request(client: &Client, builder: http::types::request::Builder) -> Response<Body> {
    client.send(&Context::background(), builder.body(()).unwrap()).unwrap()
}

/// Returns the status and the body.
#[track_caller]
pub fn read_response(response: io::Result<Response<Body>>) -> (u16, String) {
    let response = response.unwrap();
    (response.status().as_u16(), io::read_to_string(response.into_body()).unwrap())
}

#[track_caller]
pub fn fetch_with_header(client: &Client, url: String, name: &str, value: &str) -> Response<Body> {
    send_request(client, ClientRequest::get(url).header(name, value))
}

pub fn connect_raw(server: &TestServer) -> TcpStream {
    let stream = TcpStream::connect(server.addr().socket_addr().unwrap()).unwrap();
    stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream
}

/// Sends `requests`, ends the stream, and returns all that comes back.
pub fn exchange_raw(server: &TestServer, requests: &str) -> String {
    let mut stream = connect_raw(server);
    stream.write_all(requests.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    io::read_to_string(stream).unwrap()
}

/// Reads up to the empty line that ends a head, and no further.
pub fn read_head(stream: impl Read) -> String {
    let (mut reader, mut head) = (BufReader::with_capacity(1, stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
    head
}

pub fn list_statuses(responses: &str) -> Vec<u16> {
    responses.split("HTTP/1.").skip(1).map(|rest| rest[2..5].parse().unwrap()).collect()
}
