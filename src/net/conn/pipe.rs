//! A connection in memory.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Instant;

use super::handle::{Conn, Connection};
use crate::net::addr::Addr;
use crate::net::error::OpError;
use crate::poll::{closed, deadline_exceeded};
use crate::sched::{self, WaitQueue, WaitReason};
use crate::sync::Mutex;
use crate::sys::MonotonicTime;
use crate::sys::primitives::{SpinLock, SpinLockGuard};

/// A longer write is split into chunks, which bounds the memory and the time under the lock.
const MAX_CHUNK_LEN: usize = 64 << 10;

/// Returns the two ends of a connection in memory: Go's `net.Pipe`.
///
/// It has no buffer: a write returns once the other end has read all of it. Deadlines, `close` and
/// `close_write` work as on a socket. Once an end is closed or dropped, the other reads 0, and its
/// writes fail with [`BrokenPipe`](ErrorKind::BrokenPipe).
///
/// ```
/// use std::io::{self, Write};
///
/// let (mut client, server) = greenstd::net::pipe();
/// greenstd::spawn(move || client.write_all(b"hello"));
/// assert_eq!(io::read_to_string(server)?, "hello");
/// # io::Result::Ok(())
/// ```
pub fn pipe() -> (Conn, Conn) {
    let [first_to_second, second_to_first] =
        [(); 2].map(|()| Arc::new(SpinLock::new(Stream::new())));
    let first = PipeEnd::new(Arc::clone(&second_to_first), Arc::clone(&first_to_second));
    (Conn::new(first), Conn::new(PipeEnd::new(first_to_second, second_to_first)))
}

/// The state of one direction. [`Conn`] serializes its writers, and [`PipeEnd`] its readers.
struct Stream {
    /// The write in progress. Bytes from `read_offset` on are discarded when that write ends.
    pending: Vec<u8>,
    read_offset: usize,
    reader: Endpoint,
    writer: Endpoint,
    /// Set by `close_write` and by `close`.
    is_write_closed: bool,
    /// At most one reader and one writer. Every change wakes both.
    waiters: WaitQueue,
}

#[derive(Clone, Copy)]
struct Endpoint {
    is_closed: bool,
    deadline: MonotonicTime,
}

impl Endpoint {
    fn check_open(self) -> io::Result<()> {
        if self.is_closed { Err(closed()) } else { Ok(()) }
    }

    fn check_active(self) -> io::Result<()> {
        self.check_open()?;
        if self.deadline.has_passed() { Err(deadline_exceeded()) } else { Ok(()) }
    }

    fn close(&mut self) -> io::Result<()> {
        self.check_open().map(|()| self.is_closed = true)
    }

    fn set_deadline(&mut self, deadline: Option<Instant>) -> io::Result<()> {
        self.check_open().map(|()| self.deadline = deadline.into())
    }
}

impl Stream {
    fn new() -> Stream {
        let endpoint = Endpoint { is_closed: false, deadline: MonotonicTime::MAX };
        let (pending, waiters) = (Vec::new(), WaitQueue::new());
        Stream {
            pending,
            read_offset: 0,
            reader: endpoint,
            writer: endpoint,
            is_write_closed: false,
            waiters,
        }
    }

    fn check_writable(&self) -> io::Result<()> {
        self.writer.check_active()?;
        if self.is_write_closed || self.reader.is_closed {
            Err(ErrorKind::BrokenPipe.into())
        } else {
            Ok(())
        }
    }

    /// Returns `None` if the reader must wait.
    fn try_read(&mut self, buf: &mut [u8]) -> io::Result<Option<usize>> {
        self.reader.check_active()?;
        if self.is_write_closed || buf.is_empty() {
            return Ok(Some(0));
        }
        let len = io::Read::read(&mut &self.pending[self.read_offset..], buf)?;
        self.read_offset += len;
        Ok(Some(len).filter(|&len| len > 0))
    }
}

fn wake_all(mut stream: SpinLockGuard<'_, Stream>) {
    let _claims = stream.waiters.claim_all();
    drop(stream);
}

