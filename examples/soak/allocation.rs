//! Heavy allocation. The C library's per-thread cache is thread-local, and so moves with a task.

use greenstd::sync::Chan;
use greenstd::{spawn, thread};

use crate::handoff::wait_randomly;
use crate::rng::Rng;

const BATCH_LEN: usize = 32;

/// A heap block that is filled with one byte, so that an overlap with another block is detected.
struct Block {
    bytes: Vec<u8>,
    fill: u8,
}

impl Block {
    fn new(rng: &mut Rng) -> Block {
        let fill = rng.below(256) as u8;
        Block { bytes: vec![fill; choose_len(rng)], fill }
    }

    fn reallocate(&mut self, rng: &mut Rng) {
        self.bytes.resize(choose_len(rng), self.fill);
        self.bytes.shrink_to_fit();
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // Comparing the block with itself at an offset is one `memcmp`, in debug builds too.
        let len = self.bytes.len();
        let is_intact = self.bytes[0] == self.fill && self.bytes[1..] == self.bytes[..len - 1];
        assert!(is_intact, "a heap block of {len} bytes was overwritten");
    }
}

/// Mostly sizes that the per-thread cache holds, and a few up to those that are mapped directly.
fn choose_len(rng: &mut Rng) -> usize {
    let bits = if rng.one_in(32) { 18 } else { 10 };
    rng.size(bits)
}

/// Allocates blocks in two tasks, and reallocates and frees most of them in a third, in some cases
/// after the task that allocated them has ended.
pub fn exchange_blocks(mut rng: Rng) -> &'static str {
    let (batches, batch_count) = (Chan::new(rng.below(4)), rng.size(4));
    let producers = [spawn, thread::spawn].map(|spawn_task| {
        let (batches, mut rng) = (batches.clone(), rng.split());
        spawn_task(move || {
            for _ in 0..batch_count {
                let mut batch: Vec<_> = (0..BATCH_LEN).map(|_| Block::new(&mut rng)).collect();
                wait_randomly(&mut rng);
                batch.retain(|_| !rng.one_in(4));
                batches.send(batch);
            }
        })
    });
    let mut retained = Vec::new();
    for _ in 0..producers.len() * batch_count {
        for mut block in batches.recv().unwrap() {
            if rng.one_in(4) {
                block.reallocate(&mut rng);
            }
            retained.extend(rng.one_in(4).then_some(block));
        }
    }
    producers.into_iter().for_each(|producer| producer.join().unwrap());
    drop(retained);
    "allocation"
}
