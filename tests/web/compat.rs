//! Futures, tokio's traits and tower's services, without a tokio runtime.

use std::convert::Infallible;
use std::future::{Ready, pending, ready};
use std::io::{self, ErrorKind, Write};
use std::task::Poll;

use greenstd::compat::Async;
use greenstd::context::{Context, Error};
use greenstd::http::{Body, Response, Server, TestServer, types};
use greenstd::{block_on, block_on_context, net};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::fixtures::*;
use crate::support::sockets::{make_tcp_conn_pair, read_all};
use crate::support::tasks::*;
use crate::support::{error_kind, make_test_bytes};

#[test]
fn both_directions_of_a_connection_flow_at_once() {
    run_in_task_and_thread(|| {
        for (near, far) in [make_tcp_conn_pair(), net::pipe()] {
            greenstd::spawn(move || io::copy(&mut &far, &mut &far));
            let (mut reader, mut writer) = tokio::io::split(Async::new(near));
            greenstd::spawn(move || {
                block_on(async {
                    writer.write_all(&make_test_bytes(1, 1 << 20)).await?;
                    writer.shutdown().await
                })
            });
            let mut received = Vec::new();
            block_on(reader.read_to_end(&mut received)).unwrap();
            assert!(received == make_test_bytes(1, 1 << 20));
        }
    });
}

#[test]
fn a_drop_sends_what_was_written_and_ends_a_pending_read() {
    run_in_task_and_thread(|| {
        let (near, far) = net::pipe();
        let mut stream = Async::new(near);
        let (context, _) = Context::background().with_timeout(crate::support::ms(1));
        assert!(block_on_context(&context, stream.read_u8()).is_err());
        block_on(stream.write_all(b"last")).unwrap();
        drop(stream);
        assert_eq!(read_all(far), b"last");
    });
}

#[test]
fn the_error_of_a_write_fails_the_flush_and_every_later_write() {
    run_in_task_and_thread(|| {
        let mut stream = Async::new(net::pipe().0);
        block_on(stream.write_all(b"lost")).unwrap();
        assert_eq!(error_kind(block_on(stream.flush())), ErrorKind::BrokenPipe);
        assert_eq!(error_kind(block_on(stream.write_all(b"more"))), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_cancellation_ends_the_wait_for_a_future() {
    for_each_caller(|caller| {
        let (context, cancel) = Context::background().with_cancel();
        assert_eq!(block_on_context(&context, ready(7)), Ok(7));
        let call = caller.park(move || block_on_context(&context, pending::<()>()));
        cancel.cancel();
        assert_eq!(call.wait(), Err(Error::Canceled));
    });
}

#[test]
fn a_raw_read_waits_in_any_mode_and_obeys_a_close() {
    for_each_caller(|caller| {
        for is_nonblocking in [false, true] {
            let (mut near, far) = greenstd::os::unix::net::UnixStream::pair().unwrap();
            socket2::SockRef::from(&far).set_nonblocking(is_nonblocking).unwrap();
            let start_read = || {
                let (far, mut buffer) = (far.clone(), [std::mem::MaybeUninit::uninit(); 8]);
                caller
                    .park(move || far.read_with(|fd| socket2::SockRef::from(&fd).recv(&mut buffer)))
            };
            let read = start_read();
            near.write_all(b"raw").unwrap();
            assert_eq!(read.wait().unwrap(), 3);
            let read = start_read();
            far.close().unwrap();
            crate::support::sockets::assert_closed(read.wait());
        }
    });
}

#[derive(Clone)]
struct EchoService;

impl tower_service::Service<types::Request<Body>> for EchoService {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Ready<Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: types::Request<Body>) -> Self::Future {
        assert!(request.extensions().get::<Context>().is_some());
        ready(Ok(Response::builder().status(202).body(request.into_body()).unwrap()))
    }
}

#[test]
fn a_tower_service_is_served() {
    run_with_each_protocol(|client| {
        let (server, text) =
            (TestServer::start(Server::from_tower(EchoService)).unwrap(), "x".repeat(100_000));
        assert!(read_response(client.post(server.url("/"), "a/b", text.clone())) == (202, text));
    });
}
