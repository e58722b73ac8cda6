//! Episodes that hold a worker: blocking calls, std locks and computation. None uses `blocking`.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

use greenstd::os::unix::net::UnixStream as GreenUnixStream;
use greenstd::thread::{self, Builder};

use crate::connection::retry_on_enomem;
use crate::rng::Rng;
use crate::{shares_thread_locals, waves};

/// Suspends the task. During a wave it may block or compute instead, and so lose its worker.
pub fn wait_randomly(rng: &mut Rng) {
    match rng.below(if waves::is_active() { 6 } else { 4 }) {
        0 => thread::yield_now(),
        1 => greenstd::spawn(thread::yield_now).join().unwrap(),
        2 | 3 => thread::sleep(rng.random_duration()),
        4 => std::thread::sleep(rng.random_duration()),
        _ => compute_and_check(rng.size(20) as u64),
    }
}

/// Alternates std's sleep with greenstd's. Neither may return early.
pub fn sleep_in_kernel(mut rng: Rng) -> &'static str {
    for _ in 0..rng.size(3) {
        let sleep = if rng.one_in(3) { thread::sleep } else { std::thread::sleep };
        let (duration, start) = (rng.random_duration() * 4, Instant::now());
        sleep(duration);
        assert!(start.elapsed() >= duration, "a sleep of {duration:?} returned early");
    }
    "std sleep"
}

/// Sends bytes to another task through a blocking pipe or socket, often more than it can buffer.
pub fn transfer_through_std(mut rng: Rng) -> &'static str {
    if rng.one_in(2) {
        let (reader, writer) = io::pipe().unwrap();
        transfer_bytes(reader, writer, rng);
        "std pipe"
    } else {
        let (reader, writer) = UnixStream::pair().unwrap();
        transfer_bytes(reader, writer, rng);
        "std socket"
    }
}

fn transfer_bytes(mut reader: impl Read, mut writer: impl Write + Send, mut rng: Rng) {
    let expected = rng.random_bytes(19);
    let (chunks, mut received) = (expected.chunks(expected.len().div_ceil(4)), Vec::new());
    // Without handoff, a writer that is queued behind the blocked reader would never run.
    let builder =
        if shares_thread_locals() { Builder::new().dedicated_thread() } else { Builder::new() };
    thread::scope(|scope| {
        let write_chunks = move || {
            for chunk in chunks {
                thread::sleep(rng.random_duration());
                writer.write_all(chunk).unwrap();
            }
        };
        builder.spawn_scoped(scope, write_chunks).unwrap();
        reader.read_to_end(&mut received).unwrap();
    });
    assert!(received == expected, "{} bytes were sent, and others received", expected.len());
}

/// Increments a counter under a std `Mutex`, which is held across a socket read. The task that
/// writes to that socket has to run while the other contenders are blocked in the kernel.
pub fn contend_for_mutex(mut rng: Rng) -> &'static str {
    let (task_count, increment_count) = (2 + rng.below(5), rng.size(2));
    let (near, far) = retry_on_enomem(GreenUnixStream::pair);
    let counter = Mutex::new(0);
    let write_byte = |mut stream: &GreenUnixStream, byte| {
        assert_eq!(retry_on_enomem(|| stream.write(&[byte])), 1);
    };
    let read_byte = |mut stream: &GreenUnixStream| {
        let mut buffer = [0];
        assert_eq!(retry_on_enomem(|| stream.read(&mut buffer)), 1);
        buffer[0]
    };
    thread::scope(|scope| {
        for _ in 0..task_count {
            scope.spawn(|| {
                for _ in 0..increment_count {
                    let mut count = counter.lock().unwrap();
                    write_byte(&near, *count);
                    *count = read_byte(&near);
                }
            });
        }
        for _ in 0..task_count * increment_count {
            let count = read_byte(&far);
            wait_randomly(&mut rng);
            write_byte(&far, count + 1);
        }
    });
    let count = usize::from(counter.into_inner().unwrap());
    assert_eq!(count, task_count * increment_count, "an increment was lost");
    "std mutex"
}

/// Holds a std `RwLock` across waits. Its two counters differ only while a writer has it.
pub fn contend_for_rwlock(mut rng: Rng) -> &'static str {
    let (writer_count, reader_count) = (1 + rng.below(3), 1 + rng.below(4));
    let lock = &RwLock::new((0, 0));
    thread::scope(|scope| {
        for index in 0..writer_count + reader_count {
            let mut rng = rng.split();
            scope.spawn(move || {
                wait_randomly(&mut rng);
                if index < writer_count {
                    let mut counters = lock.write().unwrap();
                    counters.0 += 1;
                    wait_randomly(&mut rng);
                    counters.1 = counters.0;
                } else {
                    let counters = lock.read().unwrap();
                    let first = counters.0;
                    wait_randomly(&mut rng);
                    assert_eq!(first, black_box(&*counters).1, "a writer ran beside a reader");
                }
            });
        }
    });
    assert_eq!(*lock.read().unwrap(), (writer_count, writer_count), "a write was lost");
    "std rwlock"
}

/// Computes for up to about 30 ms at a time, with no call into greenstd.
pub fn compute(mut rng: Rng) -> &'static str {
    for _ in 0..rng.size(2) {
        compute_and_check((rng.size(10) as u64) << if cfg!(debug_assertions) { 11 } else { 14 });
        thread::sleep(Duration::from_micros(1));
    }
    "compute"
}

/// Sums `0..count` in an integer and in a floating-point register.
fn compute_and_check(count: u64) {
    let (mut integer_sum, mut float_sum) = (0, 0.0);
    for term in (0..count).map(black_box) {
        integer_sum += term;
        float_sum += term as f64;
    }
    let expected = count * (count - 1) / 2;
    assert_eq!((integer_sum, float_sum), (expected, expected as f64), "wrong sum of 0..{count}");
}
