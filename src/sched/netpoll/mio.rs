//! The back end for macOS and the BSDs: kqueue with `EV_CLEAR`, by way of mio.
//!
//! `--cfg greenstd_mio` selects it on Linux too, where mio uses epoll, so that it can be tested.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use mio::Events;
use mio::unix::SourceFd;

use super::types::{Direction, Event, Interest, Token};
use crate::sys::{MonotonicTime, Notifier};

const NOTIFY_TOKEN: mio::Token = mio::Token(usize::MAX);
const MAX_EVENTS: usize = 512;
/// macOS refuses a timeout of years instead of shortening it.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

pub(super) struct Selector {
    registry: mio::Registry,
    pub(super) notifier: Arc<Notifier>,
}

impl Selector {
    pub(super) fn add(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        self.registry.register(&mut SourceFd(&fd.as_raw_fd()), token.into(), interest.into())
    }

    pub(super) fn modify(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        self.registry.reregister(&mut SourceFd(&fd.as_raw_fd()), token.into(), interest.into())
    }

    /// Removal needs no memory, so it cannot fail for a descriptor that is open and registered.
    pub(super) fn delete(&self, fd: BorrowedFd<'_>) {
        let _ = self.registry.deregister(&mut SourceFd(&fd.as_raw_fd()));
    }
}

/// Readable while events are waiting.
impl AsFd for Selector {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.registry.as_fd()
    }
}

impl From<Token> for mio::Token {
    fn from(token: Token) -> mio::Token {
        const { assert!(usize::BITS == u64::BITS, "a token needs a 64-bit word") };
        mio::Token(token.0 as usize)
    }
}

impl From<Interest> for mio::Interest {
    fn from(interest: Interest) -> mio::Interest {
        match interest {
            Interest::Only(Direction::Read) => mio::Interest::READABLE,
            Interest::Only(Direction::Write) => mio::Interest::WRITABLE,
            Interest::Both => mio::Interest::READABLE | mio::Interest::WRITABLE,
        }
    }
}

pub(super) struct Poll {
    poll: mio::Poll,
    ready: Events,
}

impl Poll {
    pub(super) fn new() -> io::Result<(Poll, Selector)> {
        let poll = mio::Poll::new()?;
        let registry = poll.registry().try_clone()?;
        let notifier = Arc::new(Notifier::new()?);
        let notifier_fd = notifier.as_fd().as_raw_fd();
        registry.register(&mut SourceFd(&notifier_fd), NOTIFY_TOKEN, mio::Interest::READABLE)?;
        let ready = Events::with_capacity(MAX_EVENTS);
        Ok((Poll { poll, ready }, Selector { registry, notifier }))
    }

    /// Adds events to `events`, and waits for one unless `deadline` has passed.
    pub(super) fn wait(
        &mut self,
        selector: &Selector,
        now: MonotonicTime,
        deadline: MonotonicTime,
        events: &mut Vec<Event>,
    ) {
        let timeout = (deadline != MonotonicTime::MAX).then(|| LONGEST_WAIT.min(deadline - now));
        match self.harvest(selector, timeout) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Interrupted => return,
            Err(error) => {
                panic!("a worker's poller has failed, was its descriptor closed? {error}")
            }
        }
        if self.ready.iter().any(|event| event.token() == NOTIFY_TOKEN) {
            selector.notifier.drain();
        }
        events.extend(self.ready.iter().filter(|event| event.token() != NOTIFY_TOKEN).map(
            |event| {
                Event {
                    token: Token(event.token().0 as u64),
                    readable: event.is_readable() || event.is_read_closed() || event.is_error(),
                    writable: event.is_writable() || event.is_write_closed() || event.is_error(),
                    // A read stops short at urgent data, and mio cannot tell of that under kqueue.
                    exceptional: true,
                }
            },
        ));
    }

    fn harvest(&mut self, selector: &Selector, mut timeout: Option<Duration>) -> io::Result<()> {
        // kqueue takes nanoseconds. Over epoll mio rounds up to milliseconds, so `ppoll` waits.
        if cfg!(target_os = "linux") && timeout.is_some_and(|time| !time.is_zero()) {
            let events = rustix::event::PollFd::new(selector, Direction::Read.poll_events());
            crate::sys::poll(&mut [events], timeout.replace(Duration::ZERO))?;
        }
        self.poll.poll(&mut self.ready, timeout)
    }
}
