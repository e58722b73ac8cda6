//! Helpers for tests of the std-compatible I/O types.

use std::fmt::Debug;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;

/// Runs `body` on a non-worker thread, in a task on one worker, and in a task on several: each
/// time in a fresh process, so that it may use statics and standard input.
pub fn run_isolated_in_task_and_thread(body: fn()) {
    super::run_with_workers(super::MULTI_WORKER_COUNT, body);
    super::tasks::run_isolated_in_task(body);
}

/// Returns the kind of the error in `result`. Panics if `result` is `Ok`.
#[track_caller]
pub fn error_kind<T: Debug>(result: io::Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

/// Bytes that differ by seed and by position, so that any loss, repeat or swap shows.
pub fn make_test_bytes(seed: usize, length: usize) -> Vec<u8> {
    // A prime period never lines up with a buffer size.
    const PERIOD: usize = 65_521;
    let mut state = seed as u64;
    let next = |_| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 56) as u8
    };
    let period: Vec<u8> = (0..length.min(PERIOD)).map(next).collect();
    let mut bytes = period.repeat(length.div_ceil(PERIOD));
    bytes.truncate(length);
    bytes
}

/// A directory that is removed on drop.
pub struct TempDir(tempfile::TempDir);

impl TempDir {
    pub fn new() -> TempDir {
        TempDir(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// Makes `source` this process's standard input.
pub fn replace_stdin(source: impl AsFd) {
    // SAFETY: descriptor 0 stays open, and a child runs one test alone.
    assert_eq!(unsafe { libc::dup2(source.as_fd().as_raw_fd(), 0) }, 0);
}

/// Makes a pipe this process's standard input, and returns its other end.
pub fn replace_stdin_with_pipe() -> io::PipeWriter {
    let (reader, writer) = io::pipe().unwrap();
    replace_stdin(reader);
    writer
}
