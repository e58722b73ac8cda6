//! The client's pool, retries, redirects and proxies.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use greenstd::context::Context;
use greenstd::http::{Body, Client, ClientRequest, StatusCode, TestServer};
use greenstd::net::ErrorExt;

use crate::fixtures::*;
use crate::support::*;

#[test]
fn connections_are_reused() {
    run_with_each_protocol(|client| {
        let server =
            start_server(|writer, request| Ok(write!(writer, "{}", request.remote_addr())?));
        let addresses: HashSet<_> =
            (0..30).map(|_| read_response(client.get(server.url("/"))).1).collect();
        // On a loaded machine, a connection can take too long to become ready again.
        assert!(addresses.len() <= 10, "{addresses:?}");
    });
}

/// Answers the first request of each connection, and closes it once a second has arrived. Also returns
/// the request lines that it receives.
fn start_unreliable_server() -> (String, mpsc::Receiver<String>) {
    let (listener, (sender, request_lines)) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (stream, sender) in listener.incoming().zip(std::iter::repeat(sender)) {
            let mut stream = stream.unwrap();
            std::thread::spawn(move || {
                for response in ["HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n", ""] {
                    read_head(&stream)
                        .lines()
                        .take(1)
                        .for_each(|line| _ = sender.send(line.to_owned()));
                    stream.write_all(response.as_bytes()).unwrap();
                }
            });
        }
    });
    (url, request_lines)
}

#[test]
fn only_an_idempotent_request_is_repeated_after_a_stale_connection() {
    run_with_each_worker_count(|| {
        let ((url, request_lines), client) = (start_unreliable_server(), Client::new());
        // A request has met a stale connection if the server has seen it twice.
        wait_until(|| {
            assert_eq!(read_response(client.get(&url)).0, 200);
            request_lines.try_iter().count() == 2
        });
        wait_until(|| {
            let result = client.post(&url, "a/b", "");
            assert_eq!(request_lines.try_iter().collect::<Vec<_>>(), ["POST / HTTP/1.1"]);
            result.is_err()
        });
    });
}

/// Redirects `/STATUS?to=URL`, and describes any other request.
fn start_redirecting_server() -> TestServer {
    start_server(|writer, request| {
        let body = io::read_to_string(&mut *request)?;
        if let Ok(status) = StatusCode::from_bytes(&request.uri().path().as_bytes()[1..]) {
            return writer.send_redirect(status, &request.query_value("to").unwrap_or_default());
        }
        let has_header = ["authorization", "cookie", "content-type"]
            .map(|name| u8::from(request.headers().contains_key(name)));
        Ok(write!(writer, "{} {has_header:?} {body}", request.method())?)
    })
}

#[test]
fn redirects_keep_the_body_and_the_credentials_only_where_they_should() {
    run_with_each_protocol(|client| {
        let (server, other) = (start_redirecting_server(), start_redirecting_server());
        let post = |target: &str, body: Body| {
            let builder =
                ClientRequest::post(format!("http://user:password@{}{target}", server.addr()));
            let request =
                builder.header("cookie", "a=b").header("content-type", "a/b").body(body).unwrap();
            read_response(client.send(&Context::background(), request))
        };
        assert_eq!(post("/303?to=end", "data".into()).1, "GET [1, 1, 0] ");
        assert_eq!(post("/307?to=/end", "data".into()).1, "POST [1, 1, 1] data");
        assert_eq!(
            post(&format!("/308?to=//{}/end", other.addr()), "data".into()).1,
            "POST [0, 0, 1] data"
        );
        assert_eq!(post("/307?to=/end", Body::from_reader(&b"data"[..])).0, 307);

        let error = client.get(server.url("/302")).unwrap_err();
        assert!(error.to_string().ends_with("/302: stopped after 10 redirects"), "{error}");
        assert_eq!(
            error_kind(client.get(server.url("/302?to=ftp://127.0.0.1/"))),
            ErrorKind::InvalidInput
        );
        assert_eq!(read_response(client.max_redirects(0).get(server.url("/302"))).0, 302);
    });
}

#[test]
fn a_timeout_covers_the_head_and_the_body() {
    run_with_each_protocol(|client| {
        let server = start_server(|writer, request| {
            if request.uri().path() == "/body" {
                writer.flush()?;
            }
            request.context().done().recv();
            Ok(())
        });
        let client = client.timeout(ms(50));
        for path in ["/head", "/body"] {
            let result = client
                .get(server.url(path))
                .and_then(|response| io::read_to_string(response.into_body()));
            assert!(result.unwrap_err().is_deadline_exceeded());
        }
    });
}

