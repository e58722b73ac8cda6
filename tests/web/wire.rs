//! HTTP/1 as bytes: framing, limits, timeouts and hijacking.

use std::io::{self, Read, Write};

use greenstd::http::{StatusCode, TestServer};

use crate::fixtures::*;
use crate::support::sockets::{read_all, read_bytes};
use crate::support::{ms, run_with_each_worker_count};

const GET: &str = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";

#[test]
fn pipelined_requests_are_answered_in_order() {
    run_with_each_worker_count(|| {
        let server = start_server(|writer, request| {
            request.context();
            write!(writer, "<{}", request.uri())?;
            echo_body(writer, request)?;
            Ok(write!(writer, ">")?)
        });
        let chunked = "POST /2 HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n1\r\nb\r\n1\r\nc\r\n0\r\n\r\n";
        let requests =
            ["POST /1 HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\na", chunked, &GET.repeat(50)];
        let responses = exchange_raw(&server, &requests.concat());
        let bodies: Vec<_> = responses.split(['<', '>']).skip(1).step_by(2).collect();
        assert_eq!(bodies, [&["/1a", "/2bc"][..], &["/"; 50]].concat());
    });
}

#[test]
fn malformed_and_ambiguous_requests_are_refused_and_hide_no_second_request() {
    run_with_each_worker_count(|| {
        let server = start_server(echo_body);
        let heads = [
            "GET /\x01 HTTP/1.1\r\nhost: a",
            "GET / HTTP/1.1\r\nhost : a",
            "GET / HTTP/1.1\r\nhost: a\r\nx: \0",
            "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\ncontent-length: 2",
            "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: -1",
            "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: gzip",
            "POST / HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked",
        ];
        for head in heads {
            assert_eq!(
                list_statuses(&exchange_raw(&server, &format!("{head}\r\n\r\n{GET}"))),
                [400],
                "{head:?}"
            );
        }
        for hosts in ["", "host: a\r\nhost: b\r\n", "host: a/b\r\n", "host: a@b\r\n"] {
            assert_eq!(
                list_statuses(&exchange_raw(&server, &format!("GET / HTTP/1.1\r\n{hosts}\r\n"))),
                [400],
                "{hosts:?}"
            );
        }
        let truncated = "POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\nshort";
        assert_eq!(list_statuses(&exchange_raw(&server, truncated)), [400]);
    });
}

#[test]
fn what_a_handler_would_misread_is_refused() {
    run_with_each_worker_count(|| {
        let server = start_server(echo_body);
        for (path, header, expected) in [
            ("/%2f", "expect: 100-Continue", 200),
            ("/%zz", "a: b", 400),
            ("/a%2", "a: b", 400),
            ("/", "transfer-encoding: gzip, chunked", 501),
            ("/", "expect: other", 417),
        ] {
            let request = format!("POST {path} HTTP/1.1\r\nhost: a\r\n{header}\r\n\r\n");
            assert_eq!(list_statuses(&exchange_raw(&server, &request)), [expected], "{request}");
        }
    });
}

#[test]
fn an_oversized_head_gets_a_431() {
    run_with_each_worker_count(|| {
        let server = start_server(echo_body);
        let send = |headers: String| {
            list_statuses(&exchange_raw(
                &server,
                &format!("GET / HTTP/1.1\r\nhost: a\r\n{headers}\r\n"),
            ))
        };
        assert_eq!(send(format!("x: {}\r\n", "y".repeat(60_000))), [200]);
        assert_eq!(send(format!("x: {}\r\n", "y".repeat(66_000))), [431]);
        assert_eq!(send("x: y\r\n".repeat(101)), [431]);
    });
}

#[test]
fn continue_is_sent_only_if_the_handler_reads() {
    run_with_each_worker_count(|| {
        let server = start_server(|writer, request| match request.uri().path() {
            "/read" => echo_body(writer, request),
            _ => writer.send_status(StatusCode::FORBIDDEN),
        });
        let start = |path: &str| {
            let mut stream = connect_raw(&server);
            write!(stream, "PUT {path} HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 2\r\n\r\n").unwrap();
            stream
        };
        let mut stream = start("/read");
        assert_eq!(list_statuses(&read_head(&stream)), [100]);
        stream.write_all(b"ok").unwrap();
        assert_eq!(
            (list_statuses(&read_head(&stream)), read_bytes(&stream, 2)),
            (vec![200], b"ok".into())
        );

        let response = io::read_to_string(start("/other")).unwrap();
        assert!(
            list_statuses(&response) == [403] && response.contains("connection: close"),
            "{response}"
        );
    });
}

