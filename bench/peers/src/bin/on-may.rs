//! The workloads on may.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use kit::blocking::{self, Primitives, Receiver, Runtime, Sender, sockets};
use kit::{Args, Transport, Workload};
use may::coroutine;
use may::net::{TcpListener, TcpStream, UdpSocket};
use may::os::unix::net::{UnixListener, UnixStream};
use may::sync::{Mutex, SyncFlag, mpmc, mpsc};
use peers::Tls;

struct May;

impl Runtime for May {
    fn spawn<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T {
        // SAFETY: no workload holds a thread-local across a switch, and `main` sizes the stacks.
        let handle = unsafe { coroutine::spawn(task) };
        move || handle.join().expect("join")
    }

    fn yield_now() {
        coroutine::yield_now();
    }

    fn sleep(duration: Duration) {
        coroutine::sleep(duration);
    }

    fn park() {
        coroutine::park();
    }

    fn create_start_barrier(tasks: usize) -> impl Fn() + Copy + Send + 'static {
        let (error, start) = &*Box::leak(Box::new((AtomicUsize::new(tasks), SyncFlag::new())));
        || match error.fetch_sub(1, Ordering::Relaxed) {
            1 => start.fire(),
            _ => start.wait(),
        }
    }
}

impl Primitives for May {
    type Mutex = Mutex<u64>;

    fn with_lock<T>(mutex: &Mutex<u64>, section: impl FnOnce(&mut u64) -> T) -> T {
        section(&mut mutex.lock().unwrap())
    }

    fn mpsc() -> (impl Sender, impl Receiver) {
        let (tx, rx) = mpsc::channel();
        (move |n| tx.send(n).unwrap(), move || rx.recv().unwrap())
    }

    /// may's channels have no bound. The pool workload never queues more than its bound anyway.
    fn mpmc(_capacity: usize) -> (impl Sender, impl Receiver + Clone) {
        let (tx, rx) = mpmc::channel();
        (move |n| tx.send(n).unwrap(), move || rx.recv().unwrap())
    }
}

kit::tcp_adapter!(Tcp, TcpListener, TcpStream, TcpListener::bind);
kit::unix_adapter!(Unix, UnixListener, UnixStream);
kit::udp_adapter!(Udp, UdpSocket);

fn main() {
    let args = Args::start();
    let config = may::config();
    config.set_workers(args.workers);
    if args.net == Transport::Tls {
        config.set_stack_size((256 << 10) / size_of::<usize>());
    }
    if matches!(args.workload, Workload::Spawn | Workload::FanOut) {
        // A pool that holds a whole batch saves mapping a stack for each spawn.
        config.set_pool_capacity(args.tasks + 16);
    }
    match args.workload {
        workload if workload.uses_streams() => match args.net {
            Transport::Tcp | Transport::Dial => sockets::run::<May, Tcp>(args),
            Transport::Unix => sockets::run::<May, Unix>(args),
            Transport::Tls => sockets::run::<May, Tls<Tcp>>(args),
        },
        Workload::Udp => blocking::in_task::<May>(|| sockets::udp::<May, Udp>(args)),
        Workload::Chan => args.unsupported(),
        _ => blocking::run::<May>(args),
    }
}
