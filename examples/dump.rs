//! Prints every task on SIGQUIT, as a Go program does, and carries on.
//!
//! ```text
//! cargo run --example dump
//! ```
//!
//! The program has a deadlock on purpose: two tasks take two locks in opposite orders. Press Ctrl-\
//! for a dump, and Ctrl-C to stop. The task that waits for greenstd's lock is listed under `mutex`.
//! The one that waits for std's is blocked in the kernel, and is listed as `running`.

use std::io;

use greenstd::net::TcpListener;
use greenstd::signal::{self, SIGQUIT};
use greenstd::sync::{Barrier, Chan, Mutex};
use greenstd::thread::Builder;

static CACHE: std::sync::Mutex<()> = std::sync::Mutex::new(());
static INDEX: Mutex<()> = Mutex::new(());
/// Each task waits here with its first lock, so the deadlock does not depend on timing.
static FIRST_LOCKS_HELD: Barrier = Barrier::new(2);

/// The listener is a thread and not a task, so that it answers even if every worker is stalled.
fn dump_on_sigquit() -> io::Result<()> {
    let signals = Chan::new(1);
    signal::notify(&signals, &[SIGQUIT])?;
    std::thread::spawn(move || signals.iter().for_each(|_| eprintln!("{}", greenstd::dump())));
    Ok(())
}

fn main() -> io::Result<()> {
    dump_on_sigquit()?;

    let listener = TcpListener::bind("127.0.0.1:0")?;
    Builder::new().name("acceptor".into()).spawn(move || listener.accept())?;
    let jobs = Chan::<u32>::new(0);
    for (number, jobs) in vec![jobs; 1000].into_iter().enumerate() {
        Builder::new().name(format!("consumer {number}")).spawn(move || jobs.recv())?;
    }
    Builder::new().name("lookup".into()).spawn(lock_index_then_cache)?;
    let refresher = Builder::new().name("refresher".into()).spawn(lock_cache_then_index)?;

    println!("press Ctrl-\\, or run: kill -QUIT {}", std::process::id());
    refresher.join().expect("the task does not panic");
    Ok(())
}

fn lock_cache_then_index() {
    let _cache = CACHE.lock();
    FIRST_LOCKS_HELD.wait();
    let _index = INDEX.lock();
}

fn lock_index_then_cache() {
    let _index = INDEX.lock();
    FIRST_LOCKS_HELD.wait();
    let _cache = CACHE.lock();
}
