//! Runs part of a test in a process of its own.
//!
//! The child runs the same test function from the top. Calls on [`Child`] are numbered in the
//! order that the test makes them: the child skips those before its own, runs the body of that
//! one, and exits. So code outside a body runs in every process, and must make the same calls.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fmt, thread};

/// Set in a child, to the number of the call whose body it runs.
const CALL: &str = "GREENSTD_TEST_CALL";
const STARTED: &str = "[the body started]";
const RETURNED: &str = "[the body returned]";

/// A child process to run a body in. It inherits whatever is not set here.
#[must_use]
pub struct Child {
    env: Vec<(OsString, Option<OsString>)>,
    timeout: Duration,
}

impl Child {
    pub fn new() -> Child {
        Child { env: Vec::new(), timeout: Duration::from_secs(60) }
    }

    pub fn workers(self, count: usize) -> Child {
        self.env("GREENSTD_WORKERS", count.to_string())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Child {
        self.env.push((name.into(), Some(value.as_ref().into())));
        self
    }

    pub fn env_remove(mut self, name: &str) -> Child {
        self.env.push((name.into(), None));
        self
    }

    /// Sets the timeout after which the child is killed and the test fails. The default is 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Child {
        self.timeout = timeout;
        self
    }

    /// Runs `body` in the child, and fails unless it returns.
    pub fn run(self, body: impl FnOnce()) {
        self.inspect(body, |outcome| {
            assert!(outcome.succeeded(), "the child failed: {}", outcome.status);
        });
    }

    /// Runs `body` in the child, and then `check` in the parent, however the child ended.
    ///
    /// A child that hangs, or that never reaches the body, fails the test before `check`.
    pub fn inspect(self, body: impl FnOnce(), check: impl FnOnce(&Outcome)) {
        thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
        let call = CALLS.replace(CALLS.get() + 1).to_string();
        match env::var(CALL) {
            Ok(selected_call) if selected_call == call => run_child_body(body),
            Ok(_) => {}
            Err(_) => check(&self.spawn_and_wait(&call)),
        }
    }

    fn spawn_and_wait(self, call: &str) -> Outcome {
        // Files never fill up as pipes do, and a grandchild that holds one open delays nothing.
        let (stdout, stderr) = (create_unlinked_file(), create_unlinked_file());
        let mut child = self
            .make_command(call)
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .expect("starting the child");

        let (exited, has_exited) = mpsc::channel::<()>();
        let process_id = child.id().cast_signed();
        let watchdog = thread::spawn(move || {
            let hung = has_exited.recv_timeout(self.timeout) == Err(RecvTimeoutError::Timeout);
            // SAFETY: the call takes no pointer.
            hung && unsafe { libc::kill(process_id, libc::SIGKILL) } == 0
        });
        let status = child.wait().unwrap();
        drop(exited);
        let hung = watchdog.join().unwrap();

        let outcome =
            Outcome { status, stdout: read_contents(stdout), stderr: read_contents(stderr) };
        // The test runner shows this only if the test fails.
        println!("child {call}, with {:?}: {outcome}", self.env);
        assert!(!hung, "the child hung for {:?}", self.timeout);
        assert!(outcome.stdout.contains(STARTED), "the child ran no test");
        outcome
    }

    fn make_command(&self, call: &str) -> Command {
        let mut command = make_current_test_command();
        command.env(CALL, call);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}

/// How a child ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Whether the body returned, and the process then exited cleanly.
    pub fn succeeded(&self) -> bool {
        self.status.success() && self.stdout.contains(RETURNED)
    }

    pub fn aborted(&self) -> bool {
        self.status.signal() == Some(libc::SIGABRT)
    }

    #[track_caller]
    pub fn assert_stderr_has(&self, words: &[&str]) {
        for word in words {
            assert!(self.stderr.contains(word), "stderr lacks {word:?}");
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.status)?;
        writeln!(f, "--- its stdout\n{}", self.stdout.trim())?;
        writeln!(f, "--- its stderr\n{}", self.stderr.trim())
    }
}

/// Whether this process is a [`Child`].
pub fn is_child() -> bool {
    env::var_os(CALL).is_some()
}

/// A command that runs the calling test again, with its output not captured.
pub fn make_current_test_command() -> Command {
    let mut command = make_runner_command(&env::current_exe().unwrap());
    command.args(["--exact", &get_test_name(), "--nocapture"]);
    if cfg!(panic = "abort") {
        // Or the runner would put the test in yet another process, and hide how that one ends.
        command.args(["-Zunstable-options", "--force-run-in-process"]).env("RUSTC_BOOTSTRAP", "1");
    }
    command
}

#[cfg(panic = "unwind")]
fn get_test_name() -> String {
    thread::current().name().expect("a call from the test's own thread").to_owned()
}

/// Here the runner gives each test the main thread of a process. It names the test in a variable,
/// which it removes before the test starts, but which stays in `/proc/self/environ`.
#[cfg(panic = "abort")]
fn get_test_name() -> String {
    let initial = fs::read("/proc/self/environ").unwrap();
    let initial = String::from_utf8_lossy(&initial);
    let name = initial.split('\0').find_map(|entry| entry.strip_prefix("__RUST_TEST_INVOKE="));
    name.expect("a process that the test runner started").to_owned()
}

/// A command that starts `program`, through `GREENSTD_TEST_RUNNER` if that is set.
///
/// On Linux the process dies with the thread that starts it, so an interrupted run leaves none.
fn make_runner_command(program: &Path) -> Command {
    let prefix = env::var("GREENSTD_TEST_RUNNER").unwrap_or_default();
    let prefix = prefix.split_whitespace().map(OsStr::new);
    let mut words = prefix.chain([program.as_os_str()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    #[cfg(target_os = "linux")]
    // SAFETY: the hook makes one system call, which is allowed between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
    command
}

fn run_child_body(body: impl FnOnce()) -> ! {
    // Some bodies crash on purpose.
    super::process::forbid_core_dumps();
    println!("{STARTED}");
    body();
    println!("{RETURNED}");
    process::exit(0)
}

fn create_unlinked_file() -> File {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let serial = NEXT.fetch_add(1, Ordering::Relaxed);
    let path = env::temp_dir().join(format!("greenstd-test-{}-{serial}", process::id()));
    let file = File::create_new(&path).expect("a file for the child's output");
    fs::remove_file(path).unwrap();
    file
}

fn read_contents(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}
