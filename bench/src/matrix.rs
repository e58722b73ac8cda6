//! Every row, and its targets.

use crate::peer::Peer::{self, *};
use crate::row::{Baseline, Job, Row, Target, Unit};

const FIRST: Target = Target::new("first", 1.0, Baseline::Best);
const LEVEL: Target = Target::new("within 3% of the best", 1.0 / 1.03, Baseline::Best);
const TWICE_BEST: Target = Target::new("2x the best", 2.0, Baseline::Best);
const SHARED_LEAD: Target = Target::new("2.5x the best", 2.5, Baseline::Best).for_shared();
const TWICE_GO: Target = Target::new("2x Go", 2.0, Baseline::Peer(Go));
const AHEAD_OF_GO: Target = Target::new("ahead of Go", 1.0, Baseline::Peer(Go));
const BELOW_GO: Target = Target::new("below Go", 1.0, Baseline::Peer(Go));
const HALF_OF_GO: Target = Target::new("half of Go's", 2.0, Baseline::Peer(Go));
const NEAR_LIMIT: Target = Target::new("within 5% of the limit", 1.0 / 1.05, Baseline::Limit).on(1);
const NEAR_STD: Target = Target::new("within 15% of std", 1.0 / 1.15, Baseline::Peer(Std));
const SCALES: Target = Target::new("1.8x one worker", 1.8, Baseline::OneWorker).on(2);

const fn flat(usual: &'static str) -> Target {
    Target::new("within 25% of the usual size", 1.0 / 1.25, Baseline::Row(usual))
}

const RUNTIMES: &[Peer] = &[Greenstd, Go, Tokio, May];
const THREADS: &[Peer] = &[Std];
const URING: &[Peer] = &[GreenstdUring];
const SHARED: &[Peer] = &[GreenstdShared];
const MONOIO: &[Peer] = &[Monoio];
const BARE: &[Peer] = &[Epoll, EpollThreaded, Uring, UringMultishot];

const ONE: &[usize] = &[1];
const BOTH: &[usize] = &[1, 2];

/// Collects rows. Each method after `row` changes the row that was added last.
#[derive(Default)]
struct Matrix {
    rows: Vec<(Row, &'static [usize])>,
    group: &'static str,
    unit: Option<Unit>,
}

impl Matrix {
    fn group(&mut self, name: &'static str, unit: Unit) {
        (self.group, self.unit) = (name, Some(unit));
    }

    fn row(&mut self, name: &'static str, title: &'static str, job: Job) -> &mut Self {
        let row = Row {
            name,
            title,
            group: self.group,
            job,
            figure: "ns",
            unit: self.unit.expect("a row belongs to a group"),
            workers: 1,
            peers: Vec::new(),
            targets: Vec::new(),
            smaller: Vec::new(),
            size_limit: "under default limits",
            floor: None,
        };
        self.rows.push((row, ONE));
        self
    }

    fn workload(
        &mut self,
        name: &'static str,
        title: &'static str,
        args: &'static str,
    ) -> &mut Self {
        self.row(name, title, Job::Workload(args))
    }

    fn run(&mut self, workers: &'static [usize], peers: &[&[Peer]]) -> &mut Self {
        let last = self.rows.last_mut().expect("a row");
        (last.0.peers, last.1) = (peers.concat(), workers);
        self
    }

    fn with(&mut self, change: impl FnOnce(&mut Row)) -> &mut Self {
        change(&mut self.rows.last_mut().expect("a row").0);
        self
    }

