//! The echo workload as a state machine, for the bare event loops.

use std::net::TcpStream;

use kit::work::Message;
use kit::{Args, IterationCounter, Transport, Window, Workload, os};

/// A message of this size crosses loopback in one piece, which is all that the bare loops handle.
const LARGEST_MESSAGE: usize = 1024;

/// One end of a connection.
pub struct End {
    message: Message,
    /// `None` at the server's end.
    counter: Option<IterationCounter>,
}

impl End {
    /// What this end sends before it has received anything.
    pub fn get_first_message(&mut self) -> Option<&[u8]> {
        let counter = self.counter.as_mut()?;
        counter.advance().then(|| self.message.stamp(counter.completed_count()))
    }

    /// What this end sends on receiving `received`, or `None` if it is a client that has finished.
    /// The bytes stay in place until the next call.
    pub fn handle_message(&mut self, received: &[u8]) -> Option<&[u8]> {
        if self.counter.is_some() {
            self.message.check(received);
            return self.get_first_message();
        }
        self.message.0.copy_from_slice(received);
        Some(&self.message.0)
    }
}

/// Both ends of every connection. A bare loop has no timers, and so ignores `--timeout`.
pub fn echo_ends(args: &Args) -> (&'static Window, Vec<(TcpStream, End)>) {
    if (args.workload, args.net) != (Workload::Echo, Transport::Tcp) {
        args.unsupported();
    }
    if args.size > LARGEST_MESSAGE || args.workers > 1 {
        kit::unavailable(format_args!("takes one worker and at most {LARGEST_MESSAGE} bytes"));
    }
    let window = Window::new(args.ms, args.conns);
    let listener = os::bind_listener(args.addr).expect("listen");
    let connection = |number| {
        let [client, server] = os::connected_pair(&listener).expect("connect");
        [(client, Some(window.create_counter(number))), (server, None)].map(|(socket, counter)| {
            let message = Message::new(args.size, number);
            (socket, End { message, counter })
        })
    };
    (window, (0..args.conns).flat_map(connection).collect())
}
