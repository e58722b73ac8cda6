//! Builds the contestants, and knows the command line of every cell.

use std::collections::HashMap;
use std::env;
use std::fmt::{self, Display};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::peer::Peer;
use crate::row::{Job, Row};

/// Why a cell has no figure.
#[derive(Clone, Debug, PartialEq)]
pub enum CellError {
    Unavailable(String),
    Failed(String),
    Hung,
}

/// The directory of this package.
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// One measurement. Rows that take different figures from the same one share it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Invocation {
    pub cores: usize,
    pub env: Vec<(&'static str, String)>,
    pub program: PathBuf,
    pub args: Vec<String>,
    /// What has to be built first.
    needs: Vec<Build>,
}

impl Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.env.iter().try_for_each(|(name, value)| write!(f, "{name}={value} "))?;
        write!(f, "{} {}", self.program.display(), self.args.join(" "))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Build {
    Package(&'static str),
    Example(&'static str),
    /// A directory under `go/`.
    Go(&'static str),
}

pub struct Programs {
    /// Cargo's target directory.
    target: PathBuf,
    built: HashMap<Build, Result<(), CellError>>,
}

impl Programs {
    pub fn new() -> anyhow::Result<Programs> {
        let this = env::current_exe()?;
        let target = this.ancestors().nth(2).unwrap_or(Path::new("target")).to_owned();
        Ok(Programs { target, built: HashMap::new() })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.target.join("release").join(name)
    }

    fn go_path(&self, directory: &str) -> PathBuf {
        match directory {
            "workloads" => self.path("on-go"),
            twin => self.path(&format!("go-{twin}")),
        }
    }

    fn contestant(&self, peer: Peer) -> (Build, PathBuf) {
        let (package, name) = match peer {
            Peer::Go => return (Build::Go("workloads"), self.go_path("workloads")),
            Peer::Greenstd | Peer::GreenstdUring | Peer::GreenstdShared | Peer::GreenstdPooled => {
                ("on-greenstd", "on-greenstd")
            }
            Peer::Tokio => ("peers", "on-tokio"),
            Peer::May => ("peers", "on-may"),
            Peer::Std => ("peers", "on-std"),
            Peer::Monoio => ("peers", "on-monoio"),
            Peer::Epoll | Peer::EpollThreaded => ("peers", "on-epoll"),
            Peer::Uring | Peer::UringMultishot => ("peers", "on-uring"),
        };
        (Build::Package(package), self.path(name))
    }

    pub fn invocation(&self, row: &Row, peer: Peer, ms: u64) -> Invocation {
        let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        let workers = row.workers;
        let (build, program) = self.contestant(peer);
        let mut invocation = Invocation {
            cores: workers,
            env: Vec::new(),
            program,
            args: Vec::new(),
            needs: vec![build],
        };
        match peer {
            Peer::GreenstdUring => invocation.env.push(("GREENSTD_NETPOLL", "io_uring".into())),
            Peer::GreenstdShared => invocation.args.push("--share-thread-locals".into()),
            Peer::GreenstdPooled => invocation.args.push("--pooled".into()),
            Peer::EpollThreaded => invocation.args.push("--idle-thread".into()),
            Peer::UringMultishot => invocation.args.push("--multishot".into()),
            _ => {}
        }
        let mixed_args = format!("serve-mixed --workers {workers} --addr {{addr}}");
        let (client, server, server_args) = match row.job_for(peer) {
            Job::Workload(args) => {
                let args = words(&format!("{args} --workers {workers} --ms {ms}"));
                invocation.args.splice(..0, args);
                return invocation;
            }
            Job::Served(client) => (client, invocation.program, "serve --size 1 --addr {addr}"),
            Job::Mixed(client) => (client, invocation.program, &*mixed_args),
            Job::Example { name, client, args } if peer == Peer::Go => {
                invocation.needs = vec![Build::Go(name)];
                (client, self.go_path(name), args)
            }
            Job::Example { name, client, args } => {
                invocation.needs.push(Build::Example(name));
                (client, self.path("examples").join(name), args)
            }
        };
        invocation.cores = 2;
        invocation.needs.push(Build::Package(env!("CARGO_PKG_NAME")));
        invocation.program = self.path("load");
        // In a short run, one pause of the whole machine would be the tail.
        let is_long = client.starts_with("latency") || matches!(row.job, Job::Mixed(_));
        let length = if is_long { 10 * ms } else { 2 * ms };
        invocation.args = words(&format!("{client} --ms {length} --"));
        invocation.args.push(server.display().to_string());
        invocation.args.extend(words(server_args));
        invocation
    }

    /// Builds what `invocation` needs, unless that has been tried already.
    pub fn build_for(&mut self, invocation: &Invocation) -> Result<(), CellError> {
        for &build in &invocation.needs {
            if !self.built.contains_key(&build) {
                self.built.insert(build, self.build(build));
            }
            self.built[&build].clone()?;
        }
        Ok(())
    }

    fn build(&self, build: Build) -> Result<(), CellError> {
        let cargo = || {
            let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
            command
                .current_dir(ROOT)
                .args(["build", "--release", "--target-dir"])
                .arg(&self.target);
            // `cargo run` sets these, and build scripts that watch them would run again and again.
            for (name, _) in env::vars_os() {
                let text = name.to_string_lossy();
                if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
                    command.env_remove(&name);
                }
            }
            command
        };
        let status = match build {
            Build::Package(name) => cargo().args(["--package", name]).status(),
            Build::Example(name) => {
                cargo().args(["--package", "on-greenstd", "--example", name]).status()
            }
            Build::Go(directory) => Command::new("go")
                .current_dir(Path::new(ROOT).join("go"))
                .env("CGO_ENABLED", "0")
                .args(["build", "-buildvcs=false", "-o"])
                .arg(self.go_path(directory))
                .arg(format!("./{directory}"))
                .status(),
        };
        match status {
            Ok(status) if status.success() => Ok(()),
            Ok(_) => Err(CellError::Failed("it does not build".into())),
            Err(error) if error.kind() == ErrorKind::NotFound && matches!(build, Build::Go(_)) => {
                Err(CellError::Unavailable("`go` is not on PATH".into()))
            }
            Err(error) => Err(CellError::Failed(format!("cannot start its build: {error}"))),
        }
    }
}
