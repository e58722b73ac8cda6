//! What this process uses, and its limits. Meaningful only in a child, where one test runs alone.

use std::os::unix::fs::FileTypeExt;
use std::time::Duration;
use std::{fs, io};

pub fn count_open_descriptors() -> usize {
    // `read_dir` opens one descriptor itself.
    fs::read_dir("/dev/fd").unwrap().count() - 1
}

/// Unlike [`count_open_descriptors`], this does not change when the runtime starts a worker.
pub fn count_open_sockets() -> usize {
    let entries = fs::read_dir("/dev/fd").unwrap();
    let files = entries.filter_map(|entry| fs::metadata(entry.ok()?.path()).ok());
    files.filter(|file| file.file_type().is_socket()).count()
}

/// A number from `/proc/self/status`, such as `Threads` or `VmSize`. Sizes are in bytes.
#[cfg(target_os = "linux")]
pub fn read_proc_status(field: &str) -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mut fields = status.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(name, _)| *name == field).unwrap();
    match value.strip_suffix("kB") {
        Some(kib) => kib.trim().parse::<usize>().unwrap() * 1024,
        None => value.trim().parse().unwrap(),
    }
}

/// Bytes of physical memory in use, page tables included.
#[cfg(target_os = "linux")]
pub fn read_resident_memory() -> usize {
    read_proc_status("VmRSS") + read_proc_status("VmPTE")
}

/// Processor time used by all threads so far.
pub fn read_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writes.
    assert_syscall_succeeded(unsafe {
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time)
    });
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Sets the soft limit on descriptors to `requested_limit`, or to the hard limit if that is
/// lower, and returns what it set.
pub fn raise_descriptor_limit(requested_limit: usize) -> usize {
    set_soft_limit(libc::RLIMIT_NOFILE as _, requested_limit)
}

/// Sets the soft and the hard limit on descriptors, so that the library cannot raise it.
pub fn set_descriptor_limit(limit: usize) {
    let limit = libc::rlimit { rlim_cur: limit as _, rlim_max: limit as _ };
    // SAFETY: `limit` is valid for reads.
    assert_syscall_succeeded(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) });
}

pub fn forbid_core_dumps() {
    set_soft_limit(libc::RLIMIT_CORE as _, 0);
}

/// Sets the soft limit on an `RLIMIT_` resource to `requested_limit`, capped at the hard limit,
/// and returns what it set.
pub fn set_soft_limit(resource: libc::c_int, requested_limit: usize) -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writes.
    assert_syscall_succeeded(unsafe { libc::getrlimit(resource as _, &mut limit) });
    limit.rlim_cur = limit.rlim_max.min(requested_limit as _);
    // SAFETY: `limit` is valid for reads.
    assert_syscall_succeeded(unsafe { libc::setrlimit(resource as _, &limit) });
    limit.rlim_cur as usize
}

#[track_caller]
fn assert_syscall_succeeded(status: libc::c_int) {
    assert_eq!(status, 0, "{}", io::Error::last_os_error());
}
