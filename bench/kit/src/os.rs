//! What the benchmarks ask of Linux: cores, limits, and a process's memory and CPU time.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{self, Command};
use std::time::Duration;
use std::{fs, io};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The CPUs that this thread may run on, with the second hardware threads of cores last.
pub fn list_cores() -> Vec<usize> {
    let allowed = sched_getaffinity(None).expect("sched_getaffinity");
    let mut cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect();
    cores.sort_by_key(|&cpu| is_second_thread(cpu));
    cores
}

fn is_second_thread(cpu: usize) -> bool {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    let siblings = fs::read_to_string(path).unwrap_or_default();
    let first = siblings.trim().split([',', '-']).next();
    first.and_then(|first| first.parse().ok()).is_some_and(|first: usize| first != cpu)
}

/// Confines this thread, and those that it starts, to `cores`.
pub fn set_affinity(cores: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    Ok(sched_setaffinity(None, &set)?)
}

/// Makes `command` run on `cores` alone, and die with the thread that spawns it.
pub fn pin_command<'a>(command: &'a mut Command, cores: &[usize]) -> &'a mut Command {
    let cores = cores.to_vec();
    let prepare = move || {
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        set_affinity(&cores)
    };
    // SAFETY: `prepare` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }
}

/// Raises the soft descriptor limit to the hard one, and exits if `sockets` do not fit under it.
pub fn raise_descriptor_limit(sockets: usize) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let needed = sockets as u64 + 64;
    if let Some(limit) = maximum.filter(|&limit| limit < needed) {
        crate::unavailable(format_args!("needs {needed} descriptors, and `ulimit -Hn` is {limit}"));
    }
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).expect("setrlimit");
}

/// The bytes of memory that a process holds: resident pages and page tables.
pub fn get_memory_usage(pid: u32) -> f64 {
    // The totals in `status` are approximate for resident pages; `smaps_rollup` counts them.
    let kib = |file: &str, field: &str| -> f64 {
        let text = fs::read_to_string(format!("/proc/{pid}/{file}")).expect("reading /proc");
        let line = text.lines().find_map(|line| line.strip_prefix(field));
        let number = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
        number.unwrap_or_else(|| panic!("no {field} in /proc/{pid}/{file}"))
    };
    1024.0 * (kib("smaps_rollup", "Anonymous:") + kib("status", "VmPTE:"))
}

/// The CPU time that a process has used, in user and kernel mode, on all its threads.
pub fn get_cpu_time(pid: u32) -> Duration {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: each call writes only to the local that it is given.
    let read = unsafe {
        libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0
            && libc::clock_gettime(clock, &mut time) == 0
    };
    assert!(read, "process {pid} has no CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Returns the kernel's id for this process's thread with the given name.
pub fn find_thread(name: &str) -> Option<i32> {
    fs::read_dir("/proc/self/task").expect("reading /proc").flatten().find_map(|entry| {
        let has_name = fs::read_to_string(entry.path().join("comm")).ok()?.trim_end() == name;
        entry.file_name().to_str()?.parse().ok().filter(|_| has_name)
    })
}

/// The CPU time that one of this process's threads has used, in user and kernel mode.
pub fn get_thread_cpu_time(thread_id: i32) -> Duration {
    // Linux's `MAKE_THREAD_CPUCLOCK(thread_id, CPUCLOCK_SCHED)`.
    let clock = !thread_id << 3 | 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    assert_eq!(status, 0, "thread {thread_id} has no CPU clock");
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Sends `SIGUSR1` to this process.
pub fn raise_sigusr1() {
    rustix::process::kill_process(rustix::process::getpid(), Signal::USR1).expect("kill");
}

/// A std listener with the system's largest backlog. A small one drops SYNs, and each costs a second.
pub fn bind_listener(addr: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(addr)?;
    rustix::net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// Both ends of a new connection to `listener`, with Nagle's algorithm off.
pub fn connected_pair(listener: &TcpListener) -> io::Result<[TcpStream; 2]> {
    let ends = [TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0];
    ends.iter().try_for_each(|end| end.set_nodelay(true))?;
    Ok(ends)
}

/// A path for a Unix socket, which is removed when this is dropped.
pub struct SocketPath(pub std::path::PathBuf);

impl Default for SocketPath {
    fn default() -> SocketPath {
        SocketPath(std::env::temp_dir().join(format!("greenstd-bench-{}.sock", process::id())))
    }
}

impl Drop for SocketPath {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
