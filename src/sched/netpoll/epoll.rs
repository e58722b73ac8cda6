//! The Linux back end: edge-triggered epoll, an eventfd to interrupt it, and a timerfd to end it.
//!
//! `epoll_wait` counts in milliseconds, and sets up a kernel timer on every call. The timerfd counts
//! in nanoseconds, and is set only when a deadline is earlier than the one that it has. Both extra
//! descriptors are edge-triggered too, so neither is ever read.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::types::{Direction, Event, Interest, Token};
use crate::sys;
use crate::sys::{MonotonicTime, Notifier};

const NOTIFY_TOKEN: Token = Token(u64::MAX);
const TIMER_TOKEN: Token = Token(u64::MAX - 1);
const MAX_EVENTS: usize = 512;

const FAILED: EventFlags = EventFlags::ERR.union(EventFlags::HUP);
const SHORTENS_READS: EventFlags = EventFlags::PRI.union(EventFlags::RDHUP);
const READ: EventFlags = EventFlags::IN.union(SHORTENS_READS);
const ZERO: Timespec = Timespec { tv_sec: 0, tv_nsec: 0 };

pub(super) struct Selector {
    epoll: OwnedFd,
    pub(super) notifier: Arc<Notifier>,
}

impl Selector {
    pub(super) fn add(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        epoll::add(&self.epoll, fd, EventData::new_u64(token.0), flags(interest)).map_err(|errno| {
            const LIMIT: &str = "cannot watch a descriptor (see fs.epoll.max_user_watches)";
            if errno == Errno::NOSPC { sys::add_context(errno.into(), LIMIT) } else { errno.into() }
        })
    }

    pub(super) fn modify(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        interest: Interest,
    ) -> io::Result<()> {
        Ok(epoll::modify(&self.epoll, fd, EventData::new_u64(token.0), flags(interest))?)
    }

    /// Removal needs no memory, so it cannot fail for a descriptor that is open and registered.
    pub(super) fn delete(&self, fd: BorrowedFd<'_>) {
        let _ = epoll::delete(&self.epoll, fd);
    }
}

fn flags(interest: Interest) -> EventFlags {
    let events = match interest {
        Interest::Only(Direction::Read) => READ,
        Interest::Only(Direction::Write) => EventFlags::OUT,
        Interest::Both => READ | EventFlags::OUT,
    };
    events | EventFlags::ET
}

pub(super) struct Poll {
    timer: OwnedFd,
    /// When the timer goes off, or `NEVER` once it has been seen to.
    armed: MonotonicTime,
}

impl Poll {
    pub(super) fn new() -> io::Result<(Poll, Selector)> {
        let timer = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        let notifier = Arc::new(Notifier::new()?);
        let selector = Selector { epoll: epoll::create(CreateFlags::CLOEXEC)?, notifier };
        selector.add(selector.notifier.as_fd(), NOTIFY_TOKEN, Interest::Only(Direction::Read))?;
        selector.add(timer.as_fd(), TIMER_TOKEN, Interest::Only(Direction::Read))?;
        Ok((Poll { timer, armed: MonotonicTime::MAX }, selector))
    }

    /// Adds events to `events`, and waits for one unless `deadline` has passed.
    #[inline(always)]
    pub(super) fn wait(
        &mut self,
        selector: &Selector,
        now: MonotonicTime,
        deadline: MonotonicTime,
        events: &mut Vec<Event>,
    ) {
        self.arm_timer(now, deadline);
        let mut buffer = [const { MaybeUninit::uninit() }; MAX_EVENTS];
        let ready =
            match epoll::wait(&selector.epoll, &mut buffer, (deadline <= now).then_some(&ZERO)) {
                Ok((ready, _)) => ready,
                Err(Errno::INTR) => return,
                Err(error) => {
                    panic!("a worker's epoll has failed, was its descriptor closed? {error}")
                }
            };
        for &epoll::Event { flags, data } in &*ready {
            match Token(data.u64()) {
                NOTIFY_TOKEN => {}
                TIMER_TOKEN => self.armed = MonotonicTime::MAX,
                token => events.push(Event {
                    token,
                    readable: flags.intersects(READ | FAILED),
                    writable: flags.intersects(EventFlags::OUT | FAILED),
                    exceptional: flags.intersects(SHORTENS_READS | FAILED),
                }),
            }
        }
    }

    /// Ensures that there is an event by `deadline`, if that is still to come.
    #[inline]
    fn arm_timer(&mut self, now: MonotonicTime, deadline: MonotonicTime) {
        if now < deadline && deadline < self.armed {
            self.arm(deadline - now);
            self.armed = deadline;
        }
    }

    fn arm(&self, delay: Duration) {
        let it_value = delay.try_into().expect("a tick spans less than a timespec");
        let setting = Itimerspec { it_value, it_interval: ZERO };
        time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &setting)
            .expect("a worker's timerfd takes any positive time");
    }
}
