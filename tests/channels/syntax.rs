//! A misused `select!` says what is wrong. Errors of type are pinned in the macro's documentation.

use std::io::Write;
use std::process::{Command, Stdio};

/// The first error for a select with these arms. Parsing needs nothing but the macro's own file.
fn get_first_error(arms: &str) -> String {
    let macros = include_str!("../../src/sync/select/macros.rs");
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["-", "--edition=2024", "--emit=metadata=-", "--error-format=short"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .expect("starting rustc");
    let program = format!("{macros}\nfn main() {{ select! {{ {arms} }} }}");
    rustc.stdin.take().unwrap().write_all(program.as_bytes()).unwrap();
    let errors = String::from_utf8(rustc.wait_with_output().unwrap().stderr).unwrap();
    errors.lines().next().unwrap_or_default().to_owned()
}

#[test]
fn each_syntax_error_gets_its_own_message() {
    for (arms, message) in [
        ("default => 1, recv(c) => 2, default => 3", "takes only one `default` arm"),
        ("default(limit) => 1", "for a timeout, write `recv(time::after(duration))"),
        ("recv(a) => f() recv(b) => g()", "is the comma after its body missing"),
        ("recv(a, b) => 1", "`recv` takes one channel"),
        ("send(a) => 1", "`send` takes a channel and a value"),
        ("read(a) -> x => 1", "is `recv`, `send` or `default`, not `read`"),
        ("x = a.recv() => 1", "expected `recv(channel) -> pattern => body`"),
    ] {
        let error = get_first_error(arms);
        assert!(error.contains(message), "{arms}: {error}");
    }
}
