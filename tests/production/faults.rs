//! Injected faults lose and corrupt nothing. These need `RUSTFLAGS="--cfg greenstd_faults"`.

use std::fmt::Debug;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use greenstd::faults::Fault;
use greenstd::net::{TcpListener, TcpStream};
use greenstd::os::unix::net::{UnixDatagram, UnixStream};
use greenstd::poll::Fd;
use greenstd::sync::{Barrier, Chan, Mutex};
use greenstd::{select, thread};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Child, MULTI_WORKER_COUNT, count_open_sockets};

const TRANSPARENT_FAULTS: [Fault; 3] = [Fault::Interrupt, Fault::ShortWrite, Fault::SpuriousWake];
const SYSCALL_FAULTS: [Fault; 3] = [Fault::Interrupt, Fault::NoBuffers, Fault::NoMemory];
const MAX_RUNS: usize = 100;

/// Runs `body` under several seeds on each back end, until each of `faults` was injected.
///
/// The number of injection points in a run depends on scheduling: a reader and a writer with equal
/// throughput on two cores rarely park.
fn run_with_faults(faults: &[Fault], body: fn(Caller)) {
    let names = faults.iter().map(|fault| fault.name()).collect::<Vec<_>>().join(",");
    for netpoll in ["epoll", "io_uring"] {
        for (seed, workers) in [("1", 1), ("2", 2), ("3", MULTI_WORKER_COUNT)] {
            let child = Child::new().workers(workers).env("GREENSTD_NETPOLL", netpoll);
            child.env("GREENSTD_FAULT_SEED", seed).env("GREENSTD_FAULTS", &names).run(|| {
                for _ in 0..MAX_RUNS {
                    body(Caller::Task);
                    body(Caller::Thread);
                    if faults.iter().all(|fault| fault.injected() > 0) {
                        break;
                    }
                }
                for fault in Fault::ALL {
                    assert_eq!(fault.injected() > 0, faults.contains(&fault), "{fault:?}");
                }
            });
        }
    }
}

/// Retries `call` while it fails with `ENOBUFS` or `ENOMEM`. Panics on any other error.
#[track_caller]
fn retry_on_enomem<T: Debug>(mut call: impl FnMut() -> io::Result<T>) -> T {
    loop {
        match call() {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOBUFS | libc::ENOMEM)) => {}
            result => return result.unwrap(),
        }
    }
}

fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (client.into(), retry_on_enomem(|| listener.accept()).0)
}

/// Sends a mebibyte by plain and vectored calls of many sizes, and checks what arrives.
fn assert_intact<S: Read + Write + Send + 'static>(caller: Caller, (mut from, mut to): (S, S)) {
    const LEN: usize = 1 << 20;
    let sizes = || [1, 5000, 2, 70_000, 300].into_iter().cycle().zip([true, false].repeat(LEN));
    let writer = caller.start(move || {
        let bytes = make_numbered_bytes(LEN);
        let mut rest = &bytes[..];
        for (size, is_vectored) in sizes() {
            let piece = &rest[..size.min(rest.len())];
            let (head, tail) = piece.split_at(piece.len() / 3);
            rest = &rest[retry_on_enomem(|| match is_vectored {
                true => from.write_vectored(&[head, &[], tail].map(IoSlice::new)),
                false => from.write(piece),
            })..];
            if rest.is_empty() {
                break;
            }
        }
    });
    let reader = caller.start(move || {
        let mut received: Vec<u8> = Vec::new();
        for (size, is_vectored) in sizes() {
            let mut buffer = vec![0; size];
            let len = retry_on_enomem(|| match (is_vectored, buffer.split_at_mut(size / 2)) {
                (true, (head, tail)) => to.read_vectored(&mut [head, tail].map(IoSliceMut::new)),
                (false, _) => to.read(&mut buffer),
            });
            if len == 0 {
                break;
            }
            received.extend(&buffer[..len]);
        }
        received
    });
    writer.wait();
    assert!(reader.wait() == make_numbered_bytes(LEN));
}

#[test]
fn nothing_is_injected_without_a_seed() {
    Child::new().env_remove("GREENSTD_FAULT_SEED").run(|| {
        assert_intact(Caller::Task, tcp_pair());
        assert_eq!(Fault::ALL.map(Fault::injected), [0; 5]);
    });
}

#[test]
fn streams_lose_no_byte() {
    run_with_faults(&Fault::ALL, |caller| {
        assert_intact(caller, tcp_pair());
        assert_intact(caller, UnixStream::pair().unwrap());
        let (reader, writer) = io::pipe().unwrap();
        let [from, to] = [OwnedFd::from(writer), reader.into()].map(|fd| Fd::new(fd).unwrap());
        assert_intact(caller, (from, to));
    });
}

