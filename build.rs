//! Refuses a target that the crate does not support, with one error instead of hundreds.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_CFG_UNIX").is_none() {
        let target = env::var("TARGET").expect("cargo names the target");
        println!(
            "cargo::error=greenstd runs on Linux, macOS and the BSDs, not on {target}. \
             On Windows, build and run under WSL 2."
        );
    }
}
