//! greenstd inside a shared library, `../plugin.rs`. All of its thread-locals are dynamic TLS.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{env, fs};

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{Child, wait_until};

/// Finds the library that cargo has built as a dependency of this binary. Cargo does not export
/// its path.
fn find_plugin() -> PathBuf {
    const FILE_NAME: &str = "libgreenstd_test_plugin.so";
    let executable = env::current_exe().unwrap();
    // The cargo in `.ci/cross` puts every artifact in `deps/`.
    let mut candidates = vec![executable.with_file_name(FILE_NAME)];
    // A later one puts each in `build/PACKAGE/HASH/out/`, with a hash for each configuration.
    let package_directory = executable.ancestors().nth(4).unwrap().join("greenstd-test-plugin");
    let entries = fs::read_dir(package_directory).into_iter().flatten();
    candidates.extend(entries.map(|entry| entry.unwrap().path().join("out").join(FILE_NAME)));
    // This configuration's library is up to date, so any newer one is too.
    let with_time = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?, path));
    let newest = candidates.into_iter().filter_map(with_time).max();
    newest.unwrap_or_else(|| panic!("{FILE_NAME} was not built with {executable:?}")).1
}

#[derive(Clone, Copy)]
struct Plugin {
    run_tasks: extern "C" fn(usize, extern "C" fn()) -> usize,
    start_spinning_task: extern "C" fn(extern "C" fn() -> bool),
}

/// Loads the library, and starts its runtime.
fn load_plugin() -> (Library, Plugin) {
    let library = Library::open(&find_plugin());
    // SAFETY: these are the functions' types in `plugin.rs`. The library is never unloaded.
    let (is_isolated_mode, plugin): (extern "C" fn() -> bool, _) = unsafe {
        let plugin = Plugin {
            run_tasks: library.find_function(c"run_tasks"),
            start_spinning_task: library.find_function(c"start_spinning_task"),
        };
        (library.find_function(c"is_isolated_mode"), plugin)
    };
    assert!(is_isolated_mode());
    (library, plugin)
}

/// Unlike `run_in_isolated_mode`, this does not start the runtime of the test binary.
fn run_without_host_runtime(body: fn()) {
    for worker_count in WORKER_COUNTS {
        make_isolated_mode_child().workers(worker_count).run(body);
    }
}

extern "C" fn set_uid_callback() {
    set_current_uid();
}

static POLL_COUNT: AtomicUsize = AtomicUsize::new(0);
static IS_DONE: AtomicBool = AtomicBool::new(false);

extern "C" fn poll_is_done() -> bool {
    POLL_COUNT.fetch_add(1, SeqCst);
    IS_DONE.load(SeqCst)
}

#[test]
fn the_tasks_of_a_library_have_their_own_thread_locals_in_every_module() {
    extern "C" fn assert_host_tls_is_fresh() {
        thread_local!(static IS_USED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
        assert!(!IS_USED.replace(true));
    }
    run_without_host_runtime(|| {
        let (_library, plugin) = load_plugin();
        // The second round reuses the TCBs of the first.
        for _ in 0..2 {
            assert_eq!((plugin.run_tasks)(TASK_COUNT, assert_host_tls_is_fresh), TASK_COUNT);
        }
    });
}

#[test]
fn setuid_returns_in_a_library_task_and_while_one_spins() {
    run_without_host_runtime(|| {
        let (_library, plugin) = load_plugin();
        assert_eq!((plugin.run_tasks)(8, set_uid_callback), 8);
        (plugin.start_spinning_task)(poll_is_done);
        // The signal also reaches a thread that has never used the library's TLS.
        Caller::Thread.start(set_current_uid).wait();
        set_current_uid();
    });
}

#[test]
fn a_library_stays_loaded_after_dlclose() {
    run_without_host_runtime(|| {
        // This thread exits, since its thread-local destructors would keep the library loaded.
        let loader = std::thread::spawn(|| {
            let (library, plugin) = load_plugin();
            (plugin.start_spinning_task)(poll_is_done);
            (library, plugin)
        });
        let (library, plugin) = loader.join().unwrap();
        library.close();
        assert!(Library::is_loaded(&find_plugin()));
        let poll_count = POLL_COUNT.load(SeqCst);
        wait_until(|| POLL_COUNT.load(SeqCst) > poll_count);
        // The handler of its signal is in the library.
        set_current_uid();
        IS_DONE.store(true, SeqCst);
        assert_eq!((plugin.run_tasks)(8, set_uid_callback), 8);
    });
}

/// The pending thread-local destructors of a worker also keep a library loaded. This mode has none.
#[test]
fn a_library_whose_runtime_has_no_threads_stays_loaded_after_dlclose() {
    Child::new().env(TASK_MODE_VARIABLE, "os_thread").run(|| {
        let library = Library::open(&find_plugin());
        // SAFETY: that is its type in `plugin.rs`, and it is called before `close`.
        let is_isolated_mode: extern "C" fn() -> bool =
            unsafe { library.find_function(c"is_isolated_mode") };
        assert!(!std::thread::spawn(move || is_isolated_mode()).join().unwrap());
        library.close();
        assert!(Library::is_loaded(&find_plugin()));
    });
}

#[test]
fn a_task_can_load_a_library_that_starts_a_second_runtime() {
    run_in_isolated_mode(|| {
        let (_library, plugin) = run_in_task(load_plugin);
        run_concurrent_tasks(4, move |_, barrier| {
            barrier.wait();
            assert_eq!((plugin.run_tasks)(4, set_uid_callback), 4);
            set_current_uid();
        });
    });
}
