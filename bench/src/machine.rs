//! The hardware and the versions behind a run.

use std::fs;
use std::process::Command;

use crate::programs::ROOT;

pub fn print() {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let cpus = read("/proc/cpuinfo");
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name);
    let (cores, kernel) = (kit::os::list_cores().len(), read("/proc/sys/kernel/osrelease"));
    println!("- Machine: {model}, {cores} cores, Linux {}", kernel.trim());

    let lock = read(&format!("{ROOT}/Cargo.lock"));
    let crates = ["greenstd", "tokio", "may", "monoio", "crossbeam-channel", "rustls"];
    let crates = crates.into_iter().filter_map(|name| {
        let (_, rest) = lock.split_once(&format!("name = \"{name}\"\nversion = \""))?;
        Some(format!("{name} {}", rest.split_once('"')?.0))
    });
    let rustc = version("rustc", &["--version"]).unwrap_or("rustc".into());
    let go = version("go", &["env", "GOVERSION"]).unwrap_or("no Go (`go` is not on PATH)".into());
    println!("- Versions: {rustc}, {go}, {}", crates.collect::<Vec<_>>().join(", "));
}

fn version(program: &str, args: &[&str]) -> Option<String> {
    let output = Command::new(program).args(args).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
