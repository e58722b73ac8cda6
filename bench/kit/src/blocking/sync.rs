//! Workloads on channels and locks.

use super::{Primitives, Receiver, Runtime, Sender, run_in_window};
use crate::work::{self, LOCK_BATCH, POOL_BATCH, PRODUCER_BATCH};
use crate::{Args, Window};

/// Between the caller and its child.
pub fn ping_pong<R: Primitives>(args: &'static Args) -> ! {
    let [(ping, pinged), (pong, ponged)] = [(); 2].map(|()| R::mpsc());
    let _partner = R::spawn::<()>(move || exchange_messages(args, false, pong, pinged));
    exchange_messages(args, true, ping, ponged)
}

/// Between two tasks that start on different workers, as those of two connections may. The caller
/// is the main thread. A runtime is free to move them together afterwards.
pub fn ping_pong_apart<R: Primitives>(args: &'static Args) -> ! {
    let [(ping, pinged), (pong, ponged)] = [(); 2].map(|()| R::mpsc());
    let spawn_endpoint = |is_initiator, send, receive| {
        R::spawn::<()>(move || {
            work::spin_until_both_started();
            exchange_messages(args, is_initiator, send, receive)
        })
    };
    let _partner = spawn_endpoint(false, pong, pinged);
    spawn_endpoint(true, ping, ponged)();
    unreachable!("the server ends the process")
}

fn exchange_messages(
    args: &Args,
    is_initiator: bool,
    send: impl Sender,
    receive: impl Receiver,
) -> ! {
    if is_initiator {
        Window::repeat(args.ms, 1, |iteration| {
            send(iteration);
            assert_eq!(receive(), iteration + 1);
        })
    }
    loop {
        send(receive() + 1);
    }
}

pub fn producers<R: Primitives>(args: &Args) -> ! {
    let (send, receive) = R::mpsc();
    let messages = args.tasks * PRODUCER_BATCH as usize;
    Window::repeat(args.ms, messages, |_| {
        for _ in 0..args.tasks {
            let send = send.clone();
            drop(R::spawn(move || (0..PRODUCER_BATCH).for_each(send)));
        }
        let sum: u64 = (0..messages).map(|_| receive()).sum();
        assert_eq!(sum, args.tasks as u64 * work::sum_below(PRODUCER_BATCH));
    })
}

/// With several tasks, one critical section per iteration yields, so that even one worker contends.
pub fn mutex<R: Primitives>(args: &Args) -> ! {
    let mutex: &'static R::Mutex = Box::leak(Box::default());
    let contended = args.tasks > 1;
    let (window, iteration_counts) =
        run_in_window::<R, _, _>(args, 0..args.tasks, move |_, mut counter| {
            while counter.advance() {
                for section in 0..LOCK_BATCH {
                    R::with_lock(mutex, |count| {
                        let before = *count;
                        if contended && section == 0 {
                            R::yield_now();
                        }
                        *count = before + 1;
                    });
                }
            }
            counter.completed_count()
        });
    let count = R::with_lock(mutex, |count| *count);
    assert_eq!(count, LOCK_BATCH * iteration_counts.iter().sum::<u64>());
    window.report(LOCK_BATCH as usize)
}

pub fn chan<R: Primitives>(args: &Args) -> ! {
    let (send, receive) = R::mpmc(args.capacity);
    spawn_producer::<R>(send);
    Window::repeat(args.ms, 1, |iteration| assert_eq!(receive(), iteration))
}

/// `select` receives from one of the four channels behind `senders`, and says from which.
pub fn select<R: Runtime>(
    args: &Args,
    senders: [impl Sender; 4],
    mut select: impl FnMut() -> (usize, u64),
) -> ! {
    senders.into_iter().for_each(spawn_producer::<R>);
    let mut expected = [0; 4];
    Window::repeat(args.ms, 1, |_| {
        let (arm, number) = select();
        assert_eq!(number, expected[arm]);
        expected[arm] += 1;
    })
}

fn spawn_producer<R: Runtime>(send: impl Sender) {
    drop(R::spawn(move || (0..u64::MAX).for_each(send)));
}

pub fn pool<R: Primitives>(args: &Args) -> ! {
    let (submit, next_job) = R::mpmc(POOL_BATCH);
    let (finish, next_result) = R::mpsc();
    for _ in 0..args.tasks {
        let (next_job, finish) = (next_job.clone(), finish.clone());
        drop(R::spawn::<()>(move || {
            loop {
                finish(work::compute_xorshift(next_job()));
            }
        }));
    }
    let expected = work::compute_xorshift(args.work);
    Window::repeat(args.ms, POOL_BATCH, |_| {
        (0..POOL_BATCH).for_each(|_| submit(args.work));
        (0..POOL_BATCH).for_each(|_| assert_eq!(next_result(), expected));
    })
}
