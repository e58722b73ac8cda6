//! The limit for a readiness runtime: an edge-triggered epoll loop with no tasks, which makes one
//! receive and one send for each message.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::Duration;

use kit::{Args, Workload, os};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

fn main() -> io::Result<()> {
    let args = Args::start();
    if args.idle_thread {
        thread::spawn(|| thread::sleep(Duration::MAX));
    }
    if args.workload == Workload::Serve { serve(args) } else { echo(args) }
}

fn serve(args: &Args) -> io::Result<()> {
    const LISTENER: Token = Token(usize::MAX);
    let mut poll = Poll::new()?;
    let listener = os::bind_listener(args.addr)?;
    register_socket(&poll, &listener, LISTENER)?;
    let (mut sockets, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    let mut events = Events::with_capacity(1024);
    loop {
        poll.poll(&mut events, None)?;
        for event in &events {
            if event.token() == LISTENER {
                // The client waits for an echo before it connects again, so there is just one.
                let (socket, _) = listener.accept()?;
                socket.set_nodelay(true)?;
                socket.set_nonblocking(true)?;
                register_socket(&poll, &socket, Token(sockets.len()))?;
                sockets.push(socket);
                continue;
            }
            let socket = &mut sockets[event.token().0];
            match socket.read(&mut buffer) {
                // The last read took what this event announces.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                length => socket.write_all(&buffer[..length?])?,
            }
        }
    }
}

fn register_socket(poll: &Poll, socket: &impl AsRawFd, token: Token) -> io::Result<()> {
    poll.registry().register(&mut SourceFd(&socket.as_raw_fd()), token, Interest::READABLE)
}

fn echo(args: &Args) -> io::Result<()> {
    let (window, mut ends) = peers::echo_ends(args);
    let mut poll = Poll::new()?;
    for (index, (socket, end)) in ends.iter_mut().enumerate() {
        socket.set_nonblocking(true)?;
        register_socket(&poll, socket, Token(index))?;
        if let Some(message) = end.get_first_message() {
            socket.write_all(message)?;
        }
    }

    let mut events = Events::with_capacity(1024);
    let mut buffer = vec![0; args.buffer_size()];
    let mut clients = args.conns;
    while clients > 0 {
        poll.poll(&mut events, None)?;
        for event in &events {
            let (socket, end) = &mut ends[event.token().0];
            let length = socket.read(&mut buffer)?;
            match end.handle_message(&buffer[..length]) {
                Some(message) => socket.write_all(message)?,
                None => clients -= 1,
            }
        }
    }
    window.report(1)
}
