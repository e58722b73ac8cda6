//! `FileServer`.

use std::fs;
use std::os::unix::fs::symlink;

use greenstd::http::{Client, FileServer, StripPrefix, TestServer};

use crate::fixtures::*;
use crate::support::sockets::read_all;
use crate::support::{TempDir, make_test_bytes, run_with_workers};

/// Serves `root` of a new directory, below `/static`. The directory also has a file `secret`.
fn start_file_server() -> (TestServer, TempDir) {
    let directory = TempDir::new();
    fs::create_dir_all(directory.path("root/site")).unwrap();
    for (name, text) in [
        ("secret", "secret"),
        ("root/.env", "secret"),
        ("root/a.txt", "0123456789"),
        ("root/site/index.html", "home"),
    ] {
        fs::write(directory.path(name), text).unwrap();
    }
    let files = FileServer::new(directory.path("root")).unwrap();
    (TestServer::new(StripPrefix::new("/static", files)).unwrap(), directory)
}

#[test]
fn files_and_index_pages_are_served_with_their_types() {
    run_with_each_protocol(|client| {
        let (server, directory) = start_file_server();
        fs::write(directory.path("root/é big"), make_test_bytes(1, 1 << 20)).unwrap();
        let response = client.get(server.url("/static/é big")).unwrap();
        assert_eq!(response.headers()["content-type"], "application/octet-stream");
        assert!(read_all(response.into_body()) == make_test_bytes(1, 1 << 20));

        let response = client.get(server.url("/static/site")).unwrap();
        assert_eq!(response.headers()["content-type"], "text/html; charset=utf-8");
        assert_eq!(
            response.extensions().get::<greenstd::http::Uri>().unwrap().path(),
            "/static/site/"
        );
        assert_eq!(read_response(Ok(response)), (200, "home".into()));
        assert_eq!(read_response(client.get(server.url("/static/a.txt/"))).1, "0123456789");
        assert_eq!(read_response(client.post(server.url("/static/a.txt"), "a/b", "")).0, 405);
    });
}

#[test]
fn ranges_and_conditions_select_the_response() {
    run_with_workers(1, || {
        let ((server, _directory), client) = (start_file_server(), Client::new());
        let url = || server.url("/static/a.txt");
        let headers = client.get(url()).unwrap().into_parts().0.headers;
        let [etag, date] = ["etag", "last-modified"].map(|name| headers[name].to_str().unwrap());
        const OLD_DATE: &str = "Sat, 01 Jan 2000 00:00:00 GMT";
        for (name, value, status, body) in [
            ("range", "bytes=2-4", 206, "234"),
            ("range", "bytes=7-", 206, "789"),
            ("range", "bytes=8-99", 206, "89"),
            ("range", "bytes=-2", 206, "89"),
            ("range", "bytes=10-", 416, "Range Not Satisfiable\n"),
            ("range", "bytes=0-1,4-5", 200, "0123456789"),
            ("if-none-match", etag, 304, ""),
            ("if-none-match", "\"other\"", 200, "0123456789"),
            ("if-modified-since", date, 304, ""),
            ("if-modified-since", OLD_DATE, 200, "0123456789"),
            ("if-match", "\"other\"", 412, "Precondition Failed\n"),
            ("if-unmodified-since", OLD_DATE, 412, "Precondition Failed\n"),
        ] {
            assert_eq!(
                read_response(Ok(fetch_with_header(&client, url(), name, value))),
                (status, body.into()),
                "{name}: {value}"
            );
        }
        for (validator, range) in [(etag, Some("bytes 2-4/10")), ("\"other\"", None)] {
            let request = greenstd::http::ClientRequest::get(url())
                .header("range", "bytes=2-4")
                .header("if-range", validator);
            assert_eq!(
                send_request(&client, request)
                    .headers()
                    .get("content-range")
                    .map(|value| value.to_str().unwrap()),
                range
            );
        }
    });
}

#[test]
fn no_path_and_no_link_leaves_the_root() {
    run_with_workers(1, || {
        let (server, directory) = start_file_server();
        for (target, name) in [
            ("../secret".into(), "relative"),
            (directory.path("secret"), "absolute"),
            ("..".into(), "parent"),
            ("a.txt".into(), "inside"),
        ] {
            symlink::<std::path::PathBuf, _>(target, directory.path("root").join(name)).unwrap();
        }
        assert!(
            std::process::Command::new("mkfifo")
                .arg(directory.path("root/pipe"))
                .status()
                .unwrap()
                .success()
        );
        let get = |path| exchange_raw(&server, &format!("GET /static/{path} HTTP/1.0\r\n\r\n"));
        for path in [
            "../secret",
            "%2e%2e/secret",
            "site%2f..%2f..%2fsecret",
            "a.txt%00",
            ".env",
            "relative",
            "absolute",
            "parent/secret",
            "pipe",
        ] {
            assert!(matches!(list_statuses(&get(path))[..], [403 | 404]), "{path}");
        }
        assert!(get("inside").ends_with("0123456789"));
    });
}

#[test]
fn names_in_a_listing_stay_text() {
    run_with_workers(1, || {
        let (server, directory) = start_file_server();
        fs::write(directory.path("root/javascript:\"><b>&"), "").unwrap();
        let page = read_response(Client::new().get(server.url("/static/"))).1;
        let links: Vec<_> = page.lines().filter(|line| line.starts_with("<a ")).collect();
        let escaped =
            r#"<a href="javascript%3A%22%3E%3Cb%3E%26">javascript:"&gt;&lt;b&gt;&amp;</a>"#;
        assert_eq!(
            links,
            [r#"<a href="a.txt">a.txt</a>"#, escaped, r#"<a href="site/">site/</a>"#]
        );

        let unlisted = TestServer::new(
            FileServer::new(directory.path("root")).unwrap().list_directories(false),
        )
        .unwrap();
        assert_eq!(read_response(Client::new().get(unlisted.url("/"))).0, 404);
        assert!(
            FileServer::new(directory.path("missing")).unwrap_err().to_string().contains("missing")
        );
    });
}
