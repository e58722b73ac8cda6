//! What `on-greenstd` and `scaling` share.

mod light_tasks;

pub use light_tasks::LightTasks;

/// Gives `value` the lifetime of the process, so that tasks can share it without a reference count.
pub fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