    fn targets(&mut self, targets: &[Target]) -> &mut Self {
        self.with(|row| row.targets.extend(targets))
    }
}

pub fn rows() -> Vec<Row> {
    let mut matrix = Matrix::default();
    for group in [tasks, handoff, sync, loaded, timers, per_thread, sockets, sizes, servers, memory]
    {
        group(&mut matrix);
    }
    let on = |row: &Row, workers| {
        let mut row = Row { workers, ..row.clone() };
        row.peers.retain(|peer| workers == 1 || peer.takes_workers());
        row.targets.retain(|target| target.workers.is_none_or(|only| only == workers));
        row
    };
    let rows = matrix.rows.iter();
    rows.flat_map(|(row, counts)| counts.iter().map(move |&workers| on(row, workers))).collect()
}

/// may spends two mappings on a stack, and `vm.max_map_count` is 65,530 by default.
const MAX_TASKS_FOR_MAY: (Peer, &str) = (May, "park --tasks 25000");

fn tasks(m: &mut Matrix) {
    m.group("tasks", Unit::Nanos);
    m.workload("spawn", "Spawn and join, in batches of 1,000", "spawn --tasks 1000")
        .run(BOTH, &[RUNTIMES, THREADS, SHARED])
        .targets(&[TWICE_BEST]);
    m.workload("spawn-10x", "Spawn and join, in batches of 10,000", "spawn --tasks 10000")
        .run(ONE, &[RUNTIMES])
        .targets(&[flat("spawn")]);
    m.workload(
        "thread-spawn",
        "`thread::spawn` and join, in batches of 1,000",
        "thread-spawn --tasks 1000",
    )
    .run(BOTH, &[&[Greenstd], THREADS])
    .targets(&[FIRST]);
    m.workload("yield", "Yield among 100 tasks", "yield --tasks 100")
        .run(BOTH, &[RUNTIMES, THREADS, SHARED])
        .targets(&[Target::new("1.2x the best", 1.2, Baseline::Best).on(1), FIRST.on(2)])
        .targets(&[SHARED_LEAD.on(1)]);
    m.workload("yield-10x", "Yield among 1,000 tasks", "yield --tasks 1000")
        .run(ONE, &[RUNTIMES])
        .targets(&[flat("yield")]);
    m.workload("sleep", "10,000 tasks looping on a 1 ms sleep", "sleep --tasks 10000")
        .run(BOTH, &[RUNTIMES])
        .with(|row| row.floor = Some(100.0))
        .targets(&[TWICE_BEST.on(1), FIRST.on(2)]);
    // Go is left out: it takes seconds to give each of so many sleepers a turn.
    m.workload("sleep-10x", "100,000 tasks looping on a 1 ms sleep", "sleep --tasks 100000")
        .run(ONE, &[&[Greenstd, Tokio]])
        .targets(&[flat("sleep")]);
    m.workload("burst", "A cold burst of 100,000 spawns that park", "park --tasks 100000")
        .run(BOTH, &[RUNTIMES, SHARED])
        .with(|row| row.smaller = vec![MAX_TASKS_FOR_MAY])
        .targets(&[Target::new("7.5 µs or less", 1.0, Baseline::Fixed(7500.0))]);
    m.workload("blocking", "A call to the blocking pool", "blocking")
        .run(BOTH, &[&[Greenstd, Tokio]])
        .targets(&[FIRST]);
    m.workload("blocking-64", "Calls to the blocking pool from 64 tasks", "blocking --tasks 64")
        .run(BOTH, &[&[Greenstd, Tokio]])
        .targets(&[FIRST]);

    m.group("cpu", Unit::Micros);
    m.workload("pool", "A job in a pool of two, fed by a channel", "pool --tasks 2 --work 25000")
        .run(BOTH, &[RUNTIMES, THREADS])
        .targets(&[SCALES]);
    m.workload(
        "fan-out",
        "A task in a fan-out of 1,000 uneven ones",
        "fan-out --tasks 1000 --work 5000",
    )
    .run(BOTH, &[RUNTIMES])
    .targets(&[SCALES]);
    m.workload(
        "skew",
        "4 hot connections of 1,000, changing",
        "skew --conns 1000 --tasks 4 --work 25000",
    )
    .run(&[2], &[RUNTIMES])
    .targets(&[FIRST]);
}

/// A round of arithmetic takes about 1.9 ns in Rust and in Go, on the machine in docs/performance.md.
fn handoff(m: &mut Matrix) {
    const PEERS: &[&[Peer]] = &[&[Greenstd, Go], THREADS];
    let level_with_go = Target::new("no worse than Go's", 1.0, Baseline::Peer(Go));

    m.group("handoff", Unit::Micros);
    let delay_rows: [(_, _, _, &[Target]); 6] = [
        (
            "delay-compute",
            "Worst delay beside a task that computes for 300 ms",
            "worst-delay --conns 1 --operation compute --argument 160000000",
            &[HALF_OF_GO],
        ),
        (
            "delay-compute-2",
            "The same beside two, one for each worker",
            "worst-delay --conns 2 --operation compute --argument 160000000",
            &[],
        ),
        (
            "delay-syscall",
            "Worst delay beside a system call of 300 ms",
            "worst-delay --conns 1 --operation syscall --argument 300",
            &[level_with_go],
        ),
        (
            "delay-syscall-2",
            "The same beside two",
            "worst-delay --conns 2 --operation syscall --argument 300",
            &[],
        ),
        (
            "delay-lock",
            "Worst delay beside a wait of 300 ms on a std lock",
            "worst-delay --conns 1 --operation lock --argument 300",
            &[level_with_go],
        ),
        (
            "delay-lock-2",
            "The same beside two",
            "worst-delay --conns 2 --operation lock --argument 300",
            &[],
        ),
    ];
    for (name, title, client, targets) in delay_rows {
        m.row(name, title, Job::Mixed(client))
            .run(&[2], PEERS)
            .with(|row| row.figure = "delay")
            .targets(targets);
    }
    m.row(
        "syscall-requests",
        "A request that blocks for 10 ms, on 200 connections",
        Job::Mixed("throughput --conns 200 --operation syscall --argument 10"),
    )
    .run(&[2], PEERS)
    .targets(&[AHEAD_OF_GO, NEAR_STD]);
    m.workload(
        "syscall-burst",
        "2,000 new tasks that each block for 5 ms, in total",
        "blocking-burst --tasks 2000",
    )
    .run(&[2], PEERS)
    .targets(&[Target::new("within 1.5x Go", 1.0 / 1.5, Baseline::Peer(Go))]);
    for (name, title, client) in [
        (
            "p99-compute-4",
            "p99 of a cheap request, beside 4 clients that compute for 50 ms",
            "tail-latency --conns 4 --operation compute --argument 27000000",
        ),
        (
            "p99-compute-64",
            "The same beside 64",
            "tail-latency --conns 64 --operation compute --argument 27000000",
        ),
    ] {
        m.row(name, title, Job::Mixed(client))
            .run(&[2], PEERS)
            .with(|row| row.figure = "p99")
            .targets(&[HALF_OF_GO]);
    }
    for (name, title, figure, target) in [
        (
            "monitor-busy",
            "The monitor's CPU time per second, during `echo`",
            "busy",
            Target::new("1% of a core", 1.0, Baseline::Fixed(1e7)),
        ),
        (
            "monitor-idle",
            "The same with every connection idle",
            "idle",
            Target::new("none", 1.0, Baseline::Fixed(0.0)),
        ),
    ] {
        m.workload(name, title, "monitor-cpu --conns 256")
            .run(&[2], &[&[Greenstd]])
            .with(|row| row.figure = figure)
            .targets(&[target]);
    }
}

fn sync(m: &mut Matrix) {
    m.group("sync", Unit::Nanos);
    m.workload("ping-pong", "mpsc ping-pong, a round trip", "ping-pong")
        .run(BOTH, &[RUNTIMES, THREADS, SHARED])
        .targets(&[Target::new("1.75x the best", 1.75, Baseline::Best), SHARED_LEAD.on(1)]);
    m.workload("ping-pong-apart", "The same, starting on different workers", "ping-pong-apart")
        .run(&[2], &[RUNTIMES])
        .targets(&[FIRST]);
    m.workload("producers", "mpsc with 16 producers, a message", "producers --tasks 16")
        .run(BOTH, &[RUNTIMES, THREADS])
        .targets(&[FIRST]);
    m.workload("mutex", "A free mutex, lock and unlock", "mutex")
        .run(ONE, &[RUNTIMES, THREADS])
        .targets(&[FIRST]);
    m.workload("mutex-contended", "A mutex that 8 tasks contend for", "mutex --tasks 8")
        .run(BOTH, &[RUNTIMES, THREADS])
        .targets(&[FIRST]);
    m.workload("chan-rendezvous", "A rendezvous channel, a message", "chan")
        .run(BOTH, &[&[Greenstd, Go], THREADS])
        .targets(&[TWICE_GO]);
    m.workload("chan-buffered", "A channel of 128, a message", "chan --capacity 128")
        .run(BOTH, &[&[Greenstd, Go, Tokio], THREADS])
        .targets(&[TWICE_GO]);
    m.workload("select", "Select among four channels of 128", "select --capacity 128")
        .run(BOTH, &[&[Greenstd, Go, Tokio], THREADS])
        .targets(&[TWICE_GO]);
}

fn loaded(m: &mut Matrix) {
    const WRITES: &str = "shared-writes --tasks 100";

    m.group("loaded", Unit::Micros);
    for (name, title, args, figure) in [
        ("select-send", "A select's rendezvous send, beside 100 light tasks", "select-send", "ns"),
        ("shared-writes", "100 tasks write 64 B to one socket, beside them", WRITES, "ns"),
        ("shared-writes-sleep", "A 1 ms sleep during those writes", WRITES, "wake-interval"),
    ] {
        m.workload(name, title, args)
            .run(BOTH, &[&[Greenstd, Go]])
            .with(|row| row.figure = figure)
            .targets(&[AHEAD_OF_GO]);
    }
}

const TIMER_STOP_ARGS: &str = "timer-stop --tasks 100000";

fn timers(m: &mut Matrix) {
    m.group("timers", Unit::Nanos);
    m.workload("timer-stop", "`after_func` and `stop`, with 100,000 pending", TIMER_STOP_ARGS)
        .run(BOTH, &[&[Greenstd, Go]])
        .targets(&[AHEAD_OF_GO]);
    m.workload("timer-fire", "Firing one of 100,000 `after_func`", "timer-fire --tasks 100000")
        .run(BOTH, &[&[Greenstd, Go]])
        .targets(&[AHEAD_OF_GO]);
}

/// These rows show a cost of the design, and have no targets.
fn per_thread(m: &mut Matrix) {
    macro_rules! add_rows {
        ($name:literal, $title:literal, $workload:literal, $figure:literal) => {
            add_rows!(@row $name, $title, $workload, $figure, "10", "10", "10");
            add_rows!(@row $name, $title, $workload, $figure, "1k", "1,000", "1000");
            add_rows!(@row $name, $title, $workload, $figure, "100k", "100,000", "100000").with(|row| {
                row.smaller = vec![(Greenstd, concat!($workload, " --tasks 10000"))];
                row.size_limit = "in a few seconds, since starting the tasks takes quadratic time";
            });
        };
        (@row $name:literal, $title:literal, $workload:literal, $figure:literal,
         $suffix:literal, $count_text:literal, $count:literal) => {
            m.workload(
                concat!($name, "-", $suffix),
                concat!($title, ", with ", $count_text, " tasks"),
                concat!($workload, " --tasks ", $count),
            )
            .run(ONE, &[&[Greenstd, GreenstdPooled]])
            .with(|row| row.figure = $figure)
        };
    }
    m.group("per-thread", Unit::Nanos);
    add_rows!("arc-swap-load", "arc-swap: `load`", "arc-swap-load", "ns");
    add_rows!("arc-swap-store", "arc-swap: `store`", "arc-swap-store", "ns");
    add_rows!("arc-swap-start", "arc-swap: starting a task", "arc-swap-load", "start");
    add_rows!("epoch-pin", "crossbeam-epoch: `pin`", "epoch-pin", "ns");
    add_rows!("epoch-start", "crossbeam-epoch: starting a task", "epoch-pin", "start");
}

fn sockets(m: &mut Matrix) {
    let ahead_of_go = Target::new("1.75x Go", 1.75, Baseline::Peer(Go));
    let ahead_of_tokio = Target::new("1.35x tokio", 1.35, Baseline::Peer(Tokio));
    let ahead_of_monoio = Target::new("ahead of monoio", 1.0, Baseline::Peer(Monoio));
    let level_with_epoll = Target::new("no slower than epoll", 1.0, Baseline::Peer(Greenstd));

    m.group("sockets", Unit::Micros);
    m.workload("echo", "Echo, 64 B on 256 connections", "echo --conns 256")
        .run(BOTH, &[RUNTIMES, THREADS, URING, MONOIO, BARE])
        .targets(&[FIRST])
        .targets(
            &[ahead_of_go, ahead_of_tokio, ahead_of_monoio].map(|target| target.on(1).for_uring()),
        );
    m.workload(
        "echo-timeout",
        "Echo with a timeout set before every read",
        "echo --conns 256 --timeout",
    )
    .run(BOTH, &[RUNTIMES, URING, MONOIO, &[Epoll, EpollThreaded]])
    .targets(&[FIRST, NEAR_LIMIT]);
    m.workload("echo-one", "Echo on one connection", "echo")
        .run(BOTH, &[RUNTIMES, THREADS, URING, MONOIO, BARE])
        .targets(&[FIRST, NEAR_LIMIT, level_with_epoll.for_uring()]);
    m.workload(
        "echo-dial",
        "Echo on `Conn`, with deadlines",
        "echo --conns 256 --timeout --net dial",
    )
    .run(BOTH, &[&[Greenstd, Go], URING])
    .targets(&[FIRST]);
    m.workload("churn", "Connect, exchange, close", "churn --tasks 16")
        .run(BOTH, &[RUNTIMES, THREADS, URING, MONOIO])
        .targets(&[FIRST]);
    m.workload("churn-dial", "The same with `listen` and `dial`", "churn --tasks 16 --net dial")
        .run(ONE, &[&[Greenstd, Go], URING])
        .targets(&[FIRST]);
    m.workload("accept-main", "The same, accepting on `main`", "accept-main --tasks 16")
        .run(BOTH, &[RUNTIMES, URING])
        .targets(&[FIRST]);
    m.workload("bulk", "Bulk stream, 64 KiB", "bulk --size 65536")
        .run(BOTH, &[RUNTIMES, THREADS, URING, MONOIO])
        .targets(&[LEVEL]);
    m.workload("splice", "Bulk stream through a proxy, 64 KiB", "relay --size 65536")
        .run(ONE, &[RUNTIMES, URING])
        .targets(&[LEVEL]);
    m.workload("udp", "UDP echo on 64 pairs", "udp --conns 64")
        .run(ONE, &[RUNTIMES, THREADS, URING])
        .targets(&[FIRST]);
    m.workload("unix", "Unix echo on 256 connections", "echo --conns 256 --net unix")
        .run(ONE, &[RUNTIMES, THREADS, URING])
        .targets(&[FIRST]);
    m.workload("tls", "TLS echo on 16 connections", "echo --conns 16 --net tls")
        .run(ONE, &[RUNTIMES, URING])
        .targets(&[FIRST]);
    m.workload("tls-bulk", "TLS bulk stream, 64 KiB", "bulk --size 65536 --net tls")
        .run(ONE, &[RUNTIMES, URING])
        .targets(&[LEVEL]);
    m.workload("tls-handshake", "A full TLS 1.3 handshake", "tls-handshake --tasks 16")
        .run(BOTH, &[&[Greenstd, Go]])
        .targets(&[AHEAD_OF_GO]);
    m.workload("plain-calls", "Write and read on a plain thread", "plain-calls")
        .run(ONE, &[&[Greenstd], THREADS])
        .targets(&[NEAR_STD]);
    m.workload("plain-echo", "Echo between two plain threads", "plain-echo")
        .run(ONE, &[&[Greenstd], THREADS])
        .targets(&[NEAR_STD]);
}

fn sizes(m: &mut Matrix) {
    m.group("sizes", Unit::Micros);
    let rows: [(_, _, _, &[Target]); 7] = [
        ("size-1", "Echo, 1 B on 16 connections", "echo --conns 16 --size 1", &[FIRST]),
        ("size-1k", "Echo, 1 KiB", "echo --conns 16 --size 1024", &[FIRST]),
        ("size-32k", "Echo, 32 KiB", "echo --conns 16 --size 32768", &[LEVEL]),
        ("size-1m", "Echo, 1 MiB", "echo --conns 16 --size 1048576", &[FIRST]),
        ("conns-10", "Echo, 64 B on 10 connections", "echo --conns 10", &[FIRST]),
        ("conns-2560", "Echo on 2,560 connections", "echo --conns 2560", &[FIRST, flat("echo")]),
        ("conns-9000", "Echo on 9,000 connections", "echo --conns 9000", &[FIRST]),
    ];
    for (name, title, args, targets) in rows {
        m.workload(name, title, args).run(ONE, &[RUNTIMES, URING]).targets(targets);
    }
}

fn servers(m: &mut Matrix) {
    m.group("latency", Unit::Micros);
    let figures: [(_, _, _, &[Target]); 4] = [
        ("latency-p50", "Echo at 30,000 requests a second: p50", "p50", &[]),
        ("latency-p99", "p99", "p99", &[FIRST, HALF_OF_GO]),
        ("latency-p99.9", "p99.9", "p99.9", &[]),
        ("latency-cpu", "The server's CPU time for a request", "cpu", &[]),
    ];
    for (name, title, figure, targets) in figures {
        m.row(name, title, Job::Served("latency --conns 64 --rate 30000"))
            .run(ONE, &[RUNTIMES, THREADS, URING, MONOIO, &[Epoll]])
            .with(|row| row.figure = figure)
            .targets(targets);
    }

    m.group("examples", Unit::Micros);
    for (name, title, args) in [
        ("chat", "chat: CPU time for a line sent to 32 clients", "{addr}"),
        ("proxy", "proxy: CPU time for a request and its reply", "{addr} {backend}"),
        ("redis", "redis: CPU time for a SET or a GET", "{addr}"),
    ] {
        m.row(name, title, Job::Example { name, client: name, args })
            .run(ONE, &[&[Greenstd, Go], URING])
            .with(|row| row.figure = "cpu")
            .targets(&[BELOW_GO]);
    }
    let job = Job::Example { name: "http", client: "http --conns 256", args: "{addr}" };
    m.row("http", "http: CPU time for a GET with a path parameter, on 256 connections", job)
        .run(ONE, &[&[Greenstd, Go], URING])
        .with(|row| row.figure = "cpu")
        .targets(&[TWICE_GO]);
}

fn memory(m: &mut Matrix) {
    m.group("memory", Unit::Bytes);
    m.workload("memory-task", "A parked task, of a million", "park --tasks 1000000")
        .run(ONE, &[RUNTIMES, THREADS, SHARED])
        .with(|row| row.figure = "bytes")
        .with(|row| row.smaller = vec![MAX_TASKS_FOR_MAY, (Std, "park --tasks 5000")])
        .targets(&[Target::new("9,728 or less", 1.0, Baseline::Fixed(9728.0))])
        .targets(&[Target::new("5,120 or less", 1.0, Baseline::Fixed(5120.0)).for_shared()]);
    m.workload("memory-timer", "A pending `after_func`, of 100,000", TIMER_STOP_ARGS)
        .run(BOTH, &[&[Greenstd, Go]])
        .with(|row| row.figure = "bytes")
        .targets(&[AHEAD_OF_GO]);
    m.row(
        "memory-conn",
        "An idle connection with a 1 KiB buffer",
        Job::Served("idle --conns 5000"),
    )
    .run(ONE, &[RUNTIMES, THREADS, URING, MONOIO])
    .with(|row| row.figure = "bytes")
    .targets(&[BELOW_GO]);
    let job = Job::Example { name: "http", client: "http-idle --conns 5000", args: "{addr}" };
    m.row("memory-http", "An idle HTTP connection, 3 s after its request", job)
        .run(ONE, &[&[Greenstd, Go]])
        .with(|row| row.figure = "bytes")
        .targets(&[BELOW_GO]);
}
