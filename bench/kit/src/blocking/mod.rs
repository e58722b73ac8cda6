//! The workloads in blocking style, written once for greenstd, may and std threads.
//!
//! Each workload reports and exits, so none of them returns.

mod adapters;
pub mod handoff;
pub mod sockets;
pub mod sync;
pub mod tasks;

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::{Args, IterationCounter, Window, Workload};

/// Tasks.
pub trait Runtime: 'static {
    /// Starts a task. Calling the result joins it, and dropping the result detaches it.
    fn spawn<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> T;
    fn yield_now();
    fn sleep(duration: Duration);
    fn park();

    /// A call that holds `tasks` tasks back until all have made it, for a scheduler under which the
    /// first to run would keep the rest from starting.
    fn create_start_barrier(_tasks: usize) -> impl Fn() + Copy + Send + 'static {
        || ()
    }
}

/// The sending half of a channel of numbers.
pub trait Sender: Fn(u64) + Clone + Send + 'static {}
impl<F: Fn(u64) + Clone + Send + 'static> Sender for F {}

/// The receiving half of a channel of numbers.
pub trait Receiver: Fn() -> u64 + Send + 'static {}
impl<F: Fn() -> u64 + Send + 'static> Receiver for F {}

/// Channels and locks.
pub trait Primitives: Runtime {
    type Mutex: Default + Sync;

    fn with_lock<T>(mutex: &Self::Mutex, section: impl FnOnce(&mut u64) -> T) -> T;
    /// An unbounded channel with one receiver.
    fn mpsc() -> (impl Sender, impl Receiver);
    /// A bounded channel with any number of receivers.
    fn mpmc(capacity: usize) -> (impl Sender, impl Receiver + Clone);
}

/// One kind of stream socket. TCP streams have Nagle's algorithm off.
pub trait Net: 'static {
    type Listener: Send + 'static;
    type Addr: Send + Sync + 'static;
    type Stream: Read + Write + Send + 'static;

    fn listen(args: &Args) -> io::Result<(Self::Listener, Self::Addr)>;
    fn accept(listener: &Self::Listener) -> io::Result<Self::Stream>;
    fn connect(addr: &Self::Addr) -> io::Result<Self::Stream>;
    fn set_read_timeout(stream: &Self::Stream, limit: Duration) -> io::Result<()>;

    /// Copies until the end of `from`, in the fastest way that the runtime offers.
    fn copy(from: Self::Stream, mut to: Self::Stream) -> io::Result<u64> {
        io::copy(&mut io::BufReader::with_capacity(64 << 10, from), &mut to)
    }
}

/// A UDP socket that is connected to another.
pub trait Datagram: Sized + Send + 'static {
    fn pair() -> io::Result<[Self; 2]>;
    fn send(&self, datagram: &[u8]) -> io::Result<usize>;
    fn recv(&self, buffer: &mut [u8]) -> io::Result<usize>;
}

/// Runs `workload` as a task, which is where a server's own spawns and sends come from.
pub fn in_task<R: Runtime>(workload: impl FnOnce() + Send + 'static) {
    R::spawn(workload)();
}

/// Runs one of the workloads that need no socket.
pub fn run<R: Primitives>(args: &'static Args) {
    if args.workload == Workload::PingPongApart {
        sync::ping_pong_apart::<R>(args);
    }
    in_task::<R>(move || match args.workload {
        Workload::Spawn => tasks::spawn::<R>(args),
        Workload::Yield => tasks::yields::<R>(args),
        Workload::Sleep => tasks::sleep::<R>(args),
        Workload::Park => tasks::park::<R>(args),
        Workload::FanOut => tasks::fan_out::<R>(args),
        Workload::BlockingBurst => handoff::spawn_blocking_burst::<R>(args),
        Workload::Pool => sync::pool::<R>(args),
        Workload::PingPong => sync::ping_pong::<R>(args),
        Workload::Producers => sync::producers::<R>(args),
        Workload::Mutex => sync::mutex::<R>(args),
        Workload::Chan => sync::chan::<R>(args),
        _ => args.unsupported(),
    });
}

/// Gives each of `inputs` a task that runs iterations in one window, and joins them all.
pub fn run_in_window<R: Runtime, I: Send + 'static, T: Send + 'static>(
    args: &Args,
    inputs: impl ExactSizeIterator<Item = I>,
    task: impl FnOnce(I, IterationCounter) -> T + Copy + Send + 'static,
) -> (&'static Window, Vec<T>) {
    let window = Window::new(args.ms, inputs.len());
    let wait_for_start = R::create_start_barrier(inputs.len());
    let start = |(i, input)| {
        R::spawn(move || {
            wait_for_start();
            task(input, window.create_counter(i))
        })
    };
    let joins: Vec<_> = inputs.enumerate().map(start).collect();
    (window, joins.into_iter().map(|join| join()).collect())
}
