//! tokio's I/O traits on any [`Conn`], for async crates. It needs the Cargo feature `tokio-compat`.
//!
//! No tokio runtime is involved: drive the crate's futures with [`block_on`](crate::block_on).

use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::ops::Range;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::Conn;
use crate::sys::primitives::lock_ignoring_poison;
use crate::thread::Builder;

const MIN_READ_LEN: usize = 4 << 10;
const MAX_READ_LEN: usize = 64 << 10;
const MAX_QUEUED_LEN: usize = 128 << 10;
/// How long bytes that were not flushed before a drop wait for the peer.
const DROP_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection as tokio's `AsyncRead` and `AsyncWrite`.
///
/// A task makes each blocking call and then wakes the future, so this works with TLS and with any
/// [`Connection`](crate::net::Connection), under any executor. As with a `BufWriter`, the error of a
/// write is reported by a later write or by the flush. Dropping this closes the connection.
///
/// ```
/// use greenstd::compat::Async;
/// use tokio::io::{AsyncReadExt, AsyncWriteExt};
///
/// let (near, far) = greenstd::net::pipe();
/// greenstd::spawn(move || std::io::copy(&mut &far, &mut &far));
///
/// let mut stream = Async::new(near);
/// let reply = greenstd::block_on(async {
///     stream.write_u32(7).await?;
///     stream.read_u32().await
/// });
/// assert_eq!(reply?, 7);
/// # std::io::Result::Ok(())
/// ```
pub struct Async(Arc<Shared>);

struct Shared {
    conn: Conn,
    input: Mutex<Input>,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Input {
    buffer: Vec<u8>,
    /// The unread part of `buffer`, which is empty at the end of the stream.
    result: Option<io::Result<Range<usize>>>,
    /// Set while a task is reading.
    waker: Option<Waker>,
}

#[derive(Default)]
struct Output {
    queued: Vec<u8>,
    has_task: bool,
    /// The task is to call `close_write` once `queued` is empty.
    shuts_down: bool,
    was_shut_down: bool,
    is_dropped: bool,
    error: Option<io::Error>,
    waker: Option<Waker>,
}

impl Async {
    /// Takes over a connection or a socket.
    pub fn new(conn: impl Into<Conn>) -> Async {
        Async(Arc::new(Shared {
            conn: conn.into(),
            input: Mutex::default(),
            output: Mutex::default(),
        }))
    }

    /// Returns the connection, for its addresses, deadlines and options.
    pub fn get_ref(&self) -> &Conn {
        &self.0.conn
    }

    /// Returns the connection without closing it, and the bytes that have been received but not read.
    ///
    /// This waits for the writes in progress. It ends a read in progress by a deadline, and so clears
    /// the read deadline.
    pub fn into_parts(mut self) -> io::Result<(Conn, Vec<u8>)> {
        let conn = self.0.conn.clone();
        crate::block_on(poll_fn(|context| Pin::new(&mut self).poll_flush(context)))?;
        conn.set_read_deadline(Some(Instant::now()))?;
        let unread =
            crate::block_on(poll_fn(|context| match &mut *lock_ignoring_poison(&self.0.input) {
                Input { waker: Some(waker), .. } => {
                    waker.clone_from(context.waker());
                    Poll::Pending
                }
                Input { result: Some(Ok(unread)), buffer, .. } => {
                    Poll::Ready(buffer[unread.clone()].to_vec())
                }
                _ => Poll::Ready(Vec::new()),
            }));
        conn.set_read_deadline(None)?;
        lock_ignoring_poison(&self.0.output).is_dropped = true;
        Ok((conn, unread))
    }

    fn start_task(&self, body: impl FnOnce(&Shared) + Send + 'static) -> io::Result<()> {
        let shared = Arc::clone(&self.0);
        Builder::for_task().spawn(move || body(&shared)).map(drop)
    }

    /// Ensures that a task will see what has been changed in `output`.
    fn start_writer(&self, mut output: MutexGuard<'_, Output>) -> io::Result<()> {
        if mem::replace(&mut output.has_task, true) {
            return Ok(());
        }
        // A spawn may yield.
        drop(output);
        self.start_task(Shared::write_queued).inspect_err(|_| {
            *lock_ignoring_poison(&self.0.output) =
                Output { error: Some(ErrorKind::BrokenPipe.into()), ..Output::default() };
        })
    }

