//! A closure and its result, in one allocation with two owners.
//!
//! The [`Job`] owns the closure, and writes the result. The [`Join`] may read the result once the
//! job has finished. The [`JoinState`] decides which of them frees the allocation.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread::Result;

use super::join_state::JoinState;
use super::latch::Latch;
use super::locals::{Locals, SharedIdentity};
use super::thread::Thread;
use crate::sched::park::{RawJob, WaitReason};

/// Each part starts the next, so one pointer serves for all three.
#[repr(C)]
struct Packet<F, T> {
    output: JobOutput<T>,
    body: ManuallyDrop<F>,
}

#[repr(C)]
struct JobOutput<T> {
    header: Header,
    result: UnsafeCell<Option<Result<T>>>,
    latch: Option<Arc<Latch>>,
}

struct Header {
    join_state: JoinState,
    identity: SharedIdentity,
    vtable: &'static Vtable,
}

/// Each function takes the header of a live `Packet` of the types that the table was made for.
struct Vtable {
    /// Runs the body and stores its result, or drops it if there are no `Locals`. It is called once.
    consume_body: unsafe fn(NonNull<Header>, Option<&Locals>),
    /// The join state has left the result to the caller.
    drop_result: unsafe fn(NonNull<Header>),
    /// The join state has left the packet to the caller.
    free: unsafe fn(NonNull<Header>),
}

impl<F: FnOnce() -> T, T> Packet<F, T> {
    const VTABLE: Vtable = Vtable {
        consume_body: Self::consume_body,
        // SAFETY: by the table's contract.
        drop_result: |header| unsafe { header.cast::<JobOutput<T>>().as_ref().drop_result() },
        // SAFETY: by the table's contract. The packet came from a box.
        free: |header| drop(unsafe { Box::from_raw(header.cast::<Self>().as_ptr()) }),
    };

    unsafe fn consume_body(header: NonNull<Header>, locals: Option<&Locals>) {
        let packet = header.cast::<Self>().as_ptr();
        // SAFETY: the packet lives until the job has finished.
        let output = unsafe { &(*packet).output };
        // SAFETY: the body is the job's alone, and one of the two arms takes it, once.
        let take_body = || unsafe { ManuallyDrop::take(&mut (*packet).body) };
        match locals {
            Some(locals) => locals.run_as(&output.header.identity, || {
                let result = catch_unwind(AssertUnwindSafe(|| take_body()()));
                // SAFETY: the handle does not look at the result before the job has released it.
                unsafe { output.result.get().write(Some(result)) };
            }),
            None => drop(take_body()),
        }
    }
}

impl<T> JobOutput<T> {
    /// # Safety
    ///
    /// The join state has left the result to the caller.
    #[inline]
    unsafe fn drop_result(&self) {
        // SAFETY: passed on to the caller.
        let result = unsafe { (*self.result.get()).take() };
        if let (Some(Err(_)), Some(latch)) = (&result, &self.latch) {
            latch.set_unhandled_panic();
        }
        crate::sys::drop_or_abort(result, "a task's result");
    }
}

impl<T> Drop for JobOutput<T> {
    fn drop(&mut self) {
        // The result may borrow from the scope, so it goes before the latch opens.
        // SAFETY: this is the last owner.
        unsafe { self.drop_result() };
        self.latch.iter().for_each(|latch| latch.done());
    }
}

/// A job whose body is gone. Dropping this finishes the job, which ends a join.
#[must_use]
pub(in crate::sched) struct ReturnedJob(NonNull<Header>);

impl ReturnedJob {
    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the packet lives until the job has finished.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn identity(&self) -> &SharedIdentity {
        &self.header().identity
    }

    /// Ensures that finishing will not drop the result, which may use thread-locals.
    pub(super) fn release_result(&self) {
        if !self.header().join_state.try_release_result() {
            // SAFETY: the handle is gone.
            unsafe { (self.header().vtable.drop_result)(self.0) };
        }
    }
}

impl Drop for ReturnedJob {
    #[inline]
    fn drop(&mut self) {
        if self.header().join_state.finish() {
            // SAFETY: the join state has left the packet to this side.
            unsafe { (self.header().vtable.free)(self.0) };
        }
    }
}

/// A closure that has not started. It has no stack of its own yet, so it may change threads.
pub(in crate::sched) struct Job(NonNull<Header>);

// SAFETY: `new` requires that the body and its result are `Send`.
unsafe impl Send for Job {}

