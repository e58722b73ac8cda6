//! Lookup errors, and the merging of concurrent lookups. `resolver` simulates the name server.

use std::error::Error;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Instant;

use greenstd::context::{self, Context};
use greenstd::net::{self, Dialer, DnsError, ErrorExt, OpError, TcpStream, ToSocketAddrs};

use crate::fixtures::list_dial_targets;
use crate::resolver::{BLOCKED_NAME, get_lookup_count, unblock_lookups, wait_for_lookup_count};
use crate::support::tasks::{
    Call, Caller, for_each_caller, run_in_task, run_in_task_and_thread, spawn_and_wait_until_parked,
};
use crate::support::{
    TEST_TIMEOUT, ms, run_with_each_worker_count, run_with_workers, skip_in_mode,
};

/// A host, and the expected values of `is_not_found` and `is_temporary`.
const FAILURES: [(&str, bool, bool); 4] = [
    ("unknown.test", true, false),
    ("eai-nodata.test", true, false),
    ("eai-again.test", false, true),
    ("eai-fail.test", false, false),
];

#[track_caller]
fn classify_error(error: &io::Error) -> (&str, bool, bool) {
    let details = DnsError::find(error).unwrap_or_else(|| panic!("no DnsError in {error:?}"));
    (details.name(), details.is_not_found(), details.is_temporary())
}

#[test]
fn gos_api_distinguishes_a_missing_name_from_a_failing_server() {
    run_in_task_and_thread(|| {
        for expected @ (host, is_not_found, _) in FAILURES {
            let address = format!("{host}:0");
            for error in [
                net::lookup_host(host).unwrap_err(),
                net::lookup_ip(&Context::background(), host).unwrap_err(),
                net::dial("tcp", &address).unwrap_err(),
                net::dial_timeout("udp", &address, TEST_TIMEOUT).unwrap_err(),
                net::listen("tcp", &address).unwrap_err(),
                net::listen_packet("udp", &address).unwrap_err(),
            ] {
                assert_eq!(classify_error(&error), expected);
                assert_eq!(error.kind() == ErrorKind::NotFound, is_not_found, "{error}");
            }
        }
        let error = net::dial("tcp", "unknown.test:0").unwrap_err();
        assert_eq!(error.to_string(), "dial tcp unknown.test:0: lookup unknown.test: no such host");
        let details = error.downcast::<OpError>().unwrap();
        assert!(details.cause().get_ref().unwrap().is::<DnsError>());
    });
}

