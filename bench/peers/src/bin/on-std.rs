//! The workloads on one OS thread for each task. crossbeam supplies what std lacks: a channel with
//! many receivers, and select.

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use kit::blocking::{self, Primitives, Receiver, Runtime, Sender, sockets};
use kit::{Args, Transport, Workload};
use peers::Tls;

struct Threads;

impl Runtime for Threads {
    fn spawn<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T {
        let handle = thread::Builder::new().stack_size(256 << 10).spawn(task).expect("spawn");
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

    fn create_start_barrier(tasks: usize) -> impl Fn() + Copy + Send + 'static {
        let barrier = &*Box::leak(Box::new(Barrier::new(tasks)));
        || {
            barrier.wait();
        }
    }
}

impl Primitives for Threads {
    type Mutex = Mutex<u64>;

    fn with_lock<T>(mutex: &Mutex<u64>, section: impl FnOnce(&mut u64) -> T) -> T {
        section(&mut mutex.lock().unwrap())
    }

    fn mpsc() -> (impl Sender, impl Receiver) {
        let (tx, rx) = mpsc::channel();
        (move |n| tx.send(n).unwrap(), move || rx.recv().unwrap())
    }

    fn mpmc(capacity: usize) -> (impl Sender, impl Receiver + Clone) {
        let (tx, rx) = crossbeam_channel::bounded(capacity);
        (move |n| tx.send(n).unwrap(), move || rx.recv().unwrap())
    }
}

kit::tcp_adapter!(Tcp, TcpListener, TcpStream, kit::os::bind_listener);
kit::unix_adapter!(Unix, UnixListener, UnixStream);
kit::udp_adapter!(Udp, UdpSocket);

fn select(args: &Args) -> ! {
    let channels = [(); 4].map(|()| crossbeam_channel::bounded(args.capacity));
    let senders = channels.clone().map(|(tx, _)| move |n| tx.send(n).unwrap());
    let [a, b, c, d] = channels.map(|(_, rx)| rx);
    blocking::sync::select::<Threads>(args, senders, || {
        crossbeam_channel::select! {
            recv(a) -> n => (0, n.unwrap()),
            recv(b) -> n => (1, n.unwrap()),
            recv(c) -> n => (2, n.unwrap()),
            recv(d) -> n => (3, n.unwrap()),
        }
    })
}

fn main() {
    let args = Args::start();
    match args.workload {
        workload if workload.uses_streams() => match args.net {
            Transport::Tcp | Transport::Dial => sockets::run::<Threads, Tcp>(args),
            Transport::Unix => sockets::run::<Threads, Unix>(args),
            Transport::Tls => sockets::run::<Threads, Tls<Tcp>>(args),
        },
        Workload::Udp => sockets::udp::<Threads, Udp>(args),
        Workload::ThreadSpawn => blocking::tasks::spawn_with(args, |i| {
            let handle = thread::spawn(move || i);
            move || handle.join().expect("join")
        }),
        Workload::Select => select(args),
        _ => blocking::run::<Threads>(args),
    }
}