#[test]
fn a_body_that_fails_fails_its_request() {
    struct Failing;

    impl io::Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::other("the disk is gone"))
        }
    }

    run_with_each_protocol(|client| {
        let server = start_server(echo_body);
        let body = Body::from_reader(io::Read::chain(&b"part"[..], Failing));
        assert!(client.post(server.url("/"), "a/b", body).is_err());
    });
}

#[test]
fn a_bad_url_is_an_error_that_hides_the_credentials() {
    run_with_workers(1, || {
        for url in [
            "",
            "/path",
            "127.0.0.1:80",
            "ftp://user:secret@127.0.0.1/?secret",
            "http://127.0.0.1:99999/",
            "http://[::1/",
        ] {
            let error = Client::new().get(url).unwrap_err();
            assert!(
                error.kind() == ErrorKind::InvalidInput && !error.to_string().contains("secret"),
                "{url}: {error}"
            );
        }
    });
}

#[test]
fn the_environment_names_a_proxy_for_all_but_loopback_hosts() {
    Child::new().workers(1).env_remove("NO_PROXY").env_remove("no_proxy").run(|| {
        let proxy = start_server(|writer, request| {
            Ok(write!(
                writer,
                "{} {:?}",
                request.uri(),
                request.headers().get("proxy-authorization")
            )?)
        });
        for name in ["HTTP_PROXY", "http_proxy"] {
            // SAFETY: no other thread of this child reads the environment outside std's lock.
            unsafe { std::env::set_var(name, format!("http://a:b@{}", proxy.addr())) };
        }
        let client = Client::new();
        assert_eq!(
            read_response(client.get("http://site.invalid/a?b")).1,
            "http://site.invalid/a?b Some(\"Basic YTpi\")"
        );
        assert_eq!(read_response(client.get(proxy.url("/direct"))).1, "/direct None");
    });
}

#[test]
fn requests_beyond_an_http2_stream_limit_get_another_connection() {
    run_with_each_worker_count(|| {
        let server = make_server(|writer, request| {
            writer.flush()?;
            if request.uri() == "/endless" {
                request.context().done().recv();
            }
            Ok(())
        });
        let server = greenstd::http::TestServer::start(server.max_concurrent_streams(2)).unwrap();
        let client = Client::new().http2_prior_knowledge().timeout(crate::support::TEST_TIMEOUT);
        let responses: Vec<_> =
            (0..7).map(|_| client.get(server.url("/endless")).unwrap()).collect();
        assert!(responses.iter().all(|response| response.status() == 200));
    });
}

#[test]
fn large_response_headers_and_split_cookies_work_in_both_protocols() {
    run_with_each_protocol(|client| {
        let server = start_server(|writer, request| {
            writer.headers_mut().insert("large", "x".repeat(40_000).parse()?);
            let cookies = request.headers().get_all("cookie").iter().count();
            Ok(write!(writer, "{cookies} {:?}", request.headers()["cookie"])?)
        });
        let request =
            ClientRequest::get(server.url("/")).header("cookie", "a=1").header("cookie", "b=2");
        let response = send_request(&client, request);
        assert_eq!(response.headers()["large"].len(), 40_000);
        let is_http2 = response.version() == greenstd::http::Version::HTTP_2;
        assert_eq!(
            read_response(Ok(response)).1,
            if is_http2 { "1 \"a=1; b=2\"" } else { "2 \"a=1\"" }
        );
    });
}

#[test]
fn a_cancelled_upload_that_the_server_does_not_read_releases_its_source() {
    struct Source(#[expect(dead_code, reason = "only dropped")] std::sync::mpsc::Sender<()>);

    impl io::Read for Source {
        fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
            Ok(buf.len())
        }
    }

    run_with_each_worker_count(|| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let (sender, receiver) = std::sync::mpsc::channel();
        let client = Client::new().timeout(crate::support::ms(200));
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let result = client.post(url, "a/b", greenstd::http::Body::from_reader(Source(sender)));
        assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
        let result = receiver.recv_timeout(crate::support::TEST_TIMEOUT);
        assert_eq!(result, Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
    });
}
