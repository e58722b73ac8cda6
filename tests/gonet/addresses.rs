//! Addresses read as they do in Go.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use greenstd::context::Context;
use greenstd::net::{self, Addr, join_host_port, split_host_port};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fixtures::list_dial_targets;
use crate::resolver::get_lookup_count;
use crate::support::run_with_workers;
use crate::support::sockets::has_ipv6;

#[track_caller]
fn assert_dials(network: &str, address: &str, expected: &[&str]) {
    let found: Vec<_> =
        list_dial_targets(network, address).unwrap().iter().map(Addr::to_string).collect();
    assert_eq!(found, expected, "{network} {address}");
}

#[test]
fn a_malformed_address_is_rejected_with_gos_message() {
    for (address, reason) in [
        ("", "missing port"),
        ("example", "missing port"),
        ("[::1]", "missing port"),
        ("[::1]80", "missing port"),
        ("[a]b:80", "missing port"),
        ("::1", "too many colons"),
        ("fe80::1%lo:80", "too many colons"),
        ("[a]:b:80", "too many colons"),
        ("[::1:80", "missing ']'"),
        ("a[b]:80", "unexpected '['"),
        ("[a[b]:80", "unexpected '['"),
        ("a]:80", "unexpected ']'"),
        ("[a]:8]0", "unexpected ']'"),
    ] {
        let error = split_host_port(address).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().starts_with(&format!("address {address}: {reason}")), "{error}");
    }
}

#[test]
fn hosts_and_ports_mean_what_they_do_in_go() {
    assert_dials("tcp", ":8080", &["127.0.0.1:8080"]);
    assert_dials("tcp", "0.0.0.0:+80", &["127.0.0.1:80"]);
    assert_dials("tcp", "[127.0.0.1]:0080", &["127.0.0.1:80"]);
    assert_dials("tcp", "127.0.0.1:", &["127.0.0.1:0"]);
    assert_dials("tcp", "localhost:http", &["127.0.0.1:80"]);
    assert_dials("tcp", "localhost:HTTPS", &["127.0.0.1:443"]);
    assert_dials("udp", "localhost:domain", &["127.0.0.1:53"]);
    assert_dials("tcp4", "[::ffff:127.0.0.1]:1", &["127.0.0.1:1"]);
    assert_dials("tcp4", "six.four.four.test:1", &["127.0.0.1:1"]);
    if has_ipv6() {
        assert_dials("tcp", "[::1]:80", &["[::1]:80"]);
        assert_dials("tcp6", ":80", &["[::1]:80"]);
        assert_dials("tcp", "[::]:80", &["[::1]:80", "127.0.0.1:80"]);
        assert_dials("tcp", "six.four.test:1", &["[::1]:1", "127.0.0.1:1"]);
        assert_dials("udp6", "four.six.test:1", &["[::1]:1"]);
    }
}

#[test]
fn a_service_comes_from_the_systems_table_by_name_or_alias() {
    let table = std::fs::read_to_string("/etc/services").unwrap_or_default();
    for (service, port) in [("postgresql", 5432), ("www", 80)] {
        let found =
            list_dial_targets("tcp", &format!(":{service}")).ok().and_then(|addrs| addrs[0].port());
        assert_eq!(found, table.split_whitespace().any(|word| word == service).then_some(port));
    }
}

#[test]
fn a_zone_is_an_interfaces_name_or_its_number() {
    let name = if cfg!(target_os = "linux") { "lo" } else { "lo0" };
    let expected = format!("[fe80::1%{name}]:80");
    assert_eq!(Addr::Tcp("[fe80::1%1]:80".parse().unwrap()).to_string(), expected);
    assert_eq!(net::lookup_host("fe80::1%1").unwrap(), [format!("fe80::1%{name}")]);
    assert_eq!(net::lookup_host("fe80::1%99999").unwrap(), ["fe80::1%99999"]);
    if has_ipv6() {
        assert_dials("tcp", &expected, &[&expected]);
        assert_dials("tcp", "[fe80::1%1]:80", &[&expected]);
    }
}

