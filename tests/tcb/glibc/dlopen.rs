//! Libraries with thread-local storage that are loaded when tasks already have TCBs.

use std::ffi::c_long;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use greenstd::thread;

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::TempDir;
use crate::support::tasks::*;

/// `dlopen` initializes `initial-exec` TLS in every thread on glibc's list. `global-dynamic` TLS is
/// allocated at a thread's first access.
const TLS_MODELS: [&str; 2] = ["initial-exec", "global-dynamic"];

const INITIAL_VALUE: c_long = 42;
const SOURCE: &str = "
    static __thread long initialized = 42, zeroed;

    long replace_value(long value) {
        long previous = initialized + zeroed;
        initialized = value - 1;
        zeroed = 1;
        return previous;
    }
";

/// Stores its argument in the caller's TLS, and returns the previous value.
type ReplaceValue = extern "C" fn(c_long) -> c_long;

/// Compiles `SOURCE` with `$CC`, or else with `cc`, which rustc also needs as its linker.
fn compile_library(output_directory: &TempDir, tls_model: &str) -> PathBuf {
    let (source, library) = (output_directory.path("tls.c"), output_directory.path("libtls.so"));
    fs::write(&source, SOURCE).unwrap();
    let compiler = env::var("CC").unwrap_or_else(|_| "cc".to_owned());
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().expect("CC is empty"));
    command.args(words).args(["-shared", "-fPIC", &format!("-ftls-model={tls_model}"), "-o"]);
    let status = command.args([&library, &source]).status();
    assert!(status.as_ref().is_ok_and(|status| status.success()), "{command:?}: {status:?}");
    library
}

fn load_library(path: &Path) -> (Library, ReplaceValue) {
    let library = Library::open(path);
    // SAFETY: that is its type in `SOURCE`, and no test calls it after closing the library.
    let replace_value = unsafe { library.find_function(c"replace_value") };
    (library, replace_value)
}

/// Calls `body` with the path of the library, once for each TLS model and worker count.
fn for_each_tls_model(body: fn(PathBuf)) {
    for tls_model in TLS_MODELS {
        run_in_sound_mode(|| {
            let output_directory = TempDir::new();
            body(compile_library(&output_directory, tls_model));
        });
    }
}

#[test]
fn parked_tasks_get_their_own_initialized_tls_in_a_library_that_is_loaded_later() {
    static REPLACE_VALUE: OnceLock<ReplaceValue> = OnceLock::new();
    for_each_tls_model(|path| {
        run_concurrent_tasks(TASK_COUNT, move |index, barrier| {
            if barrier.wait().is_leader() {
                let path = path.clone();
                let loader = thread::Builder::new().dedicated_thread();
                let loader = loader.spawn(move || load_library(&path).1).unwrap();
                REPLACE_VALUE.set(loader.join().unwrap()).unwrap();
            }
            barrier.wait();
            let replace_value = REPLACE_VALUE.get().unwrap();
            assert_eq!(replace_value(1000 + index as c_long), INITIAL_VALUE);
            barrier.wait();
            assert_eq!(replace_value(0), 1000 + index as c_long);
        });
    });
}

#[test]
fn idle_and_reset_tcbs_get_initialized_tls_in_a_library_that_a_task_loads() {
    for_each_tls_model(|path| {
        run_concurrent_tasks(TASK_COUNT, |_, barrier| {
            greenstd::with_pooled_thread_locals(|| barrier.wait());
            thread::spawn(|| ()).join().unwrap();
        });
        let (_library, replace_value) = run_in_task(move || load_library(&path));
        run_concurrent_tasks(TASK_COUNT, move |_, barrier| {
            greenstd::with_pooled_thread_locals(|| {
                assert_eq!(replace_value(0), INITIAL_VALUE);
                barrier.wait();
            });
            for _ in 0..3 {
                assert_eq!(thread::spawn(move || replace_value(0)).join().unwrap(), INITIAL_VALUE);
            }
        });
    });
}

#[test]
fn parked_tasks_get_initial_values_again_after_a_library_is_reloaded() {
    for_each_tls_model(|path| {
        let loaded = Mutex::new(None::<(Library, ReplaceValue)>);
        run_concurrent_tasks(TASK_COUNT, move |_, barrier| {
            for _ in 0..3 {
                if barrier.wait().is_leader() {
                    let mut loaded = loaded.lock().unwrap();
                    if let Some((library, _)) = loaded.take() {
                        library.close();
                    }
                    assert!(!Library::is_loaded(&path));
                    *loaded = Some(load_library(&path));
                }
                barrier.wait();
                let replace_value = loaded.lock().unwrap().as_ref().unwrap().1;
                assert_eq!(replace_value(0), INITIAL_VALUE);
            }
        });
    });
}

#[test]
fn libraries_can_be_loaded_while_tcbs_are_created_and_reset() {
    /// glibc gives a table of modules at most 14 spare entries, so each TCB's table must grow.
    const LIBRARY_COUNT: usize = 24;
    for_each_tls_model(|path| {
        let functions = Arc::new(Mutex::new(Vec::<ReplaceValue>::new()));
        run_concurrent_tasks(4, move |task_index, barrier| {
            barrier.wait();
            for index in (task_index..LIBRARY_COUNT).step_by(4) {
                let copy = path.with_extension(format!("{index}.so"));
                fs::copy(&path, &copy).unwrap();
                let is_loaded = Flag::new();
                let start_thread = |_| {
                    let functions = functions.clone();
                    thread::spawn(is_loaded.bind_closure(move |is_loaded| {
                        is_loaded.wait();
                        let functions = functions.lock().unwrap().clone();
                        functions.iter().for_each(|replace| assert_eq!(replace(0), INITIAL_VALUE));
                    }))
                };
                let threads: Vec<_> = (0..20).map(start_thread).collect();
                let (_, replace_value) = load_library(&copy);
                functions.lock().unwrap().push(replace_value);
                is_loaded.set();
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            }
        });
    });
}
