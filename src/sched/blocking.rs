//! Calls that are known in advance to block.

use super::park::WaitReason;
use super::worker::THREAD_POOL;

/// Runs `f` on a pool thread, and parks the calling task until it returns.
///
/// A task may block or compute without this: the runtime notices within about a millisecond, and
/// hands the task's worker to another thread. This call announces the block, so other tasks do not
/// wait even that long. In [`TaskMode::SharedThreadLocals`](crate::TaskMode::SharedThreadLocals),
/// which has no handoff, it keeps the call from stalling the worker.
///
/// `f` may borrow from the caller, and its panic is resumed in the caller. It sees the pool thread's
/// thread-locals, and has [`task_local!`](crate::task_local) values of its own. At the limit of
/// [`Config::spare_workers`](crate::Config::spare_workers), calls wait their turn. A caller that is
/// an OS thread simply calls `f`, and so does a task if the pool cannot have any thread.
///
/// ```
/// let task = greenstd::spawn(|| {
///     let path = String::from("Cargo.toml");
///     greenstd::blocking(|| std::fs::read_to_string(&path))
/// });
/// assert!(task.join().unwrap()?.contains("greenstd"));
/// # std::io::Result::Ok(())
/// ```
pub fn blocking<F, T>(f: F) -> T
where
    F: FnOnce() -> T + Send,
    T: Send,
{
    let mut f = Some(f);
    let mut call = || f.take().expect("the pool fails only if it has not made the call")();
    THREAD_POOL.run(WaitReason::Blocking, &mut call).unwrap_or_else(|_| call())
}
