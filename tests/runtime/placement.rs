//! Which worker a task starts on, and what a stalled worker does to the rest.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use greenstd::net::{TcpListener, TcpStream};
use greenstd::{spawn, thread};

use crate::support::tasks::*;
use crate::support::{MULTI_WORKER_COUNT, ms, run_with_workers, skip_in_mode};

fn run_in_task_with_two_workers(body: fn()) {
    run_with_workers(2, || run_in_task(body));
}

#[test]
fn a_pool_of_as_many_tasks_as_workers_gets_a_worker_each() {
    skip_in_mode!(Isolated, "tasks are spread when they have work, by stealing");
    for caller in [Caller::Thread, Caller::Task] {
        for workers in [2, MULTI_WORKER_COUNT] {
            run_with_workers(workers, || {
                let (report, reports) = mpsc::channel();
                caller.start(move || {
                    for report in vec![report; workers] {
                        spawn(move || {
                            report.send(get_os_thread_id()).unwrap();
                            // As a member of a pool waits for its first piece of work.
                            thread::sleep(Duration::MAX);
                        });
                    }
                });
                let homes: HashSet<_> = reports.iter().take(workers).collect();
                assert_eq!(homes.len(), workers);
            });
        }
    }
}

#[test]
fn tasks_that_never_wait_run_in_parallel() {
    static WORKER_IDS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let compute = || {
        WORKER_IDS.lock().unwrap().push(get_os_thread_id());
        spin_until(|| WORKER_IDS.lock().unwrap().len() == MULTI_WORKER_COUNT);
    };
    run_with_workers(MULTI_WORKER_COUNT, || {
        let tasks = run_in_task(move || [(); MULTI_WORKER_COUNT].map(|()| spawn(compute)));
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn a_child_runs_elsewhere_while_its_parent_spins() {
    run_in_task_with_two_workers(|| {
        for _ in 0..5 {
            let acted = Flag::new();
            let child = spawn(acted.set_before(get_os_thread_id));
            spin_until(|| acted.is_set());
            let parent_thread_id = get_os_thread_id();
            assert_ne!(child.join().unwrap(), parent_thread_id);
        }
    });
}

#[test]
fn same_worker_holds_even_while_that_worker_stalls() {
    skip_in_mode!(OsThread, "there are no workers");
    skip_in_mode!(Isolated, "tasks move");
    run_isolated_in_task(|| {
        let children = [(); 20].map(|()| spawn_on_same_worker(get_os_thread_id));
        std::thread::sleep(ms(100));
        for child in children {
            assert_eq!(child.join().unwrap(), get_os_thread_id());
        }
    });
}

#[test]
fn timers_and_sockets_on_other_workers_go_on_while_one_spins() {
    run_with_workers(2, || {
        let (spinning, done) = (Flag::new(), Flag::new());
        let spin = done.bind_closure(|done| spin_until(|| done.is_set()));
        let spinner = spawn(spinning.set_before(spin));
        spinning.wait();

        // The spin ends only after all this, so none of it can have waited for that worker.
        run_in_task(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (server, _) = listener.accept().unwrap();
            spawn(move || std::io::copy(&mut &server, &mut &server));
            for _ in 0..50 {
                thread::sleep(ms(1));
                client.write_all(b"x").unwrap();
                client.read_exact(&mut [0]).unwrap();
            }
        });
        done.set();
        spinner.join().unwrap();
    });
}

#[test]
fn new_work_is_served_beside_a_deadlock_on_a_std_mutex() {
    static LOCK: Mutex<()> = Mutex::new(());
    run_with_workers(2, || {
        let stuck = Flag::new();
        spawn(stuck.bind_closure(|stuck| {
            let _guard = LOCK.lock();
            let rival = spawn_on_same_worker(stuck.set_before(|| drop(LOCK.lock())));
            rival.join().unwrap();
        }));
        stuck.wait();
        let calls = [(); 50].map(|()| Caller::Task.start(|| thread::sleep(ms(1))));
        calls.into_iter().for_each(Call::wait);
    });
}

#[test]
fn new_tasks_leave_a_stalled_worker_even_if_the_other_is_never_idle() {
    skip_in_mode!(OsThread, "there are no workers");
    run_with_workers(2, || {
        greenstd::Config::new().spare_workers(0).install().unwrap();
        let (_release, released) = mpsc::channel::<()>();
        let (is_held, is_busy) = (Flag::new(), Flag::new());
        spawn(is_held.set_before(move || released.recv()));
        is_held.wait();
        spawn(is_busy.set_before(|| (0..u64::MAX).for_each(|_| thread::yield_now())));
        is_busy.wait();
        [(); 200].map(|()| Caller::Task.start(|| ())).into_iter().for_each(Call::wait);
    });
}
