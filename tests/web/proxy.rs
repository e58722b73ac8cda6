//! `ReverseProxy`.

use std::io::{self, Write};

use greenstd::http::{Body, ClientRequest, ReverseProxy, Server, TestServer};

use crate::fixtures::*;
use crate::support::sockets::{bind_without_listen, read_all, read_bytes};
use crate::support::{make_test_bytes, run_with_each_worker_count};

fn start_proxy(target: &str) -> TestServer {
    TestServer::start(Server::new(ReverseProxy::new(target).unwrap()).on_error(|_, _| ())).unwrap()
}

#[test]
fn the_target_and_the_headers_are_rewritten() {
    run_with_each_worker_count(|| {
        let backend = start_server(|writer, request| {
            writer.headers_mut().insert("keep-alive", "timeout=1".parse()?);
            let mut headers: Vec<_> = request
                .headers()
                .iter()
                .map(|(name, value)| format!("{name}={}", value.to_str().unwrap()))
                .collect();
            headers.retain(|header| header.starts_with("x-"));
            headers.sort();
            Ok(write!(writer, "{} {}", request.uri(), headers.join(" "))?)
        });
        let proxy = start_proxy(&backend.url("/base/"));
        for path in ["/../a", "/%2e%2E/a", "/..%2fa", "/..%5ca", "/..;x/a", "/a%2f.."] {
            let response = exchange_raw(&proxy, &format!("GET {path} HTTP/1.0\r\n\r\n"));
            assert_eq!(list_statuses(&response), [400], "{path}");
        }

        let mut stream = connect_raw(&proxy);
        let headers = "host: site\r\nconnection: close, x-hop\r\nx-hop: 1\r\nx-kept: 2\r\nx-forwarded-for: 10.0.0.1";
        write!(stream, "GET /a%2Fb?q HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
        let response = io::read_to_string(stream).unwrap();
        let expected = "/base/a%2Fb?q x-forwarded-for=127.0.0.1 x-forwarded-host=site x-forwarded-proto=http x-kept=2";
        assert!(response.ends_with(expected) && !response.contains("keep-alive"), "{response}");
    });
}

#[test]
fn bodies_and_trailers_stream_through() {
    run_with_each_protocol(|client| {
        let backend = start_server(|writer, request| {
            writer.trailers_mut().insert("checksum", "17".parse()?);
            echo_body(writer, request)
        });
        let (proxy, bytes) = (start_proxy(&backend.url("")), make_test_bytes(1, 2 << 20));
        for body in [Body::from(bytes.clone()), Body::from_reader(io::Cursor::new(bytes.clone()))] {
            let request =
                ClientRequest::put(proxy.url("/")).header("te", "trailers").body(body).unwrap();
            let mut body = client.send(&Default::default(), request).unwrap().into_body();
            assert!(read_all(&mut body) == bytes);
            assert_eq!(body.trailers().unwrap()["checksum"], "17");
        }
    });
}

#[test]
fn a_server_that_is_down_is_a_502_and_one_that_breaks_off_is_an_error() {
    run_with_each_protocol(|client| {
        let (_socket, address) = bind_without_listen();
        assert_eq!(
            read_response(client.get(start_proxy(&format!("http://{address}")).url("/"))).0,
            502
        );

        let release = greenstd::sync::Chan::<()>::new(0);
        let receiver = release.receiver();
        let backend = start_server(move |writer, _| {
            writer.write_all(b"part").and_then(|()| writer.flush())?;
            receiver.recv();
            Err("broken".into())
        });
        let proxy = start_proxy(&backend.url(""));
        let mut body = client.get(proxy.url("/")).unwrap().into_body();
        assert_eq!(read_bytes(&mut body, 4), b"part");
        release.close();
        assert!(io::read_to_string(body).is_err());
    });
}

#[test]
fn an_upgraded_connection_is_relayed() {
    run_with_each_worker_count(|| {
        let backend = start_server(|writer, request| {
            assert_eq!(request.headers()["upgrade"], "echo");
            let mut conn = writer.hijack()?;
            conn.write_all(
                b"HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\nhello",
            )?;
            Ok(io::copy(&mut &conn, &mut &conn).map(drop)?)
        });
        let proxy = start_proxy(&backend.url(""));
        let mut stream = connect_raw(&proxy);
        stream
            .write_all(b"GET / HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n")
            .unwrap();
        assert_eq!(list_statuses(&read_head(&stream)), [101]);
        stream.write_all(b" again").and(stream.shutdown(std::net::Shutdown::Write)).unwrap();
        assert_eq!(read_all(stream), b"hello again");
    });
}

#[test]
fn an_upgrade_to_h2c_is_never_relayed() {
    run_with_each_worker_count(|| {
        let backend = start_server(|writer, _| {
            let head = b"HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n";
            Ok(writer.hijack()?.write_all(head)?)
        });
        let proxy = start_proxy(&backend.url(""));
        for protocols in ["h2c", "h2c, é", "websocket"] {
            let mut stream = connect_raw(&proxy);
            let headers = format!("host: a\r\nconnection: upgrade\r\nupgrade: {protocols}");
            write!(stream, "GET / HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
            assert_eq!(list_statuses(&read_head(&stream)), [502], "{protocols}");
        }
    });
}
