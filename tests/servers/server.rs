//! Starts an example, and stops it with a real signal.
//!
//! The examples are compiled into this binary, which starts a copy of itself to be the server. So
//! they are never missing or stale, whichever targets Cargo was asked to build.

use std::io::{self, BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};
use std::process::{self, Child, ChildStdout, Stdio};
use std::{env, thread};

use crate::support::{MULTI_WORKER_COUNT, TEST_TIMEOUT, make_current_test_command, wait_until};

/// Set in the copy, to the example's command line with a word on each line.
const COMMAND: &str = "GREENSTD_TEST_SERVER";

/// Runs `body` for servers with one worker, and with several. Every test starts with this.
pub fn run_with_each_worker_count(body: impl Fn(usize)) {
    if let Ok(command) = env::var(COMMAND) {
        let words: Vec<_> = command.lines().collect();
        run_example(&words).unwrap();
        process::exit(0);
    }
    [1, MULTI_WORKER_COUNT].into_iter().for_each(body);
}

fn run_example(words: &[&str]) -> io::Result<()> {
    let args: Vec<_> = words[1..].iter().map(ToString::to_string).collect();
    match words[0] {
        "chat" => crate::chat_example::run(&args),
        "http" => crate::http_example::run(&args),
        "service" => crate::service_example::run(&args),
        "proxy" => crate::proxy_example::run(args),
        "redis" => crate::redis_example::run(&args),
        other => panic!("no example is called {other}"),
    }
}

/// Checks that each command line is refused, with a message that has the given words.
pub fn assert_command_lines_fail(cases: &[(&[&str], &str)]) {
    crate::support::run_with_workers(1, || {
        for (words, expected_message) in cases {
            let message = run_example(words).unwrap_err().to_string();
            assert!(message.contains(expected_message), "{words:?}: {message}");
        }
    });
}

pub struct Server {
    pub addr: SocketAddr,
    child: Child,
    /// Kept open, so that the server can go on printing.
    _stdout: BufReader<ChildStdout>,
}

impl Server {
    /// Starts `example` on a free port of loopback, with `args` after that address.
    pub fn start(workers: usize, example: &str, args: &[&str]) -> Server {
        let mut child = make_current_test_command()
            .env(COMMAND, [&[example, "127.0.0.1:0"], args].concat().join("\n"))
            .env("GREENSTD_WORKERS", workers.to_string())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // By way of the test's own output, which is shown only if it fails.
        let stderr = BufReader::new(child.stderr.take().unwrap());
        thread::spawn(|| stderr.lines().map_while(Result::ok).for_each(|line| eprintln!("{line}")));

        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut lines = (&mut stdout).lines().map(Result::unwrap);
        let addr = lines.find_map(|line| line.split_once("listening on ")?.1.parse().ok());
        Server { addr: addr.expect("the server says where it listens"), child, _stdout: stdout }
    }

    pub fn connect(&self) -> TcpStream {
        with_timeouts(TcpStream::connect(self.addr).unwrap())
    }

    /// The server's writable private memory in bytes, whether or not it is resident.
    #[cfg(target_os = "linux")]
    pub fn read_data_size(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let field =
            status.lines().find_map(|line| line.strip_prefix("VmData:")?.strip_suffix("kB"));
        field.unwrap().trim().parse::<usize>().unwrap() << 10
    }

    pub fn terminate(&self) {
        // SAFETY: the call takes no pointers, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(self.child.id() as _, libc::SIGTERM) }, 0);
    }

    #[track_caller]
    pub fn assert_exits_cleanly(mut self) {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap();
        assert!(status.success(), "{status}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Sets timeouts, so that a read or write that would hang fails instead.
pub fn with_timeouts(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream.set_write_timeout(Some(TEST_TIMEOUT)).unwrap();
    stream.set_nodelay(true).unwrap();
    stream
}
