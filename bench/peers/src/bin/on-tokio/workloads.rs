//! The async twins of the workloads that only tokio runs. `kit::blocking` describes them.

use std::time::Instant;

use kit::work::{self, Burst, LOCK_BATCH, Message, POOL_BATCH, PRODUCER_BATCH, SLEEP_DURATION};
use kit::{Args, IterationCounter, Window, Workload};
use tokio::net::UdpSocket;
use tokio::sync::{Mutex, mpsc};
use tokio::task::{self, JoinHandle};
use tokio::time;

use crate::net::{join, spawn};

/// `Window::repeat` for an iteration that awaits.
macro_rules! repeat {
    ($args:expr, $operations_per_iteration:expr, |$iteration:pat_param| $body:expr) => {{
        let window = Window::new($args.ms, 1);
        let mut counter = window.create_counter(0);
        while counter.advance() {
            let $iteration = counter.completed_count();
            $body;
        }
        window.report($operations_per_iteration)
    }};
}

pub fn start(args: &'static Args) -> JoinHandle<()> {
    match args.workload {
        Workload::Spawn => spawn(spawns(args)),
        Workload::Yield => spawn(yields(args)),
        Workload::Sleep => spawn(sleep(args)),
        Workload::Park => spawn(park(args)),
        Workload::Blocking => spawn(blocking(args)),
        Workload::FanOut => spawn(fan_out(args)),
        Workload::Pool => spawn(pool(args)),
        Workload::PingPong => spawn(ping_pong(args)),
        Workload::PingPongApart => spawn_ping_pong_apart(args),
        Workload::Producers => spawn(producers(args)),
        Workload::Mutex => spawn(mutex(args)),
        Workload::Chan => spawn(chan(args)),
        Workload::Select => spawn(select(args)),
        Workload::Udp => spawn(udp(args)),
        _ => args.unsupported(),
    }
}

async fn spawns(args: &Args) {
    let tasks = args.tasks as u64;
    let mut handles = Vec::with_capacity(args.tasks);
    repeat!(args, args.tasks, |_| {
        handles.extend((0..tasks).map(|i| spawn(async move { i })));
        let mut sum = 0;
        for handle in handles.drain(..) {
            sum += join(handle).await;
        }
        assert_eq!(sum, work::sum_below(tasks));
    })
}

async fn yields(args: &Args) {
    let task = |_, mut counter: IterationCounter| async move {
        while counter.advance() {
            task::yield_now().await;
        }
    };
    run_in_window!(args, 0..args.tasks, task).0.report(1)
}

async fn sleep(args: &Args) {
    let tasks = args.tasks;
    let task = |_, mut counter: IterationCounter| async move {
        for pause in work::wait_for_all(tasks) {
            time::sleep(pause).await;
        }
        let began = Instant::now();
        while counter.advance() {
            time::sleep(SLEEP_DURATION).await;
        }
        work::check_slept(began, counter.completed_count());
    };
    run_in_window!(args, 0..args.tasks, task).0.report(1)
}

async fn park(args: &Args) {
    let burst = Burst::begin(args.tasks);
    for _ in 0..args.tasks {
        spawn(async {
            Burst::record_start();
            std::future::pending::<()>().await;
        });
    }
    loop {
        time::sleep(SLEEP_DURATION).await;
        burst.report_if_complete();
    }
}

async fn blocking(args: &Args) {
    let task = |_, mut counter: IterationCounter| async move {
        while counter.advance() {
            let iteration = counter.completed_count();
            assert_eq!(join(task::spawn_blocking(move || iteration + 1)).await, iteration + 1);
        }
    };
    run_in_window!(args, 0..args.tasks, task).0.report(1)
}

async fn fan_out(args: &Args) {
    let jobs = work::create_uneven_jobs(args.tasks, args.work);
    repeat!(args, jobs.len(), |_| {
        let mut handles = Vec::with_capacity(jobs.len());
        for &(rounds, expected) in &jobs {
            handles.push((spawn(async move { work::compute_xorshift(rounds) }), expected));
        }
        for (handle, expected) in handles {
            assert_eq!(join(handle).await, expected);
        }
    })
}

async fn pool(args: &Args) {
    let (submit, jobs) = async_channel::bounded(POOL_BATCH);
    let (finish, mut results) = mpsc::unbounded_channel();
    for _ in 0..args.tasks {
        let (jobs, finish) = (jobs.clone(), finish.clone());
        spawn(async move {
            while let Ok(rounds) = jobs.recv().await {
                finish.send(work::compute_xorshift(rounds)).unwrap();
            }
        });
    }
    let expected = work::compute_xorshift(args.work);
    repeat!(args, POOL_BATCH, |_| {
        for _ in 0..POOL_BATCH {
            submit.send(args.work).await.unwrap();
        }
        for _ in 0..POOL_BATCH {
            assert_eq!(results.recv().await, Some(expected));
        }
    })
}

