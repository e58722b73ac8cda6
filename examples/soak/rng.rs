//! Random choices that a seed repeats.

use std::time::Duration;

pub struct Rng(fastrand::Rng);

impl Rng {
    pub fn new(seed: u64) -> Rng {
        Rng(fastrand::Rng::with_seed(seed))
    }

    /// Returns an independent generator, for another task.
    pub fn split(&mut self) -> Rng {
        Rng(self.0.fork())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.usize(..limit)
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    /// From 1 to `2^bits`, with each order of magnitude as likely as the next.
    pub fn size(&mut self, bits: usize) -> usize {
        let limit = 1 << self.below(bits + 1);
        1 + self.below(limit)
    }

    /// Returns [`size(bits)`](Self::size) bytes.
    pub fn random_bytes(&mut self, bits: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.size(bits)];
        self.0.fill(&mut bytes);
        bytes
    }

    /// Up to 4 ms.
    pub fn random_duration(&mut self) -> Duration {
        Duration::from_micros(self.size(12) as u64)
    }
}
