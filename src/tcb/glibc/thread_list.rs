//! glibc's list of threads whose stacks it did not allocate.
//!
//! `dlopen` initializes a new module's static TLS in every TCB on the list, and `dlclose` waits for
//! their symbol lookups. So each task's TCB is linked here, under glibc's own lock.

use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::*};

use rustix::thread::futex;

/// `list_t`, a node of a circular list.
#[repr(C)]
pub(super) struct ListNode {
    next: AtomicPtr<ListNode>,
    previous: AtomicPtr<ListNode>,
}

/// In `struct rtld_global`, `_dl_stack_cache_lock` follows this list's head, the head of the stack
/// cache and two words. No table says so, which is why `discovery` watches glibc take it.
pub(super) const LOCK_OFFSET: usize = 48;

/// The states of glibc's `lll_lock`.
const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;

#[derive(Clone, Copy)]
pub(super) struct ThreadList {
    head: &'static ListNode,
    lock: &'static AtomicU32,
}

impl ThreadList {
    /// # Safety
    ///
    /// `head` is the address of a static list head, and `lock` that of a static 32-bit word.
    pub(super) unsafe fn new(head: usize, lock: usize) -> ThreadList {
        // SAFETY: passed on to the caller.
        unsafe {
            ThreadList {
                head: &*with_exposed_provenance_mut(head),
                lock: &*with_exposed_provenance_mut(lock),
            }
        }
    }

    /// Whether the word has a value that the lock can have.
    pub(super) fn has_lock_state(&self) -> bool {
        self.lock.load(Relaxed) <= CONTENDED
    }

    pub(super) fn is_contended(&self) -> bool {
        self.lock.load(Relaxed) == CONTENDED
    }

    pub(super) fn lock(&self) -> ThreadListGuard {
        if self.lock.compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed).is_err() {
            while self.lock.swap(CONTENDED, Acquire) != UNLOCKED {
                let _ = futex::wait(self.lock, futex::Flags::PRIVATE, CONTENDED, None);
            }
        }
        ThreadListGuard(*self)
    }

    /// Takes the lock only if it is free, so that any contention comes from a later caller.
    pub(super) fn try_lock(&self) -> Option<ThreadListGuard> {
        let result = self.lock.compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed);
        result.is_ok().then(|| ThreadListGuard(*self))
    }
}

pub(super) struct ThreadListGuard(ThreadList);

impl ThreadListGuard {
    pub(super) fn contains(&self, address: usize) -> bool {
        // SAFETY: the lock keeps every linked node alive.
        let get_next = |node: &ListNode| unsafe { node.next.load(Relaxed).as_ref() };
        std::iter::successors(get_next(self.0.head), |node| get_next(node))
            .take_while(|node| !std::ptr::eq(*node, self.0.head))
            .any(|node| std::ptr::from_ref(node).addr() == address)
    }

    /// The forward links are valid after every store, since `fork` does not take the lock, and its
    /// child follows them.
    ///
    /// # Safety
    ///
    /// `node` is the unlinked node of a descriptor that stays valid until it is unlinked.
    pub(super) unsafe fn link(&self, node: *mut ListNode) {
        let head = self.0.head;
        let first = head.next.load(Relaxed);
        // SAFETY: the caller vouches for `node`, and the lock keeps `first` alive.
        unsafe {
            (*node).next.store(first, Relaxed);
            (*node).previous.store(std::ptr::from_ref(head).cast_mut(), Relaxed);
            (*first).previous.store(node, Relaxed);
        }
        head.next.store(node, Release);
    }

    /// # Safety
    ///
    /// `node` is linked in this list.
    pub(super) unsafe fn unlink(&self, node: *mut ListNode) {
        // SAFETY: the lock keeps the adjacent nodes alive.
        unsafe {
            let (next, previous) = ((*node).next.load(Relaxed), (*node).previous.load(Relaxed));
            (*next).previous.store(previous, Relaxed);
            (*previous).next.store(next, Relaxed);
        }
    }
}

impl Drop for ThreadListGuard {
    fn drop(&mut self) {
        if self.0.lock.swap(UNLOCKED, Release) == CONTENDED {
            let _ = futex::wake(self.0.lock, futex::Flags::PRIVATE, 1);
        }
    }
}