    fn poll_output(
        &self,
        context: &Context<'_>,
        is_ready: fn(&Output) -> bool,
    ) -> Poll<io::Result<MutexGuard<'_, Output>>> {
        let mut output = lock_ignoring_poison(&self.0.output);
        if let Some(error) = &mut output.error {
            // Bytes have been lost, so every later call fails too.
            let kind = error.kind();
            return Poll::Ready(Err(mem::replace(error, kind.into())));
        }
        if is_ready(&output) {
            return Poll::Ready(Ok(output));
        }
        output.waker = Some(context.waker().clone());
        Poll::Pending
    }
}

impl Shared {
    fn read_once(&self, mut buffer: Vec<u8>) {
        let result = (&self.conn).read(&mut buffer).map(|len| 0..len);
        let done = Input { buffer, result: Some(result), waker: None };
        let waker = mem::replace(&mut *lock_ignoring_poison(&self.input), done).waker;
        waker.into_iter().for_each(Waker::wake);
    }

    fn write_queued(&self) {
        let (mut bytes, mut result) = (Vec::new(), Ok(()));
        loop {
            let mut output = lock_ignoring_poison(&self.output);
            output.error = result.err();
            bytes.clear();
            if !output.queued.is_empty() || bytes.capacity() <= MAX_READ_LEN {
                mem::swap(&mut bytes, &mut output.queued);
            }
            let shuts_down = bytes.is_empty() && mem::take(&mut output.shuts_down);
            output.has_task = output.error.is_none() && (shuts_down || !bytes.is_empty());
            let (has_work, is_dropped, waker) =
                (output.has_task, output.is_dropped, output.waker.take());
            drop(output);
            waker.into_iter().for_each(Waker::wake);
            let mut conn = &self.conn;
            result = match has_work {
                true if shuts_down => conn.close_write(),
                true => conn.write_all(&bytes).and_then(|()| conn.flush()),
                false => return drop(is_dropped.then(|| conn.close())),
            };
        }
    }
}

impl AsyncRead for Async {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if buf.remaining() == 0 {
            return Poll::Ready(Ok(()));
        }
        let mut input = lock_ignoring_poison(&self.0.input);
        if let Some(result) = input.result.take() {
            let unread = result?;
            let end = unread.end.min(unread.start + buf.remaining());
            buf.put_slice(&input.buffer[unread.start..end]);
            input.result = (end < unread.end).then_some(Ok(end..unread.end));
            return Poll::Ready(Ok(()));
        }
        if input.waker.replace(context.waker().clone()).is_none() {
            let mut buffer = mem::take(&mut input.buffer);
            drop(input);
            buffer.resize(buf.remaining().clamp(MIN_READ_LEN, MAX_READ_LEN).max(buffer.len()), 0);
            self.start_task(|shared| shared.read_once(buffer))
                .inspect_err(|_| lock_ignoring_poison(&self.0.input).waker = None)?;
        }
        Poll::Pending
    }
}

impl AsyncWrite for Async {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut output =
            ready!(self.poll_output(context, |output| output.queued.len() < MAX_QUEUED_LEN))?;
        let earlier_len = output.queued.len();
        for buf in bufs {
            let len = buf.len().min(MAX_QUEUED_LEN - output.queued.len());
            output.queued.extend_from_slice(&buf[..len]);
        }
        let len = output.queued.len() - earlier_len;
        Poll::Ready(self.start_writer(output).map(|()| len))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_output(context, |output| !output.has_task).map_ok(drop)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut output = ready!(self.poll_output(context, |_| true))?;
        if mem::replace(&mut output.was_shut_down, true) {
            drop(output);
        } else {
            output.shuts_down = true;
            self.start_writer(output)?;
        }
        self.poll_flush(context)
    }
}

impl Drop for Async {
    fn drop(&mut self) {
        let mut output = lock_ignoring_poison(&self.0.output);
        // `into_parts` sets this too.
        if mem::replace(&mut output.is_dropped, true) {
            return;
        }
        let is_writing = output.has_task;
        drop(output);
        // The close also ends a read that is in progress.
        let _ = match is_writing {
            true => self.0.conn.set_write_deadline(Some(Instant::now() + DROP_TIMEOUT)),
            false => self.0.conn.close(),
        };
    }
}

impl fmt::Debug for Async {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Async").field(&self.0.conn).finish()
    }
}
