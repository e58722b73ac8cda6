//! What waits to be written to one client.

use std::io::Write;
use std::mem;

use greenstd::net::Conn;
use greenstd::select;
use greenstd::sync::{Chan, Mutex};

use super::resp::MAX_LINE;

/// A client that falls this far behind is dropped.
const MAX_PENDING: usize = 64 << 20;

/// An outbox never makes its callers wait for the client. So a publisher is not held up by a slow
/// subscriber, and a client may send a whole pipeline before it reads any reply.
pub struct Outbox {
    conn: Conn,
    wake: Chan<()>,
    pending: Mutex<Vec<u8>>,
}

impl Outbox {
    pub fn new(conn: Conn) -> Outbox {
        Outbox { conn, wake: Chan::new(1), pending: Mutex::default() }
    }

    pub fn push(&self, reply: &[u8]) {
        let mut pending = self.pending.lock().unwrap();
        if pending.len() > MAX_PENDING {
            let _ = self.conn.close();
            return;
        }
        pending.extend_from_slice(reply);
        select! {
            send(self.wake, ()) => {}
            default => {}
        }
    }

    /// Lets `deliver` return once everything is written. Nothing may be pushed afterwards.
    pub fn close(&self) {
        self.wake.close();
    }

    pub fn deliver(&self) {
        let mut batch = Vec::new();
        for () in &self.wake {
            batch.clear();
            mem::swap(&mut batch, &mut self.pending.lock().unwrap());
            if (&self.conn).write_all(&batch).is_err() {
                let _ = self.conn.close();
                return;
            }
            if batch.capacity() > MAX_LINE {
                batch = Vec::new();
            }
        }
    }
}
