//! A task that never has to wait still lets the other tasks on its worker run.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use greenstd::net::{TcpListener, TcpStream};
use greenstd::thread;

use crate::support::tasks::*;
use crate::support::{ms, run_with_workers, skip_in_mode};

fn pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (client, listener.accept().unwrap().0)
}

/// While a task repeats the step that `prepare` returns, other tasks on its worker must be woken
/// by a timer, by a socket and by another thread, and a spawn from outside must run.
fn assert_other_tasks_run<Step: FnMut() + 'static>(prepare: fn() -> Step) {
    crate::support::run_with_each_worker_count(|| {
        let (near, far) = pair();
        let (go, is_busy) = (Flag::new(), Flag::new());
        let outsider = greenstd::spawn(go.bind_closure(|go| go.wait()));
        let busy_task = is_busy.bind_closure(move |is_busy| {
            let woken = [
                spawn_and_wait_until_parked(is_busy.bind_closure(|is_busy| is_busy.wait())),
                spawn_and_wait_until_parked(move || (&near).read_exact(&mut [0]).unwrap()),
                spawn_and_wait_until_parked(move || outsider.join().unwrap()),
            ];
            let mut step = prepare();
            is_busy.set();
            while !woken.iter().all(|task| task.is_finished()) {
                step();
            }
        });
        let busy_task = Caller::Task.start(busy_task);
        is_busy.wait();
        Caller::Task.start(move || go.set()).wait();
        (&far).write_all(b"x").unwrap();
        busy_task.wait();
    });
}

#[test]
fn a_yield_loop_starves_no_task() {
    assert_other_tasks_run(|| thread::yield_now);
}

#[test]
fn a_loop_of_empty_sleeps_starves_no_task() {
    assert_other_tasks_run(|| || thread::sleep(ms(0)));
}

#[test]
fn a_spawn_and_join_loop_starves_no_task() {
    assert_other_tasks_run(|| || spawn_on_same_worker(|| ()).join().unwrap());
}

#[test]
fn a_ping_pong_pair_starves_no_task() {
    assert_other_tasks_run(|| {
        let (mut ping, pong) = pair();
        spawn_on_same_worker(move || std::io::copy(&mut &pong, &mut &pong));
        move || {
            ping.write_all(b"x").unwrap();
            ping.read_exact(&mut [0]).unwrap();
        }
    });
}

#[test]
fn an_always_ready_socket_starves_no_task() {
    assert_other_tasks_run(|| {
        let (mut reader, _) = pair();
        move || assert_eq!(reader.read(&mut [0]).unwrap(), 0)
    });
}

#[test]
fn a_loop_of_failing_reads_starves_no_task() {
    assert_other_tasks_run(|| {
        let (mut reader, _) = pair();
        reader.close().unwrap();
        move || drop(reader.read(&mut [0]).unwrap_err())
    });
}

#[test]
fn a_loop_of_nonblocking_accepts_starves_no_task() {
    assert_other_tasks_run(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        move || drop(listener.accept().unwrap_err())
    });
}

#[test]
fn a_loop_of_writes_starves_no_task() {
    assert_other_tasks_run(|| {
        let (mut writer, _) = pair();
        // With nothing ever sent, no full buffer can make this loop wait.
        writer.shutdown(Shutdown::Write).unwrap();
        move || drop(writer.write(b"x").unwrap_err())
    });
}

#[test]
fn a_write_that_can_complete_does_not_yield() {
    skip_in_mode!(OsThread, "the kernel decides the order");
    // On the ring every write parks, by design.
    let child = crate::support::Child::new().env_remove("GREENSTD_NETPOLL");
    child.run(|| {
        run_in_task(|| {
            let (mut writer, _reader) = pair();
            // A time slice is 10 ms. Under load it may take several tries to stay within one.
            crate::support::wait_until_with_sleep(thread::sleep, || {
                let rival = spawn_on_same_worker(|| ());
                (0..300).for_each(|_| writer.write_all(b"x").unwrap());
                !rival.is_finished()
            });
        })
    });
}

