//! The workloads on greenstd. `GREENSTD_NETPOLL` chooses the back end.

mod handshake;
mod loaded;
mod monitor;
mod nets;
mod per_thread;
mod timers;

use std::io::ErrorKind;
use std::time::Duration;

use greenstd::sync::{Chan, Mutex, mpsc};
use greenstd::{Config, select, thread};
use kit::blocking::{self, Primitives, Receiver, Runtime, Sender, in_task, run_in_window, sockets};
use kit::{Args, Transport, Workload};

struct Green;

impl Runtime for Green {
    fn spawn<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T {
        let handle = greenstd::spawn(task);
        move || handle.join().expect("join")
    }

    fn yield_now() {
        thread::yield_now();
    }

    fn sleep(duration: Duration) {
        thread::sleep(duration);
    }

    fn park() {
        thread::park();
    }
}

impl Primitives for Green {
    type Mutex = Mutex<u64>;

    fn with_lock<T>(mutex: &Mutex<u64>, section: impl FnOnce(&mut u64) -> T) -> T {
        section(&mut mutex.lock().unwrap())
    }

    fn mpsc() -> (impl Sender, impl Receiver) {
        let (tx, rx) = mpsc::channel();
        (move |n| tx.send(n).unwrap(), move || rx.recv().unwrap())
    }

    fn mpmc(capacity: usize) -> (impl Sender, impl Receiver + Clone) {
        let chan = Chan::new(capacity);
        (sender(chan.clone()), move || chan.recv().unwrap())
    }
}

fn sender(chan: Chan<u64>) -> impl Sender {
    move |n| chan.send(n)
}

fn select_among_four(args: &Args) -> ! {
    let chans = [(); 4].map(|()| Chan::new(args.capacity));
    let senders = chans.clone().map(sender);
    let [a, b, c, d] = chans;
    blocking::sync::select::<Green>(args, senders, || {
        select! {
            recv(a) -> n => (0, n.unwrap()),
            recv(b) -> n => (1, n.unwrap()),
            recv(c) -> n => (2, n.unwrap()),
            recv(d) -> n => (3, n.unwrap()),
        }
    })
}

fn blocking_calls(args: &Args) -> ! {
    let (window, _) = run_in_window::<Green, _, _>(args, 0..args.tasks, |_, mut counter| {
        while counter.advance() {
            let iteration = counter.completed_count();
            assert_eq!(greenstd::blocking(|| iteration + 1), iteration + 1);
        }
    });
    window.report(1)
}

fn spawn_threads(args: &Args) -> ! {
    blocking::tasks::spawn_with(args, |i| {
        let handle = thread::spawn(move || i);
        move || handle.join().expect("join")
    })
}

fn main() {
    let args = Args::start();
    let mut config = Config::new().workers(args.workers).require_green_threads();
    if args.share_thread_locals {
        // SAFETY: no workload waits in a thread-local's initializer, destructor or scope, or under
        // a re-entrant lock, and a panic ends the process before it unwinds.
        config = unsafe { config.share_thread_locals() };
    }
    // A figure from OS threads must never pass for one from green threads.
    match config.install() {
        Err(error) if error.kind() == ErrorKind::Unsupported => kit::unavailable(error),
        result => result.expect("configure"),
    }
    // A figure from epoll must never pass for one from io_uring.
    if let Some(reason) = greenstd::stats().netpoll_fallback {
        kit::unavailable(reason);
    }
    match args.workload {
        workload if workload.uses_streams() => match args.net {
            Transport::Tcp => sockets::run::<Green, nets::Tcp>(args),
            Transport::Dial => sockets::run::<Green, nets::Dial>(args),
            Transport::Unix => sockets::run::<Green, nets::Unix>(args),
            Transport::Tls => sockets::run::<Green, nets::Tls>(args),
        },
        Workload::Udp => in_task::<Green>(|| sockets::udp::<Green, nets::Udp>(args)),
        Workload::Select => in_task::<Green>(|| select_among_four(args)),
        Workload::SelectSend => in_task::<Green>(|| loaded::send_with_select(args)),
        Workload::SharedWrites => in_task::<Green>(|| loaded::write_to_shared_socket(args)),
        Workload::TimerStop => in_task::<Green>(|| timers::stop_timers(args)),
        Workload::TimerFire => in_task::<Green>(|| timers::fire_timers(args)),
        Workload::TlsHandshake => in_task::<Green>(|| handshake::repeat_handshakes(args)),
        Workload::Blocking => in_task::<Green>(|| blocking_calls(args)),
        Workload::MonitorCpu => monitor::measure_cpu_time(args),
        Workload::ThreadSpawn => in_task::<Green>(|| spawn_threads(args)),
        Workload::ArcSwapLoad => in_task::<Green>(|| per_thread::load_arc_swap(args)),
        Workload::ArcSwapStore => in_task::<Green>(|| per_thread::store_arc_swap(args)),
        Workload::EpochPin => in_task::<Green>(|| per_thread::pin_epoch(args)),
        _ => blocking::run::<Green>(args),
    }
}
