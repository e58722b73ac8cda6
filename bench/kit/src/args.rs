//! A contestant's command line. `go/workloads/main.go` takes the same one, less
//! the workloads and flags that apply only to Rust.

use std::net::SocketAddr;
use std::time::Duration;

use clap::{Parser, ValueEnum};

/// Runs one workload and prints what it measured.
#[derive(Debug, Parser)]
pub struct Args {
    pub workload: Workload,
    /// Worker threads
    #[arg(long, default_value_t = 1)]
    pub workers: usize,
    /// Milliseconds to measure for, after a warm-up of a fifth as long
    #[arg(long, default_value_t = 1000)]
    pub ms: u64,
    /// Tasks
    #[arg(long, default_value_t = 1)]
    pub tasks: usize,
    /// Connections
    #[arg(long, default_value_t = 1)]
    pub conns: usize,
    /// Bytes in a message
    #[arg(long, default_value_t = 64)]
    pub size: usize,
    /// Messages that a channel holds
    #[arg(long, default_value_t = 0)]
    pub capacity: usize,
    /// Rounds of arithmetic in a job, or before a server's reply
    #[arg(long, default_value_t = 0)]
    pub work: u64,
    /// Set a timeout before every read
    #[arg(long)]
    pub timeout: bool,
    /// The kind of stream
    #[arg(long, default_value = "tcp")]
    pub net: Transport,
    /// Where a TCP server listens
    #[arg(long, default_value = crate::LOOPBACK)]
    pub addr: SocketAddr,
    /// In the bare epoll loop, start a second thread that does nothing
    #[arg(long)]
    pub idle_thread: bool,
    /// In the bare io_uring loop, receive by multishot on registered files
    #[arg(long)]
    pub multishot: bool,
    /// In greenstd, let the tasks on a worker share its thread-local storage
    #[arg(long)]
    pub share_thread_locals: bool,
    /// In greenstd, call arc-swap or crossbeam-epoch through `with_pooled_thread_locals`
    #[arg(long)]
    pub pooled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Spawn --tasks tasks, then join them
    Spawn,
    /// The same with `thread::spawn`, which gives each task fresh thread-locals
    ThreadSpawn,
    /// Yield among --tasks tasks
    Yield,
    /// Loop on a 1 ms sleep in --tasks tasks
    Sleep,
    /// Spawn --tasks tasks that park for good
    Park,
    /// Call the blocking pool from --tasks tasks
    Blocking,
    /// Spawn and join --tasks tasks that each block in a system call for 5 ms
    BlockingBurst,
    /// Measure the CPU time of greenstd's monitor, during and after an echo on --conns connections
    MonitorCpu,
    /// Feed jobs of --work through a channel to --tasks long-lived tasks
    Pool,
    /// Spawn and join --tasks tasks that do 1, 8 or 64 times --work
    FanOut,
    /// Bounce a number between two tasks over two mpsc channels
    PingPong,
    /// The same between two tasks that start on different workers. It needs --workers 2 or more
    PingPongApart,
    /// Send from --tasks tasks into one mpsc channel
    Producers,
    /// Count under one mutex in --tasks tasks
    Mutex,
    /// Stream numbers through a channel of --capacity
    Chan,
    /// Select among four channels of --capacity
    Select,
    /// Send from a select on a rendezvous channel, beside 100 light tasks
    SelectSend,
    /// Write --size bytes from --tasks tasks to one connection, beside 100 light tasks and a sleeper
    SharedWrites,
    /// Create and stop an `after_func` timer, with --tasks others pending
    TimerStop,
    /// Fire --tasks `after_func` timers that have one deadline
    TimerFire,
    /// Make full TLS handshakes with default settings, from --tasks clients
    TlsHandshake,
    /// Load from an `ArcSwap` that --tasks live tasks have used
    ArcSwapLoad,
    /// Store to an `ArcSwap` that --tasks live tasks have used
    ArcSwapStore,
    /// Pin crossbeam-epoch's collector, which --tasks live tasks have used
    EpochPin,
    /// Echo --size bytes on --conns connections
    Echo,
    /// Connect, exchange and close in --tasks clients
    Churn,
    /// The same, accepting on the main thread
    AcceptMain,
    /// Stream one way in writes of --size
    Bulk,
    /// The same, through a proxy
    Relay,
    /// Echo on a changing set of --tasks out of --conns connections
    Skew,
    /// Echo datagrams on --conns pairs of sockets
    Udp,
    /// Echo between two plain threads
    PlainEcho,
    /// Write and read on one plain thread, never waiting
    PlainCalls,
    /// Run an echo server on --addr until killed
    Serve,
    /// Serve requests that echo, compute, block or take a std lock, on --addr until killed
    ServeMixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Transport {
    /// TCP under std's names
    Tcp,
    /// TCP under Go's names: listen, dial, Conn and deadlines
    Dial,
    Unix,
    Tls,
}

impl Workload {
    /// Whether the workload runs on the stream sockets that `--net` names.
    pub fn uses_streams(self) -> bool {
        use Workload::*;
        matches!(
            self,
            Echo | Churn
                | AcceptMain
                | Bulk
                | Relay
                | Skew
                | PlainEcho
                | PlainCalls
                | Serve
                | ServeMixed
        )
    }
}

impl Args {
    /// Reads the command line and prepares the process to measure.
    pub fn start() -> &'static Args {
        let args = Box::leak(Box::new(Args::parse()));
        crate::exit_on_panic();
        if args.workload == Workload::PingPongApart && args.workers < 2 {
            crate::unavailable("ping-pong-apart needs --workers 2 or more");
        }
        crate::os::raise_descriptor_limit(2 * args.conns);
        args
    }

    /// The timeout to set before every read. It never fires.
    pub fn read_timeout(&self) -> Option<Duration> {
        self.timeout.then_some(Duration::from_secs(30))
    }

    /// The size of a read buffer. It is larger than a message, as a real server's is, so that a
    /// runtime can tell from a short read that the socket is drained.
    pub fn buffer_size(&self) -> usize {
        (self.size + 64).max(1024)
    }

    /// Exits, saying that this contestant lacks the workload.
    pub fn unsupported(&self) -> ! {
        let Args { workload, net, .. } = self;
        crate::unavailable(format_args!("no {workload:?} workload (net: {net:?})"))
    }
}
