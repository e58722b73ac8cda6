//! `poll::Fd` on what is not a socket. `rules` has what it shares with sockets.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use greenstd::poll::Fd;

use crate::fixtures::*;
use crate::support::tasks::{
    for_each_caller, run_in_task_and_thread, run_isolated_in_task, spawn_and_wait_until_parked,
};
use crate::support::{TempDir, error_kind};
use crate::terminal::open_terminal;

fn adopt(fd: impl Into<OwnedFd>) -> Fd {
    Fd::new(fd.into()).unwrap()
}

pub fn is_nonblocking(fd: impl AsFd) -> bool {
    socket2::SockRef::from(&fd).nonblocking().unwrap()
}

#[test]
fn closing_a_pipes_writer_gives_its_parked_reader_the_end() {
    for_each_caller(|caller| {
        let (reader, writer) = io::pipe().unwrap();
        let (reader, mut writer) = (adopt(reader), adopt(writer));
        let call = caller.park(|| read_all(reader));
        assert_eq!(writer.write_vectored(&[b"ab", b"cd"].map(|s| IoSlice::new(s))).unwrap(), 4);
        writer.close().unwrap();
        assert_eq!(call.wait(), b"abcd");
    });
}

#[test]
fn a_named_pipes_parked_reader_gets_the_end_when_the_last_writer_leaves() {
    for_each_caller(|caller| {
        let directory = TempDir::new();
        let path = directory.path("pipe");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let reader = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let reader = adopt(reader.unwrap());
        let mut writer = File::options().write(true).open(&path).unwrap();
        writer.write_all(b"named").unwrap();
        let call = caller.park(|| read_all(reader));
        drop(writer);
        assert_eq!(call.wait(), b"named");
    });
}

#[test]
fn a_child_is_fed_and_drained_at_once() {
    run_in_task_and_thread(|| {
        let mut command = Command::new("cat");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut input = adopt(child.stdin.take().unwrap());
        greenstd::spawn(move || input.write_all(&make_test_bytes(2, 4 << 20)));
        assert!(read_all(adopt(child.stdout.take().unwrap())) == make_test_bytes(2, 4 << 20));
        assert!(greenstd::blocking(|| child.wait()).unwrap().success());
    });
}

#[test]
fn a_terminal_is_left_blocking_for_those_who_share_it() {
    let endings: [fn(Fd); 4] = [
        drop,
        |fd| fd.close().unwrap(),
        |fd| drop(OwnedFd::from(fd)),
        |fd| fd.as_fd().try_clone_to_owned().map(drop).and(fd.close()).unwrap(),
    ];
    crate::support::run_with_workers(1, || {
        for end in endings {
            let (shared, _master) = open_terminal();
            let fd = adopt(shared.try_clone().unwrap());
            assert!(!is_nonblocking(&shared));
            end(fd);
            assert!(!is_nonblocking(&shared));
        }
    });
}

#[test]
fn a_pipe_that_was_adopted_twice_still_parks_when_the_first_is_closed() {
    for_each_caller(|caller| {
        let (shared, _writer) = io::pipe().unwrap();
        let [first, second] = [(); 2].map(|()| adopt(shared.try_clone().unwrap()));
        drop(first);
        second.set_read_deadline(Some(Instant::now() + crate::support::ms(20))).unwrap();
        assert_eq!(
            error_kind(caller.start(move || read_some(&second)).wait()),
            ErrorKind::TimedOut
        );
        assert!(!is_nonblocking(&shared));
    });
}

#[test]
fn a_terminal_reports_control_d_and_goes_on() {
    run_in_task_and_thread(|| {
        let (terminal, master) = open_terminal();
        let (terminal, mut master) = (adopt(terminal), adopt(master));
        master.write_all(b"one\n\x04two\n").unwrap();
        assert_eq!([(); 3].map(|()| read_some(&terminal).unwrap()), [&b"one\n"[..], b"", b"two\n"]);
    });
}

#[test]
fn a_file_is_written_and_read_at_its_offset() {
    run_in_task_and_thread(|| {
        let (directory, bytes) = (TempDir::new(), make_test_bytes(3, 1 << 20));
        let mut fd = adopt(File::create_new(directory.path("f")).unwrap());
        assert_eq!(fd.write(&bytes).unwrap(), bytes.len());
        let mut file = File::from(OwnedFd::from(fd));
        assert!(!is_nonblocking(&file));
        file.seek(io::SeekFrom::Start(5)).unwrap();

        let mut fd = adopt(file);
        assert!(read_all(&fd) == bytes[5..]);
        fd.set_deadline(Some(Instant::now())).unwrap();
        assert_past_deadline(fd.write(b"late"));
        fd.close().unwrap();
        assert_closed(fd.read(&mut [0]));
        assert!(fs::read(directory.path("f")).unwrap() == bytes);
    });
}

#[test]
fn a_files_read_lets_the_worker_go_on() {
    run_isolated_in_task(|| {
        let file = adopt(File::open(std::env::current_exe().unwrap()).unwrap());
        // A task that made one read on this worker would have finished before this task ran.
        crate::support::wait_until_with_sleep(greenstd::thread::sleep, || {
            let mut file = file.clone();
            let reader =
                spawn_and_wait_until_parked(move || file.read(&mut vec![0; 1 << 20]).unwrap());
            let has_parked = !reader.is_finished();
            reader.join().unwrap();
            has_parked
        });
    });
}

#[test]
fn devices_and_directories_answer_as_they_do_to_std() {
    run_in_task_and_thread(|| {
        let open = |path| adopt(File::options().read(true).write(true).open(path).unwrap());
        assert_eq!(open("/dev/null").write(b"gone").unwrap(), 4);
        assert_eq!(read_all(open("/dev/null")), b"");
        assert_eq!(read_some(open("/dev/zero")).unwrap(), [0; 256]);
        let mut directory = adopt(File::open(std::env::temp_dir()).unwrap());
        assert_eq!(error_kind(read_some(&directory)), ErrorKind::IsADirectory);
        assert_eq!(directory.write(b"x").unwrap_err().raw_os_error(), Some(libc::EBADF));
    });
}

#[test]
fn a_datagram_socket_keeps_its_bounds() {
    run_in_task_and_thread(|| {
        let (a, b) = std::os::unix::net::UnixDatagram::pair().unwrap();
        let (mut a, b) = (adopt(a), adopt(b));
        write!(a, "{}{}", 1, std::hint::black_box(2)).and(a.write_all(b"3")).unwrap();
        assert_eq!([(); 2].map(|()| read_some(&b).unwrap()), [&b"12"[..], b"3"]);
    });
}
