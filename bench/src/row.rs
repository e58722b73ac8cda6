//! What a row of the table is: a job, who runs it, and what greenstd has to reach.

use crate::peer::Peer;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Job {
    /// A contestant runs a workload with these arguments.
    Workload(&'static str),
    /// `load` drives the contestant's echo server with this client.
    Served(&'static str),
    /// `load` drives the contestant's `serve-mixed` with this client, and shares its cores.
    Mixed(&'static str),
    /// `load` drives the example `name`, or its Go twin, with `client`.
    Example { name: &'static str, client: &'static str, args: &'static str },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Nanos,
    Micros,
    Bytes,
}

/// What a figure of ours is compared with. Lower figures are better in every row.
#[derive(Clone, Copy, PartialEq)]
pub enum Baseline {
    /// The best of the other runtimes.
    Best,
    Peer(Peer),
    /// The best bare loop.
    Limit,
    /// Our own figure in this row on one worker.
    OneWorker,
    /// Our own figure in another row.
    Row(&'static str),
    Fixed(f64),
}

/// Met when the baseline's figure is at least `factor` times ours.
#[derive(Clone, Copy)]
pub struct Target {
    pub text: &'static str,
    pub baseline: Baseline,
    pub factor: f64,
    /// The back end that it is set for.
    pub ours: Peer,
    /// The only number of workers that it is set for, if there is one.
    pub workers: Option<usize>,
}

impl Target {
    pub const fn new(text: &'static str, factor: f64, baseline: Baseline) -> Target {
        Target { text, baseline, factor, ours: Peer::Greenstd, workers: None }
    }

    pub const fn on(self, workers: usize) -> Target {
        Target { workers: Some(workers), ..self }
    }

    pub const fn for_uring(self) -> Target {
        Target { ours: Peer::GreenstdUring, ..self }
    }

    pub const fn for_shared(self) -> Target {
        Target { ours: Peer::GreenstdShared, ..self }
    }
}

#[derive(Clone)]
pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub group: &'static str,
    pub job: Job,
    /// The name of the figure, among those that the job prints.
    pub figure: &'static str,
    pub unit: Unit,
    pub workers: usize,
    pub peers: Vec<Peer>,
    pub targets: Vec<Target>,
    /// Peers that cannot reach the job's size, and the arguments that they get instead.
    pub smaller: Vec<(Peer, &'static str)>,
    /// What keeps those peers from the job's size, as the end of "cannot reach that size ...".
    pub size_limit: &'static str,
    /// A limit that follows from the workload itself.
    pub floor: Option<f64>,
}

impl Row {
    /// The row's name with its number of workers, which is unique.
    pub fn id(&self) -> String {
        match self.workers {
            1 => self.name.to_owned(),
            workers => format!("{}/{workers}", self.name),
        }
    }

    pub fn job_for(&self, peer: Peer) -> Job {
        let smaller = self.smaller.iter().find(|(other, _)| *other == peer);
        smaller.map_or(self.job, |(_, args)| Job::Workload(args))
    }

    /// Whether `filter` names this row: by its name, its group, or the start of its name and a `*`.
    pub fn matches(&self, filter: &str) -> bool {
        match filter.strip_suffix('*') {
            Some(start) => self.name.starts_with(start),
            None => filter == self.name || filter == self.group,
        }
    }

    /// Memory hardly varies from run to run, and takes long to fill.
    pub fn needs_one_round(&self) -> bool {
        self.unit == Unit::Bytes
    }
}
