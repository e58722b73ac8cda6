//! What the kernel knows about another thread of this process. Only Linux says, and only there are
//! workers handed off.

use std::time::Duration;

cfg_select! {
    target_os = "linux" => {
        use std::io::Read;

        /// The kernel's id of the calling OS thread.
        pub(crate) fn get_thread_id() -> u32 {
            rustix::thread::gettid().as_raw_nonzero().get().cast_unsigned()
        }

        /// The processor time that a thread has used, exact to this moment.
        pub(crate) fn get_cpu_time(thread_id: u32) -> Option<Duration> {
            /// `CPUCLOCK_PERTHREAD_MASK | CPUCLOCK_SCHED`, as `pthread_getcpuclockid` encodes them.
            const THREAD_CLOCK: u32 = 6;
            let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: `time` is valid for writes.
            let status = unsafe { libc::clock_gettime((!thread_id << 3 | THREAD_CLOCK).cast_signed(), &mut time) };
            (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
        }

        /// Whether a thread waits in the kernel, rather than for a core. `None` without `/proc`.
        pub(crate) fn is_sleeping(thread_id: u32) -> Option<bool> {
            let mut file = std::fs::File::open(format!("/proc/self/task/{thread_id}/stat")).ok()?;
            // The state follows the id and the name, which has at most 15 bytes, in parentheses.
            let mut start = [0; 48];
            let len = file.read(&mut start).ok()?;
            let name_end = start[..len].iter().rposition(|&byte| byte == b')')?;
            Some(matches!(start.get(name_end + 2)?, b'S' | b'D'))
        }

        /// How often the calling thread has slept in the kernel.
        pub(crate) fn count_voluntary_switches() -> i64 {
            // SAFETY: all zeros is a valid `rusage`, which the call only writes to.
            unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
                usage.ru_nvcsw as _
            }
        }

        /// Sets how long a thread runs before another with an equal claim does, or restores the default.
        ///
        /// Its share of the processor stays the same, but a waking thread with a shorter slice preempts
        /// it at once. This does nothing before Linux 6.12, under seccomp, or under another policy.
        pub(crate) fn set_time_slice(thread_id: u32, time_slice: Option<Duration>) {
            // A seccomp filter may kill the process for the call, as systemd's `~@resources` does.
            // SAFETY: this option takes no argument.
            if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0 {
                return;
            }
            // SAFETY: all zeros is a valid `sched_attr`, and each call is given its size.
            unsafe {
                let mut attributes: libc::sched_attr = std::mem::zeroed();
                let size = size_of_val(&attributes);
                if libc::syscall(libc::SYS_sched_getattr, thread_id, &raw mut attributes, size, 0) == 0
                    && attributes.sched_runtime != 0
                    && attributes.sched_policy == libc::SCHED_OTHER as u32
                {
                    attributes.sched_runtime = time_slice.unwrap_or_default().as_nanos() as u64;
                    // New threads and processes must not inherit it. The flag would also reset a
                    // negative nice value, which they should inherit.
                    if attributes.sched_nice >= 0 {
                        attributes.sched_flags |= libc::SCHED_FLAG_RESET_ON_FORK as u64;
                    }
                    libc::syscall(libc::SYS_sched_setattr, thread_id, &raw const attributes, 0);
                }
            }
        }

        /// Sleeps without the 50 µs by which the kernel may normally delay a timer.
        pub(crate) fn sleep_precisely(duration: Duration) {
            let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
            std::thread::sleep(duration);
            let _ = rustix::thread::set_current_timer_slack(None);
        }
    }
    _ => {
        pub(crate) fn get_thread_id() -> u32 {
            0
        }

        pub(crate) fn get_cpu_time(_: u32) -> Option<Duration> {
            None
        }

        pub(crate) fn is_sleeping(_: u32) -> Option<bool> {
            None
        }

        pub(crate) fn count_voluntary_switches() -> i64 {
            0
        }

        pub(crate) fn set_time_slice(_: u32, _: Option<Duration>) {}

        pub(crate) use std::thread::sleep as sleep_precisely;
    }
}
