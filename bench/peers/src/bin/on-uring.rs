//! The limit for a completion runtime: one io_uring with no tasks, which batches receives and sends.
//!
//! Plain receives are what `read(&mut buffer)` can be built on. `--multishot` goes further than that
//! allows, with registered files and receives that stay armed and read ahead into a ring of buffers.

use std::alloc::{self, Layout};
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::{BufRingEntry, Fd};
use io_uring::{IoUring, cqueue, opcode, squeue};
use kit::Args;

/// Marks a send, which reports only its failure. A receive carries the index of its end.
const SEND: u64 = u64::MAX;
/// `IORING_RECVSEND_POLL_FIRST`: the answer to a message that has just been sent is not there yet.
const POLL_FIRST: u16 = 1;
const GROUP: u16 = 0;

fn main() -> io::Result<()> {
    let args = Args::start();
    let (window, mut ends) = peers::echo_ends(args);
    let slots = (2 * ends.len()).next_power_of_two();
    let mut ring: IoUring = IoUring::builder()
        .setup_single_issuer()
        .setup_defer_taskrun()
        .build(slots as u32)
        .unwrap_or_else(|error| kit::unavailable(format_args!("io_uring_setup: {error}")));
    let (submitter, mut submissions, mut completions) = ring.split();

    // The kernel holds pointers into the buffers and the ends for as long as the process lives:
    // every way out of this function from here on is an exit that runs no destructor.
    let size = args.buffer_size();
    let buffers = vec![0_u8; slots * size].leak().as_mut_ptr();
    let buffer = |index: usize| buffers.wrapping_add(index * size);
    let mut fds: Vec<_> = ends.iter().map(|(socket, _)| socket.as_raw_fd()).collect();
    let mut flags = squeue::Flags::empty();
    let mut pool = args.multishot.then(|| BufferRing::new(slots));
    if let Some(pool) = &mut pool {
        (0..slots).for_each(|index| pool.offer(buffer(index), size, index));
        // SAFETY: the ring has `slots` entries, is aligned to a page, and is never freed.
        unsafe {
            submitter.register_buf_ring_with_flags(pool.entries as u64, slots as u16, GROUP, 0)
        }?;
        submitter.register_files(&fds)?;
        fds = (0..fds.len() as i32).collect();
        flags = squeue::Flags::FIXED_FILE;
    }
    let receive = |index: usize| {
        let entry = if args.multishot {
            opcode::RecvMulti::new(Fd(fds[index]), GROUP).build()
        } else {
            opcode::Recv::new(Fd(fds[index]), buffer(index), size as u32).ioprio(POLL_FIRST).build()
        };
        entry.flags(flags).user_data(index as u64)
    };
    let send = |index: usize, message: &[u8]| {
        let entry = opcode::Send::new(Fd(fds[index]), message.as_ptr(), message.len() as u32);
        entry.build().flags(flags | squeue::Flags::SKIP_SUCCESS).user_data(SEND)
    };
    let push = |submissions: &mut squeue::SubmissionQueue, entry: squeue::Entry| {
        // SAFETY: the entry points at a buffer or a message that is never freed. Neither is touched
        // again before this end's next receive completes, and that follows the send that it answers.
        unsafe { submissions.push(&entry) }.expect("the ring holds two entries for each end");
    };

    for (index, (_, end)) in ends.iter_mut().enumerate() {
        if let Some(message) = end.get_first_message() {
            push(&mut submissions, send(index, message));
        }
        push(&mut submissions, receive(index));
    }
    let mut clients = args.conns;
    while clients > 0 {
        submissions.sync();
        completions.sync();
        submitter.submit_and_wait(1).expect("io_uring_enter");
        submissions.sync();
        completions.sync();
        for done in &mut completions {
            assert!(done.user_data() != SEND && done.result() > 0, "{done:?}");
            let index = done.user_data() as usize;
            let slot = cqueue::buffer_select(done.flags()).map_or(index, usize::from);
            // SAFETY: the completion returns this buffer, filled up to the result.
            let received =
                unsafe { std::slice::from_raw_parts(buffer(slot), done.result() as usize) };
            match ends[index].1.handle_message(received) {
                Some(message) => push(&mut submissions, send(index, message)),
                None => clients -= 1,
            }
            if let Some(pool) = &mut pool {
                pool.offer(buffer(slot), size, slot);
            }
            if !cqueue::more(done.flags()) {
                push(&mut submissions, receive(index));
            }
        }
    }
    window.report(1)
}

/// The buffers on offer to multishot receives.
struct BufferRing {
    entries: *mut BufRingEntry,
    slots: usize,
    tail: u16,
}

impl BufferRing {
    fn new(slots: usize) -> BufferRing {
        let layout =
            Layout::array::<BufRingEntry>(slots).and_then(|array| array.align_to(64 << 10));
        // SAFETY: the layout is not empty.
        let entries =
            unsafe { alloc::alloc_zeroed(layout.expect("a small ring")) }.cast::<BufRingEntry>();
        assert!(!entries.is_null(), "out of memory");
        BufferRing { entries, slots, tail: 0 }
    }

    fn offer(&mut self, buffer: *mut u8, size: usize, id: usize) {
        // SAFETY: the index is inside the ring. The kernel reads it only inside `io_uring_enter`,
        // on this thread.
        let entry = unsafe { &mut *self.entries.add(usize::from(self.tail) % self.slots) };
        entry.set_addr(buffer as u64);
        entry.set_len(size as u32);
        entry.set_bid(id as u16);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: `entries` is the start of the ring, whose tail is an aligned `u16` inside it.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(self.entries).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }
}