impl Job {
    /// Makes a job of `body`. The latch counts it until the body has ended and its result is gone.
    ///
    /// # Safety
    ///
    /// Whatever `F` and `T` borrow outlives the job, and the dropping of its result.
    #[inline]
    pub(in crate::sched) unsafe fn new<F, T>(
        name: Option<String>,
        latch: Option<Arc<Latch>>,
        body: F,
    ) -> (Job, Join<T>)
    where
        F: FnOnce() -> T + Send,
        T: Send,
    {
        let identity = name.map_or_else(SharedIdentity::new, |name| Thread::new(Some(name)).into());
        latch.iter().for_each(|latch| latch.add());
        let header =
            Header { join_state: JoinState::default(), identity, vtable: &Packet::<F, T>::VTABLE };
        let output = JobOutput::<T> { header, result: UnsafeCell::new(None), latch };
        let packet = Box::new(Packet { output, body: ManuallyDrop::new(body) });
        let packet = NonNull::from(Box::leak(packet));
        (Job(packet.cast()), Join { output: packet.cast(), owns: PhantomData })
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: the packet lives until the job has finished.
        unsafe { self.0.as_ref() }
    }

    /// A panic of the body is caught, and becomes the result.
    #[inline]
    pub(in crate::sched) fn run(self, locals: &Locals) -> ReturnedJob {
        let job = ManuallyDrop::new(self);
        // SAFETY: the job is consumed, and not dropped.
        unsafe { (job.header().vtable.consume_body)(job.0, Some(locals)) };
        ReturnedJob(job.0)
    }

    #[inline]
    pub(in crate::sched) fn into_raw(self) -> RawJob {
        RawJob(ManuallyDrop::new(self).0.cast())
    }

    /// # Safety
    ///
    /// `raw` came from [`into_raw`](Self::into_raw).
    #[inline]
    pub(super) unsafe fn from_raw(raw: RawJob) -> Job {
        Job(raw.0.cast())
    }

    /// The name of a job that is in a run queue.
    ///
    /// # Safety
    ///
    /// `raw` is the result of [`into_raw`](Self::into_raw).
    pub(in crate::sched) unsafe fn get_raw_name(raw: &RawJob) -> Option<Arc<str>> {
        ManuallyDrop::new(Job(raw.0.cast())).name().cloned()
    }

    #[inline]
    pub(in crate::sched) fn name(&self) -> Option<&Arc<str>> {
        self.header().identity.get()?.shared_name()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // A scope waits for the job to finish, so that must happen even if the body's drop panics.
        let _returned = ReturnedJob(self.0);
        // SAFETY: `run` was not called.
        unsafe { (self.header().vtable.consume_body)(self.0, None) }
    }
}

/// The right to a job's result. Dropping it detaches the job.
pub(crate) struct Join<T> {
    output: NonNull<JobOutput<T>>,
    owns: PhantomData<T>,
}

/// The result is on the heap, and is never pinned.
impl<T> Unpin for Join<T> {}

// SAFETY: a `Join` is only made for a `T` that is `Send`.
unsafe impl<T> Send for Join<T> {}
// SAFETY: a shared `Join` reaches only the header, which is `Sync`.
unsafe impl<T> Sync for Join<T> {}

impl<T> Join<T> {
    fn output(&self) -> &JobOutput<T> {
        // SAFETY: the packet lives until this handle is dropped.
        unsafe { self.output.as_ref() }
    }

    pub(crate) fn thread(&self) -> &Thread {
        self.output().header.identity.get_or_init(|| Thread::new(None))
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.output().header.join_state.is_finished()
    }

    #[inline]
    pub(crate) fn join(self, reason: WaitReason) -> Result<T> {
        self.output().header.join_state.wait(reason);
        // SAFETY: the job has finished with the packet, and this handle is owned.
        unsafe { (*self.output().result.get()).take() }.expect("a job that was spawned is run")
    }
}

impl<T> Drop for Join<T> {
    #[inline]
    fn drop(&mut self) {
        let output = self.output;
        // SAFETY: the join state calls this only when it has left the result to this side.
        let drop_result = move || unsafe { output.as_ref().drop_result() };
        if self.output().header.join_state.detach(drop_result) {
            // SAFETY: the join state has left the packet to this side.
            unsafe { (self.output().header.vtable.free)(self.output.cast()) };
        }
    }
}
