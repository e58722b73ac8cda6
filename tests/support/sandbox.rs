//! Lets a test's child forbid itself some system calls, as a container's profile would.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_int, c_long, sock_filter};

/// Makes `calls` fail with `errno` on every thread, for good. Returns `false` where there is no
/// seccomp, as under an emulator.
pub fn deny_syscalls(calls: &[c_long], errno: c_int) -> bool {
    let step = |code: u32, k: u32, jf: u8| sock_filter { code: code as u16, jt: 0, jf, k };
    // The call's number is the first word of what a filter is given.
    let mut steps = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in calls {
        steps.push(step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 1));
        steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | errno as u32, 0));
    }
    steps.push(step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));

    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_TSYNC);
    // SAFETY: `program` and its steps outlive the call, which copies them.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1usize, 0usize, 0usize, 0usize) == 0
            && libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) == 0
    }
}

/// The limit on processes does not bind root. A filter gives everyone the error that it would.
pub fn deny_threads() -> bool {
    deny_syscalls(&[libc::SYS_clone, libc::SYS_clone3], libc::EAGAIN)
}
