//! What hyper needs of a runtime, where a connection has a task of its own.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;

use super::body::convert_error;
use super::prefixed::prepend;
use crate::compat::Async;
use crate::context::Context;
use crate::net::Conn;
use crate::thread::Builder;

pub(super) type AsyncIo = TokioIo<Async>;

/// Runs each of hyper's futures in a task. One that cannot be started is dropped, which fails its request.
#[derive(Clone, Copy)]
pub(super) struct TaskExecutor;

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for TaskExecutor {
    fn execute(&self, future: F) {
        let _ = Builder::for_task().spawn(|| drop(crate::block_on(future)));
    }
}

/// Waits until hyper gives up a client's connection, after a `101` or a `CONNECT`.
pub(super) fn convert_upgraded(context: &Context, upgrade: OnUpgrade) -> io::Result<Conn> {
    let upgraded = crate::block_on_context(context, upgrade)?.map_err(convert_error)?;
    let parts =
        upgraded.downcast::<AsyncIo>().map_err(|_| io::Error::other("only HTTP/1 has upgrades"))?;
    let (conn, unread) = parts.io.into_inner().into_parts()?;
    Ok(prepend([&parts.read_buf[..], &unread].concat(), conn))
}
