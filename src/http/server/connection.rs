//! A connection's life: its first bytes, which choose the protocol, and its idle periods.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::http1::{self, Outcome, SUSPEND_DELAY};
use super::http2;
use super::registry::Tracked;
use super::settings::{Settings, compute_deadline};
use crate::net::ErrorExt;
use crate::thread::Builder;

const HTTP2_PREFACE_START: &[u8] = b"PRI * HTTP/2";

pub(super) fn serve_new(tracked: Arc<Tracked>, settings: Arc<Settings>) {
    let deadline = compute_deadline(settings.header_timeout);
    let mut received = Vec::new();
    // A client that has just connected is about to send a request, so a shutdown waits a moment for it.
    let mut is_open = receive(
        &tracked,
        &mut received,
        compute_deadline(settings.header_timeout.min(SUSPEND_DELAY)),
        false,
    );
    if is_open == Received::Nothing {
        is_open = receive(&tracked, &mut received, deadline, true);
    }
    while is_open == Received::Bytes
        && received.len() < HTTP2_PREFACE_START.len()
        && HTTP2_PREFACE_START.starts_with(&received)
    {
        is_open = receive(&tracked, &mut received, deadline, false);
    }
    match is_open {
        Received::Bytes if received.starts_with(HTTP2_PREFACE_START) => {
            http2::serve(&tracked, &settings, received)
        }
        Received::Bytes => serve_http1(tracked, settings, received),
        _ => _ = tracked.conn().close(),
    }
}

/// Not inlined, so that a connection that waits for its first bytes has a shallow stack.
#[inline(never)]
fn serve_http1(tracked: Arc<Tracked>, settings: Arc<Settings>, received: Vec<u8>) {
    match http1::serve(&tracked, &settings, received) {
        Outcome::Hijacked => {}
        Outcome::Finished => {
            let _ = tracked.conn().close();
            // Another task may still hold the body of a request.
            tracked.untrack();
        }
        // A new task has neither hyper's buffers, nor the stack pages that handlers have touched.
        Outcome::Idle => _ = Builder::for_task().spawn(|| resume_http1(tracked, settings)),
    }
}

fn resume_http1(tracked: Arc<Tracked>, settings: Arc<Settings>) {
    let (mut received, timeout) = (Vec::new(), settings.idle_timeout.saturating_sub(SUSPEND_DELAY));
    match timeout != Duration::ZERO
        && receive(&tracked, &mut received, compute_deadline(timeout), true) == Received::Bytes
    {
        true => serve_http1(tracked, settings, received),
        false => _ = tracked.conn().close(),
    }
}

#[derive(PartialEq, Eq)]
enum Received {
    Bytes,
    Nothing,
    End,
}

fn receive(
    tracked: &Tracked,
    received: &mut Vec<u8>,
    deadline: Option<Instant>,
    is_idle: bool,
) -> Received {
    let (mut conn, mut buffer) = (tracked.conn(), [0; 256]);
    let _ = conn.set_read_deadline(deadline);
    let mut read = || conn.read(&mut buffer);
    match if is_idle { tracked.read_while_idle(read) } else { Some(read()) } {
        Some(Ok(len @ 1..)) => {
            received.extend_from_slice(&buffer[..len]);
            Received::Bytes
        }
        Some(Err(error)) if error.is_deadline_exceeded() => Received::Nothing,
        _ => Received::End,
    }
}
