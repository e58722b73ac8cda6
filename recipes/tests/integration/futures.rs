//! `block_on` with async crates, and a tokio runtime in the same process.

use std::time::Duration;

use greenstd::sync::{Chan, mpsc};
use greenstd::{block_on, select};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use crate::support::run_with_each_worker_count;
use crate::support::tasks::{run_in_task, run_isolated_in_task, spawn_and_wait_until_parked};

#[test]
fn subscribers_on_one_worker_each_get_every_broadcast() {
    run_isolated_in_task(|| {
        let (news, reader) = async_broadcast::broadcast(1);
        let subscribe = |mut reader: async_broadcast::Receiver<u32>| {
            spawn_and_wait_until_parked(move || {
                std::iter::from_fn(|| block_on(reader.recv()).ok()).eq(0..200)
            })
        };
        let subscribers: Vec<_> = vec![reader; 20].into_iter().map(subscribe).collect();
        for n in 0..200 {
            block_on(news.broadcast(n)).unwrap();
        }
        drop(news);
        assert!(subscribers.into_iter().all(|subscriber| subscriber.join().unwrap()));
    });
}

#[test]
fn full_channels_to_and_from_tokio_park_only_their_tasks() {
    run_with_each_worker_count(|| {
        let runtime = Runtime::new().unwrap();
        let (to_tokio, mut requests) = tokio::sync::mpsc::channel(1);
        let (replies, mut from_tokio) = tokio::sync::mpsc::channel(1);
        runtime.spawn(async move {
            while let Some(n) = requests.recv().await {
                replies.send(n).await.unwrap();
            }
        });
        run_in_task(move || {
            spawn_and_wait_until_parked(move || {
                (0..2000).for_each(|n| block_on(to_tokio.send(n)).unwrap())
            });
            assert!(std::iter::from_fn(|| block_on(from_tokio.recv())).eq(0..2000));
        });
    });
}

#[test]
fn another_task_runs_while_a_task_waits_for_a_tokio_task() {
    run_with_each_worker_count(|| {
        let runtime = Runtime::new().unwrap();
        let tokio = runtime.handle().clone();
        run_in_task(move || {
            let (answer, question) = oneshot::channel();
            let waiter = spawn_and_wait_until_parked(move || {
                block_on(tokio.spawn(async {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    question.await.unwrap()
                }))
            });
            answer.send(42).unwrap();
            assert_eq!(waiter.join().unwrap().unwrap(), 42);
        });
    });
}

#[test]
fn stopping_tokio_wakes_a_task_that_waits_for_it() {
    run_with_each_worker_count(|| {
        let runtime = Runtime::new().unwrap();
        let endless = runtime.spawn(std::future::pending::<()>());
        let waiter = run_in_task(|| spawn_and_wait_until_parked(|| block_on(endless)));
        drop(runtime);
        assert!(waiter.join().unwrap().unwrap_err().is_cancelled());
    });
}

#[test]
fn tokio_feeds_a_select() {
    run_with_each_worker_count(|| {
        let runtime = Runtime::new().unwrap();
        let (bounded, (sender, unbounded)) = (Chan::new(1), mpsc::channel());
        let feed = bounded.clone();
        let selector = run_in_task(|| {
            spawn_and_wait_until_parked(move || {
                let next = || {
                    select! {
                        recv(bounded) -> n => n.unwrap(),
                        recv(unbounded) -> n => n.unwrap(),
                    }
                };
                next() + next()
            })
        });
        let _keeps_the_channel_open = sender.clone();
        runtime.spawn(async move { (feed.try_send(40).unwrap(), sender.send(2).unwrap()) });
        assert_eq!(selector.join().unwrap(), 42);
    });
}
