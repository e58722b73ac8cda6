//! The command line that the `echo` and `demo` examples share.

use std::{env, process};

use greenstd::net::TcpListener;

/// Listens on the address in the first argument, or on `default`. Exits if it cannot.
pub fn listener(default: &str) -> TcpListener {
    let usage = format!(
        "usage: {} [ADDRESS]\n\
         ADDRESS is HOST:PORT, PORT (on loopback) or :PORT (on every IPv4 interface).\n\
         The default is {default}.",
        env!("CARGO_CRATE_NAME"),
    );
    let args: Vec<_> = env::args_os().skip(1).collect();
    let address = match &args[..] {
        [] => default.into(),
        [address] => address.to_string_lossy(),
        _ => fail(&format!("too many arguments\n{usage}")),
    };
    if address == "-h" || address == "--help" {
        println!("{usage}");
        process::exit(0);
    }

    let address = match address.rfind(':') {
        None if address.parse::<u16>().is_ok() => format!("127.0.0.1:{address}"),
        Some(0) => format!("0.0.0.0{address}"),
        _ => address.into_owned(),
    };
    TcpListener::bind(&address)
        .unwrap_or_else(|error| fail(&format!("cannot listen on {address}: {error}\n{usage}")))
}

fn fail(message: &str) -> ! {
    eprintln!("{message}");
    process::exit(2)
}