#[test]
fn a_caller_never_sees_an_interruption_or_a_short_write_and_records_stay_whole() {
    const RECORD: usize = 20_000;
    run_with_faults(&TRANSPARENT_FAULTS, |caller| {
        let (from, mut to) = tcp_pair();
        let writers = [1, 2].map(|byte| {
            let mut from = from.clone();
            caller.start(move || (0..100).all(|_| from.write(&[byte; RECORD]).unwrap() == RECORD))
        });
        let reader = caller.start(move || {
            (0..200).all(|_| {
                let (mut record, mut filled) = (vec![0; RECORD], 0);
                while filled < RECORD {
                    filled += to.read(&mut record[filled..]).unwrap();
                }
                to.write_all(b".").unwrap();
                record == [record[0]; RECORD]
            })
        });
        let mut from = from;
        let acknowledgements = caller.start(move || from.read_exact(&mut [0; 200]).unwrap());
        assert!(reader.wait() && writers.map(Call::wait) == [true; 2]);
        acknowledgements.wait();
    });
}

#[test]
fn datagrams_arrive_whole_and_once() {
    run_with_faults(&SYSCALL_FAULTS, |caller| {
        let (from, to) = UnixDatagram::pair().unwrap();
        caller.start(move || {
            (1..500).for_each(|len| _ = retry_on_enomem(|| from.send(&make_numbered_bytes(len))))
        });
        let receive = move |len| {
            let mut buffer = [0; 512];
            let received = retry_on_enomem(|| to.recv(&mut buffer));
            buffer[..received] == make_numbered_bytes(len)
        };
        assert!(caller.start(move || (1..500).all(receive)).wait());
    });
}

#[test]
fn every_connection_is_accepted_once_and_none_leaks() {
    run_with_faults(&SYSCALL_FAULTS, |caller| {
        let sockets = count_open_sockets();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        for _ in 0..100 {
            let acceptor = listener.clone();
            let accepted = caller.start(move || retry_on_enomem(|| acceptor.accept()).1);
            let peer = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            assert_eq!(accepted.wait(), peer.local_addr().unwrap());
        }
        listener.close().unwrap();
        assert_eq!(count_open_sockets(), sockets);
    });
}

#[test]
fn a_spurious_wake_ends_no_sleep_and_no_timeout_early() {
    const TIME: Duration = Duration::from_micros(300);
    run_with_faults(&[Fault::SpuriousWake], |caller| {
        let check = || {
            let (stream, _peer) = UnixStream::pair().unwrap();
            stream.set_read_timeout(Some(TIME)).unwrap();
            let waits: [&dyn Fn(); 3] = [
                &|| thread::sleep(TIME),
                &|| assert!(Chan::<()>::new(0).recv_timeout(TIME).is_err()),
                &|| assert!((&stream).read(&mut [0]).is_err()),
            ];
            for wait in waits.repeat(30) {
                let start = Instant::now();
                wait();
                assert!(start.elapsed() >= TIME);
            }
        };
        caller.start(check).wait();
    });
}

#[test]
fn a_spurious_wake_opens_no_lock_and_drops_no_message() {
    const THREAD_COUNT: usize = 4;
    const ROUNDS: usize = 200;
    run_with_faults(&[Fault::SpuriousWake], |caller| {
        let shared = Arc::new((Mutex::new(0), Barrier::new(THREAD_COUNT)));
        let chans = [Chan::new(0), Chan::new(1)];
        let parties = [(); THREAD_COUNT].map(|()| {
            let (shared, chans) = (Arc::clone(&shared), chans.clone());
            caller.start(move || {
                for round in 0..ROUNDS {
                    let mut next = shared.0.lock().unwrap();
                    let number = *next;
                    chans[number % 2].send(number);
                    *next = number + 1;
                    drop(next);
                    shared.1.wait();
                    assert!(*shared.0.lock().unwrap() >= (round + 1) * THREAD_COUNT);
                }
            })
        });
        let [even, odd] = chans;
        let receive = move |_| select! { recv(even) -> n => n, recv(odd) -> n => n };
        let receive_all =
            move || (0..THREAD_COUNT * ROUNDS).filter_map(receive).collect::<Vec<_>>();
        let mut received = caller.start(receive_all).wait();
        parties.into_iter().for_each(Call::wait);
        received.sort_unstable();
        assert!(received.into_iter().eq(0..THREAD_COUNT * ROUNDS));
    });
}