fn wait_for_change(stream: SpinLockGuard<'_, Stream>, reason: WaitReason, deadline: MonotonicTime) {
    let _ = WaitQueue::wait(stream, |stream| &mut stream.waiters, (), reason, deadline);
}

fn update_and_wake(
    stream: &SpinLock<Stream>,
    f: impl FnOnce(&mut Stream) -> io::Result<()>,
) -> io::Result<()> {
    let mut stream = stream.lock();
    f(&mut stream).map(|()| wake_all(stream))
}

fn wrap_op_error(op: &'static str) -> impl FnOnce(io::Error) -> io::Error {
    move |error| OpError::wrap(op, "pipe", "", error)
}

struct PipeEnd {
    /// Only its holder waits on `inbound`, so a write or a new deadline wakes one reader. A close or
    /// a deadline ends the holder's read and then each waiter's.
    read_lock: Mutex<()>,
    inbound: Arc<SpinLock<Stream>>,
    outbound: Arc<SpinLock<Stream>>,
}

impl PipeEnd {
    fn new(inbound: Arc<SpinLock<Stream>>, outbound: Arc<SpinLock<Stream>>) -> PipeEnd {
        PipeEnd { read_lock: Mutex::new(()), inbound, outbound }
    }

    fn close_both_directions(&self) -> io::Result<()> {
        update_and_wake(&self.inbound, |stream| stream.reader.close())?;
        update_and_wake(&self.outbound, |stream| {
            stream.writer.close().map(|()| stream.is_write_closed = true)
        })
    }
}

impl Connection for PipeEnd {
    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        sched::consume_budget();
        // An empty read never waits, not even for another reader.
        let _guard = (!buf.is_empty()).then(|| self.read_lock.lock_with_time_slice());
        loop {
            let mut stream = self.inbound.lock();
            if let Some(len) = stream.try_read(buf).map_err(wrap_op_error("read"))? {
                if len > 0 && stream.read_offset == stream.pending.len() {
                    wake_all(stream);
                }
                return Ok(len);
            }
            let deadline = stream.reader.deadline;
            wait_for_change(stream, WaitReason::Read, deadline);
        }
    }

    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        sched::check_time_slice();
        let chunk = &buf[..buf.len().min(MAX_CHUNK_LEN)];
        let publish =
            |stream: &mut Stream| stream.check_writable().map(|()| stream.pending.extend(chunk));
        update_and_wake(&self.outbound, publish).map_err(wrap_op_error("write"))?;
        loop {
            let mut stream = self.outbound.lock();
            let writable = stream.check_writable();
            if stream.read_offset == chunk.len() || writable.is_err() {
                stream.pending.clear();
                return match std::mem::take(&mut stream.read_offset) {
                    0 => writable.map(|()| 0).map_err(wrap_op_error("write")),
                    len => Ok(len),
                };
            }
            let deadline = stream.writer.deadline;
            wait_for_change(stream, WaitReason::Write, deadline);
        }
    }

    fn close(&self) -> io::Result<()> {
        self.close_both_directions().map_err(wrap_op_error("close"))
    }

    fn close_write(&self) -> io::Result<()> {
        update_and_wake(&self.outbound, |stream| {
            stream.writer.check_open().map(|()| stream.is_write_closed = true)
        })
        .map_err(wrap_op_error("close"))
    }

    fn set_read_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        update_and_wake(&self.inbound, |stream| stream.reader.set_deadline(deadline))
            .map_err(wrap_op_error("set"))
    }

    fn set_write_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        update_and_wake(&self.outbound, |stream| stream.writer.set_deadline(deadline))
            .map_err(wrap_op_error("set"))
    }

    fn local_addr(&self) -> Addr {
        Addr::Other { network: "pipe", address: "pipe".to_owned() }
    }

    fn remote_addr(&self) -> Addr {
        self.local_addr()
    }
}

impl Drop for PipeEnd {
    fn drop(&mut self) {
        let _ = self.close_both_directions();
    }
}
