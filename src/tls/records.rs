//! Buffers for the encrypted bytes between the transport and rustls.
//!
//! rustls would do its own I/O, but it needs `&mut` for that, and a parked reader would block the
//! writer. So the engine only reads and writes these buffers.

use std::any::Any;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};

use rustls::{Connection as Engine, IoState};

use super::error::to_io_error;
use crate::net::Conn;

/// The maximum length of the plaintext in a record.
const MAX_PLAINTEXT_LEN: usize = 16 * 1024;

/// The maximum number of bytes that framing and encryption add to a record.
const MAX_RECORD_OVERHEAD: usize = 32;

/// How many records go through one system call.
const RECORDS_PER_BATCH: usize = 4;

/// What has been received and not yet given to the engine.
#[derive(Default)]
pub(super) struct Inbound {
    buffer: Box<[u8]>,
    unread: Range<usize>,
}

impl Inbound {
    /// Reads from the transport, and returns whether anything came. Nothing may be unread.
    pub(super) fn receive(&mut self, mut transport: &Conn) -> io::Result<bool> {
        const MIN_BUFFER_LEN: usize = 4096;
        const MAX_BUFFER_LEN: usize = RECORDS_PER_BATCH * (MAX_PLAINTEXT_LEN + MAX_RECORD_OVERHEAD);

        // The size follows the last read: few system calls in bulk, and little memory otherwise.
        let (last_read_len, size) = (self.unread.end, self.buffer.len());
        let new_size = if last_read_len == size { 4 * size } else { size.min(16 * last_read_len) };
        let new_size = new_size.clamp(MIN_BUFFER_LEN, MAX_BUFFER_LEN);
        if new_size > size || new_size <= size / 4 {
            self.buffer = vec![0; new_size].into();
        }
        self.unread = 0..0;
        self.unread.end = transport.read(&mut self.buffer)?;
        Ok(self.unread.end > 0)
    }

    pub(super) fn get_unread(&self) -> &[u8] {
        &self.buffer[self.unread.clone()]
    }

    /// Passes the next unread bytes to the engine, and returns whether there were any.
    pub(super) fn feed(&mut self, engine: &mut Engine) -> io::Result<bool> {
        if self.unread.is_empty() {
            return Ok(false);
        }
        self.unread.start += engine.read_tls(&mut self.get_unread())?;
        Ok(true)
    }

    /// Decrypts into `buf`, which is not empty. `None` means that more must be received first.
    ///
    /// End of stream and errors are returned after the data that precedes them. The engine stores both.
    pub(super) fn decrypt(
        &mut self,
        engine: &mut Engine,
        buf: &mut [u8],
    ) -> io::Result<Option<usize>> {
        let mut filled = 0;
        let outcome = loop {
            let processed = process_records(engine);
            // This fails only if no plaintext is buffered.
            filled += engine.reader().read(&mut buf[filled..]).unwrap_or(0);
            if filled == buf.len() {
                return Ok(Some(filled));
            }
            match processed {
                Err(error) => break Err(to_io_error(error)),
                Ok(state) if state.peer_has_closed() => break Ok(Some(0)),
                Ok(_) => {}
            }
            match self.feed(engine) {
                Ok(true) => {}
                other => break other.map(|_| None),
            }
        };
        if filled > 0 { Ok(Some(filled)) } else { outcome }
    }
}

/// Records taken from the engine. They have sequence numbers, so unless all of them are sent, no
/// later record is valid.
#[derive(Default)]
pub(super) struct Outbound {
    bytes: Vec<u8>,
    /// For each record of data: where it ends in `bytes`, and the plaintext up to there.
    record_ends: [(usize, usize); RECORDS_PER_BATCH],
    sent: usize,
}

impl Outbound {
    /// Takes the records that the engine has queued, such as handshake messages and alerts.
    pub(super) fn take_queued(&mut self, engine: &mut Engine) -> io::Result<()> {
        while engine.wants_write() {
            engine.write_tls(&mut self.bytes)?;
        }
        Ok(())
    }

    /// Encrypts the start of `data`, behind whatever else the engine has queued.
    pub(super) fn encrypt(&mut self, engine: &mut Engine, data: &[u8]) -> io::Result<()> {
        self.bytes.reserve(
            data.len().min(RECORDS_PER_BATCH * MAX_PLAINTEXT_LEN)
                + RECORDS_PER_BATCH * MAX_RECORD_OVERHEAD,
        );
        let mut plaintext = 0;
        for (index, chunk) in data.chunks(MAX_PLAINTEXT_LEN).take(RECORDS_PER_BATCH).enumerate() {
            engine.writer().write_all(chunk)?;
            self.take_queued(engine)?;
            plaintext += chunk.len();
            self.record_ends[index] = (self.bytes.len(), plaintext);
        }
        Ok(())
    }

    pub(super) fn send(&mut self, mut transport: &Conn) -> io::Result<()> {
        // Not `write_all`, which does not return the count after an error.
        while self.sent < self.bytes.len() {
            match transport.write(&self.bytes[self.sent..])? {
                0 => return Err(ErrorKind::WriteZero.into()),
                len => self.sent += len,
            }
        }
        Ok(())
    }

    /// Returns the length of the plaintext that the peer can decrypt: that of the completely sent records.
    pub(super) fn count_sent_plaintext(&self) -> usize {
        let sent_records = self.record_ends.iter().filter(|&&(end, _)| end <= self.sent);
        sent_records.map(|&(_, plaintext)| plaintext).max().unwrap_or(0)
    }
}

/// Calls `process_new_packets`, which must already have completed the handshake.
///
/// With debug assertions, rustls 0.23 panics if it queues a fatal alert after `close_notify`, so an
/// invalid record after `close_write` would panic the reader. The panic drops the engine's state,
/// and every later call returns `HandshakeNotComplete`. Both become the same error here.
fn process_records(engine: &mut Engine) -> Result<IoState, rustls::Error> {
    let is_alert_assertion = |payload: &(dyn Any + Send)| {
        payload.downcast_ref::<&str>().is_some_and(|message| message.contains("sent_fatal_alert"))
    };
    match panic::catch_unwind(AssertUnwindSafe(|| engine.process_new_packets())) {
        Err(payload) if !is_alert_assertion(&*payload) => panic::resume_unwind(payload),
        Err(_) | Ok(Err(rustls::Error::HandshakeNotComplete)) => {
            Err(rustls::Error::General("received an invalid TLS record".into()))
        }
        Ok(result) => result,
    }
}
