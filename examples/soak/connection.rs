//! The life of one connection, with data going both ways while other tasks interfere.

use std::io::{self, ErrorKind::*};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use greenstd::net::{ErrorExt, TcpListener, TcpStream};
use greenstd::sync::Chan;
use greenstd::thread::{self, Builder, JoinHandle};
use greenstd::{select, spawn, time};
use socket2::SockRef;

use crate::flow::{Flow, Outcome, is_shortage};
use crate::rng::Rng;

/// An orderly end leaves its port in TIME_WAIT for a minute, so each lane has only one this often.
/// Every other connection is reset at last, which frees the port at once.
const ORDERLY_INTERVAL: Duration = Duration::from_secs(1);

/// What the near end does. The far end only ever follows.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// Both ends shut down their writing.
    Orderly,
    HalfClose,
    /// Neither end says that it has finished, so only data can wake a reader.
    Silent,
    /// Another task closes the stream while it is in use.
    Close,
    Reset,
}

pub struct Port {
    listener: TcpListener,
    last_orderly: Instant,
}

impl Port {
    pub fn open() -> Port {
        Port { listener: TcpListener::bind("127.0.0.1:0").unwrap(), last_orderly: Instant::now() }
    }

    pub fn episode(&mut self, mut rng: Rng) -> &'static str {
        use Ending::*;
        let mut ending = [HalfClose, Silent, Close, Reset][rng.below(4)];
        if self.last_orderly.elapsed() > ORDERLY_INTERVAL {
            (ending, self.last_orderly) = (Orderly, Instant::now());
        }
        let is_cut = matches!(ending, Close | Reset);
        let (near, far) = self.connect(&mut rng);

        let done = Chan::<()>::new(0);
        let is_timed = rng.one_in(3);
        let meddler = is_timed.then(|| {
            let (streams, rng, done) = ([near.clone(), far.clone()], rng.split(), done.clone());
            spawn(move || move_deadlines(&streams, rng, &done))
        });
        let transfers = [
            Transfer::start(&near, &far, matches!(ending, Orderly | HalfClose), is_timed, &mut rng),
            Transfer::start(&far, &near, ending == Orderly, is_timed, &mut rng),
        ];
        if is_cut {
            thread::sleep(rng.random_duration());
            if ending == Reset {
                reset_on_close(&near);
            }
            near.close().unwrap();
        }

        let [(near_write, far_read), (far_write, near_read)] = transfers.map(Transfer::finish);
        for error in [near_write, near_read].into_iter().filter_map(Result::err) {
            assert!(is_cut && error.is_closed(), "the near end failed: {error}");
        }
        for error in [far_write, far_read].into_iter().filter_map(Result::err) {
            let has_lost_peer =
                matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe);
            assert!(is_cut && has_lost_peer, "the far end failed: {error}");
        }
        done.close();
        meddler.into_iter().for_each(|meddler| meddler.join().unwrap());
        reset_on_close(&far);
        far.close().unwrap();
        ["orderly", "half-close", "silent", "close", "reset"][ending as usize]
    }

    /// Returns the two ends of a new connection, in either order.
    fn connect(&self, rng: &mut Rng) -> (TcpStream, TcpStream) {
        let (address, delay) = (self.listener.local_addr().unwrap(), rng.random_duration() / 16);
        let dialled = Chan::new(1);
        let (listener, client_address) = (self.listener.clone(), dialled.clone());
        let server = start(rng, move || {
            let mut expected = None;
            // An attempt that a shortage has cut short may have left a connection behind.
            loop {
                let (stream, peer) = retry_on_enomem(|| listener.accept());
                if peer == *expected.get_or_insert_with(|| client_address.recv().unwrap()) {
                    break stream;
                }
            }
        });
        thread::sleep(delay);
        let client = retry_on_enomem(|| TcpStream::connect(address));
        dialled.send(client.local_addr().unwrap());
        let ends = [client, server.join().unwrap()];
        for end in &ends {
            end.set_nodelay(true).unwrap();
            if rng.one_in(4) {
                SockRef::from(end).set_send_buffer_size(1 << 16).unwrap();
            }
        }
        let [client, server] = ends;
        if rng.one_in(2) { (client, server) } else { (server, client) }
    }
}

struct Transfer {
    sender: JoinHandle<Outcome>,
    receiver: JoinHandle<Outcome>,
}

impl Transfer {
    fn start(from: &TcpStream, to: &TcpStream, ends: bool, is_timed: bool, rng: &mut Rng) -> Self {
        let flow = Flow::new(rng, is_timed);
        let (from, to, sending, receiving) = (from.clone(), to.clone(), rng.split(), rng.split());
        let send = move || match flow.send(&from, sending) {
            (sent, Ok(())) if ends => (sent, from.shutdown(Shutdown::Write)),
            outcome => outcome,
        };
        let receive = move || flow.receive(&to, receiving, ends);
        Transfer { receiver: start(rng, receive), sender: start(rng, send) }
    }

    /// Returns how the writing and the reading ended.
    fn finish(self) -> (io::Result<()>, io::Result<()>) {
        let (sent, write) = self.sender.join().unwrap();
        let (received, read) = self.receiver.join().unwrap();
        assert!(received <= sent, "{received} bytes arrived, and writes reported only {sent}");
        (write, read)
    }
}

/// Runs `body` on any worker, on this one, or on a plain thread.
#[track_caller]
fn start<T: Send + 'static>(
    rng: &mut Rng,
    body: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    match rng.below(32) {
        0 => Builder::new().dedicated_thread().spawn(body).unwrap(),
        1..8 => Builder::new().same_worker().spawn(body).unwrap(),
        _ => spawn(body),
    }
}

fn move_deadlines(streams: &[TcpStream; 2], mut rng: Rng, done: &Chan<()>) {
    loop {
        let (stream, now) = (&streams[rng.below(2)], Instant::now());
        let result = match rng.below(8) {
            0 => stream.set_deadline(Some(now)),
            1 => stream.set_read_deadline(Some(now + rng.random_duration())),
            2 => stream.set_write_deadline(Some(now + rng.random_duration())),
            3 => stream.set_read_timeout(Some(rng.random_duration())),
            4 => stream.set_write_timeout(Some(rng.random_duration())),
            _ => stream.set_deadline(None),
        };
        assert!(result.as_ref().err().is_none_or(ErrorExt::is_closed), "{result:?}");
        select! {
            recv(done) -> _ => return,
            recv(time::after(rng.random_duration())) -> _ => {},
        }
    }
}

fn reset_on_close(stream: &TcpStream) {
    SockRef::from(stream).set_linger(Some(Duration::ZERO)).unwrap();
}

#[track_caller]
pub fn retry_on_enomem<T>(mut call: impl FnMut() -> io::Result<T>) -> T {
    loop {
        match call() {
            Err(error) if is_shortage(&error) => {}
            result => return result.unwrap(),
        }
    }
}
