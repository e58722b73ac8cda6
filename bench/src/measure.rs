//! Runs the measurements: each in a fresh, pinned process, and all of them once in every round.

use std::collections::HashMap;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

use crate::peer::Peer;
use crate::programs::{CellError, Invocation, Programs};
use crate::row::{Job, Row};

/// How long past its measurement a child may run before it counts as hung.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(30);

type Figures = HashMap<String, f64>;

/// A figure from each round. One round that fails takes the place of them all.
pub type Samples = Result<Vec<f64>, CellError>;

pub struct Plan {
    pub rows: Vec<Row>,
    /// Of each row's peers, only these run.
    pub peers: Vec<Peer>,
    pub rounds: usize,
    pub ms: u64,
}

impl Plan {
    /// Every cell. The peers of a row take turns to go first.
    pub fn cells(&self, round: usize) -> impl Iterator<Item = (&Row, Peer)> {
        self.rows.iter().flat_map(move |row| {
            let mut peers = row.peers.clone();
            peers.retain(|peer| self.peers.contains(peer));
            let turn = round % peers.len().max(1);
            peers.rotate_left(turn);
            peers.into_iter().map(move |peer| (row, peer))
        })
    }

    /// Measures every cell. Rounds are the outer loop, so that a period of noise affects one sample of
    /// a few cells, and the median drops it.
    pub fn run(&self, programs: &mut Programs, verbose: bool) -> HashMap<(String, Peer), Samples> {
        let mut cells = HashMap::new();
        for (row, peer) in self.cells(0) {
            let ready = self.prepare(programs, row, peer);
            cells.insert((row.id(), peer), ready.map(|()| Vec::new()));
        }
        for round in 0..self.rounds {
            let began = Instant::now();
            let mut runs = HashMap::new();
            for (row, peer) in self.cells(round) {
                let cell = cells.get_mut(&(row.id(), peer)).expect("every cell is prepared");
                let Ok(samples) = cell else { continue };
                if round > 0 && row.needs_one_round() {
                    continue;
                }
                let cell_began = Instant::now();
                let invocation = programs.invocation(row, peer, self.ms);
                let run = runs.entry(invocation).or_insert_with_key(|it| self.execute(it));
                let figure = run.clone().and_then(|figures: Figures| {
                    let missing = || CellError::Failed(format!("it printed no `{}`", row.figure));
                    figures.get(row.figure).copied().ok_or_else(missing)
                });
                if verbose {
                    let (id, took) = (row.id(), cell_began.elapsed());
                    eprintln!("{id:20} {:20} {took:>8.0?}  {figure:?}", peer.title());
                }
                match figure {
                    Ok(figure) => samples.push(figure),
                    Err(error) => *cell = Err(error),
                }
            }
            eprintln!("round {} of {} took {:.0?}", round + 1, self.rounds, began.elapsed());
        }
        cells
    }

    fn prepare(&self, programs: &mut Programs, row: &Row, peer: Peer) -> Result<(), CellError> {
        programs.build_for(&programs.invocation(row, peer, self.ms))?;
        if peer == Peer::GreenstdUring && matches!(row.job, Job::Example { .. }) {
            // An example falls back to epoll silently, so a workload checks that io_uring is available.
            let probe = Row { job: Job::Workload("echo"), ..row.clone() };
            self.execute(&programs.invocation(&probe, peer, 1))?;
        }
        Ok(())
    }

    fn execute(&self, invocation: &Invocation) -> Result<Figures, CellError> {
        execute(invocation, TIMEOUT_MARGIN + Duration::from_millis(3 * self.ms))
    }
}

fn execute(invocation: &Invocation, limit: Duration) -> Result<Figures, CellError> {
    let cores = kit::os::list_cores();
    let too_few = || CellError::Unavailable(format!("needs {} cores", invocation.cores));
    let mut command = Command::new(&invocation.program);
    command.args(&invocation.args).env_remove("GREENSTD_NETPOLL").env_remove("GREENSTD_WORKERS");
    command.envs(invocation.env.iter().cloned());
    kit::os::pin_command(&mut command, cores.get(..invocation.cores).ok_or_else(too_few)?);
    collect(&mut command, limit)
}

/// Runs a contestant for at most `limit`, and reads its figures.
fn collect(command: &mut Command, limit: Duration) -> Result<Figures, CellError> {
    let failed = |error: io::Error| CellError::Failed(error.to_string());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    let stdout = read_in_background(child.stdout.take().expect("piped"));
    let stderr = read_in_background(child.stderr.take().expect("piped"));
    let Some(status) = child.wait_timeout(limit).map_err(failed)? else {
        child.kill().and_then(|()| child.wait()).map_err(failed)?;
        return Err(CellError::Hung);
    };
    let error_text = stderr().lines().take(3).collect::<Vec<_>>().join(" ");
    match status.code() {
        Some(0) => Ok(stdout().lines().filter_map(parse_figure).collect()),
        Some(kit::UNAVAILABLE) => Err(CellError::Unavailable(error_text)),
        _ => Err(CellError::Failed(format!("{error_text} ({status})").trim().to_owned())),
    }
}

fn read_in_background(mut pipe: impl Read + Send + 'static) -> impl FnOnce() -> String {
    let reader = thread::spawn(move || {
        let mut bytes = Vec::new();
        // What arrived before an error is still worth showing.
        let _ = pipe.read_to_end(&mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    });
    move || reader.join().expect("the reader does not panic")
}

fn parse_figure(line: &str) -> Option<(String, f64)> {
    let (name, value) = line.split_once(' ')?;
    Some((name.to_owned(), value.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(script: &str, limit: Duration) -> Result<Figures, CellError> {
        collect(Command::new("sh").args(["-c", script]), limit)
    }

    #[test]
    fn each_way_that_a_child_ends_is_told_apart() {
        assert_eq!(outcome("echo ns 1.5", TIMEOUT_MARGIN).unwrap()["ns"], 1.5);
        let refused = outcome("echo no ring >&2; exit 69", TIMEOUT_MARGIN);
        assert_eq!(refused, Err(CellError::Unavailable("no ring".into())));
        let failed = outcome("echo ns 1.5; echo wrong >&2; exit 1", TIMEOUT_MARGIN);
        assert_eq!(failed, Err(CellError::Failed("wrong (exit status: 1)".into())));
        assert_eq!(outcome("exec sleep 60", Duration::from_millis(20)), Err(CellError::Hung));
    }
}
