//! Times greenstd's public types at several numbers of waiters or items, to find costs that grow
//! faster than that number. Each cell is a child process that runs this program with `--cell`.

mod channels;
mod contexts;
mod locks;
mod signals;
mod sockets;
mod tasks;
mod timers;
mod timing;

use std::io;
use std::num::NonZeroUsize;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, ensure};
use clap::Parser;
use on_greenstd::LightTasks;
use wait_timeout::ChildExt;

/// A name, and a function that returns the total time for the given number of waiters or items.
type Case = (&'static str, fn(usize) -> Duration);

const CASE_LISTS: [&[Case]; 7] = [
    tasks::CASES,
    locks::CASES,
    channels::CASES,
    timers::CASES,
    contexts::CASES,
    signals::CASES,
    sockets::CASES,
];

/// Prints a Markdown table of greenstd's time per waiter or item, at several counts.
#[derive(Parser)]
struct Options {
    /// Cases, by name (mutex) or by prefix ('chan-*') [default: all]
    cases: Vec<String>,
    /// Numbers of waiters or items, separated by commas. The ratio is of the last to the first
    #[arg(long, value_delimiter = ',', default_value = "1000,10000,100000")]
    counts: Vec<NonZeroUsize>,
    /// Worker threads, and the cores that a cell may use
    #[arg(long, default_value = "1")]
    workers: NonZeroUsize,
    /// Seconds after which a cell is killed
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// List the cases, and measure nothing
    #[arg(long)]
    list: bool,
    /// Run one case at this count in this process, and print its ns per item
    #[arg(long, value_name = "COUNT")]
    cell: Option<NonZeroUsize>,
}

#[derive(Clone, Copy)]
enum Cell {
    NanosPerItem(f64),
    Failed,
    TimedOut,
    /// The case failed or timed out at an earlier count.
    Skipped,
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cell::NanosPerItem(nanos) => f.pad(&format!("{nanos:.0}")),
            Cell::Failed => f.pad("FAILED"),
            Cell::TimedOut => f.pad("TIMEOUT"),
            Cell::Skipped => f.pad("skipped"),
        }
    }
}

fn main() -> ExitCode {
    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(options: &Options) -> anyhow::Result<()> {
    let cases = select_cases(&options.cases)?;
    if options.list {
        cases.iter().for_each(|(name, _)| println!("{name}"));
        return Ok(());
    }
    let Some(count) = options.cell else { return print_table(options, &cases) };
    ensure!(cases.len() == 1, "--cell needs exactly one case, but {} are selected", cases.len());
    measure_case(cases[0], count.get(), options.workers.get())
}

fn select_cases(filters: &[String]) -> anyhow::Result<Vec<Case>> {
    let is_match = |name: &str, filter: &str| match filter.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == filter,
    };
    let mut cases = CASE_LISTS.concat();
    for filter in filters {
        let is_known = cases.iter().any(|(name, _)| is_match(name, filter));
        ensure!(is_known, "no case matches `{filter}`; --list shows them");
    }
    cases.retain(|(name, _)| filters.is_empty() || filters.iter().any(|it| is_match(name, it)));
    Ok(cases)
}

/// Runs one cell in this process, as a task beside the light tasks, and exits.
fn measure_case((_, time_case): Case, count: usize, worker_count: usize) -> anyhow::Result<()> {
    kit::exit_on_panic();
    greenstd::Config::new().workers(worker_count).require_green_threads().install()?;
    let task = greenstd::spawn(move || {
        LightTasks::start();
        time_case(count)
    });
    let elapsed = task.join().expect("join");
    kit::report(&[("ns", elapsed.as_nanos() as f64 / count as f64)])
}

/// Prints each row as soon as it is measured.
fn print_table(options: &Options, cases: &[Case]) -> anyhow::Result<()> {
    let counts = &options.counts;
    let (first_count, last_count) = (counts[0], counts[counts.len() - 1]);
    let name_width = cases.iter().map(|(name, _)| name.len()).fold(4, usize::max);
    let print_row = |name: &str, cells: Vec<String>| {
        let cells: String = cells.iter().map(|cell| format!(" {cell:>12} |")).collect();
        println!("| {name:name_width$} |{cells}");
    };
    println!("Nanoseconds per waiter or item, with --workers {}.\n", options.workers);
    let ratio_heading = format!("{last_count}:{first_count}");
    print_row("Case", counts.iter().map(ToString::to_string).chain([ratio_heading]).collect());
    print_row(&"-".repeat(name_width), vec![format!("{:->12}", ":"); counts.len() + 1]);

    let mut failed_names = Vec::new();
    for &(name, _) in cases {
        let mut cells = vec![Cell::Skipped; counts.len()];
        for (cell, &count) in cells.iter_mut().zip(counts) {
            *cell = run_cell(options, name, count).with_context(|| format!("cannot run {name}"))?;
            if !matches!(cell, Cell::NanosPerItem(_)) {
                failed_names.push(name);
                break;
            }
        }
        let ratio = match (cells[0], cells[cells.len() - 1]) {
            (Cell::NanosPerItem(first), Cell::NanosPerItem(last)) => format!("{:.2}", last / first),
            _ => String::new(),
        };
        print_row(name, cells.iter().map(Cell::to_string).chain([ratio]).collect());
    }
    ensure!(failed_names.is_empty(), "failed or timed out: {}", failed_names.join(", "));
    Ok(())
}

/// Runs one cell in a child process, which inherits stderr.
fn run_cell(options: &Options, name: &str, count: NonZeroUsize) -> anyhow::Result<Cell> {
    let (cores, worker_count) = (kit::os::list_cores(), options.workers.get());
    let cores = cores.get(..worker_count).with_context(|| {
        format!("--workers is {worker_count}, but only {} cores are available", cores.len())
    })?;
    let mut command = Command::new(env::current_exe()?);
    command.args([name, "--cell", &count.to_string(), "--workers", &worker_count.to_string()]);
    command.env_remove("GREENSTD_WORKERS").stdin(Stdio::null()).stdout(Stdio::piped());
    let mut child = kit::os::pin_command(&mut command, cores).spawn()?;
    let Some(status) = child.wait_timeout(Duration::from_secs(options.timeout))? else {
        child.kill()?;
        child.wait()?;
        return Ok(Cell::TimedOut);
    };
    let output = io::read_to_string(child.stdout.take().expect("stdout is piped"))?;
    match output.trim().strip_prefix("ns ").map(str::parse) {
        Some(Ok(nanos)) if status.success() => Ok(Cell::NanosPerItem(nanos)),
        _ => {
            eprintln!("{name} failed at count {count} ({status})");
            Ok(Cell::Failed)
        }
    }
}
