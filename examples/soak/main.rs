//! Mixes everything that can happen to a connection, for as long as asked, and checks every byte.
//!
//! ```text
//! cargo run --release --example soak -- --seconds 600
//! ```
//!
//! Other tasks check thread-locals, `tracing` spans and heap blocks across waits. In waves, they also
//! block, hold std locks and compute, so that pool threads start and exit throughout a run.
//!
//! It fails on a wrong value, an unexpected error or a hang, and if tasks, threads, descriptors or
//! memory do not return to where they started. The seed fixes each lane's random numbers, but not how
//! threads are scheduled, or which episodes fall in a wave. `GREENSTD_NETPOLL` and the variables of
//! fault injection apply as to any program.

mod allocation;
mod audit;
mod connection;
mod flow;
mod handoff;
mod locals;
mod rng;
mod spans;
mod tasks;
mod waves;

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::process::{self, Command};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};
use std::{env, panic};

use greenstd::net::TcpListener;
use greenstd::{Config, Stats, TaskMode};

use audit::Footprint;
use connection::Port;
use rng::Rng;
use waves::Waves;

const USAGE: &str = "usage: soak [--seconds N] [--seed N] [--workers N]
Without --workers, the time is shared between runs on 1, 2 and 8 workers,
unless tasks are OS threads.
The defaults are 30 seconds, and a seed from the clock.";

/// How many episodes are in progress at once. Each needs fewer than ten descriptors.
const LANES: usize = 48;
/// An episode takes milliseconds.
const HANG: Duration = Duration::from_secs(30);
/// A run of this length has several gaps between waves that are longer than the pool's keep-alive.
const MIN_DURATION_FOR_THREAD_EXITS: Duration = Duration::from_secs(60);

/// Whether tasks share thread-locals. There is no handoff then, so a task must not block on another
/// task, and it must not wait inside a span or while it unwinds.
fn shares_thread_locals() -> bool {
    static TASK_MODE: LazyLock<TaskMode> = LazyLock::new(|| greenstd::stats().task_mode);
    *TASK_MODE == TaskMode::SharedThreadLocals
}

struct Options {
    seconds: f64,
    seed: u64,
    workers: Option<usize>,
}

fn parse(mut args: impl Iterator<Item = String>) -> Result<Options, String> {
    let seed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut options = Options { seconds: 30.0, seed, workers: None };
    while let Some(arg) = args.next() {
        if arg == "-h" || arg == "--help" {
            println!("{USAGE}");
            process::exit(0);
        }
        let (name, value) = match arg.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None => (&arg[..], args.next().unwrap_or_default()),
        };
        let bad = || format!("{name} takes a positive number, not {value:?}");
        match name {
            "--seconds" => {
                let seconds = value.parse().ok().filter(|s| 0.0 < *s && *s < 1e9);
                options.seconds = seconds.ok_or_else(bad)?;
            }
            "--seed" => options.seed = value.parse().map_err(|_| bad())?,
            "--workers" => options.workers = Some(value.parse().map_err(|_| bad())?),
            _ => return Err(format!("there is no option {name}")),
        }
    }
    Ok(options)
}

fn main() {
    let refuse = |message: String| -> ! {
        eprintln!("{message}\n{USAGE}");
        process::exit(2)
    };
    let Options { seconds, seed, workers } =
        parse(env::args().skip(1)).unwrap_or_else(|message| refuse(message));
    if let Some(workers) = workers {
        Config::new().workers(workers).install().unwrap_or_else(|error| refuse(error.to_string()));
        return soak(Duration::from_secs_f64(seconds), seed);
    }
    if greenstd::stats().task_mode == TaskMode::OsThread {
        return soak(Duration::from_secs_f64(seconds), seed);
    }
    // A process has one runtime, so each count of workers gets a process.
    for workers in [1, 2, 8] {
        let args = format!("--seconds={} --seed={seed} --workers={workers}", seconds / 3.0);
        let status = Command::new(env::current_exe().unwrap()).args(args.split(' ')).status();
        if !status.unwrap().success() {
            eprintln!("FAILED: soak {args}");
            process::exit(1);
        }
    }
}

/// The watchdog's view of the lanes. It is under a lock of std's, which is never held across a
/// wait, so that a fault in the library cannot silence the watchdog.
#[derive(Default)]
struct Board {
    in_progress: BTreeMap<usize, Instant>,
    episodes: BTreeMap<&'static str, u64>,
}