async fn ping_pong(args: &Args) {
    let (ping, mut pinged) = mpsc::unbounded_channel::<u64>();
    let (pong, mut ponged) = mpsc::unbounded_channel();
    spawn(async move {
        while let Some(number) = pinged.recv().await {
            pong.send(number + 1).unwrap();
        }
    });
    repeat!(args, 1, |iteration| {
        ping.send(iteration).unwrap();
        assert_eq!(ponged.recv().await, Some(iteration + 1));
    })
}

fn spawn_ping_pong_apart(args: &'static Args) -> JoinHandle<()> {
    let (ping, mut pinged) = mpsc::unbounded_channel::<u64>();
    let (pong, mut ponged) = mpsc::unbounded_channel();
    spawn(async move {
        work::spin_until_both_started();
        while let Some(number) = pinged.recv().await {
            pong.send(number + 1).unwrap();
        }
    });
    spawn(async move {
        work::spin_until_both_started();
        repeat!(args, 1, |iteration| {
            ping.send(iteration).unwrap();
            assert_eq!(ponged.recv().await, Some(iteration + 1));
        })
    })
}

async fn producers(args: &Args) {
    let (tx, mut rx) = mpsc::unbounded_channel();
    let messages = args.tasks * PRODUCER_BATCH as usize;
    repeat!(args, messages, |_| {
        for _ in 0..args.tasks {
            let tx = tx.clone();
            spawn(async move { (0..PRODUCER_BATCH).for_each(|n| tx.send(n).unwrap()) });
        }
        let mut sum = 0;
        for _ in 0..messages {
            sum += rx.recv().await.unwrap();
        }
        assert_eq!(sum, args.tasks as u64 * work::sum_below(PRODUCER_BATCH));
    })
}

async fn mutex(args: &Args) {
    static COUNT: Mutex<u64> = Mutex::const_new(0);
    let contended = args.tasks > 1;
    let task = |_, mut counter: IterationCounter| async move {
        while counter.advance() {
            for section in 0..LOCK_BATCH {
                let mut count = COUNT.lock().await;
                let before = *count;
                if contended && section == 0 {
                    task::yield_now().await;
                }
                *count = before + 1;
            }
        }
        counter.completed_count()
    };
    let (window, iteration_counts) = run_in_window!(args, 0..args.tasks, task);
    assert_eq!(*COUNT.lock().await, LOCK_BATCH * iteration_counts.iter().sum::<u64>());
    window.report(LOCK_BATCH as usize)
}

/// A channel that a task fills with 0, 1, 2 and so on.
fn counter(args: &Args) -> mpsc::Receiver<u64> {
    if args.capacity == 0 {
        kit::unavailable("tokio has no rendezvous channel");
    }
    let (tx, rx) = mpsc::channel(args.capacity);
    spawn(async move {
        for number in 0..u64::MAX {
            tx.send(number).await.unwrap();
        }
    });
    rx
}

async fn chan(args: &Args) {
    let mut numbers = counter(args);
    repeat!(args, 1, |iteration| assert_eq!(numbers.recv().await, Some(iteration)))
}

async fn select(args: &Args) {
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| counter(args));
    let mut expected = [0; 4];
    repeat!(args, 1, |_| {
        let (arm, number) = tokio::select! {
            n = a.recv() => (0, n),
            n = b.recv() => (1, n),
            n = c.recv() => (2, n),
            n = d.recv() => (3, n),
        };
        assert_eq!(number, Some(expected[arm]));
        expected[arm] += 1;
    })
}

async fn udp(args: &'static Args) {
    let mut clients = Vec::new();
    for number in 0..args.conns {
        let client = UdpSocket::bind(kit::LOOPBACK).await.expect("bind");
        let server = UdpSocket::bind(kit::LOOPBACK).await.expect("bind");
        for (from, to) in [(&client, &server), (&server, &client)] {
            from.connect(to.local_addr().expect("address")).await.expect("connect");
        }
        spawn(async move {
            let mut buffer = vec![0; args.buffer_size()];
            loop {
                let length = server.recv(&mut buffer).await.expect("recv");
                server.send(&buffer[..length]).await.expect("send");
            }
        });
        clients.push((client, Message::new(args.size, number)));
    }
    let task = |(client, mut message): (UdpSocket, Message), mut counter: IterationCounter| async move {
        let mut buffer = vec![0; args.buffer_size()];
        while counter.advance() {
            client.send(message.stamp(counter.completed_count())).await.expect("send");
            let length = client.recv(&mut buffer).await.expect("recv");
            message.check(&buffer[..length]);
        }
        client
    };
    let (window, _open) = run_in_window!(args, work::shuffle(clients), task);
    window.report(1)
}
