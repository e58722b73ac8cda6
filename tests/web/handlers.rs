//! What a handler can do, in both versions of HTTP.

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::context::Context;
use greenstd::http::{
    self, Body, ClientRequest, StatusCode, TestServer, TimeoutHandler, handler_fn,
};
use greenstd::net;
use greenstd::sync::Chan;

use crate::fixtures::*;
use crate::support::sockets::{read_all, read_bytes};
use crate::support::tasks::Caller;
use crate::support::*;

#[test]
fn a_handler_sees_the_request_and_sets_the_response() {
    run_with_each_protocol(|client| {
        let server = start_server(|writer, request| {
            writer.set_status(StatusCode::CREATED);
            writer.headers_mut().insert("x-type", request.headers()["content-type"].clone());
            let (query, host) =
                (request.query_value("q").unwrap().into_owned(), request.host().to_owned());
            assert_eq!(host, request.local_addr().to_string());
            assert!(request.remote_addr().ip().unwrap().is_loopback());
            Ok(write!(
                writer,
                "{} {query} {}",
                request.method().clone(),
                io::read_to_string(request)?
            )?)
        });
        let response = client.post(server.url("/?q=a+b%26"), "text/csv", "1,2").unwrap();
        assert_eq!(response.headers()["x-type"], "text/csv");
        assert_eq!(response.headers()["content-type"], "text/plain; charset=utf-8");
        assert_eq!(response.headers()["content-length"], "13");
        assert_eq!(read_response(Ok(response)), (201, "POST a b& 1,2".into()));
    });
}

#[test]
fn bodies_of_any_length_stream_through_intact() {
    run_with_each_protocol(|client| {
        let server = start_server(echo_body);
        for len in [0, 1, 32 << 10, (32 << 10) + 1, 3 << 20] {
            let bytes = make_test_bytes(len, len);
            for body in
                [Body::from(bytes.clone()), Body::from_reader(io::Cursor::new(bytes.clone()))]
            {
                let response = client.post(server.url("/"), "text/plain", body).unwrap();
                assert!(read_all(response.into_body()) == bytes, "{len} bytes");
            }
        }
    });
}

#[test]
fn a_flush_delivers_each_event_while_the_handler_waits() {
    run_with_each_protocol(|client| {
        let events = Chan::<&str>::new(0);
        let source = events.receiver();
        let server = start_server(move |writer, _| {
            writer.flush()?;
            Ok(source.iter().try_for_each(|event| {
                writer.write_all(event.as_bytes()).and_then(|()| writer.flush())
            })?)
        });
        let mut body = client.get(server.url("/")).unwrap().into_body();
        for event in ["one", "two"] {
            events.send(event);
            assert_eq!(read_bytes(&mut body, 3), event.as_bytes());
        }
        events.close();
        assert_eq!(read_all(body), b"");
    });
}

#[test]
fn a_client_that_does_not_read_holds_the_handler_back_and_then_times_it_out() {
    run_with_each_protocol(|client| {
        let results = Chan::new(1);
        let sender = results.sender();
        let server = make_server(move |writer, _| {
            let result = io::copy(&mut io::repeat(0).take(1 << 30), writer);
            sender.send((result.is_err(), writer.written_len()));
            Ok(())
        });
        let server = TestServer::start(server.write_timeout(ms(300))).unwrap();
        let _unread = client.get(server.url("/"));
        let (has_failed, written_len) = results.recv().unwrap();
        assert!(has_failed && written_len < 64 << 20, "{written_len} bytes");
    });
}

#[test]
fn trailers_follow_the_body() {
    run_with_each_protocol(|client| {
        let server = start_server(|writer, _| {
            writer.write_all(b"data")?;
            writer.trailers_mut().insert("checksum", "17".parse()?);
            Ok(())
        });
        let mut body = fetch_with_header(&client, server.url("/"), "te", "trailers").into_body();
        assert_eq!(read_all(&mut body), b"data");
        assert_eq!(body.trailers().unwrap()["checksum"], "17");
    });
}

