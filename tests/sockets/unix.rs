//! What is particular to Unix sockets.

use std::io::{ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Instant;

use greenstd::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use socket2::{MsgHdr, SockRef};

use crate::fixtures::*;
use crate::support::tasks::{
    for_each_caller, run_in_task_and_thread, run_isolated_in_task, spawn_and_wait_until_parked,
};
use crate::support::{TempDir, error_kind};

fn make_accept_closure(
    listener: &UnixListener,
) -> impl FnOnce() -> std::io::Result<UnixStream> + use<> {
    let listener = listener.clone();
    move || Ok(listener.accept()?.0)
}

#[test]
fn a_deadline_and_a_close_end_accepts() {
    for_each_caller(|caller| {
        let directory = TempDir::new();
        let path = directory.path("s");
        let listener = UnixListener::bind(&path).unwrap();
        let call = caller.park(make_accept_closure(&listener));
        listener.set_deadline(Some(Instant::now())).unwrap();
        assert_past_deadline(call.wait());
        listener.set_deadline(None).unwrap();

        let theirs = listener.clone();
        let (looping, call) = (
            caller.park(move || theirs.incoming().count()),
            caller.park(make_accept_closure(&listener)),
        );
        listener.close().unwrap();
        assert_eq!(error_kind(UnixStream::connect(&path)), ErrorKind::ConnectionRefused);
        assert_eq!(looping.wait(), 0);
        assert_closed(call.wait());
        assert_eq!(listener.local_addr().unwrap().as_pathname(), Some(&*path));
    });
}

#[test]
fn two_acceptors_on_an_adopted_listener_park_and_are_served() {
    run_isolated_in_task(|| {
        let directory = TempDir::new();
        let path = directory.path("s");
        let listener = std::os::unix::net::UnixListener::bind(&path).unwrap().into();
        let acceptors =
            [(); 2].map(|()| spawn_and_wait_until_parked(make_accept_closure(&listener)));
        let clients = [(); 2].map(|()| UnixStream::connect(&path).unwrap());
        acceptors.into_iter().for_each(|acceptor| drop(acceptor.join().unwrap().unwrap()));
        clients[0].close().unwrap();
        assert_eq!(clients[0].peer_addr().unwrap().as_pathname(), Some(&*path));
    });
}

fn send_with_descriptor(stream: &UnixStream, bytes: &[u8], fd: BorrowedFd<'_>) {
    #[repr(C)]
    struct Rights(libc::cmsghdr, libc::c_int);

    // SAFETY: all zeros is a valid value of both fields. Once the fields are set, the first
    // `CMSG_LEN` bytes have no padding.
    let control = unsafe {
        let mut rights: Rights = std::mem::zeroed();
        let len = libc::CMSG_LEN(size_of::<libc::c_int>() as _);
        (rights.0.cmsg_level, rights.0.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        (rights.0.cmsg_len, rights.1) = (len as _, fd.as_raw_fd());
        std::slice::from_raw_parts((&raw const rights).cast::<u8>(), len as usize).to_vec()
    };
    let slices = [IoSlice::new(bytes)];
    let message = MsgHdr::new().with_buffers(&slices).with_control(&control);
    assert_eq!(SockRef::from(stream).sendmsg(&message, 0).unwrap(), bytes.len());
}

#[test]
fn a_passed_descriptor_does_not_strand_the_data_behind_it() {
    run_isolated_in_task(|| {
        let (receiver, mut sender) = UnixStream::pair().unwrap();
        let reads =
            spawn_and_wait_until_parked(move || [(); 2].map(|()| read_some(&receiver).unwrap()));
        send_with_descriptor(&sender, b"before", std::io::stderr().as_fd());
        sender.write_all(b"after").unwrap();
        assert_eq!(reads.join().unwrap(), [&b"before"[..], b"after"]);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn no_mix_of_data_descriptors_and_urgent_bytes_strands_any_or_hides_the_end() {
    run_isolated_in_task(|| {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut receiver, mut sender) = UnixStream::pair().unwrap();
            let (arrived, arrivals) = greenstd::sync::mpsc::channel();
            let reader = spawn_and_wait_until_parked(move || {
                while let len @ 1.. = receiver.read(&mut [0; 64]).unwrap() {
                    (0..len).for_each(|_| arrived.send(()).unwrap());
                }
            });
            for is_last in [false, false, true] {
                let pieces = random.usize(1..5);
                // A second urgent byte would turn an unread one into data. Some kernels have none.
                let urgent_at = random.usize(..16);
                for piece in 0..pieces {
                    if piece == urgent_at {
                        let _ = SockRef::from(&sender).send_out_of_band(b"!");
                    }
                    match random.bool() {
                        true => sender.write_all(b"x").unwrap(),
                        false => send_with_descriptor(&sender, b"x", std::io::stderr().as_fd()),
                    }
                }
                if is_last {
                    sender.shutdown(std::net::Shutdown::Write).unwrap();
                }
                (0..pieces)
                    .for_each(|_| arrivals.recv_timeout(crate::support::TEST_TIMEOUT).unwrap());
            }
            reader.join().unwrap();
            assert!(arrivals.try_recv().is_err());
        }
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_change_of_credentials_does_not_strand_the_data_behind_it() {
    run_isolated_in_task(|| {
        let directory = TempDir::new();
        let listener = UnixListener::bind(directory.path("s")).unwrap();
        SockRef::from(&listener).set_passcred(true).unwrap();
        let mut sender = std::os::unix::net::UnixStream::connect(directory.path("s")).unwrap();
        let (receiver, _) = listener.accept().unwrap();
        let reads =
            spawn_and_wait_until_parked(move || [(); 2].map(|()| read_some(&receiver).unwrap()));
        // Nothing here parks, so both pieces are queued before the first read.
        let output = std::os::fd::OwnedFd::from(sender.try_clone().unwrap());
        assert!(std::process::Command::new("echo").stdout(output).status().unwrap().success());
        sender.write_all(b"after").unwrap();
        assert_eq!(reads.join().unwrap(), [&b"\n"[..], b"after"]);
    });
}

#[test]
fn sending_to_a_peer_that_has_gone_is_an_error_and_not_a_signal() {
    run_in_task_and_thread(|| {
        // SAFETY: the default action is valid for every signal.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (mut stream, _) = UnixStream::pair().unwrap();
        assert_eq!(error_kind(stream.write(b"x")), ErrorKind::BrokenPipe);
        assert_eq!(
            error_kind(stream.write_vectored(&[IoSlice::new(b"x"); 2])),
            ErrorKind::BrokenPipe
        );
        let (datagram, _peer) = UnixDatagram::pair().unwrap();
        datagram.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(error_kind(datagram.send(b"x")), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_duplicate_outlives_a_socket_that_has_parked() {
    run_isolated_in_task(|| {
        let (mut stream, mut peer) = UnixStream::pair().unwrap();
        for _ in 0..3 {
            let duplicate = std::os::unix::net::UnixStream::from(stream.clone());
            let reader = spawn_and_wait_until_parked(move || stream.read(&mut [0]));
            peer.write_all(b"x").unwrap();
            assert_eq!(reader.join().unwrap().unwrap(), 1);
            stream = duplicate.into();
        }
    });
}

/// Linux has no event for the end of these waits.
#[cfg(target_os = "linux")]
mod full {
    use std::path::PathBuf;

    use super::*;
    use crate::support::tasks::Call;
    use crate::support::{ms, read_cpu_time};

    /// A loop that spins, even on a loaded machine, uses several times this much.
    #[track_caller]
    fn assert_idle<T>(call: &Call<T>) {
        call.assert_still_waiting();
        let before = read_cpu_time();
        std::thread::sleep(ms(250));
        assert!(read_cpu_time() - before < ms(20), "{:?}", read_cpu_time() - before);
        call.assert_still_waiting();
    }

    fn make_full_listener(directory: &TempDir) -> (UnixListener, PathBuf) {
        let path = directory.path("s");
        let listener = UnixListener::bind(&path).unwrap();
        SockRef::from(&listener).listen(0).unwrap();
        UnixStream::connect(&path).unwrap();
        (listener, path)
    }

    /// Returns the receiver, and a sender whose own buffer is empty.
    fn make_full_receiver(directory: &TempDir) -> (UnixDatagram, UnixDatagram) {
        let receiver = UnixDatagram::bind(directory.path("d")).unwrap();
        loop {
            let sender = UnixDatagram::unbound().unwrap();
            sender.set_nonblocking(true).unwrap();
            if (0..).take_while(|_| sender.send_to(b"x", directory.path("d")).is_ok()).count() == 0
            {
                sender.set_nonblocking(false).unwrap();
                return (receiver, sender);
            }
        }
    }

    #[test]
    fn a_send_to_a_full_peer_delays_no_other_send() {
        for_each_caller(|caller| {
            let directory = TempDir::new();
            let (_full_receiver, sender) = make_full_receiver(&directory);
            let other_receiver = UnixDatagram::bind(directory.path("other")).unwrap();
            let (first_sender, path) = (sender.clone(), directory.path("d"));
            let first_send = caller.park(move || first_sender.send_to(b"x", path));
            sender.send_to(b"y", directory.path("other")).unwrap();
            assert_eq!(other_receiver.recv(&mut [0; 2]).unwrap(), 1);
            sender.close().unwrap();
            assert_closed(first_send.wait());
        });
    }

    #[test]
    fn a_connect_parks_until_the_backlog_has_room() {
        for_each_caller(|caller| {
            let directory = TempDir::new();
            let (listener, path) = make_full_listener(&directory);
            let call = caller.park(|| UnixStream::connect(path));
            assert_idle(&call);
            listener.accept().unwrap();
            call.wait().unwrap().write_all(b"in").unwrap();
            assert_eq!(read_all(listener.accept().unwrap().0), b"in");
        });
    }

    #[test]
    fn a_parked_connect_is_refused_when_the_listener_closes() {
        for_each_caller(|caller| {
            let directory = TempDir::new();
            let (listener, path) = make_full_listener(&directory);
            let call = caller.park(|| UnixStream::connect(path));
            listener.close().unwrap();
            assert_eq!(error_kind(call.wait()), ErrorKind::ConnectionRefused);
        });
    }

    #[test]
    fn a_crowd_gets_through_a_backlog_of_one() {
        run_isolated_in_task(|| {
            let directory = TempDir::new();
            let (listener, path) = make_full_listener(&directory);
            for (n, path) in vec![path; 100].into_iter().enumerate() {
                greenstd::spawn(move || UnixStream::connect(path)?.write_all(&[n as u8]));
            }
            let streams = listener.incoming().take(101);
            let mut numbers: Vec<u8> =
                streams.flat_map(|stream| read_all(stream.unwrap())).collect();
            numbers.sort();
            assert!(numbers.into_iter().eq(0..100));
        });
    }

    #[test]
    fn an_unconnected_send_parks_until_the_peer_has_room() {
        for_each_caller(|caller| {
            let directory = TempDir::new();
            let ((receiver, sender), path) = (make_full_receiver(&directory), directory.path("d"));
            let call = caller.park(move || sender.send_to(b"last", path));
            assert_idle(&call);
            while receiver.recv(&mut [0; 8]).unwrap() != 4 {}
            assert_eq!(call.wait().unwrap(), 4);
        });
    }

    #[test]
    fn a_connected_send_parks_until_the_peer_has_room() {
        for_each_caller(|caller| {
            let directory = TempDir::new();
            let (receiver, sender) = make_full_receiver(&directory);
            sender.connect(directory.path("d")).unwrap();
            let call = caller.park(move || sender.send(b"last"));
            assert_idle(&call);
            receiver.recv(&mut [0]).unwrap();
            assert_eq!(call.wait().unwrap(), 4);
        });
    }

    #[test]
    fn a_deadline_and_a_close_end_an_unconnected_send() {
        for_each_caller(|caller| {
            let directory = TempDir::new();
            let (_receiver, sender) = make_full_receiver(&directory);
            let send = || {
                let (sender, path) = (sender.clone(), directory.path("d"));
                caller.park(move || sender.send_to(b"x", path))
            };
            let call = send();
            sender.set_deadline(Some(Instant::now())).unwrap();
            assert_past_deadline(call.wait());
            sender.set_deadline(None).unwrap();
            let call = send();
            sender.close().unwrap();
            assert_closed(call.wait());
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_sender_whose_name_std_cannot_express_is_unnamed() {
    run_in_task_and_thread(|| {
        let directory = TempDir::new();
        let receiver = UnixDatagram::bind(directory.path("d")).unwrap();
        let sender = UnixDatagram::unbound().unwrap();
        let mut address =
            libc::sockaddr_un { sun_family: libc::AF_UNIX as _, sun_path: [b'x' as _; 108] };
        let prefix = directory.path("").into_os_string().into_encoded_bytes();
        address.sun_path.iter_mut().zip(prefix).for_each(|(to, byte)| *to = byte as _);
        let (pointer, len) = ((&raw const address).cast(), size_of_val(&address) as _);
        // SAFETY: the pointer and the length describe `address`.
        assert_eq!(unsafe { libc::bind(sender.as_raw_fd(), pointer, len) }, 0);

        sender.send_to(b"kept", directory.path("d")).unwrap();
        let (len, from) = receiver.recv_from(&mut [0; 8]).unwrap();
        assert!(len == 4 && from.is_unnamed());
    });
}

#[test]
fn a_shutdown_fails_a_parked_write() {
    for_each_caller(|caller| {
        let (stream, _peer) = UnixStream::pair().unwrap();
        let mut writer = stream.clone();
        let call = caller.park(move || writer.write_all(&vec![0; 16 << 20]));
        call.assert_still_waiting();
        stream.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(error_kind(call.wait()), ErrorKind::BrokenPipe);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_shutdown_ends_every_kind_of_wait_on_a_datagram_socket() {
    for_each_caller(|caller| {
        let (socket, _peer) = UnixDatagram::pair().unwrap();
        let sender = socket.clone();
        let mut fd = greenstd::poll::Fd::new(socket.as_fd().try_clone_to_owned().unwrap()).unwrap();
        let read = caller.park(move || fd.read_vectored(&mut [std::io::IoSliceMut::new(&mut [0])]));
        let send =
            caller.park(move || std::iter::repeat_with(|| sender.send(b"x")).find_map(Result::err));
        send.assert_still_waiting();
        socket.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(send.wait().unwrap().kind(), ErrorKind::BrokenPipe);
        socket.shutdown(std::net::Shutdown::Read).unwrap();
        assert_eq!(read.wait().unwrap(), 0);
    });
}
