//! The `http` and `service` examples.

use std::io::{self, BufRead, Read, Write};

use greenstd::http::{Body, Client, Response, TestServer, handler_fn};
use greenstd::sync::Chan;

use crate::server::{Server, assert_command_lines_fail, run_with_each_worker_count};
use crate::support::{TEST_TIMEOUT, make_test_bytes, wait_until};

/// Returns the status and the body as one line.
#[track_caller]
fn summarize(response: io::Result<Response<Body>>) -> String {
    let response = response.unwrap();
    let status = response.status().as_u16();
    format!("{status} {}", io::read_to_string(response.into_body()).unwrap().trim_end())
}

#[test]
fn the_http_example_routes_echoes_and_sends_events_in_both_protocols() {
    run_with_each_worker_count(|workers| {
        let server = Server::start(workers, "http", &[]);
        let make_url = |path| format!("http://{}{path}", server.addr);
        for client in [Client::new(), Client::new().http2_prior_knowledge()] {
            let client = client.timeout(TEST_TIMEOUT);
            assert_eq!(summarize(client.get(make_url("/items/a%20b"))), "200 item a b");
            assert_eq!(summarize(client.get(make_url("/echo"))), "405 Method Not Allowed");

            let (bytes, mut echoed) = (make_test_bytes(1, 300_000), Vec::new());
            let response = client.post(make_url("/echo"), "a/b", bytes.clone()).unwrap();
            response.into_body().read_to_end(&mut echoed).unwrap();
            assert!(echoed == bytes);

            let events = client.get(make_url("/events")).unwrap().into_body();
            assert_eq!(events.lines().next().unwrap().unwrap(), "data: 0");
        }
    });
}

#[test]
fn the_service_answers_each_endpoint_and_finishes_a_request_after_sigterm() {
    run_with_each_worker_count(|workers| {
        let (directory, rendezvous) = (tempfile::tempdir().unwrap(), Chan::new(0));
        std::fs::write(directory.path().join("a.txt"), "static").unwrap();
        let receiver = rendezvous.receiver();
        let upstream = handler_fn(move |writer, _| {
            // Once when the request has come, and once when it may be answered.
            (0..2).for_each(|_| _ = receiver.recv());
            Ok(writer.write_all(b"12345")?)
        });
        let upstream = TestServer::new(upstream).unwrap();
        let args = [directory.path().to_str().unwrap(), &upstream.url("/")];
        let server = Server::start(workers, "service", &args);

        let (client, base) =
            (Client::new().timeout(TEST_TIMEOUT), format!("http://{}", server.addr));
        let get = |path| summarize(client.get(format!("{base}{path}")));
        let post =
            |body: &str| summarize(client.post(format!("{base}/notes"), "a/b", body.to_owned()));
        assert_eq!(post(r#"{"text": "é"}"#), r#"201 {"id":0}"#);
        assert_eq!(post("[]"), "400 `text` must be a string");
        assert!(post(&format!(r#"{{"text": "{}"}}"#, "x".repeat(5000))).starts_with("400 "));
        assert_eq!(get("/notes/0"), r#"200 {"text":"é"}"#);
        assert_eq!(get("/notes/1"), "404 Not Found");
        assert_eq!(get("/static/a.txt"), "200 static");
        assert_eq!(get("/primes/100"), r#"200 {"count":25}"#);
        assert_eq!(get("/primes/4000000000"), "503 too slow");

        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(get("/upstream"), r#"200 {"length":5,"status":200}"#));
            rendezvous.send(());
            server.terminate();
            wait_until(|| std::net::TcpStream::connect(server.addr).is_err());
            rendezvous.send(());
        });
        server.assert_exits_cleanly();
    });
}

#[test]
fn bad_command_lines_are_refused() {
    assert_command_lines_fail(&[
        (&["http", "a", "b"], "usage"),
        (&["service", "127.0.0.1:0"], "usage"),
        (&["service", "127.0.0.1:0", ".", "a b"], "UPSTREAM_URL"),
        (&["service", "127.0.0.1:0", "no-such-directory", "http://a/"], "no-such-directory"),
    ]);
}
