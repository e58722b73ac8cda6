//! Workloads that run beside [`LightTasks`].

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use greenstd::net::Conn;
use greenstd::sync::Chan;
use greenstd::{select, thread};
use kit::blocking::Net;
use kit::work::{Message, SLEEP_DURATION};
use kit::{Args, Window};
use on_greenstd::LightTasks;

use crate::nets::Dial;

/// The minimum length of a measurement. Go may run the other tasks only once in 10 to 20 ms.
const MIN_LENGTH_MS: u64 = 500;
const READ_BUFFER_SIZE: usize = 64 << 10;

static WRITE_COUNT: AtomicU64 = AtomicU64::new(0);
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Reports the time per message from a `select!` whose other arm is never ready.
pub fn send_with_select(args: &Args) -> ! {
    let light_tasks = LightTasks::start();
    let (numbers, done) = (Chan::new(0), Chan::<()>::new(0));
    let sender = numbers.sender();
    greenstd::spawn(move || {
        for number in 0..u64::MAX {
            select! {
                send(sender, number) => {}
                recv(done) => unreachable!("`done` has no sender"),
            }
        }
    });
    let mut expected = 0;
    let window = light_tasks.measure_with_progress(|| {
        let window = Window::new(args.ms.max(MIN_LENGTH_MS), 1);
        let mut counter = window.create_counter(0);
        while counter.advance() {
            assert_eq!(numbers.recv(), Some(expected));
            expected += 1;
        }
        window
    });
    window.report(1)
}

/// Reports the time per write of `--tasks` tasks to one connection as `ns`. The calling task loops
/// on a 1 ms sleep meanwhile, and reports the mean time between its wakes as `wake-interval`.
pub fn write_to_shared_socket(args: &'static Args) -> ! {
    assert!(args.size >= 8, "--size is {}, but a sequence number needs 8 bytes", args.size);
    let (listener, addr) = Dial::listen(args).expect("listen");
    let client = on_greenstd::leak(Dial::connect(&addr).expect("connect"));
    let server = Dial::accept(&listener).expect("accept");
    let light_tasks = LightTasks::start();
    let reader = greenstd::spawn(move || read_messages(args, server));
    let spawn_writer = |index| greenstd::spawn(move || write_messages(args, index, client));
    let writers: Vec<_> = (0..args.tasks).map(spawn_writer).collect();

    let length = Duration::from_millis(args.ms.max(MIN_LENGTH_MS));
    measure_while_sleeping(length / 5);
    let figures = light_tasks.measure_with_progress(|| measure_while_sleeping(length));

    IS_STOPPED.store(true, Relaxed);
    writers.into_iter().for_each(|writer| writer.join().expect("join"));
    client.close_write().expect("close_write");
    assert_eq!(reader.join().expect("join"), WRITE_COUNT.load(Relaxed));
    kit::report(&figures)
}

/// Loops on a 1 ms sleep until `length` has passed and a write has completed.
fn measure_while_sleeping(length: Duration) -> [(&'static str, f64); 2] {
    let (start, initial_write_count) = (Instant::now(), WRITE_COUNT.load(Relaxed));
    let mut wake_count = 0;
    loop {
        thread::sleep(SLEEP_DURATION);
        wake_count += 1;
        let write_count = WRITE_COUNT.load(Relaxed) - initial_write_count;
        let elapsed = start.elapsed();
        if elapsed >= length && write_count > 0 {
            kit::work::check_slept(start, wake_count);
            let divide_by = |count: u64| elapsed.as_nanos() as f64 / count as f64;
            return [("ns", divide_by(write_count)), ("wake-interval", divide_by(wake_count))];
        }
    }
}

/// Writer `index` stamps its messages with `index`, `index + args.tasks`, and so on.
fn write_messages(args: &Args, index: usize, mut conn: &Conn) {
    let mut message = Message::new(args.size, index);
    for number in (index as u64..).step_by(args.tasks).take_while(|_| !IS_STOPPED.load(Relaxed)) {
        conn.write_all(message.stamp(number)).expect("write");
        WRITE_COUNT.fetch_add(1, Relaxed);
    }
}

/// Checks the bytes and the order of each writer's messages, and returns the message count.
fn read_messages(args: &Args, conn: Conn) -> u64 {
    let create_expected = |index| (Message::new(args.size, index), index as u64);
    let mut expected: Vec<_> = (0..args.tasks).map(create_expected).collect();
    let mut reader = BufReader::with_capacity(READ_BUFFER_SIZE, conn);
    let (mut buffer, mut message_count) = (vec![0; args.size], 0);
    while !reader.fill_buf().expect("read").is_empty() {
        reader.read_exact(&mut buffer).expect("read");
        let number = u64::from_le_bytes(*buffer.first_chunk().expect("--size is at least 8"));
        let (message, next_number) = &mut expected[number as usize % args.tasks];
        message.stamp(*next_number);
        message.check(&buffer);
        *next_number += args.tasks as u64;
        message_count += 1;
    }
    message_count
}
