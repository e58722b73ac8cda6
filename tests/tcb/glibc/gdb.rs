//! gdb reads glibc's thread list, where each TCB is an entry that has no kernel thread.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::sync::WaitGroup;

use super::fixtures::assert_isolated_mode;
use crate::fixtures::TASK_MODE_VARIABLE;
use crate::support::tasks::*;
use crate::support::{make_current_test_command, wait_for_count};

/// Set in the process that gdb attaches to.
const DEBUGGEE_VARIABLE: &str = "GREENSTD_TEST_DEBUGGEE";
const READY_MESSAGE: &str = "[the tasks have started]";
const PARKED_TASK_COUNT: usize = 10_000;

/// Parks the tasks until standard input is closed, and then joins them.
fn run_debuggee() {
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);
    static RELEASE: LazyLock<WaitGroup> = LazyLock::new(WaitGroup::new);

    #[inline(never)]
    fn block_in_named_frame() {
        println!("{READY_MESSAGE}");
        io::stdin().read_to_end(&mut Vec::new()).unwrap();
    }

    // Under Yama's default policy, this allows the test process and its gdb to attach.
    // SAFETY: neither call takes a pointer.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::getppid() as libc::c_ulong) };
    assert_isolated_mode();
    RELEASE.add(1);
    let start_task = |_| {
        greenstd::spawn(|| {
            STARTED_COUNT.fetch_add(1, SeqCst);
            RELEASE.wait();
        })
    };
    let tasks: Vec<_> = (0..PARKED_TASK_COUNT).map(start_task).collect();
    wait_for_count(PARKED_TASK_COUNT, &STARTED_COUNT);
    run_in_task(block_in_named_frame);
    RELEASE.done();
    tasks.into_iter().for_each(|task| task.join().unwrap());
}

#[test]
#[ignore = "needs gdb"]
fn gdb_attaches_to_ten_thousand_parked_tasks_and_prints_backtraces() {
    if std::env::var_os(DEBUGGEE_VARIABLE).is_some() {
        return run_debuggee();
    }
    let mut debuggee = make_current_test_command()
        .arg("--ignored")
        .envs([(DEBUGGEE_VARIABLE, "1"), (TASK_MODE_VARIABLE, "isolated")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(debuggee.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(READY_MESSAGE)), "the debuggee exited");

    let output = Command::new("timeout")
        .args(["--signal=KILL", "120", "gdb", "--batch", "--nx"])
        .args(["--pid", &debuggee.id().to_string(), "-ex", "thread apply all bt"])
        .env_remove("DEBUGINFOD_URLS")
        .output()
        .unwrap();
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    println!("--- gdb's stdout\n{stdout}\n--- gdb's stderr\n{stderr}");
    assert!(output.status.success(), "gdb failed: {}", output.status);
    // One frame is on a task's stack, and the other on that of a non-worker thread.
    assert!(stdout.contains("block_in_named_frame") && stdout.contains("run_in_task"));
    let thread_count = stdout.lines().filter(|line| line.starts_with("Thread ")).count();
    assert!((3..PARKED_TASK_COUNT).contains(&thread_count), "gdb listed {thread_count} threads");

    // This closes its standard input first.
    assert!(debuggee.wait().unwrap().success());
}
