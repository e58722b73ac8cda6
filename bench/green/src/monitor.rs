//! The CPU time of greenstd's monitor thread while no task stalls.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use greenstd::net::TcpStream;
use kit::blocking::Net;
use kit::work::Message;
use kit::{Args, os};

use crate::nets::Tcp;

const MONITOR_THREAD_NAME: &str = "greenstd-watch";
/// The monitor returns unused memory every 500 ms, and parks for good only when none is left.
const IDLE_WARM_UP: Duration = Duration::from_secs(2);
/// A measurement covers at least two of those periods.
const MIN_LENGTH: Duration = Duration::from_secs(1);

static IS_BUSY: AtomicBool = AtomicBool::new(true);

/// Reports nanoseconds of CPU time per second: `busy` during an echo workload, and `idle` after it,
/// with the connections still open.
pub fn measure_cpu_time(args: &'static Args) -> ! {
    let (listener, addr) = Tcp::listen(args).expect("listen");
    for index in 0..args.conns {
        let client = Tcp::connect(&addr).expect("connect");
        let server = Tcp::accept(&listener).expect("accept");
        greenstd::spawn(move || send_replies(args, server));
        greenstd::spawn(move || send_requests(args, index, client));
    }
    let length = Duration::from_millis(args.ms).max(MIN_LENGTH);
    sleep(length / 5);
    let thread_id = os::find_thread(MONITOR_THREAD_NAME).expect("the monitor thread is missing");
    let measure_rate = || {
        let (start, cpu_time) = (Instant::now(), os::get_thread_cpu_time(thread_id));
        sleep(length);
        let used_time = os::get_thread_cpu_time(thread_id) - cpu_time;
        used_time.as_nanos() as f64 / start.elapsed().as_secs_f64()
    };
    let busy_rate = measure_rate();
    IS_BUSY.store(false, Relaxed);
    sleep(IDLE_WARM_UP);
    kit::report(&[("busy", busy_rate), ("idle", measure_rate())])
}

fn send_replies(args: &Args, mut stream: TcpStream) -> ! {
    let mut buffer = vec![0; args.buffer_size()];
    loop {
        let len = stream.read(&mut buffer).expect("read");
        stream.write_all(&buffer[..len]).expect("write");
    }
}

fn send_requests(args: &Args, index: usize, mut stream: TcpStream) -> ! {
    let (mut message, mut buffer) = (Message::new(args.size, index), vec![0; args.size]);
    for iteration in (0..).take_while(|_| IS_BUSY.load(Relaxed)) {
        stream.write_all(message.stamp(iteration)).expect("write");
        stream.read_exact(&mut buffer).expect("read");
        message.check(&buffer);
    }
    loop {
        greenstd::thread::park();
    }
}
