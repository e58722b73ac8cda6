use std::fmt::Debug;
use std::fs::File;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::lib::io::prelude::*;
use super::lib::io::{self, ErrorKind, IoSliceMut, IsTerminal, Stdin, StdinLock};
use super::lib::os::fd::{AsFd, AsRawFd};
use super::lib::thread;
use super::{run_test, sleep_to_let_others_block};
use crate::support::{
    TempDir, catch_panic_message, error_kind, make_test_bytes, replace_stdin,
    replace_stdin_with_pipe,
};

#[test]
fn the_types_have_their_traits() {
    assert_implements!(Stdin: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe);
    assert_implements!(Stdin, StdinLock<'static>: Debug + Read + AsFd + AsRawFd + IsTerminal);
    assert_implements!(&Stdin: Read);
    assert_implements!(StdinLock<'static>: BufRead + Sync);
    assert_implements!(File, io::Stdout, io::Stderr, io::StdoutLock<'_>, io::StderrLock<'_>: IsTerminal);
    assert_implements!(std::os::fd::OwnedFd, std::os::fd::BorrowedFd<'_>: IsTerminal);
}

#[test]
fn every_handle_on_stdin_shares_one_buffer() {
    run_test(|| {
        replace_stdin_with_pipe().write_all(b"one\ntwo\nthree\r\nfour\nabcdefg").unwrap();
        let mut line = String::from(">");
        assert_eq!(io::stdin().read_line(&mut line).unwrap(), 4);
        assert_eq!(io::stdin().lock().read_line(&mut line).unwrap(), 4);
        assert_eq!(line, ">one\ntwo\n");
        assert_eq!(io::stdin().lines().next().unwrap().unwrap(), "three");
        assert_eq!(io::stdin().lock().skip_until(b'\n').unwrap(), 5);

        let (mut x, mut y) = ([0; 1], [0; 2]);
        let slices = &mut [&mut x[..], &mut y].map(IoSliceMut::new);
        assert_eq!(io::stdin().read_vectored(slices).unwrap(), 3);
        (&io::stdin()).read_exact(&mut x).unwrap();
        assert_eq!((&x, &y), (b"d", b"bc"));
        assert_eq!(io::stdin().lock().fill_buf().unwrap(), b"efg");
        assert_eq!(io::read_to_string(io::stdin()).unwrap(), "efg");
        assert_eq!(io::stdin().read_line(&mut line).unwrap(), 0);
    });
}

#[test]
fn readers_of_stdin_wait_and_get_whole_lines() {
    run_test(|| {
        let mut input = replace_stdin_with_pipe();
        let readers = [(); 2].map(|()| thread::spawn(|| io::stdin().lines().next().unwrap()));
        for piece in ["fir", "st\nsec", "ond\n"] {
            sleep_to_let_others_block();
            input.write_all(piece.as_bytes()).unwrap();
        }
        let mut lines = readers.map(|reader| reader.join().unwrap().unwrap());
        lines.sort();
        assert_eq!(lines, ["first", "second"]);
    });
}

#[test]
fn stdin_survives_invalid_utf8_and_a_panic() {
    run_test(|| {
        replace_stdin_with_pipe().write_all(b"\xff\nfine\n").unwrap();
        assert_eq!(error_kind(io::stdin().read_line(&mut String::new())), ErrorKind::InvalidData);
        #[cfg(panic = "unwind")]
        catch_panic_message(|| {
            let _lock = io::stdin().lock();
            panic!("while holding the lock");
        });
        assert_eq!(io::read_to_string(io::stdin()).unwrap(), "fine\n");
    });
}

#[test]
fn stdin_may_be_a_file_or_unreadable() {
    run_test(|| {
        let (directory, bytes) = (TempDir::new(), make_test_bytes(0, 1 << 20));
        std::fs::write(directory.path("input"), &bytes).unwrap();
        replace_stdin(File::open(directory.path("input")).unwrap());
        let mut received = Vec::new();
        io::stdin().read_to_end(&mut received).unwrap();
        assert!(received == bytes);

        // A read gives EBADF, which is an empty input.
        replace_stdin(File::create(directory.path("output")).unwrap());
        assert_eq!(io::stdin().read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn stdin_describes_itself() {
    run_test(|| {
        let (stdin, lock) = (io::stdin(), io::stdin().lock());
        assert_eq!(format!("{stdin:?} {lock:?}"), "Stdin { .. } StdinLock { .. }");
        assert_eq!((stdin.as_raw_fd(), lock.as_fd().as_raw_fd()), (0, 0));
        assert!(!stdin.is_terminal() && !lock.is_terminal() && !io::stdout().is_terminal());
    });
}
