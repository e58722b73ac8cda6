//! Children with handoff enabled, and tasks that hold their threads.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use greenstd::net::{TcpListener, TcpStream};
use greenstd::thread::{self, JoinHandle};
use greenstd::{spawn, stats};

use crate::support::tasks::*;
use crate::support::{Child, MULTI_WORKER_COUNT, ms, wait_until_with_sleep};

/// A child in the mode that has handoffs, whichever mode the suite runs in.
pub fn make_child(worker_count: usize) -> Child {
    Child::new().env("GREENSTD_TASK_MODE", "isolated").workers(worker_count)
}

/// Runs `body` on one worker and on several, with each back end. Nothing may be printed.
pub fn run_in_each_configuration(body: impl Fn()) {
    for netpoll in ["epoll", "io_uring"] {
        for worker_count in [1, MULTI_WORKER_COUNT] {
            make_child(worker_count).env("GREENSTD_NETPOLL", netpoll).inspect(&body, |outcome| {
                assert!(outcome.succeeded());
                assert_eq!(outcome.stderr, "");
            });
        }
    }
}

pub fn connect_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    client.set_nodelay(true).unwrap();
    (client, listener.accept().unwrap().0)
}

/// A connection to a task that sends back what it gets.
pub fn connect_to_echo() -> TcpStream {
    let (client, server) = connect_pair();
    spawn(move || std::io::copy(&mut &server, &mut &server));
    client
}

#[track_caller]
pub fn assert_echoes(mut stream: &TcpStream, byte: u8) {
    let mut reply = [0];
    stream.write_all(&[byte]).unwrap();
    stream.read_exact(&mut reply).unwrap();
    assert_eq!(reply, [byte]);
}

/// Checks that a new task, its timers and its sockets all make progress.
pub fn assert_runtime_responds() {
    Caller::Task
        .start(|| {
            let echo = connect_to_echo();
            for byte in 0..20 {
                thread::sleep(ms(1));
                assert_echoes(&echo, byte);
            }
        })
        .wait();
}

pub fn join_all<T>(tasks: impl IntoIterator<Item = JoinHandle<T>>) -> Vec<T> {
    let tasks: Vec<_> = tasks.into_iter().collect();
    tasks.into_iter().map(|task| task.join().unwrap()).collect()
}

#[derive(Clone, Copy)]
pub enum Hold {
    Computing,
    Sleeping,
}

/// Tasks that keep their OS threads until this is dropped, and make no greenstd call.
pub struct Holders {
    is_released: Flag,
    tasks: Vec<JoinHandle<()>>,
}

impl Holders {
    /// Returns once all `count` are running.
    pub fn start(count: usize, hold: Hold) -> Holders {
        let (is_released, started_count) = (Flag::new(), Arc::new(AtomicUsize::new(0)));
        let start = |_| {
            let started_count = Arc::clone(&started_count);
            spawn(is_released.bind_closure(move |is_released| {
                started_count.fetch_add(1, SeqCst);
                while !is_released.is_set() {
                    match hold {
                        Hold::Computing => std::hint::spin_loop(),
                        Hold::Sleeping => std::thread::sleep(ms(5)),
                    }
                }
            }))
        };
        let tasks = (0..count).map(start).collect();
        wait_until_with_sleep(thread::sleep, || started_count.load(SeqCst) == count);
        Holders { is_released, tasks }
    }

    /// Starts enough of them to hold every worker, if there were no handoff.
    pub fn start_on_every_worker(hold: Hold) -> Holders {
        Holders::start(stats().workers + 1, hold)
    }
}

impl Drop for Holders {
    fn drop(&mut self) {
        self.is_released.set();
        join_all(self.tasks.drain(..));
    }
}
