//! Waiting for a future as for anything else.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use crate::context;
use crate::sched::{self, WaitReason, WaitSlot};
use crate::sys::MonotonicTime;

/// Runs a future to its end, and parks the caller between polls.
///
/// This suits any future that needs no particular runtime, such as the end of an async channel or
/// a tokio `JoinHandle`. It may itself make blocking calls of this crate, `block_on` included.
///
/// ```
/// async fn double(n: u32) -> u32 {
///     n * 2
/// }
///
/// let task = greenstd::spawn(|| greenstd::block_on(async { double(20).await + 2 }));
/// assert_eq!(task.join().unwrap(), 42);
/// ```
pub fn block_on<F: IntoFuture>(future: F) -> F::Output {
    let Ok(output) = poll_to_end(future, MonotonicTime::MAX, || Ok::<(), Infallible>(()));
    output
}

/// As [`block_on`], but drops the future if `context` ends first.
///
/// ```
/// use std::time::Duration;
///
/// use greenstd::context::{Context, Error};
///
/// let (ctx, _) = Context::background().with_timeout(Duration::from_millis(5));
/// let result = greenstd::block_on_context(&ctx, std::future::pending::<()>());
/// assert_eq!(result, Err(Error::DeadlineExceeded));
/// ```
///
/// # Errors
///
/// That of `context`. The future is not polled if the context has ended already.
pub fn block_on_context<F: IntoFuture>(
    context: &context::Context,
    future: F,
) -> Result<F::Output, context::Error> {
    let check_context = || context.err().map_or(Ok(()), Err);
    context.waking_on_cancel(|| poll_to_end(future, context.deadline().into(), check_context))
}

/// Calls `check` before each poll, and whenever a park returns, as one does by `deadline`.
fn poll_to_end<F: IntoFuture, E>(
    future: F,
    deadline: MonotonicTime,
    check: impl Fn() -> Result<(), E>,
) -> Result<F::Output, E> {
    sched::consume_budget();
    let mut future = pin!(future.into_future());
    // Each call has its own, so that a nested one cannot consume the wakes of the one outside.
    let signal = Arc::new(Signal::default());
    let waker = Waker::from(Arc::clone(&signal));
    let mut context = Context::from_waker(&waker);
    loop {
        check()?;
        if let Poll::Ready(output) = future.as_mut().poll(&mut context) {
            return Ok(output);
        }
        match signal.0.register() {
            Some(registration) => {
                while check().map(|()| !registration.is_notified())? {
                    sched::park(WaitReason::Future, deadline);
                }
            }
            // A future wakes itself in order to let others run.
            None if sched::in_task() => sched::yield_now(),
            None => {}
        }
    }
}

#[derive(Default)]
struct Signal(WaitSlot);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.notify();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.notify();
    }
}
