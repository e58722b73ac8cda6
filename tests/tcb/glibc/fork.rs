//! `fork` and `Command` under a task's TCB. `tests/runtime/limits.rs` covers the runtime in the child.

use std::cell::Cell;
use std::hint::black_box;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use greenstd::with_pooled_thread_locals;

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::error_kind;
use crate::support::tasks::run_in_task;

thread_local!(static VALUE: Cell<usize> = const { Cell::new(0) });

/// Runs `body` in a child process, whose exit code is its result, or 101 after a panic.
fn fork_and_wait(body: fn() -> usize) -> ExitStatus {
    let mut status = 0;
    // SAFETY: the child runs only `body`. glibc keeps its allocator and its thread list usable
    // across `fork`, and the other tasks are parked and hold no lock of std's.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            libc::_exit(std::panic::catch_unwind(body).map_or(101, |code| code as libc::c_int));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    ExitStatus::from_raw(status)
}

/// Forks from a task and from a pooled call, while other tasks are parked. `body` must return the
/// value that the forking caller has in `VALUE`.
fn fork_from_task(body: fn() -> usize) {
    let set_value_and_fork = move |value| {
        VALUE.set(value);
        let status = fork_and_wait(body);
        assert_eq!(status.code(), Some(value as i32), "{status}");
    };
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, move |index, barrier| {
            VALUE.set(index);
            if barrier.wait().is_leader() {
                set_value_and_fork(index);
                with_pooled_thread_locals(|| set_value_and_fork(200));
                VALUE.set(index);
            }
            barrier.wait();
            assert_eq!(VALUE.get(), index);
        });
    });
}

#[test]
fn a_forked_child_has_the_tasks_thread_locals_and_can_use_libc() {
    fork_from_task(|| {
        let buffers: Vec<_> = (0..1000).map(|length| black_box(vec![1u8; length])).collect();
        assert_eq!(buffers.concat().len(), (0..1000).sum());
        set_current_uid();
        VALUE.get()
    });
}

/// In the child, glibc gives a new thread the stack and the TCB of one that did not survive.
#[test]
fn a_forked_child_can_start_threads_and_call_setuid_from_them() {
    fork_from_task(|| {
        let threads = [(); 8].map(|()| {
            std::thread::spawn(|| {
                set_current_uid();
                VALUE.replace(usize::MAX)
            })
        });
        set_current_uid();
        threads.into_iter().for_each(|thread| assert_eq!(thread.join().unwrap(), 0));
        VALUE.get()
    });
}

#[test]
fn tasks_can_run_commands_concurrently() {
    run_in_sound_mode(|| {
        run_concurrent_tasks(8, |index, barrier| {
            let mut command = Command::new("sh");
            command.args(["-c", &format!("echo {index}; exit {index}")]);
            if index % 2 == 0 {
                // With a user id, std calls `fork` and `setuid` instead of `posix_spawn`.
                // SAFETY: `getuid` has no preconditions.
                command.uid(unsafe { libc::getuid() });
            }
            VALUE.set(index);
            barrier.wait();
            let output = command.output().unwrap();
            assert_eq!(output.stdout, format!("{index}\n").as_bytes());
            assert_eq!((output.status.code(), VALUE.get()), (Some(index as i32), index));
        });
    });
}

#[test]
fn a_missing_program_is_an_error_in_a_task() {
    run_in_sound_mode(|| {
        let run_command = || error_kind(Command::new("/nonexistent/program").status());
        assert_eq!(run_in_task(run_command), ErrorKind::NotFound);
    });
}
