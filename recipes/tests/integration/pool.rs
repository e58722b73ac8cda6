//! Calls through `blocking`. Each can end only after another task on its worker has run.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;

use greenstd::blocking;
use greenstd::poll::Fd;
use rusqlite::Connection;

use crate::support::tasks::{Flag, run_isolated_in_task, spawn_and_wait_until_parked, spin_until};
use crate::support::{TEST_TIMEOUT, make_test_bytes};

#[test]
fn another_task_runs_while_a_file_is_slow_to_open() {
    run_isolated_in_task(|| {
        let directory = tempfile::tempdir().unwrap();
        let fifo = directory.path().join("fifo");
        assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let path = fifo.clone();
        let reader = spawn_and_wait_until_parked(move || blocking(|| fs::read_to_string(&path)));
        blocking(|| fs::write(&fifo, "at last")).unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), "at last");
    });
}

#[test]
fn a_file_streams_through_an_fd() {
    run_isolated_in_task(|| {
        let (file, contents) =
            (tempfile::NamedTempFile::new().unwrap(), make_test_bytes(1, 300_000));
        fs::write(&file, &contents).unwrap();
        let mut stream = Fd::new(blocking(|| File::open(&file)).unwrap().into()).unwrap();
        let mut streamed = Vec::new();
        stream.read_to_end(&mut streamed).unwrap();
        assert!(streamed == contents);
    });
}

#[test]
fn another_task_commits_while_a_query_waits_for_its_lock() {
    run_isolated_in_task(|| {
        let directory = tempfile::tempdir().unwrap();
        let open = || Connection::open(directory.path().join("db")).unwrap();
        let (writer, reader) = (open(), open());
        reader.busy_timeout(TEST_TIMEOUT).unwrap();
        writer
            .execute_batch("CREATE TABLE t (n); BEGIN EXCLUSIVE; INSERT INTO t VALUES (7)")
            .unwrap();
        let query = spawn_and_wait_until_parked(|| {
            blocking(move || reader.query_row("SELECT n FROM t", [], |row| row.get::<_, i64>(0)))
        });
        blocking(move || writer.execute_batch("COMMIT")).unwrap();
        assert_eq!(query.join().unwrap().unwrap(), 7);
    });
}

#[test]
fn another_task_runs_during_a_computation() {
    run_isolated_in_task(|| {
        let enough = Flag::new();
        let compute = |enough: Flag| blocking(|| spin_until(|| enough.is_set()));
        let computation = spawn_and_wait_until_parked(enough.bind_closure(compute));
        enough.set();
        computation.join().unwrap();
    });
}
