//! Skips the tests that a task mode cannot meet by definition.

use std::sync::LazyLock;

use greenstd::TaskMode;

/// Returns from the calling test if tasks run in the given [`TaskMode`], and prints the reason.
///
/// It belongs before the test's first [`Child`](super::Child). It starts the runtime in the parent
/// only, so a child still begins without one.
macro_rules! skip_in_mode {
    ($mode:ident, $reason:expr) => {
        if !$crate::support::is_child()
            && $crate::support::get_task_mode() == greenstd::TaskMode::$mode
        {
            println!("skipped in TaskMode::{}: {}", stringify!($mode), $reason);
            return;
        }
    };
}

pub(crate) use skip_in_mode;

/// The mode that this process's tasks run in, after any fallback. It starts the runtime.
pub fn get_task_mode() -> TaskMode {
    static TASK_MODE: LazyLock<TaskMode> = LazyLock::new(|| greenstd::stats().task_mode);
    *TASK_MODE
}
