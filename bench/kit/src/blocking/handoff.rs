//! Workloads whose tasks block or compute without telling the runtime.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Net, Runtime};
use crate::request::{Operation, REQUEST_SIZE, Request};
use crate::{Args, work};

const BURST_BLOCK_TIME: Duration = Duration::from_millis(5);

/// Serves one connection of `serve-mixed`.
pub fn serve_requests<R: Runtime, N: Net>(_: &Args, mut stream: N::Stream) -> io::Result<()> {
    static MUTEX: Mutex<()> = Mutex::new(());
    let mut bytes = [0; REQUEST_SIZE];
    loop {
        match stream.read_exact(&mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            result => result?,
        }
        let request = Request::decode(bytes);
        let duration = Duration::from_millis(request.argument);
        let mut send_reply = || stream.write_all(&request.compute_reply().to_le_bytes());
        match request.operation {
            Operation::Echo | Operation::Compute => send_reply()?,
            Operation::Syscall => {
                std::thread::sleep(duration);
                send_reply()?;
            }
            Operation::Lock => {
                let _guard = MUTEX.lock().unwrap();
                send_reply()?;
                R::sleep(duration);
            }
        }
    }
}

/// Reports the time from the first spawn to the last join, in a process that has yet to block.
pub fn spawn_blocking_burst<R: Runtime>(args: &Args) -> ! {
    let (task_count, start) = (args.tasks as u64, Instant::now());
    let spawn_task = |index| {
        R::spawn(move || {
            std::thread::sleep(BURST_BLOCK_TIME);
            index
        })
    };
    let joins: Vec<_> = (0..task_count).map(spawn_task).collect();
    let sum: u64 = joins.into_iter().map(|join| join()).sum();
    let elapsed = start.elapsed();
    assert_eq!(sum, work::sum_below(task_count));
    crate::report(&[("ns", elapsed.as_nanos() as f64)])
}
