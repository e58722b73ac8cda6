//! A worker's own stacks, reached without a lock.

use std::io;

use super::arena::{self, CommitState};
use super::size::Size;
use super::slab::Stack;

/// The number of stacks that a size class keeps in each state. Uncommitted stacks cost only address space.
const MAX_COMMITTED: usize = 32;
const MAX_UNCOMMITTED: usize = 2048;

/// A spawn [reserves](StackCache::reserve) an uncommitted stack, so that running out is the spawner's error and
/// not a failure that nobody can be told of. When the task starts, it [swaps](StackCache::swap_for_committed) that
/// stack for the one most recently used, whose pages are committed and likely in cache.
#[derive(Default)]
pub(crate) struct StackCache {
    classes: Vec<SizeClassCache>,
}

struct SizeClassCache {
    size: Size,
    uncommitted: Vec<Stack>,
    committed: Vec<Stack>,
}

impl StackCache {
    #[inline]
    fn get_class(&mut self, size: Size) -> &mut SizeClassCache {
        let index = self.classes.iter().position(|class| class.size == size);
        let index = index.unwrap_or_else(|| self.add_class(size));
        &mut self.classes[index]
    }

    #[cold]
    fn add_class(&mut self, size: Size) -> usize {
        const MAX_CLASSES: usize = 8;
        if self.classes.len() == MAX_CLASSES {
            self.flush();
        }
        self.classes.push(SizeClassCache { size, uncommitted: Vec::new(), committed: Vec::new() });
        self.classes.len() - 1
    }

    #[inline]
    pub(crate) fn reserve(&mut self, size: Size) -> io::Result<Stack> {
        let class = self.get_class(size);
        class.uncommitted.pop().map_or_else(|| class.refill(), Ok)
    }

    #[inline]
    pub(crate) fn swap_for_committed(&mut self, reserved: Stack) -> Stack {
        let class = self.get_class(reserved.size());
        if class.committed.is_empty() {
            arena::take(
                class.size,
                CommitState::Committed,
                MAX_COMMITTED / 2,
                &mut class.committed,
            );
        }
        let Some(committed) = class.committed.pop() else { return reserved };
        if reserved.is_committed() {
            class.committed.push(reserved);
            return committed;
        }
        class.uncommitted.push(reserved);
        if class.uncommitted.len() > MAX_UNCOMMITTED {
            arena::give(
                class.size,
                CommitState::Uncommitted,
                class.uncommitted.drain(MAX_UNCOMMITTED / 2..),
            );
        }
        committed
    }

    /// Takes back the stack of a task that has ended.
    #[inline]
    pub(crate) fn recycle(&mut self, mut stack: Stack) {
        stack.mark_committed();
        let class = self.get_class(stack.size());
        class.committed.push(stack);
        if class.committed.len() > MAX_COMMITTED {
            arena::give(
                class.size,
                CommitState::Committed,
                class.committed.drain(..MAX_COMMITTED / 2),
            );
        }
    }

    /// Hands everything to the arena.
    pub(crate) fn flush(&mut self) {
        for class in self.classes.drain(..) {
            arena::give(class.size, CommitState::Uncommitted, class.uncommitted);
            arena::give(class.size, CommitState::Committed, class.committed);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }
}

impl SizeClassCache {
    #[cold]
    fn refill(&mut self) -> io::Result<Stack> {
        arena::take(self.size, CommitState::Uncommitted, 64, &mut self.uncommitted);
        match self.uncommitted.pop() {
            Some(stack) => Ok(stack),
            None => arena::reserve(self.size).or_else(|error| self.committed.pop().ok_or(error)),
        }
    }
}
