//! Runs the same workloads on greenstd and its peers, and prints how they compare.

mod chart;
mod machine;
mod matrix;
mod measure;
mod peer;
mod programs;
mod results;
mod row;
mod table;

use std::fs::File;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Parser, ValueEnum};

use measure::Plan;
use peer::Peer;
use programs::CellError;
use programs::Programs;
use results::Results;
use row::Row;

/// Runs the same workloads on greenstd and its peers, and prints a Markdown table of the medians.
#[derive(Parser)]
struct Options {
    /// Rows, by name (echo), by group (sockets) or by prefix ('echo*') [default: all]
    rows: Vec<String>,
    /// Only these columns, separated by commas
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    peers: Vec<Peer>,
    /// Only the rows with this many workers
    #[arg(long, value_delimiter = ',')]
    workers: Vec<usize>,
    /// Measurements behind each median
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Milliseconds in each measurement; twice that where another process is the client
    #[arg(long, default_value_t = 150, value_parser = clap::value_parser!(u64).range(1..=3_600_000))]
    ms: u64,
    /// Draw the ratios to the best peer in this SVG file
    #[arg(long, value_name = "PATH")]
    chart: Option<PathBuf>,
    /// List the rows, and measure nothing
    #[arg(long)]
    list: bool,
    /// Build the programs and print each cell's command line, and measure nothing
    #[arg(long)]
    commands: bool,
    /// Print every sample as it is taken
    #[arg(long, short)]
    verbose: bool,
}

fn main() -> ExitCode {
    let Err(error) = run(Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(options: Options) -> anyhow::Result<()> {
    let plan = plan(&options)?;
    if options.list {
        for rows in plan.rows.chunk_by(|a, b| a.name == b.name) {
            println!("{:10} {:20} {}", rows[0].group, rows[0].name, rows[0].title);
        }
        return Ok(());
    }
    let mut programs = Programs::new()?;
    if options.commands {
        print_commands(&plan, &mut programs);
        return Ok(());
    }

    // A path that cannot be written should fail now, not after minutes of measuring.
    let open = |path: &PathBuf| {
        let file = File::options().write(true).create(true).truncate(false).open(path);
        file.with_context(|| format!("cannot write the chart to {}", path.display()))
    };
    let chart = options.chart.as_ref().map(open).transpose()?;
    let results = Results(plan.run(&mut programs, options.verbose));
    machine::print();
    println!("- Rounds: {}, of {} ms for each figure\n", plan.rounds, plan.ms);
    table::print(&plan.rows, &results);
    if let Some(mut file) = chart {
        file.set_len(0)?;
        file.write_all(chart::draw(&plan.rows, &results).as_bytes())?;
    }

    let has_failed = |((_, peer), cell): (&(_, Peer), &_)| {
        peer.is_ours() && matches!(cell, &Err(CellError::Failed(_) | CellError::Hung))
    };
    ensure!(!results.0.iter().any(has_failed), "greenstd failed or hung in some rows");
    Ok(())
}

fn plan(options: &Options) -> anyhow::Result<Plan> {
    let mut rows = matrix::rows();
    for filter in &options.rows {
        let known = rows.iter().any(|row| row.matches(filter));
        ensure!(known, "no row or group is called `{filter}`; --list shows them");
    }
    let peers = match options.peers.as_slice() {
        [] => Peer::value_variants().to_vec(),
        chosen => chosen.to_vec(),
    };
    rows.retain(|row: &Row| {
        (options.rows.is_empty() || options.rows.iter().any(|filter| row.matches(filter)))
            && (options.workers.is_empty() || options.workers.contains(&row.workers))
            && row.peers.iter().any(|peer| peers.contains(peer))
    });
    ensure!(!rows.is_empty(), "none of these rows runs on those peers and workers");
    Ok(Plan { rows, peers, rounds: options.rounds.get(), ms: options.ms })
}

fn print_commands(plan: &Plan, programs: &mut Programs) {
    let cores: Vec<_> = kit::os::list_cores().iter().map(usize::to_string).collect();
    for (row, peer) in plan.cells(0) {
        let invocation = programs.invocation(row, peer, plan.ms);
        let cores = cores[..invocation.cores.min(cores.len())].join(",");
        match programs.build_for(&invocation) {
            Ok(()) => println!("taskset -c {cores} env {invocation}  # {}", row.id()),
            Err(error) => println!("# {} on {}: {error:?}", row.id(), peer.title()),
        }
    }
}