fn soak(duration: Duration, seed: u64) {
    audit::fix_malloc_thresholds();
    // Every check is an assertion, and the first to fail ends the process.
    let print_panic = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !info.payload().is::<tasks::PlannedPanic>() {
            print_panic(info);
            eprintln!("seed {seed}\n{}", greenstd::dump());
            process::exit(1);
        }
    }));
    let stats = greenstd::stats();
    let scheduler = match stats.task_mode {
        TaskMode::OsThread => "OS threads".to_owned(),
        mode => format!("{mode} tasks on {} worker(s) with {}", stats.workers, stats.netpoll),
    };
    println!("seed {seed}, {scheduler}, for {duration:.0?}");
    // Three things are made once and kept: the tape, the subscriber, and the descriptor that stands
    // in for those that are closed while lent.
    flow::prepare();
    spans::install_subscriber();
    TcpListener::bind("127.0.0.1:0").unwrap().as_raw_fd();
    let start = Footprint::now();

    let (board, end) = (Arc::new(Mutex::new(Board::default())), Instant::now() + duration);
    let mut rng = Rng::new(seed);
    let mut waves = Waves::new(rng.split());
    for lane in 0..LANES {
        let (board, rng) = (Arc::clone(&board), rng.split());
        board.lock().unwrap().in_progress.insert(lane, Instant::now());
        greenstd::spawn(move || run_lane(lane, rng, end, &board));
    }
    let oldest = || board.lock().unwrap().in_progress.values().min().copied();
    while let Some(began) = oldest() {
        assert!(began.elapsed() < HANG, "an episode has hung for {HANG:?}");
        std::thread::sleep(Duration::from_millis(100));
        waves.update();
    }

    println!("  episodes: {:?}", board.lock().unwrap().episodes);
    let Stats { handoffs, stolen_tasks, stalls, .. } = greenstd::stats();
    let (mebibytes, migrations) = (flow::bytes_checked() >> 20, locals::count_migrations());
    println!("  {mebibytes} MiB checked, and thread-locals across {migrations} migrations");
    println!("  {handoffs} handoffs, {stolen_tasks} stolen tasks, {stalls} stalls");
    println!("  {waves}");
    #[cfg(greenstd_faults)]
    println!("  injected: {:?}", greenstd::faults::Fault::ALL.map(|f| (f.name(), f.injected())));
    println!("  at the start: {start}");
    println!("  at the end:   {}", start.await_return());
    assert_eq!(spans::count_open_spans(), 0, "some spans were never closed");
    if stats.task_mode == TaskMode::Isolated && duration >= MIN_DURATION_FOR_THREAD_EXITS {
        assert_ne!(waves.exited_thread_count, 0, "no pool thread exited between waves");
    }
}

/// Runs one episode, and returns its name.
fn run_episode(port: &mut Port, mut rng: Rng) -> &'static str {
    let is_isolated = !shares_thread_locals();
    if waves::is_active() && rng.one_in(3) {
        return match rng.below(8) {
            0 if is_isolated => handoff::contend_for_mutex(rng),
            1 if is_isolated => handoff::contend_for_rwlock(rng),
            0..4 => handoff::transfer_through_std(rng),
            4..6 => handoff::sleep_in_kernel(rng),
            _ => handoff::compute(rng),
        };
    }
    match rng.below(20_000) {
        0..2 => tasks::stall(),
        2..1500 if is_isolated && cfg!(panic = "unwind") => tasks::panics(rng),
        1500..3000 if is_isolated => spans::nest_spans(rng),
        2..4500 => tasks::selects(rng),
        4500..6000 => locals::check_thread_locals(rng),
        6000..7500 => allocation::exchange_blocks(rng),
        _ => port.episode(rng),
    }
}

fn run_lane(lane: usize, mut rng: Rng, end: Instant, board: &Mutex<Board>) {
    let mut port = Port::open();
    while Instant::now() < end {
        let kind = run_episode(&mut port, rng.split());
        let mut board = board.lock().unwrap();
        *board.episodes.entry(kind).or_default() += 1;
        board.in_progress.insert(lane, Instant::now());
    }
    board.lock().unwrap().in_progress.remove(&lane);
}
