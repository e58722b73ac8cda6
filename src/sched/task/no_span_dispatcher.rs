//! Stands in for `span_dispatcher` without the `tracing` feature.

#[inline(always)]
pub(super) fn prepare_tcb() -> bool {
    false
}

#[inline(always)]
pub(in crate::sched) fn prepare_spawner() {}
