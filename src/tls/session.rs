//! One TLS connection, shared by a reader, a writer and whoever closes it.
//!
//! | Lock, in acquisition order | Held by | Across I/O |
//! |---|---|---|
//! | `handshake` | the caller that drives the handshake | yes |
//! | `inbound` | the reader, or the handshake | yes |
//! | `write_state` | the writer, a close, the handshake, or the sender of an alert | yes |
//! | `engine`, `control` | any caller, one lock at a time | never |
//!
//! After the handshake a reader never waits for `write_state`, so neither direction can block the
//! other. A record that a read queues, such as the response to a key update, is sent before the next
//! write, as RFC 8446 allows. The exception is [`Session::send_renegotiation_alert`].
//!
//! No lock is acquired with a timeout. A holder parks only in the transport, whose deadlines and
//! close end its call, and then each waiter's in turn.
//!
//! Poisoning is ignored. An engine that has panicked returns errors, and `WriteState` stays `Broken`.

use std::io::{self, ErrorKind, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, TryLockError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use rustls::{Connection as Engine, ProtocolVersion};

use super::error::{invalid_input, to_io_error};
use super::key_exchange::GroupSelector;
use super::records::{Inbound, Outbound};
use super::state::State;
use crate::context::{self, Context};
use crate::net::{Conn, Connection, ErrorExt, OpError, closed_error};
use crate::poll::deadline_exceeded;
use crate::sync::{Mutex, OnceLock};
use crate::thread::Builder;

/// The write timeout of `close_notify` in a close, and of other alerts.
const ALERT_TIMEOUT: Duration = Duration::from_secs(2);

/// What is inside a TLS [`Conn`]: Go's `*tls.Conn`. [`Conn::downcast_ref`] finds it.
///
/// It keeps every rule of a `Conn`, with these additions:
///
/// - The first read or write makes the handshake. That goes both ways, so until it is over the
///   earlier of the two deadlines applies to both directions. Setting either replaces any that the
///   transport came with.
/// - A read that times out loses nothing. A write that is cut short counts the whole records that
///   went out, and ends writing for good, as in Go.
/// - A read returns 0 only after the peer's `close_notify`. Any other end is
///   [`UnexpectedEof`](ErrorKind::UnexpectedEof), since data may have been cut off.
/// - `close_write` sends `close_notify`, under the write deadline. So do `close` and the last drop,
///   which wait two seconds at most for a peer that does not read. None is sent after a write that
///   was cut short, or by a drop during a panic.
/// - A failed handshake and a bad record are [`InvalidData`](ErrorKind::InvalidData), with the
///   [`rustls::Error`] inside the [`OpError`]'s cause. If rustls has debug assertions, a bad record
///   after `close_write` fails one of them. The read catches that panic and returns the error, but
///   the panic hook runs, and `panic = "abort"` aborts.
/// - A TLS 1.2 peer that requests renegotiation gets a `no_renegotiation` alert. The read then returns
///   the peer's response: more data, or usually a fatal alert.
/// - The transport is flushed after each handshake flight and alert. For data, call `flush`.
///
/// ```
/// use greenstd::net::Conn;
/// use greenstd::tls::Session;
///
/// fn speaks_http2(conn: &Conn) -> std::io::Result<bool> {
///     let Some(session) = conn.downcast_ref::<Session>() else { return Ok(false) };
///     Ok(session.handshake()?.alpn_protocol.as_deref() == Some(b"h2"))
/// }
/// ```
pub struct Session {
    transport: Conn,
    engine: Mutex<Engine>,
    handshake: Mutex<GroupSelector>,
    state: OnceLock<State>,
    inbound: Mutex<Inbound>,
    write_state: Mutex<WriteState>,
    control: Mutex<ControlState>,
}

enum WriteState {
    Open,
    /// `close_notify` has been sent.
    Closed,
    /// A write was partial. A `close_notify` now would hide the truncation from the peer. If the
    /// write returned a count, this holds its error for the next write.
    Broken(Option<io::Error>),
}

impl WriteState {
    fn check_writable(&self) -> io::Result<()> {
        let cause = match self {
            WriteState::Open => return Ok(()),
            WriteState::Closed => "this end has sent close_notify",
            WriteState::Broken(_) => "an earlier write was cut short, and TLS cannot resume one",
        };
        Err(io::Error::new(ErrorKind::BrokenPipe, cause))
    }
}

/// The deadlines and the connection's phase. They are stored here as well as in the transport, since
/// a call that finds buffered data does not reach the transport.
#[derive(Clone, Copy, Default)]
struct ControlState {
    read_deadline: Option<Instant>,
    write_deadline: Option<Instant>,
    is_established: bool,
    is_closed: bool,
}

impl ControlState {
    fn get_earliest_deadline(&self) -> Option<Instant> {
        self.read_deadline.into_iter().chain(self.write_deadline).min()
    }

    fn apply_deadlines(&self, transport: &Conn) -> io::Result<()> {
        if !self.is_established {
            return transport.set_deadline(self.get_earliest_deadline());
        }
        transport.set_read_deadline(self.read_deadline)?;
        transport.set_write_deadline(self.write_deadline)
    }
}

impl Session {
    pub(super) fn new(
        transport: Conn,
        mut engine: Engine,
        group_selector: GroupSelector,
    ) -> Session {
        // `Outbound` empties the engine after every record.
        engine.set_buffer_limit(None);
        Session {
            transport,
            engine: Mutex::new(engine),
            handshake: Mutex::new(group_selector),
            state: OnceLock::new(),
            inbound: Mutex::default(),
            write_state: Mutex::new(WriteState::Open),
            control: Mutex::default(),
        }
    }

    /// Makes the handshake, unless it has been made, and returns what it agreed on.
    ///
    /// One that timed out while waiting for the peer can be called again.
    #[inline]
    pub fn handshake(&self) -> io::Result<&State> {
        match self.state.get() {
            Some(state) => Ok(state),
            None => self.run_handshake().map_err(|error| self.wrap_call_error("handshake", error)),
        }
    }

    /// As [`handshake`](Self::handshake), but if `ctx` ends first, this closes the connection and
    /// fails with its error. After the handshake, `ctx` has no effect on the connection.
    ///
    /// If `ctx` can end, this spawns a task to watch it. If that fails, it returns the error and
    /// leaves the connection unchanged.
    pub fn handshake_context(&self, ctx: &Context) -> io::Result<&State> {
        if self.state().is_some() || ctx.done().is_nil() {
            return self.handshake();
        }
        let (watched_ctx, cancel) = ctx.with_cancel();
        let _stop_watcher = cancel.on_drop();
        // The first of the watcher and the handshake to finish sets this, and decides the result.
        let is_decided = Arc::new(AtomicBool::new(false));
        let watch_context = {
            let (transport, is_decided) = (self.transport.clone(), Arc::clone(&is_decided));
            move || {
                watched_ctx.done().recv();
                if !is_decided.swap(true, Ordering::AcqRel) {
                    let _ = transport.close();
                }
            }
        };
        let watcher = Builder::for_task().spawn(watch_context);
        watcher.map_err(|error| self.wrap_op_error("handshake", error))?;

        let state = self.handshake();
        if !is_decided.swap(true, Ordering::AcqRel) && ctx.err().is_none() {
            return state;
        }
        let _ = self.close();
        let cause = ctx.err().unwrap_or(context::Error::DeadlineExceeded);
        Err(self.wrap_op_error("handshake", cause.into()))
    }

    /// Returns what the handshake agreed on, if it is over. This never waits.
    pub fn state(&self) -> Option<&State> {
        self.state.get()
    }

    /// Returns the connection underneath, for its options. To read or write it corrupts the session.
    pub fn transport(&self) -> &Conn {
        &self.transport
    }

    /// Changes the keys of both directions, starting with the next write. That also happens by
    /// itself before a key reaches its usage limit.
    ///
    /// # Errors
    ///
    /// Before the handshake, and in TLS 1.2.
    pub fn update_keys(&self) -> io::Result<()> {
        let refreshed = self.engine.lock_with_time_slice().refresh_traffic_keys();
        refreshed.map_err(|error| self.wrap_call_error("update keys", invalid_input(error)))
    }

    #[cold]
    fn run_handshake(&self) -> io::Result<&State> {
        let mut group_selector = self.handshake.lock_with_time_slice();
        if let Some(state) = self.state.get() {
            return Ok(state);
        }
        self.check_deadline(ControlState::get_earliest_deadline)?;
        self.exchange_flights(&mut group_selector)?;
        let state = State::from_engine(&self.engine.lock_with_time_slice());
        // Each direction gets its own deadline back, before any call can skip the handshake. With
        // none set, the transport keeps any that it came with.
        let mut control = self.control.lock_with_time_slice();
        control.is_established = true;
        if control.read_deadline != control.write_deadline && !control.is_closed {
            control.apply_deadlines(&self.transport)?;
        }
        Ok(self.state.get_or_init(|| state))
    }

    fn exchange_flights(&self, group_selector: &mut GroupSelector) -> io::Result<()> {
        /// The length of a ChangeCipherSpec record. No peer waits for one, so it is sent with the
        /// next flight.
        const CCS_RECORD_LEN: usize = 6;

        let mut inbound = self.inbound.lock_with_time_slice();
        loop {
            let mut engine = self.engine.lock_with_time_slice();
            let queued = match group_selector.apply(|| engine.process_new_packets()) {
                Ok(state) => state.tls_bytes_to_write(),
                Err(error) => {
                    drop(engine);
                    let _ = self.send_alert(&mut self.write_state.lock_with_time_slice());
                    return Err(to_io_error(error));
                }
            };
            let is_complete = !engine.is_handshaking();
            // A TLS 1.3 server is left with session tickets, which go with its first write. The
            // client is not waiting for them, and may be writing instead.
            let has_only_tickets = is_complete
                && matches!(*engine, Engine::Server(_))
                && engine.protocol_version() == Some(ProtocolVersion::TLSv1_3);
            if queued > CCS_RECORD_LEN && !has_only_tickets {
                drop(engine);
                self.send_queued(&mut self.write_state.lock_with_time_slice())?;
            } else if is_complete {
                // The last flight may have been cut short in an earlier call.
                drop(engine);
                return self.write_state.lock_with_time_slice().check_writable();
            } else if !inbound.feed(&mut engine)? {
                drop(engine);
                self.write_state.lock_with_time_slice().check_writable()?;
                self.receive(
                    &mut inbound,
                    "the peer closed the connection during the TLS handshake",
                )?;
                group_selector.inspect_input(inbound.get_unread());
            }
        }
    }

    /// Sends the queued alert within [`ALERT_TIMEOUT`]. The handshake's deadline applies as well, but
    /// not a later write deadline, which may have expired since the last write.
    fn send_alert(&self, write_state: &mut WriteState) -> io::Result<()> {
        let control = self.control.lock_with_time_slice();
        if control.is_closed {
            return Err(closed_error());
        }
        let latest = Instant::now() + ALERT_TIMEOUT;
        let handshake_deadline =
            control.get_earliest_deadline().filter(|_| !control.is_established);
        let deadline = handshake_deadline.map_or(latest, |deadline| deadline.min(latest));
        // A transport without deadlines still gets the alert.
        let has_deadline = self.transport.set_write_deadline(Some(deadline)).is_ok();
        drop(control);
        let result = self.send_queued(write_state);
        let control = self.control.lock_with_time_slice();
        if has_deadline && !control.is_closed {
            let deadline = if control.is_established {
                control.write_deadline
            } else {
                control.get_earliest_deadline()
            };
            self.transport.set_write_deadline(deadline)?;
        }
        result
    }

    /// Sends the `no_renegotiation` alert, if a read has queued one. The peer is waiting for it, so
    /// it cannot be left for the next write.
    ///
    /// If a writer holds `write_state`, that writer sends it: it calls this after unlocking. The
    /// reader queues the alert under `engine` and then tries `write_state`. The writer releases
    /// `write_state` and then locks `engine`. So at least one of them sends it.
    fn send_renegotiation_alert(&self) -> io::Result<()> {
        let is_tls12 = self.state().is_some_and(|state| state.version == ProtocolVersion::TLSv1_2);
        if !is_tls12 || !self.engine.lock_with_time_slice().wants_write() {
            return Ok(());
        }
        let mut write_state = match self.write_state.try_lock() {
            Ok(write_state) => write_state,
            Err(TryLockError::Poisoned(error)) => error.into_inner(),
            Err(TryLockError::WouldBlock) => return Ok(()),
        };
        match *write_state {
            // `close_notify` has ended the peer's wait.
            WriteState::Closed => Ok(()),
            _ => self.send_alert(&mut write_state),
        }
    }

    fn receive(&self, inbound: &mut Inbound, eof_message: &'static str) -> io::Result<()> {
        match inbound.receive(&self.transport)? {
            true => Ok(()),
            false => Err(io::Error::new(ErrorKind::UnexpectedEof, eof_message)),
        }
    }

    /// Sends the handshake messages and alerts that the engine has queued, and flushes the transport.
    fn send_queued(&self, write_state: &mut WriteState) -> io::Result<()> {
        write_state.check_writable()?;
        let mut outbound = Outbound::default();
        outbound.take_queued(&mut self.engine.lock_with_time_slice())?;
        outbound
            .send(&self.transport)
            .and_then(|()| (&self.transport).flush())
            .inspect_err(|_| *write_state = WriteState::Broken(None))
    }

    fn send_close_notify(&self, write_state: &mut WriteState) -> io::Result<()> {
        if !matches!(write_state, WriteState::Closed) {
            write_state.check_writable()?;
            self.engine.lock_with_time_slice().send_close_notify();
            self.send_queued(write_state)?;
            *write_state = WriteState::Closed;
        }
        Ok(())
    }

    fn read_plaintext(&self, buf: &mut [u8]) -> io::Result<usize> {
        // The only lock that consumes the task's budget, as a read must even if its data is buffered.
        let mut inbound = self.inbound.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_deadline(|control| control.read_deadline)?;
        loop {
            if let Some(len) = inbound.decrypt(&mut self.engine.lock_with_time_slice(), buf)? {
                return Ok(len);
            }
            self.send_renegotiation_alert()?;
            self.receive(&mut inbound, "the connection ended without TLS close_notify")?;
        }
    }

    fn write_plaintext(&self, data: &[u8]) -> io::Result<usize> {
        let mut write_state = self.write_state.lock_with_time_slice();
        if let WriteState::Broken(unreported) = &mut *write_state {
            unreported.take().map_or(Ok(()), Err)?;
        }
        self.check_deadline(|control| control.write_deadline)?;
        write_state.check_writable()?;
        *write_state = WriteState::Broken(None);
        let mut written = 0;
        while written < data.len() {
            let mut outbound = Outbound::default();
            let encrypted =
                outbound.encrypt(&mut self.engine.lock_with_time_slice(), &data[written..]);
            let sent = encrypted.and_then(|()| outbound.send(&self.transport));
            written += outbound.count_sent_plaintext();
            match sent {
                Ok(()) => {}
                Err(error) if written == 0 => return Err(error),
                Err(error) => {
                    *write_state = WriteState::Broken(Some(error));
                    return Ok(written);
                }
            }
        }
        *write_state = WriteState::Open;
        Ok(written)
    }

    fn check_deadline(
        &self,
        get_deadline: impl FnOnce(&ControlState) -> Option<Instant>,
    ) -> io::Result<()> {
        let control = *self.control.lock_with_time_slice();
        match get_deadline(&control) {
            _ if control.is_closed => Err(closed_error()),
            Some(deadline) if deadline <= Instant::now() => Err(deadline_exceeded()),
            _ => Ok(()),
        }
    }

    /// Changes the deadlines, and passes them to the transport under the lock, so that the newest
    /// governs and none overrides those of a close.
    fn update_deadlines(&self, change: impl FnOnce(&mut ControlState)) -> io::Result<()> {
        let mut control = self.control.lock_with_time_slice();
        if control.is_closed {
            return Err(closed_error());
        }
        change(&mut control);
        control.apply_deadlines(&self.transport)
    }

    /// Ends every call in progress, and then sends `close_notify` unless a write was partial.
    fn shutdown_tls(&self) -> io::Result<()> {
        self.transport.set_deadline(Some(Instant::now()))?;
        if self.state.get().is_none() {
            return Ok(());
        }
        let mut write_state = self.write_state.lock_with_time_slice();
        if let WriteState::Open = *write_state {
            self.transport.set_write_deadline(Some(Instant::now() + ALERT_TIMEOUT))?;
            self.send_close_notify(&mut write_state)?;
        }
        Ok(())
    }

    /// A call that `close` has ended reports the close, and not the deadline that it used for that.
    #[cold]
    fn wrap_call_error(&self, op: &'static str, error: io::Error) -> io::Error {
        if self.control.lock_with_time_slice().is_closed {
            return self.wrap_op_error(op, closed_error());
        }
        self.wrap_op_error(op, error)
    }

    /// Adds `op` and the addresses, unless `error` is the transport's and has them already.
    fn wrap_op_error(&self, op: &'static str, error: io::Error) -> io::Error {
        if error.get_ref().is_some_and(|inner| inner.is::<OpError>()) {
            return error;
        }
        let (local, remote) = (self.transport.local_addr(), self.transport.remote_addr());
        OpError::wrap(op, local.network(), format_args!("{local}->{remote}"), error)
    }
}

impl Connection for Session {
    fn inner(&self) -> Option<&Conn> {
        Some(&self.transport)
    }

    fn read(&self, buf: &mut [u8]) -> io::Result<usize> {
        self.handshake()?;
        let read = match buf {
            [] => self.check_deadline(|_| None).map(|()| 0),
            _ => self.read_plaintext(buf),
        };
        read.map_err(|error| self.wrap_call_error("read", error))
    }

    fn write(&self, buf: &[u8]) -> io::Result<usize> {
        self.handshake()?;
        let written =
            self.write_plaintext(buf).map_err(|error| self.wrap_call_error("write", error));
        // An error here leaves `write_state` broken, so the next write fails.
        let _ = self.send_renegotiation_alert();
        written
    }

    fn close_write(&self) -> io::Result<()> {
        self.handshake()?;
        let mut write_state = self.write_state.lock_with_time_slice();
        self.check_deadline(|control| control.write_deadline)
            .and_then(|()| self.send_close_notify(&mut write_state))
            .map_err(|error| self.wrap_call_error("close", error))
    }

    fn close(&self) -> io::Result<()> {
        if std::mem::replace(&mut self.control.lock_with_time_slice().is_closed, true) {
            return Err(self.wrap_op_error("close", closed_error()));
        }
        let shutdown_result = self.shutdown_tls();
        self.transport.close()?;
        // A disconnected peer loses no data. After a timeout, the peer sees a truncated stream.
        shutdown_result.or_else(|error| if error.is_timeout() { Err(error) } else { Ok(()) })
    }

    fn set_read_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.update_deadlines(|control| control.read_deadline = deadline)
            .map_err(|e| self.wrap_call_error("set", e))
    }

    fn set_write_deadline(&self, deadline: Option<Instant>) -> io::Result<()> {
        self.update_deadlines(|control| control.write_deadline = deadline)
            .map_err(|e| self.wrap_call_error("set", e))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !thread::panicking() && !self.control.lock_with_time_slice().is_closed {
            let _ = self.close();
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Session");
        fields.field("transport", &self.transport).field("state", &self.state()).finish()
    }
}
