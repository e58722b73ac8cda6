//! Tasks that wait in the kernel.

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::sync::{Arc, Barrier};

use greenstd::net::{TcpListener, TcpStream};
use greenstd::sync::{Chan, Mutex};
use greenstd::{blocking, select, spawn, stats, thread, time};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{ms, read_proc_status, wait_until};

#[test]
fn two_thousand_blocking_calls_may_wait_for_each_other() {
    const CALL_COUNT: usize = 2000;
    run_in_each_configuration(|| {
        let barrier = Arc::new(Barrier::new(CALL_COUNT));
        let call = |barrier: Arc<Barrier>| spawn(move || blocking(|| barrier.wait().is_leader()));
        let results = join_all(std::iter::repeat_n(barrier, CALL_COUNT).map(call));
        assert_eq!(results.into_iter().filter(|&is_leader| is_leader).count(), 1);
    });
}

#[test]
fn tasks_may_wait_for_each_other_at_a_std_barrier() {
    const TASK_COUNT: usize = 300;
    run_in_each_configuration(|| {
        let barrier = Arc::new(Barrier::new(TASK_COUNT));
        let wait = |barrier: Arc<Barrier>| spawn(move || barrier.wait().is_leader());
        let results = join_all(std::iter::repeat_n(barrier, TASK_COUNT).map(wait));
        assert_eq!(results.into_iter().filter(|&is_leader| is_leader).count(), 1);
        assert!(stats().handoffs as usize >= TASK_COUNT - stats().workers);
    });
}

#[test]
fn other_tasks_run_while_println_waits_for_a_full_pipe() {
    const LINE_COUNT: usize = 2000;
    run_in_each_configuration(|| {
        let (mut reader, writer) = io::pipe().unwrap();
        let original_stdout = io::stdout().as_fd().try_clone_to_owned().unwrap();
        let replace_stdout = |source: &dyn AsRawFd| {
            // SAFETY: descriptor 1 stays open, and a child runs one test alone.
            let descriptor = unsafe { libc::dup2(source.as_raw_fd(), 1) };
            assert_eq!(descriptor, 1);
        };
        replace_stdout(&writer);

        // Each prints 200 KB. One waits for the pipe, and the others for std's lock on stdout.
        let print = |_| spawn(|| (0..LINE_COUNT).for_each(|line| println!("{line:099}")));
        let printers: Vec<_> = (0..stats().workers + 1).map(print).collect();
        wait_until(|| stats().unstarted_tasks == 0);
        assert_runtime_responds();
        assert!(printers.iter().all(|printer| !printer.is_finished()));

        reader.read_exact(&mut vec![0; printers.len() * LINE_COUNT * 100]).unwrap();
        join_all(printers);
        replace_stdout(&original_stdout);
    });
}

#[test]
fn a_select_times_out_while_its_child_blocks() {
    run_in_each_configuration(|| {
        let has_timed_out = run_in_task(|| {
            let results = Chan::new(1);
            let sender = results.clone();
            spawn(move || {
                std::thread::sleep(ms(900));
                sender.send(());
            });
            let has_timed_out = select! {
                recv(results) -> _ => false,
                recv(time::after(ms(100))) -> _ => true,
            };
            has_timed_out && results.is_empty()
        });
        assert!(has_timed_out);
    });
}

#[test]
fn a_free_mutex_a_close_and_a_new_connection_do_not_wait_for_held_threads() {
    run_in_each_configuration(|| {
        for hold in [Hold::Sleeping, Hold::Computing] {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            spawn(move || {
                listener.accept().map(|(stream, _)| io::copy(&mut &stream, &mut &stream))
            });
            let (stream, _peer) = connect_pair();
            let read_half = stream.clone();
            let reader = Caller::Task.park(move || (&read_half).read(&mut [0]).is_err());
            let mutex = Arc::new(Mutex::new(0));
            let guard = mutex.lock().unwrap();
            let waiter_mutex = Arc::clone(&mutex);
            let waiter = Caller::Task.park(move || *waiter_mutex.lock().unwrap() += 1);

            let _holders = Holders::start_on_every_worker(hold);
            drop(guard);
            *mutex.lock().unwrap() += 1;
            waiter.wait();
            assert_eq!(*mutex.lock().unwrap(), 2);
            stream.close().unwrap();
            assert!(reader.wait());
            assert_echoes(&TcpStream::connect(address).unwrap(), 1);
        }
    });
}

