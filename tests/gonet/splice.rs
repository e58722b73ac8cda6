//! When `copy_to` uses `splice`, and when it must not.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::Ordering::SeqCst;

use greenstd::net::{Conn, Connection};
use greenstd::os::unix::net::UnixStream;
use socket2::SockRef;

use crate::copy::Relay;
use crate::fixtures::get_socket;
use crate::support::sockets::{
    assert_transfers, make_tcp_conn_pair, make_unix_conn_pair, read_all,
};
use crate::support::tasks::{Caller, for_each_caller};
use crate::support::{make_test_bytes, run_with_workers, set_descriptor_limit, wait_until};
use crate::syscalls::{IS_SPLICE_DISABLED, get_spliced_len};

/// Enough queued data for a copy to switch to `splice`, and little enough to fit in a socket buffer.
const BURST_LEN: usize = 100_000;

fn count_open_pipe_fds() -> usize {
    let files =
        fs::read_dir("/dev/fd").unwrap().filter_map(|entry| fs::metadata(entry.ok()?.path()).ok());
    files.filter(|file| file.file_type().is_fifo()).count()
}

/// Returns a pair whose second end has `BURST_LEN` bytes to read.
fn make_prefilled_pair() -> (Conn, Conn) {
    let (mut client, from) = make_unix_conn_pair();
    client.write_all(&make_test_bytes(0, BURST_LEN)).unwrap();
    (client, from)
}

/// Takes the descriptor's number from `Debug`, since a socket that has been borrowed is not spliced.
fn shrink_send_buffer(stream: &UnixStream) {
    let text = format!("{stream:?}");
    let raw_fd = text.split(' ').find_map(|word| word.parse().ok()).unwrap();
    // SAFETY: `stream` keeps the descriptor open.
    let fd = unsafe { std::os::fd::BorrowedFd::borrow_raw(raw_fd) };
    SockRef::from(&fd).set_send_buffer_size(50_000).unwrap();
}

/// Runs a relay with a prefilled source to its end, and returns how many of the bytes were spliced.
fn run_and_count_spliced(relay: Relay, caller: Caller) -> usize {
    let before = get_spliced_len();
    relay.client.close_write().unwrap();
    let copy = relay.start(caller);
    let mut received = vec![0; BURST_LEN];
    (&relay.server).read_exact(&mut received).unwrap();
    assert!(received == make_test_bytes(0, BURST_LEN));
    assert_eq!(copy.wait().unwrap(), BURST_LEN as u64);
    get_spliced_len() - before
}

#[test]
fn bulk_is_spliced_and_small_messages_are_not() {
    for_each_caller(|caller| {
        assert!(
            run_and_count_spliced(Relay::new(make_prefilled_pair(), make_tcp_conn_pair()), caller)
                > 0
        );

        let (relay, before) = (Relay::tcp(), get_spliced_len());
        let _copy = relay.start(caller);
        (0..100).for_each(|_| assert_transfers(&relay.client, &relay.server));
        assert_eq!(get_spliced_len(), before);
    });
}

#[test]
fn a_wrapped_connection_is_never_bypassed() {
    struct Wrapper(Conn);

    impl Connection for Wrapper {
        fn inner(&self) -> Option<&Conn> {
            Some(&self.0)
        }
    }

    run_with_workers(1, || {
        let (to, server) = make_tcp_conn_pair();
        assert_eq!(
            run_and_count_spliced(
                Relay::new(make_prefilled_pair(), (Conn::new(Wrapper(to)), server)),
                Caller::Task
            ),
            0
        );
    });
}

#[test]
fn a_socket_that_may_block_is_copied_without_splice() {
    run_with_workers(1, || {
        let (to, server) = std::os::unix::net::UnixStream::pair().unwrap();
        let sink = (UnixStream::from(to).into(), UnixStream::from(server).into());
        assert_eq!(run_and_count_spliced(Relay::new(make_prefilled_pair(), sink), Caller::Task), 0);
    });
}

