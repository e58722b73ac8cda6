//! Reads through std's lock on standard input, and so through its buffer.
//!
//! A task makes a read that is expected to block on the pool. It makes any other directly, so a
//! buffered line costs no system call.

use std::io::{self, BufRead, IoSliceMut, Read, StdinLock};
use std::sync::PoisonError;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use crate::sync::{Mutex, MutexGuard};
use crate::{sched, sys};

/// A read of at least this many bytes bypasses std's buffer if that is empty.
const STD_BUFFER_SIZE: usize = 8 << 10;

/// The bytes in std's buffer at the last access from here, which std does not expose. This is locked
/// before std's lock, so that at most one task blocks on that.
static BUFFERED_LEN: Mutex<usize> = Mutex::new(0);

pub(super) struct Reader<'a> {
    lock: StdinLock<'static>,
    buffered_len: MutexGuard<'a, usize>,
}

struct SendLock<'a>(&'a mut StdinLock<'static>);

// SAFETY: `StdinLock` is not `Send` only because it must be dropped on the thread that locked it.
// This module only reads through the reference, which accesses a `BufReader` that is `Send`.
unsafe impl Send for SendLock<'_> {}

impl Reader<'_> {
    pub(super) fn lock() -> Reader<'static> {
        let mut buffered_len = BUFFERED_LEN.lock().unwrap_or_else(PoisonError::into_inner);
        // A user of std's handle may have emptied the buffer, or may hold the lock while it waits for
        // input. Any other task then just blocks, and its worker is handed off.
        if sched::is_task_without_handoff() {
            *buffered_len = 0;
            if !is_readable() {
                sched::blocking(|| drop(io::stdin().lock()));
            }
        }
        Reader { lock: io::stdin().lock(), buffered_len }
    }

    /// Calls `read`, which reads the descriptor at most once, without stalling the worker.
    fn run_read(
        &mut self,
        read: impl FnOnce(&mut StdinLock<'static>) -> io::Result<usize> + Send,
    ) -> io::Result<usize> {
        if !is_readable() {
            let lock = SendLock(&mut self.lock);
            // The block moves the whole wrapper into the closure, and not only its field.
            return sched::blocking(move || read({ lock }.0));
        }
        sched::check_time_slice();
        read(&mut self.lock)
    }
}

/// Whether a read of the descriptor would return without waiting.
fn is_readable() -> bool {
    let stdin = io::stdin();
    let mut fds = [PollFd::new(&stdin, PollFlags::IN)];
    let _ = sys::poll(&mut fds, Some(Duration::ZERO));
    fds[0].revents().intersects(PollFlags::IN | PollFlags::HUP)
}

impl Read for Reader<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        if *self.buffered_len == 0 && buf.len() >= STD_BUFFER_SIZE {
            return self.run_read(|lock| lock.read(buf));
        }
        let len = self.fill_buf()?.read(buf)?;
        self.consume(len);
        Ok(len)
    }

    fn read_vectored(&mut self, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let len = self.fill_buf()?.read_vectored(bufs)?;
        self.consume(len);
        Ok(len)
    }
}

impl BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        // At the end of input std would read again, and on a terminal that waits for more.
        if *self.buffered_len == 0 && self.run_read(|lock| Ok(lock.fill_buf()?.len()))? == 0 {
            return Ok(&[]);
        }
        let bytes = self.lock.fill_buf()?;
        *self.buffered_len = bytes.len();
        Ok(bytes)
    }

    fn consume(&mut self, amount: usize) {
        *self.buffered_len = self.buffered_len.saturating_sub(amount);
        self.lock.consume(amount);
    }
}
