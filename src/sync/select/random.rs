//! The random numbers of a select: SplitMix64, one stream for each thread.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

thread_local! {
    /// 0 until the first use. A lazy initializer would double the size that every task pays for.
    static STATE: Cell<u64> = const { Cell::new(0) };
}

/// A `RandomState` for each task would take a system call.
#[cold]
fn create_seed() -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    static STREAM_COUNT: AtomicU64 = AtomicU64::new(0);
    HASHER.hash_one(STREAM_COUNT.fetch_add(1, Relaxed))
}

/// A uniform number in `0..bound`.
#[inline]
pub(super) fn generate_index(bound: usize) -> usize {
    if bound == 1 {
        return 0;
    }
    let state = match STATE.get() {
        0 => create_seed(),
        state => state,
    };
    let mut bits = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    STATE.set(bits);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((u128::from(bits) * bound as u128) >> 64) as usize
}
