//! Connections that wait for another request.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::connect::PoolKey;
use super::sender::Sender;
use crate::context::Context;
use crate::sys::primitives::lock_ignoring_poison;
use crate::time;

const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
/// Go's default of 2 makes a busy client open a connection for most requests.
const MAX_IDLE_PER_HOST: usize = 1024;
/// How long a connection may take to finish its previous request, whose upload may still be running.
const READY_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    /// With the time of the last use, which is latest at the end. An HTTP/2 connection stays while it is used.
    idle: HashMap<PoolKey, Vec<(Sender, Instant)>>,
    sweep_timer: Option<time::Timer>,
}

impl Pool {
    pub(super) fn take(&self, key: &PoolKey, context: &Context) -> Option<Sender> {
        loop {
            let mut sender = self.pop(key)?;
            let is_ready = match &mut sender {
                Sender::Http1(sender, _) if !sender.is_ready() => {
                    let limited = context.with_timeout(READY_TIMEOUT).0;
                    matches!(crate::block_on_context(&limited, sender.ready()), Ok(Ok(())))
                }
                sender => !sender.is_closed(),
            };
            if is_ready {
                return Some(sender);
            }
        }
    }

    fn pop(&self, key: &PoolKey) -> Option<Sender> {
        let mut state = lock_ignoring_poison(&self.0);
        let senders = state.idle.get_mut(key)?;
        if let Some((Sender::Http1(..), _)) = senders.last() {
            return senders.pop().map(|(sender, _)| sender);
        }
        senders.retain(|(sender, _)| !sender.is_closed());
        senders.iter_mut().find_map(|(sender, used_at)| match sender {
            Sender::Http2(sender) if sender.has_capacity() => {
                *used_at = Instant::now();
                Some(Sender::Http2(sender.clone()))
            }
            _ => None,
        })
    }

    pub(super) fn put(self: &Arc<Self>, key: PoolKey, sender: Sender) {
        let mut state = lock_ignoring_poison(&self.0);
        let senders = state.idle.entry(key).or_default();
        // Concurrent first requests each dial. One HTTP/2 connection is enough until it is full.
        let has_http2 =
            matches!(senders.last(), Some((Sender::Http2(other), _)) if other.has_capacity());
        if !has_http2 && !sender.is_closed() && senders.len() < MAX_IDLE_PER_HOST {
            senders.push((sender, Instant::now()));
        }
        state.sweep_timer.get_or_insert_with(|| {
            let pool = Arc::downgrade(self);
            time::after_func(SWEEP_INTERVAL, move || {
                pool.upgrade().iter().for_each(|pool| pool.sweep())
            })
        });
    }

    fn sweep(&self) {
        let mut state = lock_ignoring_poison(&self.0);
        state.idle.retain(|_, senders| {
            senders.retain(|(sender, used_at)| {
                !sender.is_closed() && used_at.elapsed() < IDLE_TIMEOUT
            });
            !senders.is_empty()
        });
        match state.idle.is_empty() {
            true => *state = State::default(),
            false => state.sweep_timer.iter().for_each(|timer| _ = timer.reset(SWEEP_INTERVAL)),
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock_ignoring_poison(&self.0).sweep_timer.iter().for_each(|timer| _ = timer.stop());
    }
}
