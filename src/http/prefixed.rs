//! A connection of which some bytes have already been read.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::Mutex;

use crate::net::{Conn, Connection};
use crate::sys::primitives::lock_ignoring_poison;

struct Prefixed {
    prefix: Mutex<VecDeque<u8>>,
    conn: Conn,
}

/// Returns a connection whose reads give `prefix` first.
pub(super) fn prepend(prefix: Vec<u8>, conn: Conn) -> Conn {
    if prefix.is_empty() {
        conn
    } else {
        Conn::new(Prefixed { prefix: Mutex::new(prefix.into()), conn })
    }
}

impl Connection for Prefixed {
    fn inner(&self) -> Option<&Conn> {
        Some(&self.conn)
    }

    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        let len = lock_ignoring_poison(&self.prefix).read(buf)?;
        if len > 0 { Ok(len) } else { (&self.conn).read(buf) }
    }
}
