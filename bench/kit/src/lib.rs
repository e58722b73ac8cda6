//! What every contestant shares.
//!
//! A contestant is a program that runs one workload and exits. It prints one `name value` line for
//! each figure: `ns` is the time per operation, and `bytes` the memory per task or connection. It
//! exits with [`UNAVAILABLE`] if it cannot run the workload here, and with 1 on a wrong result.

mod args;
pub mod blocking;
pub mod os;
pub mod request;
#[cfg(feature = "tls")]
pub mod tls;
mod window;
pub mod work;

use std::fmt::Display;
use std::process;

pub use args::{Args, Transport, Workload};
pub use window::{IterationCounter, Window};

/// The exit status of a contestant that cannot run the workload here.
pub const UNAVAILABLE: i32 = 69;

/// Any free port on loopback.
pub const LOOPBACK: &str = "127.0.0.1:0";

/// Prints the figures and exits, without tearing down what the workload built.
pub fn report(figures: &[(&str, f64)]) -> ! {
    for &(name, value) in figures {
        print_figure(name, value);
    }
    process::exit(0)
}

/// Prints one figure, for a workload that has more to measure.
pub fn print_figure(name: &str, value: f64) {
    println!("{name} {value:.2}");
}

/// Says why the workload cannot run here, and exits.
pub fn unavailable(reason: impl Display) -> ! {
    eprintln!("{reason}");
    process::exit(UNAVAILABLE)
}

/// Makes a panic end the process, so that a check that fails in a detached task fails the run.
pub fn exit_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        process::exit(1)
    }));
}
