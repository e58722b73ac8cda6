use std::fs::File;
use std::io::{BufRead, Read, Write};

use greenstd::io::{self, IsTerminal};

use crate::descriptors::is_nonblocking;
use crate::support::tasks::{Flag, run_in_task, run_isolated_in_task, spawn_and_wait_until_parked};
use crate::support::{
    Child, make_test_bytes, replace_stdin, replace_stdin_with_pipe, run_isolated_in_task_and_thread,
};
use crate::terminal::open_terminal;

fn read_line() -> String {
    let mut line = String::new();
    io::stdin().read_line(&mut line).unwrap();
    line
}

#[test]
fn readers_park_and_the_descriptor_stays_blocking() {
    run_isolated_in_task(|| {
        let mut input = replace_stdin_with_pipe();
        let readers = [(); 3].map(|()| spawn_and_wait_until_parked(read_line));
        assert!(!is_nonblocking(io::stdin()));
        input.write_all(b"1\n2\n3\n").unwrap();
        let mut lines = readers.map(|reader| reader.join().unwrap());
        lines.sort();
        assert_eq!(lines.concat(), "1\n2\n3\n");
    });
}

#[test]
fn a_terminal_is_known_as_one_and_read_by_the_line() {
    run_isolated_in_task(|| {
        let (terminal, master) = open_terminal();
        replace_stdin(terminal);
        assert!(io::stdin().is_terminal() && io::stdin().lock().is_terminal());
        let (reader, mut master) = (
            spawn_and_wait_until_parked(|| [read_line(), read_line(), read_line()]),
            File::from(master),
        );
        master.write_all(b"typed\n\x04more\n").unwrap();
        assert_eq!(reader.join().unwrap(), ["typed\n", "", "more\n"]);
    });
}

#[test]
fn what_std_has_read_ahead_is_not_lost() {
    run_isolated_in_task(|| {
        let mut input = replace_stdin_with_pipe();
        input.write_all(b"for std\nread ahead\nspl").unwrap();
        assert_eq!(std::io::stdin().lines().next().unwrap().unwrap(), "for std");
        input.write_all(b"it\n").unwrap();
        assert_eq!([read_line(), read_line()], ["read ahead\n", "split\n"]);
    });
}

#[test]
fn reads_through_both_handles_continue_each_other() {
    run_isolated_in_task_and_thread(|| {
        replace_stdin_with_pipe().write_all(b"1\n2\n3\n4\n5\n6\n").unwrap();
        assert_eq!(read_line(), "1\n");
        assert_eq!(std::io::stdin().lines().next().unwrap().unwrap(), "2");
        assert_eq!(io::stdin().lock().fill_buf().unwrap(), b"3\n4\n5\n6\n");
        let mut bytes = [0; 3];
        io::stdin().read_exact(&mut bytes).unwrap();
        assert_eq!(&bytes, b"3\n4");
        assert_eq!(io::read_to_string(std::io::stdin()).unwrap(), "\n5\n6\n");
        assert_eq!(read_line(), "");
    });
}

#[test]
fn input_larger_than_the_buffer_arrives_whole() {
    run_isolated_in_task_and_thread(|| {
        let mut input = replace_stdin_with_pipe();
        std::thread::spawn(move || input.write_all(&make_test_bytes(1, 300_000)).unwrap());
        let mut received = vec![0; 1];
        io::stdin().read_exact(&mut received).unwrap();
        io::stdin().read_to_end(&mut received).unwrap();
        assert!(received == make_test_bytes(1, 300_000));
    });
}

#[test]
fn with_shared_thread_locals_a_wait_for_stds_lock_or_for_input_stalls_no_worker() {
    Child::new().workers(1).run(|| {
        // SAFETY: no task of this test uses a thread-local or a re-entrant lock across a wait.
        unsafe { greenstd::Config::new().share_thread_locals() }.install().unwrap();
        let mut input = replace_stdin_with_pipe();
        input.write_all(b"1\n2\n").unwrap();
        assert_eq!(run_in_task(read_line), "1\n");

        let mut std_lock = std::io::stdin().lock();
        assert_eq!(std_lock.skip_until(b'\n').unwrap(), 2);
        let has_lock = Flag::new();
        let read_with_lock = has_lock.bind_closure(|has_lock| {
            let lock = io::stdin().lock();
            has_lock.set();
            lock.lines().next().unwrap().unwrap()
        });
        let reader = run_in_task(|| spawn_and_wait_until_parked(read_with_lock));
        drop(std_lock);
        has_lock.wait();
        run_in_task(move || input.write_all(b"3\n").unwrap());
        assert_eq!(reader.join().unwrap(), "3");
    });
}

#[test]
fn a_parked_reader_does_not_keep_the_process_alive() {
    Child::new().run(|| {
        std::mem::forget(replace_stdin_with_pipe());
        crate::support::tasks::Caller::Task.park(read_line).assert_still_waiting();
    });
}
