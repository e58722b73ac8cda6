//! A key-value server with a thread for each client, written for std.
//!
//! One `use` line below decides whether those threads are the system's or tasks. Put `std` there,
//! and `rustc --edition 2024` builds this file on its own.
//!
//! ```text
//! $ cargo run --example kv 127.0.0.1:7070
//! $ nc 127.0.0.1 7070
//! SET motto keep it simple
//! OK
//! GET motto
//! VALUE keep it simple
//! ```

use std::collections::HashMap;
use std::io::prelude::*;
use std::process::ExitCode;
use std::time::Duration;

use greenstd::{io, net, sync, thread};

const COMMANDS: &str = "SET key value, GET key, DEL key, WAIT key milliseconds, COUNT and QUIT";
const MAX_LINE: usize = 64 << 10;
const MAX_IDLE: Duration = Duration::from_secs(600);

#[derive(Default)]
struct Store {
    entries: sync::Mutex<HashMap<String, String>>,
    was_set: sync::Condvar,
}

impl Store {
    fn execute(&self, command: &str, key: &str, rest: &str) -> String {
        let show = |value: Option<&String>| value.map_or("NONE".into(), |v| format!("VALUE {v}"));
        let mut entries = self.entries.lock().unwrap();
        match (command, key.is_empty(), rest.is_empty()) {
            ("SET", false, _) => {
                entries.insert(key.into(), rest.into());
                self.was_set.notify_all();
                "OK".into()
            }
            ("GET", false, true) => show(entries.get(key)),
            ("DEL", false, true) => show(entries.remove(key).as_ref()),
            ("WAIT", false, false) => {
                let Ok(limit) = rest.parse().map(Duration::from_millis) else {
                    return format!("ERROR {rest:?} is not a number of milliseconds");
                };
                let (limit, is_unset) =
                    (MAX_IDLE.min(limit), |e: &mut HashMap<_, _>| !e.contains_key(key));
                show(self.was_set.wait_timeout_while(entries, limit, is_unset).unwrap().0.get(key))
            }
            ("COUNT", true, _) => format!("VALUE {}", entries.len()),
            _ => format!("ERROR the commands are {COMMANDS}"),
        }
    }
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (word, rest.trim_start())
}

fn converse(mut client: &net::TcpStream, store: &Store) -> io::Result<()> {
    client.set_nodelay(true)?;
    client.set_read_timeout(Some(MAX_IDLE))?;
    client.set_write_timeout(Some(MAX_IDLE))?;
    let (mut requests, mut line) = (io::BufReader::new(client), Vec::new());
    while requests.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line)? > 0 {
        let reply = if line.len() == MAX_LINE && !line.ends_with(b"\n") {
            requests.skip_until(b'\n')?;
            format!("ERROR a line may have {MAX_LINE} bytes")
        } else if let Ok(text) = str::from_utf8(&line) {
            let (command, arguments) = split_word(text.trim());
            let (key, rest) = split_word(arguments);
            match &*command.to_ascii_uppercase() {
                "QUIT" => break,
                command => store.execute(command, key, rest),
            }
        } else {
            "ERROR a line has to be UTF-8".into()
        };
        client.write_all((reply + "\n").as_bytes())?;
        line.clear();
    }
    Ok(())
}

/// Serves clients for as long as the listener yields them.
pub fn serve(listener: &net::TcpListener) {
    let store = &Store::default();
    thread::scope(|scope| {
        for client in listener.incoming() {
            let started = client.and_then(|client| {
                thread::Builder::new().spawn_scoped(scope, move || converse(&client, store))
            });
            if let Err(error) = started {
                eprintln!("cannot take a client: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    });
}

fn main() -> ExitCode {
    let mut address = std::env::args().nth(1).unwrap_or("7070".into());
    if address.parse::<u16>().is_ok() {
        address.insert_str(0, "127.0.0.1:");
    }
    let served = net::TcpListener::bind(&address).and_then(|listener| {
        println!("listening on {}", listener.local_addr()?);
        serve(&listener);
        Ok(())
    });
    if let Err(error) = served {
        eprintln!("cannot listen on {address}: {error}\nusage: kv [HOST:PORT | PORT]");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
