//! Patterns, precedence, redirects and conflicts.

use std::io::Write;

use greenstd::http::{Handler, ServeMux, StripPrefix, TestServer, handler_fn};
use proptest::prelude::*;

use crate::fixtures::*;
use crate::support::run_with_workers;

fn describe_match() -> impl Handler {
    handler_fn(|writer, request| {
        let values = ["a", "b"].map(|name| request.path_value(name).unwrap_or("-"));
        Ok(write!(writer, "{} {}", request.pattern().unwrap(), values.join(" "))?)
    })
}

fn start_mux(patterns: &[&str]) -> TestServer {
    let mut mux = ServeMux::new();
    patterns.iter().for_each(|pattern| _ = mux.handle(pattern, describe_match()));
    TestServer::new(mux).unwrap()
}

/// Returns the status, and the `Location`, the `Allow` or else the body.
fn route(server: &TestServer, request_line: &str, host: &str) -> (u16, String) {
    let response =
        exchange_raw(server, &format!("{request_line} HTTP/1.1\r\nhost: {host}\r\n\r\n"));
    let header = response
        .lines()
        .find_map(|line| line.strip_prefix("location: ").or(line.strip_prefix("allow: ")));
    (
        list_statuses(&response)[0],
        header.unwrap_or(response.split_once("\r\n\r\n").unwrap().1).into(),
    )
}

#[test]
fn the_most_specific_pattern_wins_in_any_order_of_registration() {
    run_with_workers(1, || {
        let mut patterns = [
            "/",
            "/{$}",
            "/items/{a}",
            "GET /items/{a}",
            "GET /items/new",
            "/items/{a}/x/{b...}",
            "/a%2Fb",
            "example.com/",
        ];
        for _ in 0..2 {
            let server = start_mux(&patterns);
            for (request_line, expected) in [
                ("GET /", "/{$} - -"),
                ("GET /other", "/ - -"),
                ("GET /items/", "/ - -"),
                ("GET /items/new", "GET /items/new - -"),
                ("PUT /items/new", "/items/{a} new -"),
                ("GET /items/a%20b%2Fc?q", "GET /items/{a} a b/c -"),
                ("GET /items/new/x/y/z/", "/items/{a}/x/{b...} new y/z/"),
                ("GET /items/7/x/", "/items/{a}/x/{b...} 7 "),
                ("GET /a%2fb", "/a%2Fb - -"),
                ("GET /a/b", "/ - -"),
            ] {
                assert_eq!(
                    route(&server, request_line, "other"),
                    (200, expected.into()),
                    "{request_line}"
                );
            }
            assert_eq!(route(&server, "GET /items/new", "Example.com:80").1, "example.com/ - -");
            patterns.reverse();
        }
    });
}

#[test]
fn requests_that_match_nothing_get_a_redirect_a_405_or_a_404() {
    run_with_workers(1, || {
        let server = start_mux(&["GET /tree/", "GET /item", "DELETE /item"]);
        for (request_line, expected) in [
            ("GET /tree?q=1", (307, "/tree/?q=1")),
            ("GET //host/../item", (307, "/item")),
            ("GET /tree/./a//b/", (307, "/tree/a/b/")),
            ("GET /../..", (307, "/")),
            ("HEAD /item", (200, "")),
            ("POST /item", (405, "DELETE, GET, HEAD")),
            ("POST /tree", (405, "GET, HEAD")),
            ("GET /item/", (404, "404 page not found\n")),
            ("OPTIONS *", (400, "Bad Request\n")),
        ] {
            let (status, text) = route(&server, request_line, "a");
            assert_eq!((status, &*text), expected, "{request_line}");
        }
    });
}

