//! Tasks that stall a worker, and tasks that a stall can starve.

use std::io::{self, PipeWriter, Read, Write};
use std::sync::mpsc;

use greenstd::StallCause;
use greenstd::os::unix::net::UnixStream;

use crate::support::tasks::*;

/// Releases the closure from [`make_blocking_closure`] on drop.
pub struct StallGuard {
    pub has_started: Flag,
    is_released: Flag,
    _pipe: PipeWriter,
    _channel: mpsc::Sender<()>,
}

impl Drop for StallGuard {
    fn drop(&mut self) {
        self.is_released.set();
    }
}

/// Makes a closure that stalls its thread with `cause` until the guard is dropped.
pub fn make_blocking_closure(cause: StallCause) -> (StallGuard, impl FnOnce() + Send + 'static) {
    let (mut pipe, _pipe) = io::pipe().unwrap();
    let (_channel, channel) = mpsc::channel();
    let guard = StallGuard { has_started: Flag::new(), is_released: Flag::new(), _pipe, _channel };
    let body =
        guard.has_started.set_before(guard.is_released.bind_closure(
            move |is_released| match cause {
                StallCause::Syscall => assert_eq!(pipe.read(&mut [0]).unwrap(), 0),
                StallCause::Lock => assert!(channel.recv().is_err()),
                _ => {
                    while !is_released.is_set() {
                        std::hint::spin_loop();
                    }
                }
            },
        ));
    (guard, body)
}

/// Returns once one more task holds its thread.
pub fn stall_one_worker(cause: StallCause) -> StallGuard {
    let (guard, body) = make_blocking_closure(cause);
    greenstd::spawn(body);
    guard.has_started.wait();
    guard
}

/// Returns once as many tasks hold their threads as there are workers.
#[cfg(target_os = "linux")]
pub fn stall_all_workers(cause: StallCause) -> Vec<StallGuard> {
    (0..greenstd::stats().workers).map(|_| stall_one_worker(cause)).collect()
}

/// A connection to a task that is parked in a read, and sends back what it gets.
pub struct Echo(std::os::unix::net::UnixStream);

impl Echo {
    pub fn start() -> Echo {
        let (near, far) = std::os::unix::net::UnixStream::pair().unwrap();
        let far = UnixStream::from(far);
        Caller::Task.park(move || io::copy(&mut &far, &mut &far));
        Echo(near)
    }

    #[track_caller]
    pub fn assert_echoes(&self) {
        let mut reply = [0; 5];
        (&self.0).write_all(b"hello").unwrap();
        (&self.0).read_exact(&mut reply).unwrap();
        assert_eq!(&reply, b"hello");
    }
}

/// Numbers the bytes, so that any loss, repeat or swap shows.
#[allow(dead_code, reason = "for the ring and for injected faults, which some builds lack")]
pub fn make_numbered_bytes(len: usize) -> Vec<u8> {
    (0u32..).flat_map(u32::to_le_bytes).take(len).collect()
}
