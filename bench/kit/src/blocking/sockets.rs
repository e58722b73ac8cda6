//! Workloads on sockets. Unless one says otherwise, both ends of a connection are tasks.

use std::io::{self, Read, Write};
use std::thread;

use super::handoff::serve_requests;
use super::{Datagram, Net, Runtime, in_task, run_in_window};
use crate::work::{self, HOT_TRIPS, Message};
use crate::{Args, Window, Workload};

/// Runs one of the workloads on stream sockets.
pub fn run<R: Runtime, N: Net>(args: &'static Args) {
    let (listener, addr) = N::listen(args).expect("listen");
    match args.workload {
        Workload::PlainEcho => plain_echo::<N>(args, listener, addr),
        Workload::PlainCalls => plain_calls::<N>(args, listener, addr),
        Workload::AcceptMain => {
            drop(R::spawn::<()>(move || churn::<R, N>(args, addr)));
            accept_all::<R, N>(args, listener, reply_once::<N>)
        }
        Workload::Churn => {
            start_server::<R, N>(args, listener, reply_once::<N>);
            in_task::<R>(move || churn::<R, N>(args, addr));
        }
        Workload::Echo => {
            start_server::<R, N>(args, listener, reply_always::<N>);
            in_task::<R>(move || echo::<R, N>(args, addr));
        }
        Workload::Skew => {
            start_server::<R, N>(args, listener, reply_always::<N>);
            in_task::<R>(move || skew::<R, N>(args, addr));
        }
        Workload::Bulk => {
            start_server::<R, N>(args, listener, write_forever::<N>);
            in_task::<R>(move || drain(args, N::connect(&addr).expect("connect")));
        }
        Workload::Relay => {
            start_server::<R, N>(args, listener, write_forever::<N>);
            in_task::<R>(move || relay::<R, N>(args, addr));
        }
        Workload::Serve => {
            in_task::<R>(move || accept_all::<R, N>(args, listener, reply_always::<N>))
        }
        Workload::ServeMixed => {
            in_task::<R>(move || accept_all::<R, N>(args, listener, serve_requests::<R, N>))
        }
        _ => args.unsupported(),
    }
}

type Handler<N> = fn(&Args, <N as Net>::Stream) -> io::Result<()>;

fn start_server<R: Runtime, N: Net>(
    args: &'static Args,
    listener: N::Listener,
    handler: Handler<N>,
) {
    drop(R::spawn::<()>(move || accept_all::<R, N>(args, listener, handler)));
}

fn accept_all<R: Runtime, N: Net>(
    args: &'static Args,
    listener: N::Listener,
    handler: Handler<N>,
) -> ! {
    loop {
        let stream = N::accept(&listener).expect("accept");
        drop(R::spawn(move || handler(args, stream).expect("serve")));
    }
}

/// Reads a whole message, or nothing at the end of the stream.
fn receive<'a, N: Net>(
    args: &Args,
    stream: &mut N::Stream,
    buffer: &'a mut [u8],
) -> io::Result<&'a [u8]> {
    let mut filled = 0;
    while filled < args.size {
        if let Some(limit) = args.read_timeout() {
            N::set_read_timeout(stream, limit)?;
        }
        match stream.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(&buffer[..filled])
}

fn reply_always<N: Net>(args: &Args, mut stream: N::Stream) -> io::Result<()> {
    // A server in this style keeps a small buffer on its stack.
    let (mut on_stack, mut on_heap) = ([0; 1024], Vec::new());
    let buffer = on_stack.get_mut(..args.buffer_size()).unwrap_or_else(|| {
        on_heap.resize(args.buffer_size(), 0);
        &mut on_heap
    });
    loop {
        let request = receive::<N>(args, &mut stream, buffer)?;
        if request.is_empty() {
            return Ok(());
        }
        work::compute_xorshift(args.work);
        stream.write_all(request)?;
    }
}

/// The server closes first, so that TIME_WAIT does not use up the clients' ports.
fn reply_once<N: Net>(args: &Args, mut stream: N::Stream) -> io::Result<()> {
    let mut buffer = vec![0; args.buffer_size()];
    let request = receive::<N>(args, &mut stream, &mut buffer)?;
    stream.write_all(request)
}

fn write_forever<N: Net>(args: &Args, mut stream: N::Stream) -> io::Result<()> {
    let mut message = Message::new(args.size, 0);
    (0..).try_for_each(|iteration| stream.write_all(message.stamp(iteration)))
}

fn drain(args: &Args, mut stream: impl Read) -> ! {
    let mut message = Message::new(args.size, 0);
    let mut buffer = vec![0; args.size];
    Window::repeat(args.ms, 1, |iteration| {
        stream.read_exact(&mut buffer).expect("read");
        message.stamp(iteration);
        message.check(&buffer);
    })
}