#[test]
fn a_bad_pattern_is_an_error_that_names_the_cause() {
    for (earlier, pattern, cause) in [
        ("/", "", "no path"),
        ("/", "G(T /a", "not a method"),
        ("/", "{a}/b", "first '/' missing"),
        ("/", "/a/../b", "never match"),
        ("/", "/a{b}", "whole segment"),
        ("/", "/{a...}/b", "last segment"),
        ("/", "/{$}/b", "last segment"),
        ("/", "/{1}", "not an identifier"),
        ("/", "/{}", "not an identifier"),
        ("/", "/{a}/{a}", "used twice"),
        ("/a/", "/a/{b...}", "\"/a/\": both match the same"),
        ("/a/{b}", "/{a}/b", "neither is more specific"),
        ("GET /", "/a", "neither is more specific"),
        ("HEAD /{a}", "GET /b", "neither is more specific"),
    ] {
        let mut mux = ServeMux::new();
        let error = mux
            .handle(earlier, describe_match())
            .try_handle(pattern, describe_match())
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

/// Whether a pattern, as a method and segments, matches a request.
fn is_match((method, pattern): &(&str, Vec<&str>), request_method: &str, path: &[&str]) -> bool {
    let is_prefix = pattern.last() == Some(&"");
    let matches_segment = |(segment, text): (&&str, &&str)| match *segment {
        "" => true,
        "{$}" => text.is_empty(),
        "*" => !text.is_empty(),
        literal => literal == *text,
    };
    (method.is_empty() || *method == request_method || (*method, request_method) == ("GET", "HEAD"))
        && (path.len() == pattern.len() || is_prefix && path.len() > pattern.len())
        && pattern.iter().zip(path).all(matches_segment)
}

fn generate_pattern() -> impl Strategy<Value = (&'static str, Vec<&'static str>)> {
    let select = |options: &'static [&'static str]| prop::sample::select(options);
    let segments =
        (prop::collection::vec(select(&["a", "b", "*"]), 0..3), select(&["a", "*", "", "{$}"]));
    (
        select(&["", "GET", "HEAD", "PUT"]),
        segments.prop_map(|(segments, last)| [segments, vec![last]].concat()),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn two_patterns_conflict_if_they_share_a_request_and_neither_has_only_some_of_the_others(
        patterns in [generate_pattern(), generate_pattern()],
    ) {
        let mut paths = vec![vec![]];
        for index in 0..40 {
            let longer = ["a", "b", "c"].map(|segment| [&paths[index][..], &[segment]].concat());
            paths.extend(longer);
        }
        let with_slash: Vec<_> = paths.iter().map(|path| [&path[..], &[""]].concat()).collect();
        let requests = paths[1..].iter().chain(&with_slash).flat_map(|path| ["GET", "HEAD", "PUT", "POST"].map(|method| (method, path)));
        let outcomes: Vec<_> = requests.map(|(method, path)| patterns.each_ref().map(|pattern| is_match(pattern, method, path))).collect();
        let conflicts = outcomes.contains(&[true, true]) && outcomes.contains(&[true, false]) == outcomes.contains(&[false, true]);

        let [first, second] = patterns.map(|(method, segments)| {
            let name_wildcard = |(index, segment): (usize, &str)| segment.replace('*', &format!("{{w{index}}}"));
            format!("{method} /{}", segments.into_iter().enumerate().map(name_wildcard).collect::<Vec<_>>().join("/"))
        });
        let mut mux = ServeMux::new();
        let result = mux.handle(first.trim(), describe_match()).try_handle(second.trim(), describe_match());
        prop_assert_eq!(result.is_err(), conflicts);
    }
}

#[test]
fn a_prefix_is_stripped_only_at_a_slash() {
    run_with_workers(1, || {
        let print_target = handler_fn(|writer, request| Ok(write!(writer, "{}", request.uri())?));
        let server = TestServer::new(StripPrefix::new("/api/", print_target)).unwrap();
        assert_eq!(route(&server, "GET /api/a%20b?q", "a"), (200, "/a%20b?q".into()));
        assert_eq!(route(&server, "GET /api", "a"), (200, "/".into()));
        assert_eq!(route(&server, "GET /apiary", "a").0, 404);
    });
}