#[test]
fn stds_api_keeps_stds_kind_and_message_and_adds_the_details() {
    run_in_task_and_thread(|| {
        for expected @ (host, ..) in FAILURES {
            let std_error = std::net::ToSocketAddrs::to_socket_addrs(&(host, 0)).unwrap_err();
            for error in [
                (host, 0).to_socket_addrs().unwrap_err(),
                TcpStream::connect(format!("{host}:0")).unwrap_err(),
            ] {
                assert_eq!(classify_error(&error), expected);
                assert_eq!(error.kind(), std_error.kind());
                assert_eq!(error.to_string(), std_error.to_string());
            }
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_system_error_in_the_resolver_keeps_its_code() {
    run_in_task_and_thread(|| {
        let host = "eai-system.test";
        assert_eq!((host, 0).to_socket_addrs().unwrap_err().raw_os_error(), Some(libc::EMFILE));

        let error = net::lookup_host(host).unwrap_err();
        assert_eq!(classify_error(&error), (host, false, true));
        let cause = DnsError::find(&error).unwrap().source().unwrap();
        assert_eq!(cause.downcast_ref::<io::Error>().unwrap().raw_os_error(), Some(libc::EMFILE));
    });
}

#[test]
fn an_unknown_service_is_not_found_and_a_syntax_error_is_no_dns_error() {
    let error = list_dial_targets("tcp", "127.0.0.1:htp").unwrap_err();
    assert_eq!(classify_error(&error), ("tcp/htp", true, false));
    assert!(DnsError::find(&list_dial_targets("tcp", "127.0.0.1").unwrap_err()).is_none());
}

#[test]
fn an_interrupted_lookup_keeps_the_contexts_error() {
    let (cancelled, cancel) = Context::background().with_cancel();
    cancel.cancel();
    let (expired, _cancel) = Context::background().with_deadline(Instant::now());
    for (ctx, expected, is_timeout) in [
        (cancelled, context::Error::Canceled, false),
        (expired, context::Error::DeadlineExceeded, true),
    ] {
        let error = net::lookup_ip(&ctx, "four.test").unwrap_err();
        assert_eq!(classify_error(&error), ("four.test", false, is_timeout));
        assert_eq!(error.is_timeout(), is_timeout);
        let cause = DnsError::find(&error).unwrap().source().unwrap();
        let cause = cause.downcast_ref::<io::Error>().unwrap().get_ref().unwrap();
        assert_eq!(cause.downcast_ref(), Some(&expected));
    }
}

#[test]
fn a_hexadecimal_address_is_no_such_host_only_in_gos_api() {
    run_with_workers(1, || {
        let hosts = ["0x7f.1", "0x7f000001", "0X7F.0.0.1", "127.0x1"];
        for host in hosts {
            let dial_error = list_dial_targets("tcp", &format!("{host}:80")).unwrap_err();
            for error in [dial_error, net::lookup_host(host).unwrap_err()] {
                assert_eq!(error.kind(), ErrorKind::NotFound);
                assert_eq!(classify_error(&error), (host, true, false));
            }
        }
        assert_eq!(get_lookup_count(), 0);

        for host in hosts {
            let addresses: Vec<_> = (host, 80).to_socket_addrs().unwrap().collect();
            assert_eq!(addresses, [SocketAddr::from(([127, 0, 0, 1], 80))]);
        }
        assert_eq!(net::lookup_host("0x7f.example.test").unwrap(), ["127.0.0.1"]);
    });
}

#[test]
fn timed_out_dials_to_one_name_occupy_one_thread_and_other_names_resolve() {
    run_with_each_worker_count(|| {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let port = listener.addr().port().unwrap();
        let address = format!("{BLOCKED_NAME}:{port}");

        // This lookup starts for certain, and then has no waiter.
        let (ctx, cancel) = Context::background().with_cancel();
        let first_lookup = Caller::Task.start(move || net::lookup_ip(&ctx, BLOCKED_NAME));
        wait_for_lookup_count(1);
        cancel.cancel();
        first_lookup.wait().unwrap_err();

        let dials = [(); 100].map(|()| {
            let address = address.clone();
            Caller::Task.start(move || net::dial_timeout("tcp", address, ms(20)))
        });
        for error in dials.map(|dial| dial.wait().unwrap_err()) {
            assert!(error.is_timeout(), "{error}");
            assert_eq!(classify_error(&error), (BLOCKED_NAME, false, true));
        }
        net::dial_timeout("tcp", format!("localhost:{port}"), TEST_TIMEOUT).unwrap();
        assert_eq!(get_lookup_count(), 2);

        unblock_lookups();
        net::dial_timeout("tcp", address, TEST_TIMEOUT).unwrap();
    });
}

#[test]
fn both_apis_share_one_query_and_its_result_is_not_cached() {
    skip_in_mode!(OsThread, "a thread without a timeout calls the resolver itself");
    run_with_each_worker_count(|| {
        run_in_task(|| {
            const MISSING_NAME: &str = "blocked.unknown.test";
            let start_std_lookup = |host, port| {
                spawn_and_wait_until_parked(move || {
                    (host, port).to_socket_addrs().map(Vec::from_iter)
                })
            };
            let start_go_lookup =
                |host| spawn_and_wait_until_parked(move || net::lookup_host(host));
            let std_lookups = [80, 443].map(|port| (start_std_lookup(BLOCKED_NAME, port), port));
            let go_lookup = start_go_lookup(BLOCKED_NAME);
            let std_failure = start_std_lookup(MISSING_NAME, 0);
            let go_failure = start_go_lookup(MISSING_NAME);
            unblock_lookups();

            for (lookup, port) in std_lookups {
                let expected = SocketAddr::from(([127, 0, 0, 1], port));
                assert_eq!(lookup.join().unwrap().unwrap(), [expected]);
            }
            assert_eq!(go_lookup.join().unwrap().unwrap(), ["127.0.0.1"]);
            let std_error = std_failure.join().unwrap().unwrap_err();
            assert_eq!(classify_error(&std_error), (MISSING_NAME, true, false));
            assert_ne!(std_error.kind(), ErrorKind::NotFound);
            assert_eq!(go_failure.join().unwrap().unwrap_err().kind(), ErrorKind::NotFound);
            assert_eq!(get_lookup_count(), 2);

            net::lookup_host(BLOCKED_NAME).unwrap();
            assert_eq!(get_lookup_count(), 3);
        });
    });
}

#[test]
fn lookups_that_race_with_their_cancellation_do_not_affect_other_callers() {
    for_each_caller(|caller| {
        let run_lookups = |is_cancelled: bool| {
            for _ in 0..25 {
                let (ctx, cancel) = Context::background().with_cancel();
                if is_cancelled {
                    greenstd::spawn(move || cancel.cancel());
                }
                match net::lookup_ip(&ctx, "four.test") {
                    Ok(addresses) => assert_eq!(addresses, [std::net::Ipv4Addr::LOCALHOST]),
                    Err(error) => assert!(is_cancelled, "{error}"),
                }
            }
        };
        let callers =
            [true, true, false].map(|is_cancelled| caller.start(move || run_lookups(is_cancelled)));
        callers.into_iter().for_each(Call::wait);
    });
}

#[test]
fn with_the_resolvers_pool_full_timeouts_hold_and_literals_connect() {
    const POOL_SIZE: usize = 500;

    skip_in_mode!(OsThread, "a thread without a timeout calls the resolver itself");
    run_with_workers(2, || {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let (addr, port) = (listener.addr(), listener.addr().port().unwrap());
        let start_lookup = |index| {
            greenstd::spawn(move || net::lookup_host(&format!("blocked.{index}.four.test")))
        };
        let blocked_lookups: Vec<_> = (0..POOL_SIZE).map(start_lookup).collect();
        wait_for_lookup_count(POOL_SIZE);

        // A queued lookup must survive the timeout of one of its two waiters.
        let queued_lookup = Caller::Task.park(|| net::lookup_host("four.test"));
        for caller in [Caller::Task, Caller::Thread] {
            let addr = addr.clone();
            let dials = caller.start(move || {
                let (name, start) = (format!("localhost:{port}"), Instant::now());
                assert!(net::dial_timeout("tcp", &name, ms(20)).unwrap_err().is_timeout());
                assert!(start.elapsed() >= ms(20));
                let (ctx, _cancel) = Context::background().with_timeout(ms(5));
                assert!(Dialer::new().context(&ctx).dial("tcp", &name).unwrap_err().is_timeout());
                let shared_name = format!("four.test:{port}");
                assert!(net::dial_timeout("tcp", shared_name, ms(5)).unwrap_err().is_timeout());
                net::dial_timeout("tcp", addr, TEST_TIMEOUT).unwrap();
                assert_eq!(greenstd::blocking(|| 7), 7);
            });
            dials.wait();
        }

        unblock_lookups();
        blocked_lookups.into_iter().for_each(|lookup| assert!(lookup.join().unwrap().is_ok()));
        assert_eq!(queued_lookup.wait().unwrap(), ["127.0.0.1"]);
        net::dial_timeout("tcp", format!("four.second.test:{port}"), TEST_TIMEOUT).unwrap();
        assert_eq!(get_lookup_count(), POOL_SIZE + 2, "an abandoned lookup stayed in the queue");
    });
}
