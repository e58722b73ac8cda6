//! Reads the main thread's signal mask from `/proc`, which may show a temporary one.
//!
//! - glibc blocks every signal during `pthread_create` and `posix_spawn`. That mask includes its
//!   reserved signals, which a program cannot block.
//! - The kernel unblocks the awaited signals during `sigwait`, `sigsuspend`, `ppoll` and the like.
//!   A thread that copied that mask would take those signals, and their default action would
//!   terminate the process. So a signal that the caller blocks stays blocked, unless the main
//!   thread is known to be outside those calls.

use std::ffi::c_long;
use std::fs;
use std::time::Duration;

use crate::sys::signal_set::SignalSet;
use crate::sys::thread::get_cpu_time;

/// Signals 32 and 33. Bit `n - 1` of a mask is signal `n`.
const RESERVED_SIGNALS: u128 = 0b11 << 31;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
const MAX_SAMPLE_COUNT: usize = 1000;
/// More processor time than any system call uses while it has a temporary mask.
const MIN_COMPUTE_TIME: Duration = Duration::from_micros(500);

/// The system calls that replace the mask, with the index of the argument if it is optional.
const MASKING_SYSCALLS: [(c_long, Option<usize>); 7] = [
    (libc::SYS_rt_sigtimedwait, None),
    (libc::SYS_rt_sigsuspend, None),
    (libc::SYS_ppoll, Some(3)),
    (libc::SYS_epoll_pwait, Some(4)),
    (libc::SYS_epoll_pwait2, Some(4)),
    (libc::SYS_io_uring_enter, Some(4)),
    (libc::SYS_pselect6, Some(5)),
];

#[derive(Clone, Copy, PartialEq)]
struct Sample {
    mask: u128,
    voluntary_switch_count: u64,
}

enum Activity {
    Runnable,
    Sleeping,
    /// Also the result if the system call cannot be read.
    SleepingWithTemporaryMask,
}

/// Returns `None` if the mask is the same as the caller's, or cannot be read.
pub(super) fn read_main_thread_mask() -> Option<SignalSet> {
    let caller_mask = read_sample("/proc/thread-self/status")?.mask;
    let mask = read_stable_mask(caller_mask).filter(|&mask| mask != caller_mask)?;
    Some((1..=128).filter(|signal| mask >> (signal - 1) & 1 != 0).collect())
}

fn read_stable_mask(caller_mask: u128) -> Option<u128> {
    let read_main_sample = || read_sample("/proc/self/status");
    let read_cpu_time = || get_cpu_time(std::process::id());
    let (mut sample, mut start_cpu_time) = (read_main_sample()?, read_cpu_time()?);
    for _ in 0..MAX_SAMPLE_COUNT {
        if sample.mask == caller_mask {
            return Some(sample.mask);
        }
        let is_libc_mask = sample.mask & RESERVED_SIGNALS == RESERVED_SIGNALS;
        let is_confirmed = !is_libc_mask
            && match read_main_activity() {
                Activity::SleepingWithTemporaryMask => return Some(sample.mask | caller_mask),
                Activity::Sleeping => true,
                Activity::Runnable => read_cpu_time()? >= start_cpu_time + MIN_COMPUTE_TIME,
            };
        if !is_confirmed {
            std::thread::sleep(SAMPLE_INTERVAL);
        }
        // The activity describes `sample` only if the thread has not gone to sleep again since.
        let next_sample = read_main_sample()?;
        if next_sample != sample {
            (sample, start_cpu_time) = (next_sample, read_cpu_time()?);
        } else if is_confirmed {
            return Some(sample.mask);
        }
    }
    None
}

fn read_sample(status_path: &str) -> Option<Sample> {
    // The thread's name need not be UTF-8.
    let status = String::from_utf8_lossy(&fs::read(status_path).ok()?).into_owned();
    let find_field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    Some(Sample {
        mask: u128::from_str_radix(find_field("SigBlk:")?, 16).ok()?,
        voluntary_switch_count: find_field("voluntary_ctxt_switches:")?.parse().ok()?,
    })
}

/// The file holds `running`, or the number of the system call and its arguments.
fn read_main_activity() -> Activity {
    let text = fs::read_to_string("/proc/self/syscall").unwrap_or_default();
    let mut fields = text.split_whitespace();
    let number: c_long = match fields.next().map(str::parse) {
        None => return Activity::SleepingWithTemporaryMask,
        Some(Err(_)) => return Activity::Runnable,
        Some(Ok(number)) => number,
    };
    match MASKING_SYSCALLS.iter().find(|(candidate, _)| *candidate == number) {
        None => Activity::Sleeping,
        Some(&(_, Some(index))) if fields.nth(index) == Some("0x0") => Activity::Sleeping,
        Some(_) => Activity::SleepingWithTemporaryMask,
    }
}
