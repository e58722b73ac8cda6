//! The parts of the workloads that do not depend on a runtime: messages, arithmetic and checks.

use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::os;

/// Jobs that the pool workload queues at a time.
pub const POOL_BATCH: usize = 256;
/// Messages that each producer sends in an iteration.
pub const PRODUCER_BATCH: u64 = 4096;
/// Critical sections in an iteration of the mutex workload.
pub const LOCK_BATCH: u64 = 16;
/// Round trips for which a connection stays hot in the skew workload.
pub const HOT_TRIPS: u64 = 50;
/// The length of a sleep.
pub const SLEEP_DURATION: Duration = Duration::from_millis(1);

/// The tasks that have started, in a workload that waits for them all.
static STARTED: AtomicUsize = AtomicUsize::new(0);

/// A chain of `rounds` xorshift steps, which no compiler shortens.
pub fn compute_xorshift(rounds: u64) -> u64 {
    let mut x = black_box(0x9e37_79b9_7f4a_7c15_u64);
    for _ in 0..rounds {
        x ^= x << 13;
        x ^= x >> 7;
        x ^= x << 17;
    }
    black_box(x)
}

/// The rounds and the right result of each job in a fan-out: one in 100 does 64 times `work`,
/// nine do 8 times, and they come in no order.
pub fn create_uneven_jobs(count: usize, work: u64) -> Vec<(u64, u64)> {
    let [small, medium, large] =
        [1, 8, 64].map(|times| (times * work, compute_xorshift(times * work)));
    let job = |i| match i % 100 {
        0 => large,
        1..10 => medium,
        _ => small,
    };
    shuffle((0..count).map(job).collect())
}

/// `items` in an order that looks random, and is the same in every run.
pub fn shuffle<T>(mut items: Vec<T>) -> Vec<T> {
    fastrand::Rng::with_seed(1).shuffle(&mut items);
    items
}

/// Shuffles `items`, and splits them into `partition_count` parts.
pub fn partition<T>(items: Vec<T>, partition_count: usize) -> Vec<Vec<T>> {
    let mut partitioned: Vec<_> = (0..partition_count).map(|_| Vec::new()).collect();
    for (i, item) in shuffle(items).into_iter().enumerate() {
        partitioned[i % partition_count].push(item);
    }
    partitioned
}

/// The sum of `0..n`.
pub fn sum_below(n: u64) -> u64 {
    n * (n - 1) / 2
}

/// Holds sleepers back until all `tasks` have started, or the sleeps of the first would hold up the
/// start of the last for seconds. Each calls this once, and sleeps for as long as the result says.
pub fn wait_for_all(tasks: usize) -> impl Iterator<Item = Duration> {
    STARTED.fetch_add(1, Relaxed);
    let pause = Duration::from_micros(tasks as u64);
    std::iter::repeat(pause).take_while(move |_| STARTED.load(Relaxed) < tasks)
}

/// Holds the caller's worker until a second task has called this, which must be on another worker.
pub fn spin_until_both_started() {
    STARTED.fetch_add(1, Relaxed);
    while STARTED.load(Relaxed) < 2 {
        // Only the OS thread yields, in case the spawner or the other worker needs this core.
        std::thread::yield_now();
    }
}

/// Fails if `sleep_count` sleeps cannot have fitted in the time since `began`.
pub fn check_slept(began: Instant, sleep_count: u64) {
    assert!(began.elapsed() >= SLEEP_DURATION * sleep_count as u32, "sleeps ended early");
}

/// A message that differs from iteration to iteration and from connection to connection.
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn new(size: usize, connection: usize) -> Message {
        let mut bytes = vec![0; size];
        fastrand::Rng::with_seed(connection as u64).fill(&mut bytes);
        Message(bytes)
    }

    /// Writes `iteration` over the first bytes.
    #[inline]
    pub fn stamp(&mut self, iteration: u64) -> &[u8] {
        let length = self.0.len().min(8);
        self.0[..length].copy_from_slice(&iteration.to_le_bytes()[..length]);
        &self.0
    }

    /// Fails unless `received` is this message, byte for byte.
    #[inline]
    pub fn check(&self, received: &[u8]) {
        assert!(self.0 == received, "the received bytes differ from the message that was sent");
    }
}

/// Measures the time and the memory that it takes to start tasks that then park.
pub struct Burst {
    tasks: usize,
    memory: f64,
    began: Instant,
}

impl Burst {
    pub fn begin(tasks: usize) -> Burst {
        Burst { tasks, memory: os::get_memory_usage(std::process::id()), began: Instant::now() }
    }

    /// Each task calls this just before it parks.
    pub fn record_start() {
        STARTED.fetch_add(1, Relaxed);
    }

    /// Reports and exits, if every task has arrived.
    pub fn report_if_complete(&self) {
        if STARTED.load(Relaxed) == self.tasks {
            let nanos = self.began.elapsed().as_nanos() as f64;
            let bytes = os::get_memory_usage(std::process::id()) - self.memory;
            let tasks = self.tasks as f64;
            crate::report(&[("ns", nanos / tasks), ("bytes", bytes / tasks)]);
        }
    }
}