struct Client<N: Net> {
    args: &'static Args,
    stream: N::Stream,
    message: Message,
    buffer: Vec<u8>,
}

impl<N: Net> Client<N> {
    /// Connects and makes one round trip, by which time the server has accepted.
    fn open(args: &'static Args, addr: &N::Addr, number: usize) -> Self {
        let mut client = Client {
            args,
            stream: N::connect(addr).expect("connect"),
            message: Message::new(args.size, number),
            buffer: vec![0; args.buffer_size()],
        };
        client.round_trip(u64::MAX);
        client
    }

    fn open_all(args: &'static Args, addr: N::Addr) -> Vec<Self> {
        (0..args.conns).map(|number| Self::open(args, &addr, number)).collect()
    }

    fn round_trip(&mut self, iteration: u64) {
        self.stream.write_all(self.message.stamp(iteration)).expect("write");
        let reply = receive::<N>(self.args, &mut self.stream, &mut self.buffer);
        self.message.check(reply.expect("read"));
    }
}

/// The clients start in shuffled order, so that a scheduler that deals tasks out in turn is neither
/// rewarded nor punished by where the two ends of every connection happen to fall.
fn echo<R: Runtime, N: Net>(args: &'static Args, addr: N::Addr) -> ! {
    let clients = work::shuffle(Client::<N>::open_all(args, addr));
    let (window, _open) =
        run_in_window::<R, _, _>(args, clients.into_iter(), |mut client, mut counter| {
            while counter.advance() {
                client.round_trip(counter.completed_count());
            }
            client
        });
    window.report(1)
}

fn skew<R: Runtime, N: Net>(args: &'static Args, addr: N::Addr) -> ! {
    let partitions = work::partition(Client::<N>::open_all(args, addr), args.tasks);
    let (window, _open) =
        run_in_window::<R, _, _>(args, partitions.into_iter(), |mut clients, mut counter| {
            while counter.advance() {
                let hot = (counter.completed_count() / HOT_TRIPS) as usize % clients.len();
                clients[hot].round_trip(counter.completed_count());
            }
            clients
        });
    window.report(1)
}

fn churn<R: Runtime, N: Net>(args: &'static Args, addr: N::Addr) -> ! {
    let addr = &*Box::leak(Box::new(addr));
    let (window, _) = run_in_window::<R, _, _>(args, 0..args.tasks, move |number, mut counter| {
        while counter.advance() {
            let mut client = Client::<N>::open(args, addr, number);
            assert_eq!(client.stream.read(&mut client.buffer).expect("read"), 0);
        }
    });
    window.report(1)
}

fn relay<R: Runtime, N: Net>(args: &'static Args, source: N::Addr) -> ! {
    let (listener, proxy) = N::listen(args).expect("listen");
    drop(R::spawn(move || {
        let to = N::accept(&listener).expect("accept");
        N::copy(N::connect(&source).expect("connect"), to).expect("copy");
    }));
    drain(args, N::connect(&proxy).expect("connect"))
}

fn plain_echo<N: Net>(args: &'static Args, listener: N::Listener, addr: N::Addr) -> ! {
    thread::spawn(move || {
        reply_always::<N>(args, N::accept(&listener).expect("accept")).expect("serve")
    });
    let mut client = Client::<N>::open(args, &addr, 0);
    Window::repeat(args.ms, 1, |iteration| client.round_trip(iteration))
}

fn plain_calls<N: Net>(args: &Args, listener: N::Listener, addr: N::Addr) -> ! {
    let mut near = N::connect(&addr).expect("connect");
    let mut far = N::accept(&listener).expect("accept");
    let mut message = Message::new(args.size, 0);
    let mut buffer = vec![0; args.buffer_size()];
    Window::repeat(args.ms, 1, |iteration| {
        near.write_all(message.stamp(iteration)).expect("write");
        message.check(receive::<N>(args, &mut far, &mut buffer).expect("read"));
    })
}

/// One datagram is in flight on each pair, so loopback drops none.
pub fn udp<R: Runtime, D: Datagram>(args: &'static Args) -> ! {
    let open = |number| {
        let [client, server] = D::pair().expect("bind");
        drop(R::spawn::<()>(move || {
            let mut buffer = vec![0; args.buffer_size()];
            loop {
                let length = server.recv(&mut buffer).expect("recv");
                server.send(&buffer[..length]).expect("send");
            }
        }));
        (client, Message::new(args.size, number))
    };
    let clients = work::shuffle((0..args.conns).map(open).collect()).into_iter();
    let (window, _open) =
        run_in_window::<R, _, _>(args, clients, move |(client, mut message), mut counter| {
            let mut buffer = vec![0; args.buffer_size()];
            while counter.advance() {
                client.send(message.stamp(counter.completed_count())).expect("send");
                let length = client.recv(&mut buffer).expect("recv");
                message.check(&buffer[..length]);
            }
            client
        });
    window.report(1)
}