#[test]
fn bad_input_names_its_fault_and_never_reaches_the_resolver() {
    run_with_workers(1, || {
        for (network, address, reason) in [
            ("tpc", ":80", "unknown network \"tpc\""),
            ("", ":80", "unknown network"),
            ("tcp", "", "missing address"),
            ("unix", "", "missing address"),
            ("unix", "a\0b", "NUL"),
            ("unix", &"x".repeat(200), "shorter"),
            ("tcp", "8080", "missing port"),
            ("tcp", "http://localhost:80", "too many colons"),
            ("tcp", "localhost:65536", "invalid port"),
            ("tcp", "localhost:-1", "invalid port"),
            ("tcp", "localhost:99999999999999999999", "invalid port"),
            ("tcp", "localhost:htp", "lookup tcp/htp: unknown port"),
            ("udp", "localhost:gopherr", "lookup udp/gopherr: unknown port"),
            ("tcp", "127.0.0.256:80", "invalid IP address"),
            ("tcp", "0127.0.0.1:80", "invalid IP address"),
            ("tcp", "[::g]:80", "invalid IP address"),
            ("tcp", " localhost:80", "invalid host name"),
            ("tcp", "me@localhost:80", "invalid host name"),
            ("tcp", "127.0.0.1%lo:80", "only an IPv6 address takes a zone"),
            ("tcp", "[fe80::1%nowhere]:80", "no interface"),
            ("tcp4", "[::1]:80", "no suitable address"),
            ("tcp6", "127.0.0.1:80", "no suitable address"),
        ] {
            let error = list_dial_targets(network, address).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
            assert!(
                error.to_string().starts_with("dial") && error.to_string().contains(reason),
                "{error}"
            );
        }
        assert_eq!(net::lookup_host("").unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(get_lookup_count(), 0);
    });
}

#[test]
fn a_lookup_keeps_the_systems_order_and_removes_duplicates() {
    assert_eq!(net::lookup_host("six.four.six.test").unwrap(), ["::1", "127.0.0.1"]);
    let ips = net::lookup_ip(&Context::background(), "four.test").unwrap();
    assert_eq!(ips, [IpAddr::from([127, 0, 0, 1])]);
    let error = net::lookup_host("unknown.test").unwrap_err();
    assert!(error.to_string().starts_with("lookup unknown.test: "), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn splitting_undoes_joining(host in "[a-c0-9.:%é]{0,12}", port in "[a-c0-9+]{0,5}") {
        let joined = join_host_port(&host, &port);
        prop_assert_eq!(split_host_port(&joined).unwrap(), (&*host, &*port));
    }

    /// The oracle tries every colon as the separator.
    #[test]
    fn only_the_two_forms_split(address in "[aé:\\[\\]]{0,7}") {
        let expected = address.match_indices(':').find_map(|(colon, _)| {
            let (host, port) = (&address[..colon], &address[colon + 1..]);
            let inside = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let host = inside.or(Some(host).filter(|host| !host.contains(':')))?;
            (!host.contains(['[', ']']) && !port.contains(['[', ']', ':'])).then_some((host, port))
        });
        prop_assert_eq!(split_host_port(&address).ok(), expected);
    }

    #[test]
    fn any_ip_address_reads_back_from_its_display(ip: IpAddr, port: u16) {
        let text = Addr::Tcp(SocketAddr::new(ip, port)).to_string();
        let (host, digits) = split_host_port(&text).unwrap();
        prop_assert_eq!(digits, port.to_string());
        prop_assert_eq!(net::lookup_host(host).unwrap(), [ip.to_canonical().to_string()]);
    }

    #[test]
    fn a_number_is_a_port_exactly_when_it_fits(sign in "[+-]?", zeros in "0{0,3}", n in 0..140_000u32) {
        let found = list_dial_targets("tcp", &format!(":{sign}{zeros}{n}")).ok();
        let expected = u16::try_from(n).ok().filter(|&n| sign != "-" || n == 0);
        prop_assert_eq!(found.and_then(|addrs| addrs[0].port()), expected);
    }

    #[test]
    fn no_text_panics_and_every_error_names_the_dial(address in "[0-9a-f:.%\\[\\] é\\x00+-]{0,16}") {
        if let Err(error) = list_dial_targets("tcp", &address) {
            prop_assert!(error.to_string().starts_with("dial tcp"));
        }
    }
}
