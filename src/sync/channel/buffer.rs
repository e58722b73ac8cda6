//! A channel's queue of values, whose memory follows its length and not the channel's capacity.

use std::collections::VecDeque;

/// A buffer up to this size is kept, so that a steady stream never allocates.
const MAX_RETAINED_BYTES: usize = 64 << 10;

pub(super) struct Buffer<T>(VecDeque<T>);

impl<T> Buffer<T> {
    const MAX_RETAINED_CAPACITY: usize = match MAX_RETAINED_BYTES.checked_div(size_of::<T>()) {
        Some(count @ 4..) => count,
        Some(_) => 4,
        None => usize::MAX,
    };

    pub(super) const fn new() -> Self {
        Buffer(VecDeque::new())
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn push(&mut self, value: T) {
        self.0.push_back(value);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        let value = self.0.pop_front()?;
        if self.0.capacity() > Self::MAX_RETAINED_CAPACITY && self.0.len() <= self.0.capacity() / 16
        {
            self.shrink();
        }
        Some(value)
    }

    /// Keeps the capacity to grow fourfold, so that the amortized cost of copying is constant.
    #[cold]
    fn shrink(&mut self) {
        self.0.shrink_to(Self::MAX_RETAINED_CAPACITY.max(self.0.capacity() / 4));
    }
}
