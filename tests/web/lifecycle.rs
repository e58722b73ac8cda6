//! Shutting a server down.

use std::io::{ErrorKind, Write};

use greenstd::context::Context;
use greenstd::http::{Client, Server, TestServer};
use greenstd::sync::Chan;

use crate::fixtures::*;
use crate::support::sockets::read_all;
use crate::support::tasks::{Call, Caller};
use crate::support::{error_kind, ms, wait_until};

/// Returns a server with a request in progress, which ends when the channel closes or its context ends.
fn start_busy_server(
    client: Client,
) -> (Server, TestServer, Chan<()>, Call<std::io::Result<String>>) {
    let release = Chan::new(0);
    let receiver = release.receiver();
    let server = make_server(move |writer, request| {
        if request.uri().path() == "/wait" {
            receiver.recv();
            greenstd::select! { recv(receiver) => {} recv(request.context().done()) => {} }
        }
        Ok(write!(writer, "done")?)
    });
    let running = TestServer::start(server.clone()).unwrap();
    let url = running.url("/wait");
    let call = Caller::Task.start(move || std::io::read_to_string(client.get(url)?.into_body()));
    release.send(());
    (server, running, release, call)
}

#[test]
fn a_shutdown_closes_idle_connections_and_waits_for_requests() {
    run_with_each_protocol(|client| {
        let (server, running, release, call) = start_busy_server(client);
        let mut idle = connect_raw(&running);
        idle.write_all(b"HEAD / HTTP/1.1\r\nhost: a\r\n\r\n").unwrap();
        assert_eq!(list_statuses(&read_head(&idle)), [200]);

        let shutdown = Caller::Thread.start(move || server.shutdown(&Context::background()));
        assert_eq!(read_all(idle), b"");
        shutdown.assert_still_waiting();
        release.close();
        assert_eq!(call.wait().unwrap(), "done");
        shutdown.wait().unwrap();
    });
}

#[test]
fn a_shutdown_ends_with_its_context_and_a_close_ends_the_rest() {
    run_with_each_protocol(|client| {
        let (server, _running, _release, call) = start_busy_server(client);
        let (context, _) = Context::background().with_timeout(ms(5));
        assert_eq!(error_kind(server.shutdown(&context)), ErrorKind::TimedOut);
        server.close();
        assert!(call.wait().is_err());
        server.shutdown(&Context::background()).unwrap();
    });
}

#[test]
fn a_server_and_a_client_that_are_dropped_leave_no_task_and_no_socket() {
    run_with_each_protocol(|client| {
        let server = start_server(echo_body);
        (0..3).for_each(|_| {
            assert_eq!(read_response(client.post(server.url("/"), "a/b", "c")).1, "c")
        });
        drop(client);
        // What remains is the accept loop.
        wait_until(|| greenstd::stats().tasks == 1);
        drop(server);
        wait_until(|| greenstd::stats().tasks == 0);
    });
}
