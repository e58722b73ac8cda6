//! The stream workloads of `kit::blocking::sockets` in async style, for tokio and monoio.
//!
//! tokio's tasks must be `Send` and monoio's cannot be, which no one trait expresses. So each binary
//! includes this file, and supplies the module `net` that it is written against. A read appends to a
//! `Vec`, and a write borrows one mutably, because monoio has to own a buffer during the call.

use std::io;

use kit::work::{self, HOT_TRIPS, Message};
use kit::{Args, IterationCounter, Window, Workload};

use crate::net::{self, Addr, Listener, Stream, join, spawn};

/// Gives each of `$inputs` a task that runs iterations in one window, and joins them all.
macro_rules! run_in_window {
    ($args:expr, $inputs:expr, $task:expr) => {{
        let inputs = $inputs.into_iter();
        let window = kit::Window::new($args.ms, inputs.len());
        let start = |(i, input)| crate::net::spawn($task(input, window.create_counter(i)));
        let mut outputs = Vec::new();
        for handle in inputs.enumerate().map(start).collect::<Vec<_>>() {
            outputs.push(crate::net::join(handle).await);
        }
        (window, outputs)
    }};
}

/// Runs one of the workloads on stream sockets. The caller is the main thread.
pub async fn run(args: &'static Args) {
    let (listener, addr) = net::listen(args).expect("listen");
    let server = accept_all(args, listener);
    if args.workload == Workload::AcceptMain {
        spawn(churn(args, addr));
        return server.await;
    }
    let server = spawn(server);
    let clients = match args.workload {
        Workload::Echo => spawn(echo(args, addr)),
        Workload::Skew => spawn(skew(args, addr)),
        Workload::Churn => spawn(churn(args, addr)),
        Workload::Bulk => spawn(drain(args, addr)),
        Workload::Relay => spawn(relay(args, addr)),
        Workload::Serve => server,
        _ => args.unsupported(),
    };
    join(clients).await;
}

async fn accept_all(args: &'static Args, listener: Listener) {
    loop {
        let stream = listener.accept().await.expect("accept");
        match args.workload {
            Workload::Bulk | Workload::Relay => spawn(write_forever(args, stream)),
            Workload::Churn | Workload::AcceptMain => spawn(reply(args, stream, 1)),
            _ => spawn(reply(args, stream, u64::MAX)),
        };
    }
}

/// Reads a whole message into `buffer`, or nothing at the end of the stream.
async fn receive(args: &Args, stream: &mut Stream, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.clear();
    while buffer.len() < args.size && stream.read(buffer, args.read_timeout()).await? > 0 {}
    Ok(())
}

async fn reply(args: &Args, mut stream: Stream, requests: u64) {
    let mut buffer = Vec::with_capacity(args.buffer_size());
    for _ in 0..requests {
        receive(args, &mut stream, &mut buffer).await.expect("read");
        if buffer.is_empty() {
            break;
        }
        work::compute_xorshift(args.work);
        stream.write_all(&mut buffer).await.expect("write");
    }
}

async fn write_forever(args: &Args, mut stream: Stream) {
    let mut message = Message::new(args.size, 0);
    for iteration in 0..u64::MAX {
        message.stamp(iteration);
        stream.write_all(&mut message.0).await.expect("write");
    }
}

async fn drain(args: &Args, addr: Addr) {
    let mut stream = net::connect(&addr).await.expect("connect");
    let mut message = Message::new(args.size, 0);
    let mut buffer = Vec::with_capacity(args.size);
    let window = Window::new(args.ms, 1);
    let mut counter = window.create_counter(0);
    while counter.advance() {
        receive(args, &mut stream, &mut buffer).await.expect("read");
        message.stamp(counter.completed_count());
        message.check(&buffer);
    }
    window.report(1)
}

struct Client {
    args: &'static Args,
    stream: Stream,
    message: Message,
    buffer: Vec<u8>,
}

impl Client {
    async fn open(args: &'static Args, addr: &Addr, number: usize) -> Client {
        let mut client = Client {
            args,
            stream: net::connect(addr).await.expect("connect"),
            message: Message::new(args.size, number),
            buffer: Vec::with_capacity(args.buffer_size()),
        };
        client.round_trip(u64::MAX).await;
        client
    }

    async fn open_all(args: &'static Args, addr: Addr) -> Vec<Client> {
        let mut clients = Vec::new();
        for number in 0..args.conns {
            clients.push(Client::open(args, &addr, number).await);
        }
        clients
    }

    async fn round_trip(&mut self, iteration: u64) {
        self.message.stamp(iteration);
        self.stream.write_all(&mut self.message.0).await.expect("write");
        receive(self.args, &mut self.stream, &mut self.buffer).await.expect("read");
        self.message.check(&self.buffer);
    }
}

async fn echo(args: &'static Args, addr: Addr) {
    async fn task(mut client: Client, mut counter: IterationCounter) -> Client {
        while counter.advance() {
            client.round_trip(counter.completed_count()).await;
        }
        client
    }
    let clients = work::shuffle(Client::open_all(args, addr).await);
    let (window, _open) = run_in_window!(args, clients, task);
    window.report(1)
}

async fn skew(args: &'static Args, addr: Addr) {
    async fn task(mut clients: Vec<Client>, mut counter: IterationCounter) -> Vec<Client> {
        while counter.advance() {
            let hot = (counter.completed_count() / HOT_TRIPS) as usize % clients.len();
            clients[hot].round_trip(counter.completed_count()).await;
        }
        clients
    }
    let partitions = work::partition(Client::open_all(args, addr).await, args.tasks);
    let (window, _open) = run_in_window!(args, partitions, task);
    window.report(1)
}

async fn churn(args: &'static Args, addr: Addr) {
    let addr = &*Box::leak(Box::new(addr));
    let task = |number, mut counter: IterationCounter| async move {
        while counter.advance() {
            let mut client = Client::open(args, addr, number).await;
            let end = client.stream.read(&mut client.buffer, None).await;
            assert_eq!(end.expect("read"), 0);
        }
    };
    let (window, _) = run_in_window!(args, 0..args.tasks, task);
    window.report(1)
}

async fn relay(args: &'static Args, source: Addr) {
    let (listener, proxy) = net::listen(args).expect("listen");
    spawn(async move {
        let mut to = listener.accept().await.expect("accept");
        let mut from = net::connect(&source).await.expect("connect");
        let mut buffer = Vec::with_capacity(64 << 10);
        while from.read(&mut buffer, None).await.expect("read") > 0 {
            to.write_all(&mut buffer).await.expect("write");
            buffer.clear();
        }
    });
    drain(args, proxy).await;
}
