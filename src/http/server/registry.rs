//! A server's listeners and connections, which a shutdown must reach.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use slab::Slab;
use socket2::SockRef;

use crate::context::{Cancel, Context};
use crate::net::{Conn, Listener, TcpStream};
use crate::sync::Chan;
use crate::sys::primitives::lock_ignoring_poison;

pub(super) struct Registry {
    members: Mutex<Members>,
    is_shutting_down: AtomicBool,
    /// Ends when the shutdown begins.
    pub(super) running: Context,
    cancel_running: Cancel,
    /// Closes when a shutdown has no connection left.
    drained: Chan<()>,
}

#[derive(Default)]
struct Members {
    listeners: Slab<Listener>,
    connections: Slab<Arc<Entry>>,
}

struct Entry {
    conn: Conn,
    /// Whoever clears this decides whether the connection serves another request.
    is_idle: AtomicBool,
}

/// A connection that the server counts until this is dropped.
pub(super) struct Tracked {
    pub(super) registry: Arc<Registry>,
    entry: Arc<Entry>,
    key: Mutex<Option<usize>>,
}

impl Registry {
    pub(super) fn new() -> Registry {
        let (running, cancel_running) = Context::background().with_cancel();
        let (members, is_shutting_down) = Default::default();
        Registry { members, is_shutting_down, running, cancel_running, drained: Chan::new(0) }
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.is_shutting_down.load(SeqCst)
    }

    /// Until the result is dropped, a shutdown closes `listener`, and is not complete: the accept loop may
    /// yet add a connection.
    pub(super) fn add_listener(&self, listener: &Listener) -> impl Sized {
        let key = lock_ignoring_poison(&self.members).listeners.insert(listener.clone());
        if self.is_shutting_down() {
            let _ = listener.close();
        }
        crate::Deferred::new(move || self.remove(|members| members.listeners.remove(key)))
    }

    pub(super) fn add_connection(self: &Arc<Self>, conn: Conn) -> Arc<Tracked> {
        let entry = Arc::new(Entry { conn, is_idle: AtomicBool::new(false) });
        let key = lock_ignoring_poison(&self.members).connections.insert(Arc::clone(&entry));
        Arc::new(Tracked { registry: Arc::clone(self), entry, key: Mutex::new(Some(key)) })
    }

    /// The member that `remove` returns is dropped after the unlock, since a close may park.
    fn remove<T>(&self, remove: impl FnOnce(&mut Members) -> T) {
        let mut members = lock_ignoring_poison(&self.members);
        let removed = remove(&mut members);
        let is_empty = members.connections.is_empty() && members.listeners.is_empty();
        drop(members);
        drop(removed);
        if is_empty && self.is_shutting_down() {
            self.drained.try_close();
        }
    }

    fn list_connections(&self) -> Vec<Arc<Entry>> {
        lock_ignoring_poison(&self.members)
            .connections
            .iter()
            .map(|(_, entry)| Arc::clone(entry))
            .collect()
    }

    pub(super) fn begin_shutdown(&self) {
        self.is_shutting_down.store(true, SeqCst);
        let listeners = lock_ignoring_poison(&self.members).listeners.clone();
        listeners.iter().for_each(|(_, listener)| _ = listener.close());
        self.cancel_running.cancel();
        for entry in self.list_connections() {
            // The connection's own task closes it, as that can wait for a TLS peer.
            if entry.is_idle.swap(false, SeqCst)
                && entry.conn.set_read_deadline(Some(Instant::now())).is_err()
            {
                let _ = entry.conn.close();
            }
        }
        self.remove(|_| ());
    }

    pub(super) fn close_connections(&self) {
        self.list_connections().iter().for_each(|entry| reset_connection(&entry.conn));
    }

    pub(super) fn wait_until_empty(&self, context: &Context) -> io::Result<()> {
        crate::select! {
            recv(self.drained) => {}
            recv(context.done()) => {}
        }
        context
            .err()
            .filter(|_| !self.drained.is_closed())
            .map_or(Ok(()), |error| Err(error.into()))
    }
}

impl Tracked {
    pub(super) fn conn(&self) -> &Conn {
        &self.entry.conn
    }

    /// Calls `read` as an idle connection. Returns `None` if the server is shutting down.
    ///
    /// This stores `is_idle` and then loads `is_shutting_down`, and a shutdown does the reverse. All four
    /// are `SeqCst`, so at least one side observes the other.
    pub(super) fn read_while_idle<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        self.entry.is_idle.store(true, SeqCst);
        let result = (!self.registry.is_shutting_down()).then(read);
        result.filter(|_| self.entry.is_idle.swap(false, SeqCst))
    }

    /// Stops counting the connection.
    pub(super) fn untrack(&self) {
        let key = lock_ignoring_poison(&self.key).take();
        key.into_iter()
            .for_each(|key| self.registry.remove(|members| members.connections.remove(key)));
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        self.untrack();
    }
}

/// Returns the connection under `conn`'s TLS session, or else `conn`.
fn get_transport(conn: &Conn) -> &Conn {
    #[cfg(feature = "tls")]
    if let Some(session) = conn.downcast_ref::<crate::tls::Session>() {
        return session.transport();
    }
    conn
}

/// Closes `conn` without TLS's `close_notify`, which would declare the data complete.
pub(super) fn abort_connection(conn: &Conn) {
    let _ = get_transport(conn).close();
}

/// In HTTP/1.0, a body may end with the connection, so only a reset shows that it is incomplete.
pub(super) fn reset_connection(conn: &Conn) {
    if let Some(stream) = get_transport(conn).downcast_ref::<TcpStream>() {
        let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
    }
    abort_connection(conn);
}
