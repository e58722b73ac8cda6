//! The list of tasks.

use std::io::{Read, Write};
use std::time::Duration;

use greenstd::net::TcpListener;
use greenstd::os::unix::net::UnixStream;
use greenstd::sync::{Chan, Condvar, Mutex, WaitGroup};
use greenstd::thread::{self, Builder};
use greenstd::{Config, StallCause, TaskInfo, dump, select, spawn, stats};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{run_with_each_worker_count, run_with_workers, skip_in_mode, wait_until};

fn park_forever() {
    thread::sleep(Duration::MAX);
}

#[track_caller]
fn spawn_named(name: &str, body: impl FnOnce() + Send + 'static) {
    Builder::new().name(name.into()).spawn(body).unwrap();
}

#[test]
fn a_dump_before_first_use_is_empty_and_starts_nothing() {
    run_with_workers(1, || {
        assert_eq!(dump().to_string(), "greenstd: 0 task(s)");
        Config::new().install().unwrap();
    });
}

#[test]
fn each_task_shows_its_name_its_site_and_what_it_waits_for() {
    static LOCK: Mutex<()> = Mutex::new(());
    run_with_each_worker_count(|| {
        let _held = LOCK.lock().unwrap();
        let (mut reader, _silent) = UnixStream::pair().unwrap();
        let (mut writer, _deaf) = UnixStream::pair().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (_guard, block_thread) = make_blocking_closure(StallCause::Syscall);
        let [a, b, c, d] = [(); 4].map(|()| Chan::<()>::new(0));
        let group = WaitGroup::new();
        group.add(1);

        let first_line = line!();
        spawn_named("sleep", park_forever);
        spawn_named("read", move || drop(reader.read(&mut [0])));
        spawn_named("write", move || drop(writer.write_all(&vec![0; 8 << 20])));
        spawn_named("accept", move || drop(listener.accept()));
        spawn_named("mutex", || drop(LOCK.lock()));
        spawn_named("condvar", || {
            drop(Condvar::new().wait_while(Mutex::new(()).lock().unwrap(), |_| true))
        });
        spawn_named("channel receive", move || _ = a.recv());
        spawn_named("channel send", move || b.send(()));
        spawn_named("select", move || select! { recv(c) -> _ => (), recv(d) -> _ => () });
        spawn_named("wait group", move || group.wait());
        spawn_named("blocking call", || greenstd::blocking(block_thread));
        spawn_named("join", || {
            drop(Builder::new().dedicated_thread().spawn(park_forever).unwrap().join())
        });
        let lines = first_line..line!();

        let has_expected_state = |task: &&TaskInfo| task.name() == Some(task.state());
        wait_until(|| dump().tasks().iter().filter(has_expected_state).count() == 12);
        for task in dump().tasks() {
            assert_eq!(task.spawn_site().file(), file!());
            assert!(lines.contains(&task.spawn_site().line()));
        }
    });
}

#[test]
fn a_task_sees_itself_running_and_its_name_leaves_with_it() {
    run_with_workers(1, || {
        Config::new().spare_workers(0).install().unwrap();
        let look = || dump().tasks().iter().map(|t| (t.name().is_some(), t.state())).collect();
        let look_as = |builder: Builder| -> Vec<_> { builder.spawn(look).unwrap().join().unwrap() };
        // On a loaded machine any run can last long enough to count as a stall.
        wait_until(|| look_as(Builder::new().name("first".into())) == [(true, "running")]);
        wait_until(|| look_as(Builder::new()) == [(false, "running")]);
        wait_until(|| dump().tasks().is_empty());
    });
}

#[test]
fn a_hundred_thousand_tasks_take_a_few_lines() {
    skip_in_mode!(OsThread, "it has tens of thousands of tasks");
    run_with_workers(2, || {
        let start =
            |n| Builder::new().name(format!("client {n}")).stack_size(64 << 10).spawn(park_forever);
        spawn(park_forever);
        let mut clients = 0;
        while clients < 100_000 {
            match start(clients) {
                Ok(_) => clients += 1,
                // Where each guard takes a mapping, this many is all there can be.
                Err(error) if error.to_string().contains("vm.max_map_count") => break,
                Err(error) => panic!("{error}"),
            }
        }
        wait_until(|| stats().unstarted_tasks == 0);
        wait_until(|| dump().tasks().iter().filter(|t| t.state() == "sleep").count() > clients);

        let text = dump().to_string();
        let [total, many, one] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
        assert!(text.len() < 500, "{text}");
        assert_eq!(total, format!("greenstd: {} task(s)", clients + 1));
        assert!(many.trim().starts_with(&format!("{clients}  sleep")), "{many}");
        assert!(many.contains("'client 0'") && many.ends_with(&format!("{} more", clients - 3)));
        assert!(one.trim().starts_with("1  sleep") && one.contains(file!()), "{one}");
    });
}

#[test]
fn a_dump_during_a_stall_lists_the_stalling_task_first_and_omits_no_task() {
    skip_in_mode!(OsThread, "there are no workers to stall");
    run_with_workers(1, || {
        Config::new().spare_workers(0).install().unwrap();
        let (guard, block_thread) = make_blocking_closure(StallCause::Spinning);
        spawn_named("staller", || {
            for _ in 0..3 {
                spawn_and_wait_until_parked(park_forever);
            }
            spawn(|| ());
            spawn(|| ());
            block_thread();
        });
        guard.has_started.wait();
        wait_until(|| dump().to_string().contains("stalling"));

        let dump = dump();
        let text = dump.to_string();
        let first = text.lines().nth(1).unwrap();
        assert!(first.contains("stalling its worker") && first.contains("'staller'"), "{text}");
        let count = |state| dump.tasks().iter().filter(|task| task.state() == state).count();
        assert_eq!((count("sleep"), count("not started")), (3, 2), "{text}");
        assert_eq!(dump.tasks().len(), stats().tasks);
    });
}

#[test]
fn a_dump_never_mixes_up_tasks_that_come_and_go() {
    fn batch(start: fn() -> thread::JoinHandle<()>) {
        [(); 50].map(|()| start()).into_iter().for_each(|task| task.join().unwrap());
    }
    let (nameless, line) = (|| spawn(thread::yield_now), line!());
    run_with_each_worker_count(|| {
        let churn = spawn(move || {
            for _ in 0..200 {
                batch(|| Builder::new().name("named".into()).spawn(thread::yield_now).unwrap());
                batch(nameless);
            }
        });
        while !churn.is_finished() {
            for task in dump().tasks().iter().filter(|task| task.name().is_some()) {
                assert_ne!(task.spawn_site().line(), line);
            }
        }
    });
}
