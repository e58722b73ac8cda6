//! The process's store of idle stacks, and the return of their memory to the system.

use std::io;
use std::sync::Mutex;

use super::size::Size;
use super::slab::{self, Stack};
use crate::sys::FreeList;
use crate::sys::primitives::lock_ignoring_poison;

static CLASSES: Mutex<Vec<Class>> = Mutex::new(Vec::new());

/// Whether a stack has committed pages, which make it cheap to run on and costly to keep.
#[derive(Clone, Copy)]
pub(super) enum CommitState {
    Uncommitted,
    Committed,
}

/// The idle stacks of one size.
struct Class {
    size: Size,
    free_lists: [FreeList<Stack>; 2],
    /// Whether a trim can find anything that the last one did not.
    untrimmed: bool,
}

fn with_class<R>(size: Size, f: impl FnOnce(&mut Class) -> R) -> R {
    let mut classes = lock_ignoring_poison(&CLASSES);
    let index = classes.iter().position(|class| class.size == size).unwrap_or_else(|| {
        classes.push(Class { size, free_lists: [const { FreeList::new() }; 2], untrimmed: false });
        classes.len() - 1
    });
    f(&mut classes[index])
}

/// Moves up to `max_count` idle stacks into `into`.
pub(super) fn take(size: Size, state: CommitState, max_count: usize, into: &mut Vec<Stack>) {
    with_class(size, |class| into.extend(class.free_lists[state as usize].take(max_count)));
}

pub(super) fn give(size: Size, state: CommitState, stacks: impl IntoIterator<Item = Stack>) {
    with_class(size, |class| {
        class.free_lists[state as usize].extend(stacks);
        class.untrimmed = true;
    });
}

/// Finds one stack, mapping more if none is idle. It prefers an uncommitted one: see `StackCache`.
pub(crate) fn reserve(size: Size) -> io::Result<Stack> {
    let idle = with_class(size, |class| class.free_lists.iter_mut().find_map(|p| p.take(1).next()));
    if let Some(stack) = idle {
        return Ok(stack);
    }
    let mut stacks = slab::allocate_slab(size)?;
    let stack = stacks.pop().expect("a slab holds at least one stack");
    give(size, CommitState::Uncommitted, stacks);
    Ok(stack)
}

/// Takes back a stack that was reserved for a spawn that has failed.
pub(crate) fn recycle(mut stack: Stack) {
    stack.mark_committed();
    give(stack.size(), CommitState::Committed, [stack]);
}

/// Takes out the stacks that nobody has needed since the previous call.
pub(crate) fn trim() -> TrimmedStacks {
    let mut trimmed = Vec::new();
    lock_ignoring_poison(&CLASSES).retain_mut(|class| {
        if class.untrimmed {
            trimmed.push((class.size, class.free_lists.each_mut().map(FreeList::take_unused)));
            class.untrimmed = class.free_lists.iter().any(|free_list| !free_list.is_empty());
        }
        class.free_lists.iter().any(|free_list| !free_list.is_empty())
    });
    TrimmedStacks(trimmed)
}

/// Dropping this gives its memory back to the system. A slab of nothing else is unmapped, which
/// frees its page tables too.
pub(crate) struct TrimmedStacks(Vec<(Size, [Vec<Stack>; 2])>);

impl TrimmedStacks {
    /// Whether the drop may take many milliseconds.
    pub(crate) fn is_large(&self) -> bool {
        let bytes = |(size, [uncommitted, committed]): &(Size, [Vec<Stack>; 2])| {
            size.bytes() * (uncommitted.len() / 16 + committed.len())
        };
        self.0.iter().map(bytes).sum::<usize>() > 64 << 20
    }
}

impl Drop for TrimmedStacks {
    fn drop(&mut self) {
        for (size, free_lists) in self.0.drain(..) {
            let kept = release(free_lists.into_iter().flatten().collect());
            with_class(size, |class| {
                class.free_lists[CommitState::Uncommitted as usize].extend_unused(kept);
            });
        }
    }
}

/// Drops whole slabs, and returns the other stacks without their pages.
fn release(mut stacks: Vec<Stack>) -> Vec<Stack> {
    stacks.sort_unstable_by_key(Stack::base_address);
    let mut kept = Vec::new();
    while let Some(last) = stacks.last() {
        let run = stacks.iter().rev().take_while(|stack| stack.shares_slab_with(last)).count();
        let is_whole_slab = run == last.stacks_in_slab();
        let run = stacks.drain(stacks.len() - run..);
        if !is_whole_slab {
            kept.extend(run);
        }
    }
    kept.iter_mut().filter(|stack| stack.is_committed()).for_each(Stack::decommit);
    kept
}

pub(crate) fn needs_trim() -> bool {
    lock_ignoring_poison(&CLASSES).iter().any(|class| class.untrimmed)
}

/// How many stacks are mapped, in use or idle.
#[inline]
pub(crate) fn mapped_count() -> usize {
    slab::mapped_stacks()
}
