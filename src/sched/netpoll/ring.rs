//! io_uring as a way to make many non-blocking system calls at once.
//!
//! Every entry has `MSG_DONTWAIT`, so all complete within the `io_uring_enter` that submits them.
//! Nothing is ever in flight between two calls. So the ring can pass to another thread with its
//! worker, needs no cancellation, and keeps no socket open.

use std::io;

use io_uring::{EnterFlags, IoUring, opcode, types};

use super::batch::PendingTransfer;
use super::types::Direction;

/// A length must fit a completion's result.
const MAX_LEN: usize = 1 << 30;

pub(super) struct Ring(IoUring);

impl Ring {
    pub(super) fn new(entry_count: u32) -> io::Result<Ring> {
        let ring = Ring(IoUring::builder().setup_submit_all().build(entry_count)?);
        // A sandbox may allow the set-up and forbid the use.
        ring.enter(0)?;
        Ok(ring)
    }

    pub(super) fn capacity(&self) -> usize {
        self.0.params().sq_entries() as usize
    }

    /// Makes up to [`capacity`](Self::capacity) transfers, and stores the result of each that the
    /// kernel has attempted. After an error the ring must be dropped, since it has the others queued.
    pub(super) fn submit(
        &mut self,
        transfers: &[PendingTransfer],
        results: &mut [i32],
    ) -> io::Result<()> {
        let mut queue = self.0.submission();
        for (index, transfer) in transfers.iter().map(PendingTransfer::get).enumerate() {
            let (fd, start) = (types::Fd(transfer.fd), transfer.buffer.cast::<u8>().as_ptr());
            let len = transfer.buffer.len().min(MAX_LEN) as u32;
            let entry = match transfer.direction {
                Direction::Read => {
                    opcode::Recv::new(fd, start, len).flags(libc::MSG_DONTWAIT).build()
                }
                Direction::Write => opcode::Send::new(fd, start, len)
                    .flags(libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL)
                    .build(),
            };
            // SAFETY: the transfer stays pending until the entry has completed or the ring is gone.
            unsafe { queue.push(&entry.user_data(index as u64)) }.expect("the queue was empty");
        }
        drop(queue);

        let mut remaining = transfers.len();
        while remaining != 0 {
            let submitted = crate::faults::inject_enomem().and_then(|()| self.enter(remaining))?;
            let completions = self.0.completion();
            // The worker aborts on a panic, so a buffer that is still in use is never released.
            assert_eq!(
                completions.len(),
                submitted,
                "io_uring has not completed a non-blocking transfer"
            );
            completions.for_each(|completion| {
                results[completion.user_data() as usize] = completion.result()
            });
            remaining -= if submitted == 0 {
                return Err(io::ErrorKind::OutOfMemory.into());
            } else {
                submitted
            };
        }
        Ok(())
    }

    fn enter(&self, entry_count: usize) -> io::Result<usize> {
        // SAFETY: there is no argument, and `submit` vouches for the entries.
        unsafe {
            self.0.submitter().enter::<libc::sigset_t>(
                entry_count as u32,
                0,
                EnterFlags::GETEVENTS.bits(),
                None,
            )
        }
    }
}