#[test]
fn a_destination_that_turns_blocking_midway_loses_nothing() {
    run_with_workers(1, || {
        let (to, server) = UnixStream::pair().unwrap();
        let relay = Relay::new(make_prefilled_pair(), (to.clone().into(), server.into()));
        (&relay.client).write_all(&make_test_bytes(0, BURST_LEN)).unwrap();
        relay.client.close_write().unwrap();
        shrink_send_buffer(&to);
        let copy = relay.start(Caller::Task);
        wait_until(|| count_open_pipe_fds() > 0 && get_spliced_len() > 0);
        let _exported = OwnedFd::from(to);

        let mut received = vec![0; 2 * BURST_LEN];
        (&relay.server).read_exact(&mut received).unwrap();
        assert!(received == make_test_bytes(0, BURST_LEN).repeat(2));
        assert_eq!(copy.wait().unwrap(), 2 * BURST_LEN as u64);
    });
}

#[test]
fn a_copy_continues_without_a_pipe_or_without_splice() {
    run_with_workers(1, || {
        IS_SPLICE_DISABLED.store(true, SeqCst);
        assert_eq!(
            run_and_count_spliced(
                Relay::new(make_prefilled_pair(), make_tcp_conn_pair()),
                Caller::Task
            ),
            0
        );
        IS_SPLICE_DISABLED.store(false, SeqCst);

        let relay = Relay::new(make_prefilled_pair(), make_tcp_conn_pair());
        set_descriptor_limit(64);
        let _all: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
        assert_eq!(run_and_count_spliced(relay, Caller::Task), 0);
    });
}

#[test]
fn idle_copies_hold_no_pipe_and_blocked_ones_a_limited_number() {
    run_with_workers(1, || {
        let start = |_| {
            let (to, server) = UnixStream::pair().unwrap();
            shrink_send_buffer(&to);
            let relay = Relay::new(make_prefilled_pair(), (to.into(), server.into()));
            (&relay.client).write_all(&make_test_bytes(0, BURST_LEN)).unwrap();
            (relay.start(Caller::Task), relay)
        };
        let before = count_open_pipe_fds();
        let relays: Vec<_> = (0..100).map(start).collect();
        wait_until(|| count_open_pipe_fds() >= before + 128);
        relays[99].0.assert_still_waiting();
        assert_eq!(count_open_pipe_fds(), before + 128);

        for (_, relay) in &relays {
            let mut received = vec![0; 2 * BURST_LEN];
            (&relay.server).read_exact(&mut received).unwrap();
            assert!(received == make_test_bytes(0, BURST_LEN).repeat(2));
        }
        wait_until(|| count_open_pipe_fds() == before);
        relays.iter().for_each(|(_, relay)| assert_transfers(&relay.client, &relay.server));
    });
}

#[test]
fn urgent_data_is_not_taken_for_the_end() {
    for_each_caller(|caller| {
        let (relay, before) = (Relay::tcp(), get_spliced_len());
        let Relay { mut client, from, to, server } = relay;
        let copy = caller.start(move || from.copy_to(&to).unwrap());
        let received = Caller::Thread.start(move || read_all(server));
        let (block, mut blocks) = (make_test_bytes(0, 1 << 20), 0);
        while get_spliced_len() == before {
            client.write_all(&block).unwrap();
            blocks += 1;
        }
        get_socket(&client).set_nonblocking(false).unwrap();
        get_socket(&client).send_out_of_band(b"!").unwrap();
        client.write_all(b"tail").and(client.close_write()).unwrap();
        assert_eq!(copy.wait(), (blocks << 20) + 4);
        assert!(received.wait().ends_with(b"tail"));
    });
}

#[test]
fn a_shut_down_receiver_is_an_error_with_sigpipe_at_its_default() {
    for_each_caller(|caller| {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (to, server) = UnixStream::pair().unwrap();
        shrink_send_buffer(&to);
        let relay = Relay::new(make_prefilled_pair(), (to.into(), server.clone().into()));
        (&relay.client).write_all(&make_test_bytes(0, BURST_LEN)).unwrap();
        let (before, from, to) = (get_spliced_len(), relay.from.clone(), relay.to.clone());
        let copy = caller.start(move || (from.copy_to(&to), is_sigpipe_blocked()));
        wait_until(|| get_spliced_len() > before);
        server.shutdown(Shutdown::Read).unwrap();

        let (result, is_blocked) = copy.wait();
        assert_eq!(result.unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert!(!is_blocked);
    });
}

fn is_sigpipe_blocked() -> bool {
    // SAFETY: a set of zeros is valid, and without a new set the call only reads the mask.
    unsafe {
        let mut mask = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, std::ptr::null(), &mut mask);
        libc::sigismember(&mask, libc::SIGPIPE) == 1
    }
}
