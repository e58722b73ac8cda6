//! Standard input.
//!
//! Other processes share descriptor 0, the shell above all, and `O_NONBLOCK` would break their
//! reads. So it stays blocking, and a task that waits for input blocks a pool thread instead.

use std::fmt;
use std::io::{self, BufRead, IoSliceMut, Lines, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::LazyLock;

use super::IsTerminal;
use super::reader::Reader;

/// std's `LazyLock` is enough, since the initializer never parks.
static STD: LazyLock<io::Stdin> = LazyLock::new(io::stdin);

/// Returns a handle on standard input, whose reads park only their caller.
///
/// It shares its buffer and its lock with [`std::io::stdin`], so a program may use both.
///
/// ```no_run
/// greenstd::spawn(|| {
///     for command in greenstd::io::stdin().lines().map_while(Result::ok) {
///         println!("running {command}");
///     }
/// });
/// ```
#[must_use]
pub fn stdin() -> Stdin {
    Stdin(())
}

/// A handle on standard input, as [`std::io::Stdin`]. Each call takes the [`lock`](Self::lock).
pub struct Stdin(());

/// Exclusive access to standard input and its buffer. It may be held across any wait.
///
/// It holds std's lock too. In [`TaskMode::SharedThreadLocals`](crate::TaskMode::SharedThreadLocals),
/// another task that calls [`std::io::stdin`] meanwhile can therefore deadlock its worker.
#[must_use = "if unused stdin will immediately unlock"]
pub struct StdinLock<'a>(Reader<'a>);

impl Stdin {
    /// Parks until no other task or thread holds standard input, and takes it.
    pub fn lock(&self) -> StdinLock<'static> {
        StdinLock(Reader::lock())
    }

    /// Appends a line to `buf`, with its newline, and returns its length: 0 at the end of input.
    pub fn read_line(&self, buf: &mut String) -> io::Result<usize> {
        self.lock().read_line(buf)
    }

    /// Returns an iterator over the lines, which holds the lock until it is dropped.
    #[must_use = "`self` will be dropped if the result is not used"]
    pub fn lines(self) -> Lines<StdinLock<'static>> {
        self.lock().lines()
    }
}

/// Forwards each method whole, so that no other reader gets in between the parts of one call.
macro_rules! forward_read {
    ($type:ty, |$this:ident| $reader:expr) => {
        impl Read for $type {
            fn read(&mut $this, buf: &mut [u8]) -> io::Result<usize> {
                $reader.read(buf)
            }

            fn read_vectored(&mut $this, bufs: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
                $reader.read_vectored(bufs)
            }

            fn read_exact(&mut $this, buf: &mut [u8]) -> io::Result<()> {
                $reader.read_exact(buf)
            }

            fn read_to_end(&mut $this, buf: &mut Vec<u8>) -> io::Result<usize> {
                $reader.read_to_end(buf)
            }

            fn read_to_string(&mut $this, buf: &mut String) -> io::Result<usize> {
                $reader.read_to_string(buf)
            }
        }
    };
}

forward_read!(Stdin, |self| self.lock());
forward_read!(&Stdin, |self| self.lock());
forward_read!(StdinLock<'_>, |self| self.0);

impl BufRead for StdinLock<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.0.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        self.0.consume(amount);
    }
}

macro_rules! impl_descriptor_traits {
    ($type:ty, $name:literal) => {
        impl AsFd for $type {
            fn as_fd(&self) -> BorrowedFd<'_> {
                STD.as_fd()
            }
        }

        impl AsRawFd for $type {
            fn as_raw_fd(&self) -> RawFd {
                STD.as_raw_fd()
            }
        }

        impl IsTerminal for $type {
            fn is_terminal(&self) -> bool {
                STD.is_terminal()
            }
        }

        impl fmt::Debug for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct($name).finish_non_exhaustive()
            }
        }
    };
}

impl_descriptor_traits!(Stdin, "Stdin");
impl_descriptor_traits!(StdinLock<'_>, "StdinLock");