#[test]
fn tasks_that_yield_run_round_robin() {
    skip_in_mode!(OsThread, "the kernel decides the order");
    run_with_workers(1, || {
        let (sender, receiver) = mpsc::channel();
        run_in_task(move || {
            let tasks = [0, 1, 2].map(|id| {
                let sender = sender.clone();
                spawn_on_same_worker(move || {
                    for _ in 0..100 {
                        sender.send(id).unwrap();
                        thread::yield_now();
                    }
                })
            });
            tasks.into_iter().for_each(|task| task.join().unwrap());
        });
        let turns: Vec<_> = receiver.iter().collect();
        assert_eq!(turns, turns[..3].repeat(100));
    });
}

#[test]
fn new_tasks_start_in_a_few_rounds_while_the_others_stay_ready() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::time::{Duration, Instant};

    const TASK_COUNT: usize = 1000;
    static STARTED_COUNT: AtomicUsize = AtomicUsize::new(0);
    static RUN_COUNT: AtomicUsize = AtomicUsize::new(0);
    fn compute_until_all_have_started() {
        STARTED_COUNT.fetch_add(1, SeqCst);
        while STARTED_COUNT.load(SeqCst) < TASK_COUNT {
            RUN_COUNT.fetch_add(1, SeqCst);
            let start = Instant::now();
            while start.elapsed() < Duration::from_micros(50) {}
            greenstd::thread::yield_now();
        }
    }
    crate::support::skip_in_mode!(OsThread, "the kernel decides the order");
    crate::support::run_with_workers(1, || {
        // A handoff, which a loaded machine causes, would begin a new round.
        greenstd::Config::new().spare_workers(0).install().unwrap();
        let start = |()| greenstd::spawn(compute_until_all_have_started);
        let tasks =
            run_in_task(move || [(); TASK_COUNT].map(start).into_iter().collect::<Vec<_>>());
        tasks.into_iter().for_each(|task| task.join().unwrap());
        assert!(RUN_COUNT.load(SeqCst) < 10 * TASK_COUNT, "{RUN_COUNT:?}");
    });
}

/// Starts 100 tasks that yield in a loop, and returns the number of rounds that they have had.
fn start_yielding_tasks() -> Arc<AtomicUsize> {
    let round_count = Arc::new(AtomicUsize::new(0));
    for index in 0..100 {
        let round_count = Arc::clone(&round_count);
        greenstd::spawn(move || {
            loop {
                round_count.fetch_add(usize::from(index == 0), SeqCst);
                thread::yield_now();
            }
        });
    }
    round_count
}

#[test]
fn two_tasks_exchange_several_messages_in_each_round_and_starve_no_other() {
    const MESSAGE_COUNT: usize = 50_000;
    skip_in_mode!(OsThread, "there are no rounds");
    run_without_parallelism(|| {
        let (round_count, chan) = (start_yielding_tasks(), greenstd::sync::Chan::new(0));
        let sender = chan.sender();
        greenstd::spawn(move || {
            for number in 0..MESSAGE_COUNT {
                greenstd::select! { send(sender, number) => {} }
            }
        });
        assert!(chan.iter().take(MESSAGE_COUNT).eq(0..MESSAGE_COUNT));
        let round_count = round_count.load(SeqCst);
        assert!((10..MESSAGE_COUNT / 3).contains(&round_count), "{round_count} rounds");
    });
}

#[test]
fn a_sleeper_does_not_wait_for_a_time_slice_of_every_busy_task() {
    const BUSY_COUNT: usize = 100;
    static SLICE_COUNT: AtomicUsize = AtomicUsize::new(0);
    static LAST_INDEX: AtomicUsize = AtomicUsize::new(0);
    skip_in_mode!(OsThread, "the kernel decides the order");
    run_without_parallelism(|| {
        for index in 1..=BUSY_COUNT {
            greenstd::spawn(move || {
                let chan = greenstd::sync::Chan::<()>::new(0);
                while chan.try_recv().is_err() {
                    SLICE_COUNT
                        .fetch_add(usize::from(LAST_INDEX.swap(index, SeqCst) != index), SeqCst);
                }
            });
        }
        (0..10).for_each(|_| thread::sleep(ms(1)));
        let slice_count = SLICE_COUNT.load(SeqCst);
        assert!((1..BUSY_COUNT).contains(&slice_count), "{slice_count} time slices");
    });
}
