//! Makes the runtime's threads independent of the thread that happens to start them.
//!
//! A new thread inherits its creator's CPU affinity, signal mask, scheduling policy and nice value.
//! The runtime's threads take the main thread's instead. Only Linux exposes those to other threads.

cfg_select! {
    target_os = "linux" => {
        mod linux;
        mod signal_mask;

        pub(crate) use linux::MainThreadState;
    }
    _ => {
        #[derive(Clone, Copy)]
        pub(crate) struct MainThreadState;

        impl MainThreadState {
            pub(crate) fn read() -> MainThreadState {
                MainThreadState
            }

            pub(crate) fn run_thread_creation<T>(&self, create_threads: impl FnOnce() -> T) -> T {
                create_threads()
            }

            pub(crate) fn apply_to_new_thread(&self) {}
        }
    }
}
