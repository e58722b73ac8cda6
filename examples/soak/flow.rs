//! One direction of a connection: what is sent, and the check of what arrives.

use std::io::{self, IoSlice, Read, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use greenstd::net::{ErrorExt, TcpStream};
use greenstd::thread;

use crate::rng::Rng;

const MOST_BITS: usize = 21;
const BUFFER_BITS: usize = 16;

/// Every flow is a stretch of this, so that bytes from another connection show as wrong.
static TAPE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut rng = Rng::new(0);
    (0..2 << MOST_BITS).map(|_| rng.below(256) as u8).collect()
});
static CHECKED: AtomicU64 = AtomicU64::new(0);

pub fn prepare() {
    LazyLock::force(&TAPE);
}

pub fn bytes_checked() -> u64 {
    CHECKED.load(Relaxed)
}

/// Whether the system was short of memory for a moment, as fault injection pretends.
pub fn is_shortage(error: &io::Error) -> bool {
    cfg!(greenstd_faults) && matches!(error.raw_os_error(), Some(libc::ENOBUFS | libc::ENOMEM))
}

#[derive(Clone, Copy)]
pub struct Flow {
    pub bytes: &'static [u8],
    /// Whether time limits are in play. Most flows have none, since they hide lost wake-ups.
    is_timed: bool,
    is_slow: bool,
}

/// How many bytes went through, and what stopped the rest.
pub type Outcome = (usize, io::Result<()>);

impl Flow {
    pub fn new(rng: &mut Rng, is_timed: bool) -> Flow {
        let bytes = &TAPE[rng.below(1 << MOST_BITS)..][..rng.size(MOST_BITS)];
        Flow { bytes, is_timed, is_slow: rng.one_in(5) }
    }

    pub fn send(self, mut stream: &TcpStream, mut rng: Rng) -> Outcome {
        let mut sent = 0;
        while sent < self.bytes.len() {
            let rest = &self.bytes[sent..];
            let piece = &rest[..rng.size(MOST_BITS).min(rest.len())];
            let (head, tail) = piece.split_at(rng.below(piece.len()));
            let result = match rng.one_in(4) {
                true => stream.write_vectored(&[IoSlice::new(head), IoSlice::new(tail)]),
                false => stream.write(piece),
            };
            match self.after_call(result, &mut rng) {
                Ok(len) => sent += len.unwrap_or(0),
                Err(error) => return (sent, Err(error)),
            }
        }
        (sent, Ok(()))
    }

    /// Reads the whole flow, and then the end of the stream if `expects_end`.
    pub fn receive(self, mut stream: &TcpStream, mut rng: Rng, expects_end: bool) -> Outcome {
        let (mut buffer, mut received) = ([0; 1 << BUFFER_BITS], 0);
        while received < self.bytes.len() || expects_end {
            let room = if rng.one_in(2) { buffer.len() } else { rng.size(BUFFER_BITS) };
            let (buffer, peeks) = (&mut buffer[..room], rng.one_in(16));
            let result = if peeks { stream.peek(buffer) } else { stream.read(buffer) };
            let len = match self.after_call(result, &mut rng) {
                Ok(None) => continue,
                Ok(Some(0)) if received == self.bytes.len() => break,
                Ok(Some(0)) => return (received, Err(io::ErrorKind::UnexpectedEof.into())),
                Ok(Some(len)) => len,
                Err(error) => return (received, Err(error)),
            };
            let is_right = self.bytes[received..].starts_with(&buffer[..len]);
            assert!(is_right, "a wrong byte among the {len} at offset {received}");
            received += if peeks { 0 } else { len };
        }
        CHECKED.fetch_add(received as u64, Relaxed);
        (received, Ok(()))
    }

    /// Dawdles if the flow is slow. Returns `None` if the call should be made again.
    fn after_call(self, result: io::Result<usize>, rng: &mut Rng) -> io::Result<Option<usize>> {
        let is_timeout = self.is_timed && result.as_ref().is_err_and(ErrorExt::is_timeout);
        if is_timeout || self.is_slow && rng.one_in(4) {
            thread::sleep(rng.random_duration());
        }
        match result {
            Err(error) if is_timeout || is_shortage(&error) => Ok(None),
            result => result.map(Some),
        }
    }
}