#[test]
fn a_short_unread_body_is_skipped_and_a_long_one_closes_the_connection() {
    run_with_each_worker_count(|| {
        let server = start_server(|_, _| Ok(()));
        let post = |len| format!("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: {len}\r\n\r\n");
        assert_eq!(
            list_statuses(&exchange_raw(
                &server,
                &[&post(50_000), &"x".repeat(50_000), GET].concat()
            )),
            [200, 200]
        );
        assert_eq!(list_statuses(&exchange_raw(&server, &[&post(1 << 30), GET].concat())), [200]);
    });
}

#[test]
fn a_connection_that_has_been_idle_serves_its_next_request() {
    run_with_each_worker_count(|| {
        let server = start_server(|_, _| Ok(()));
        // The second has sent a part of its next request before the pause, and the third nothing at all.
        let mut streams = [(); 3].map(|()| connect_raw(&server));
        for (stream, part_len) in streams.iter_mut().zip([0, 9]) {
            stream.write_all([GET, &GET[..part_len]].concat().as_bytes()).unwrap();
            assert_eq!(list_statuses(&read_head(stream)), [200]);
        }
        std::thread::sleep(ms(1300));
        for (stream, part_len) in streams.iter_mut().zip([0, 9, 0]) {
            stream.write_all(&GET.as_bytes()[part_len..]).unwrap();
            assert_eq!(list_statuses(&read_head(stream)), [200]);
        }
    });
}

#[test]
fn silent_and_slow_clients_are_disconnected() {
    run_with_each_worker_count(|| {
        let receive_after = |server, sent: &str| {
            let server = TestServer::start(server).unwrap();
            let mut stream = connect_raw(&server);
            stream.write_all(sent.as_bytes()).unwrap();
            let (received, result) = crate::support::sockets::try_read_all(stream);
            assert!(
                result.is_ok()
                    || result.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionReset)
            );
            list_statuses(str::from_utf8(&received).unwrap())
        };
        let server = || make_server(echo_body);
        assert_eq!(receive_after(server().header_timeout(ms(10)), ""), [0; 0]);
        assert_eq!(receive_after(server().header_timeout(ms(10)), "GET / HTTP/1.1\r\n"), [0; 0]);
        assert_eq!(receive_after(server().idle_timeout(ms(10)), GET), [200]);
        assert_eq!(
            receive_after(
                server().read_timeout(ms(10)),
                "PUT / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\n\r\n"
            ),
            [408]
        );
    });
}

#[test]
fn text_in_a_redirect_cannot_add_a_header() {
    run_with_each_worker_count(|| {
        let server = start_server(|writer, request| {
            writer.send_redirect(StatusCode::FOUND, &request.query_value("to").unwrap())
        });
        let response =
            exchange_raw(&server, "GET /?to=/%5Cb%0D%0Aset-cookie:+%C3%A9 HTTP/1.0\r\n\r\n");
        assert!(
            response.contains("\r\nlocation: /%5Cb%0D%0Aset-cookie:%20%C3%A9\r\n"),
            "{response}"
        );
    });
}

#[test]
fn a_hijacked_connection_has_the_bytes_that_followed_the_request() {
    run_with_each_worker_count(|| {
        let server = start_server(|writer, request| {
            request.context();
            let conn = writer.hijack()?;
            assert!(writer.write(b"late").is_err());
            greenstd::spawn(move || io::copy(&mut b"raw ".chain(&conn), &mut &conn));
            Ok(())
        });
        let mut stream = connect_raw(&server);
        stream.write_all([GET, "early"].concat().as_bytes()).unwrap();
        assert_eq!(read_bytes(&stream, 9), b"raw early");
        drop(server);
        stream.write_all(b"late").and(stream.shutdown(std::net::Shutdown::Write)).unwrap();
        assert_eq!(read_all(stream), b"late");
    });
}

#[test]
fn a_body_that_never_comes_does_not_hold_back_the_response() {
    run_with_each_worker_count(|| {
        let server = start_server(|_, _| Ok(()));
        let mut stream = connect_raw(&server);
        stream.write_all(b"POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1000\r\n\r\nx").unwrap();
        let head = read_head(&stream);
        assert!(list_statuses(&head) == [200] && head.contains("connection: close"), "{head}");
    });
}

#[test]
fn an_http2_preface_alone_meets_the_header_timeout() {
    run_with_each_worker_count(|| {
        let server = make_server(echo_body).header_timeout(crate::support::ms(100));
        let server = TestServer::start(server).unwrap();
        let mut stream = connect_raw(&server);
        stream.write_all(b"PRI * HTTP/2").unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    });
}