#[test]
fn head_gets_the_length_of_the_body_without_the_body() {
    run_with_each_protocol(|client| {
        let server = start_server(|writer, _| Ok(writer.write_all(&[b'x'; 100_000])?));
        let response = send_request(&client, ClientRequest::head(server.url("/")));
        assert_eq!(response.headers()["content-length"], "100000");
        assert_eq!(read_response(Ok(response)), (200, String::new()));
        assert_eq!(read_response(client.get(server.url("/"))).1.len(), 100_000);
    });
}

fn fail_as_requested(
    writer: &mut http::ResponseWriter,
    request: &mut http::Request,
) -> http::Result<()> {
    writer.headers_mut().insert("x-secret", "1".parse()?);
    if request.uri().path() == "/short" {
        writer.headers_mut().insert("content-length", "100".parse()?);
    }
    writer.write_all(b"secret")?;
    if request.query_value("flush").is_some() {
        writer.flush()?;
    }
    match request.uri().path() {
        "/panic" => panic!("secret"),
        "/error" => Err("secret".into()),
        _ => Ok(()),
    }
}

const FAILING_PATHS: &[&str] =
    if cfg!(panic = "unwind") { &["/error", "/short", "/panic"] } else { &["/error", "/short"] };

#[test]
fn a_failure_before_the_head_is_a_500_that_reveals_nothing() {
    run_with_each_protocol(|client| {
        let errors = Chan::new(1);
        let sender = errors.sender();
        let report = move |request: Option<&http::Request>, _: &_| {
            sender.send(request.unwrap().uri().path().to_owned())
        };
        let server = TestServer::start(make_server(fail_as_requested).on_error(report)).unwrap();
        for path in FAILING_PATHS {
            let response = client.get(server.url(path)).unwrap();
            assert!(!response.headers().contains_key("x-secret"));
            assert_eq!(read_response(Ok(response)), (500, "Internal Server Error\n".into()));
            assert_eq!(errors.recv().unwrap(), *path);
        }
    });
}

#[test]
fn a_failure_after_the_head_never_looks_complete() {
    run_with_each_protocol(|client| {
        let server = start_server(fail_as_requested);
        for path in FAILING_PATHS {
            let response = client.get(server.url(&format!("{path}?flush")));
            assert!(
                response.and_then(|response| io::read_to_string(response.into_body())).is_err(),
                "{path}"
            );
        }
        let mut stream = connect_raw(&server);
        stream.write_all(b"GET /error?flush HTTP/1.0\r\n\r\n").unwrap();
        assert_eq!(error_kind(io::read_to_string(stream)), ErrorKind::ConnectionReset);
    });
}

#[test]
fn only_buffering_a_body_is_limited() {
    run_with_each_protocol(|client| {
        let server = make_server(|writer, request| match request.uri().path() {
            "/stream" => echo_body(writer, request),
            _ => Ok(write!(writer, "{}", io::read_to_string(request)?.len())?),
        });
        let server = TestServer::start(server.max_buffered_body_len(1000)).unwrap();
        let post =
            |path, body: Body| read_response(client.post(server.url(path), "text/plain", body));
        assert_eq!(post("/", vec![b'x'; 1000].into()), (200, "1000".into()));
        assert_eq!(post("/", vec![b'x'; 1001].into()).0, 413);
        assert_eq!(post("/", Body::from_reader(io::repeat(b'x').take(1001))).0, 413);
        assert_eq!(post("/stream", vec![b'x'; 5000].into()).1.len(), 5000);
    });
}