#[test]
fn a_task_keeps_its_thread_locals_across_handoffs() {
    thread_local!(static COUNTER: Rc<Cell<u32>> = Rc::default());
    run_in_each_configuration(|| {
        let count_moves = |_| {
            spawn(|| {
                let (counter, id) = (COUNTER.with(Rc::clone), std::thread::current().id());
                let (first, mut os_thread, mut move_count) = (counter.get(), get_os_thread_id(), 0);
                for round in 1..=10 {
                    std::thread::sleep(ms(3));
                    COUNTER.with(|counter| counter.update(|count| count + 1));
                    thread::yield_now();
                    assert_eq!((counter.get() - first, std::thread::current().id()), (round, id));
                    move_count += u32::from(
                        std::mem::replace(&mut os_thread, get_os_thread_id()) != os_thread,
                    );
                }
                move_count
            })
        };
        assert!(join_all((0..20).map(count_moves)).into_iter().sum::<u32>() > 0);
    });
}

#[test]
fn a_detached_task_can_use_timers_sockets_and_spawn() {
    run_in_each_configuration(|| {
        run_in_task(|| {
            let echo = connect_to_echo();
            let steps: [&dyn Fn(); 3] =
                [&|| thread::sleep(ms(1)), &|| assert_echoes(&echo, 1), &|| {
                    spawn(|| ()).join().unwrap()
                }];
            for step in steps {
                // Its worker goes to sleep meanwhile, and must be woken.
                wait_until(|| stats().handoffs > 0);
                std::thread::sleep(ms(30));
                step();
            }
        });
    });
}

#[test]
fn a_task_that_stops_blocking_returns_to_its_worker() {
    make_child(1).run(|| {
        run_in_task(|| {
            // Each run that is expected to block counts as a handoff. Under load, the first handoff
            // may have another cause, so the task sleeps until it has been seen to block.
            wait_until(|| {
                let before = stats().handoffs;
                thread::yield_now();
                stats().handoffs > before
            });
            crate::support::wait_until_with_sleep(thread::sleep, || {
                let before = stats().handoffs;
                (0..100).for_each(|_| thread::yield_now());
                stats().handoffs == before
            });
        });
    });
}

#[test]
fn extra_threads_exit_once_they_are_idle() {
    make_child(2).run(|| {
        run_in_task(|| ());
        let thread_count = read_proc_status("Threads");
        let holders = Holders::start(50, Hold::Sleeping);
        wait_until(|| stats().spare_workers >= 50);
        assert!(stats().os_threads >= 52 && read_proc_status("Threads") >= thread_count + 50);
        drop(holders);
        wait_until(|| stats().os_threads == 2 && read_proc_status("Threads") <= thread_count);
        assert_eq!(stats().spare_workers, 0);
        assert_runtime_responds();
    });
}

#[test]
fn a_port_is_free_as_soon_as_its_process_has_exited() {
    let serve = || {
        // No other test uses this address, and so none can take the port in between.
        let listener = TcpListener::bind("127.0.11.1:0").unwrap();
        write!(io::stderr(), "{}", listener.local_addr().unwrap()).unwrap();
        Caller::Task.park(move || listener.accept());
        assert_runtime_responds();
    };
    for _ in 0..10 {
        make_child(2).env("GREENSTD_NETPOLL", "io_uring").inspect(serve, |outcome| {
            std::net::TcpListener::bind(&outcome.stderr).unwrap();
        });
    }
}

#[test]
fn tasks_from_a_site_that_has_stopped_blocking_start_on_workers_again() {
    /// Each task blocks its thread until `group_size` of them have started.
    fn spawn_batch(task_count: usize, group_size: usize) {
        let barrier = std::sync::Arc::new(std::sync::Barrier::new(group_size));
        let start = move |_| {
            let barrier = barrier.clone();
            spawn(move || (group_size > 1).then(|| barrier.wait()))
        };
        run_in_task(move || join_all((0..task_count).map(start)));
    }
    run_in_each_configuration(|| {
        spawn_batch(100, 100);
        let earlier_count = stats().handoffs;
        assert!(earlier_count >= 50, "{earlier_count} handoffs");
        spawn_batch(10_000, 1);
        let handoff_count = stats().handoffs - earlier_count;
        assert!(handoff_count < 2000, "{handoff_count} handoffs");
    });
}

#[test]
fn a_task_that_blocks_between_reads_gets_each_byte_and_sees_a_close() {
    run_in_each_configuration(|| {
        let (client, server) = connect_pair();
        let closer = server.try_clone().unwrap();
        let handler = spawn(move || -> io::Result<()> {
            let mut byte = [0];
            loop {
                (&server).read_exact(&mut byte)?;
                std::thread::sleep(ms(3));
                (&server).write_all(&byte)?;
            }
        });
        for byte in 0..60 {
            assert_echoes(&client, byte);
            // Some waits outlast the time for which the handler keeps its pool thread.
            std::thread::sleep(ms(if byte % 8 == 4 { 5 } else { 0 }));
        }
        closer.close().unwrap();
        assert!(greenstd::net::ErrorExt::is_closed(&handler.join().unwrap().unwrap_err()));
    });
}
