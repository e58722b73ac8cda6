//! HTTPS, ALPN and tunnels.

use std::io::Write;

use greenstd::http::{Client, Method, Server, Version};
use greenstd::net;

use crate::fixtures::*;
use crate::pki::Authority;
use crate::support::run_with_each_worker_count;

/// Returns the server and its URL.
fn start_https_server(authority: &Authority) -> (Server, String) {
    let server = make_server(|writer, request| {
        write!(writer, "{} ", request.tls().unwrap().server_name.is_some())?;
        echo_body(writer, request)
    });
    let (listener, config) =
        (net::listen("tcp", "127.0.0.1:0").unwrap(), authority.make_server_config(&["127.0.0.1"]));
    let (url, handle) = (format!("https://{}/", listener.addr()), server.clone());
    greenstd::spawn(move || handle.serve_tls(listener, config));
    (server, url)
}

#[test]
fn alpn_chooses_the_protocol_and_an_unknown_authority_is_refused() {
    run_with_each_worker_count(|| {
        let authority = Authority::new();
        let (_server, url) = start_https_server(&authority);
        for (protocols, version) in
            [(vec![], Version::HTTP_2), (vec![b"http/1.1".into()], Version::HTTP_11)]
        {
            let mut config = authority.make_client_config();
            config.alpn_protocols = protocols;
            let client = Client::new().tls_config(config);
            for len in [1, 200_000] {
                let response = client.post(&url, "a/b", "x".repeat(len)).unwrap();
                assert_eq!(response.version(), version);
                assert!(read_response(Ok(response)).1 == format!("false {}", "x".repeat(len)));
            }
        }
        let error =
            Client::new().tls_config(Authority::new().make_client_config()).get(&url).unwrap_err();
        assert!(error.to_string().contains("UnknownIssuer"), "{error}");
    });
}

#[test]
fn https_goes_through_a_proxy_in_a_tunnel() {
    run_with_each_worker_count(|| {
        let authority = Authority::new();
        let (_server, url) = start_https_server(&authority);
        let proxy = start_server(|writer, request| {
            assert_eq!(request.method(), Method::CONNECT);
            if !request.headers().contains_key("proxy-authorization") {
                return writer.send_status(407.try_into()?);
            }
            let (target, mut client) = (net::dial("tcp", request.uri())?, writer.hijack()?);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let (from, to) = (client.clone(), target.clone());
            greenstd::spawn(move || from.copy_to(&to));
            Ok(target.copy_to(&client).map(drop)?)
        });
        let post_through = |credentials| {
            let client = Client::new().tls_config(authority.make_client_config());
            client.proxy(Some(&format!("http://{credentials}{}", proxy.addr())))?.post(
                &url,
                "a/b",
                "tunnelled",
            )
        };
        assert_eq!(read_response(post_through("a:b@")).1, "false tunnelled");
        assert!(post_through("").unwrap_err().to_string().contains("407"));
    });
}