#[test]
fn the_context_ends_when_the_client_leaves() {
    run_with_each_protocol(|client| {
        let events = Chan::new(2);
        let sender = events.sender();
        let server = start_server(move |writer, request| {
            let context = request.context().clone();
            io::copy(request, &mut io::sink())?;
            if request.uri().path() == "/flush" {
                writer.flush()?;
            }
            sender.send(context.err());
            context.done().recv();
            sender.send(context.err());
            Ok(())
        });
        for (path, body) in [("/", ""), ("/", "body"), ("/flush", "")] {
            let (context, cancel) = Context::background().with_cancel();
            let (client, request) =
                (client.clone(), ClientRequest::post(server.url(path)).body(body).unwrap());
            let call = Caller::Task
                .start(move || io::read_to_string(client.send(&context, request)?.into_body()));
            assert_eq!(events.recv(), Some(None));
            cancel.cancel();
            assert!(call.wait().unwrap_err().to_string().contains("context canceled"));
            assert_eq!(events.recv(), Some(Some(greenstd::context::Error::Canceled)));
        }
    });
}

#[test]
fn a_context_lasts_for_its_own_request_only() {
    run_with_each_protocol(|client| {
        let contexts = Chan::new(1);
        let sender = contexts.sender();
        let server = start_server(move |writer, request| {
            sender.send(request.context().clone());
            greenstd::thread::sleep(ms(1));
            Ok(write!(writer, "{:?} {}", request.context().err(), request.remote_addr())?)
        });
        let fetch = |_| {
            let text = read_response(client.get(server.url("/"))).1;
            contexts.recv().unwrap().done().recv();
            text
        };
        assert!((0..10).map(fetch).all(|text| text.starts_with("None 127.0.0.1:")));
    });
}

#[test]
fn a_slow_handler_times_out_and_a_fast_one_does_not() {
    run_with_each_protocol(|client| {
        let start = |timeout| {
            let handler = handler_fn(|writer, request| {
                writer.headers_mut().insert("x-inner", "1".parse()?);
                echo_body(writer, request)?;
                if request.uri().path() == "/slow" {
                    request.context().done().recv();
                    return Err(request.context().err().unwrap().into());
                }
                Ok(())
            });
            TestServer::new(TimeoutHandler::new(handler, timeout, "too slow")).unwrap()
        };
        let (lenient, strict) = (start(TEST_TIMEOUT), start(ms(5)));
        let response = client.post(lenient.url("/"), "text/plain", "in time").unwrap();
        assert_eq!(response.headers()["x-inner"], "1");
        assert_eq!(read_response(Ok(response)), (200, "in time".into()));
        assert_eq!(read_response(client.get(strict.url("/slow"))), (503, "too slow\n".into()));
    });
}

#[test]
fn idle_connections_keep_no_thread_locals_of_a_handler() {
    static VALUE_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static CACHE: Cell<usize> = Cell::new(VALUE_COUNT.fetch_add(1, SeqCst)));

    skip_in_mode!(OsThread, "each connection is a thread");
    run_with_workers(1, || {
        let server = start_server(|writer, _| Ok(write!(writer, "{}", CACHE.get())?));
        let request_once = |_| {
            let mut stream = connect_raw(&server);
            stream.write_all(b"GET / HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
            assert_eq!(list_statuses(&read_head(&stream)), [200]);
            stream
        };
        let _streams: Vec<_> = (0..100).map(request_once).collect();
        assert!(VALUE_COUNT.load(SeqCst) < 25, "{VALUE_COUNT:?} values");
    });
}

#[test]
fn any_listener_can_be_served() {
    struct PipeListener(Chan<net::Conn>);

    impl net::Acceptor for PipeListener {
        fn accept(&self) -> io::Result<net::Conn> {
            self.0.recv().ok_or_else(net::closed_error)
        }
    }

    run_with_each_worker_count(|| {
        let (connections, (mut near, far)) = (Chan::new(1), net::pipe());
        connections.send(far);
        connections.close();
        make_server(echo_body).serve(net::Listener::new(PipeListener(connections))).unwrap();
        near.write_all(b"PUT / HTTP/1.0\r\ncontent-length: 4\r\n\r\npipe").unwrap();
        assert!(io::read_to_string(near).unwrap().ends_with("\r\n\r\npipe"));
    });
}
