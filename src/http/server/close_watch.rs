//! Cancels a request's context when its HTTP/1 client leaves.
//!
//! That takes a read beside the handler. So it is started only for a handler that asks for the context,
//! and only once the body has been read.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::time::Instant;

use super::http1_io::Channel;
use crate::context::{Cancel, Context};
use crate::net::ErrorExt;
use crate::thread::{Builder, JoinHandle};

#[derive(Default)]
pub(super) struct CloseWatch {
    pub(super) is_body_pending: bool,
    cancel: Option<Cancel>,
    /// With a flag that the task and `stop_reading` race to set. The task reads only if it wins.
    reader: Option<(JoinHandle<()>, Arc<AtomicBool>)>,
}

impl CloseWatch {
    pub(super) fn create_context(&mut self, channel: &Arc<Channel>) -> Context {
        let (context, cancel) = Context::background().with_cancel();
        self.cancel = Some(cancel);
        self.start(channel);
        context
    }

    pub(super) fn finish_body(&mut self, channel: &Arc<Channel>) {
        self.is_body_pending = false;
        self.start(channel);
    }

    fn start(&mut self, channel: &Arc<Channel>) {
        let Some(cancel) = self.cancel.clone().filter(|_| !self.is_body_pending) else { return };
        if self.reader.is_some() {
            return;
        }
        match channel.conn.set_read_deadline(None) {
            Ok(()) => {}
            Err(error) if error.is_closed() => return cancel.cancel(),
            // Without deadlines, nothing could end the read.
            Err(_) => return,
        }
        let (channel, is_claimed) = (Arc::clone(channel), Arc::new(AtomicBool::new(false)));
        let flag = Arc::clone(&is_claimed);
        let task = Builder::for_task().spawn(move || {
            if !flag.swap(true, AcqRel)
                && !channel.receive().unwrap_or_else(|error| error.is_deadline_exceeded())
            {
                cancel.cancel();
            }
        });
        self.reader = task.ok().map(|task| (task, is_claimed));
    }

    pub(super) fn cancel_context(&self) {
        self.cancel.iter().for_each(Cancel::cancel);
    }

    /// Returns once nothing reads the connection any more.
    pub(super) fn stop_reading(&mut self, channel: &Channel) {
        if let Some((task, is_claimed)) = self.reader.take()
            && is_claimed.swap(true, AcqRel)
        {
            let _ = channel.conn.set_read_deadline(Some(Instant::now()));
            let _ = task.join();
        }
    }

    /// Ends the request's context, and prepares for the next request.
    pub(super) fn reset(&mut self, channel: &Channel) {
        self.cancel.take().inspect(|cancel| cancel.cancel());
        self.stop_reading(channel);
    }
}
