//! With descriptors, mappings or threads exhausted, errors are clear and running tasks go on.

use std::fs::{self, File};
use std::io::Read;

use greenstd::net::{ErrorExt, TcpListener, TcpStream};
use greenstd::os::unix::net::UnixStream;
use greenstd::thread::{self, Builder};
use greenstd::{Config, StallCause};

use crate::fixtures::*;
use crate::reports::{
    make_shared_config, run_sleep_loop, stall_worker_with_task, wait_for_report_on_stderr,
};
use crate::support::tasks::*;
use crate::support::*;

fn exhaust_descriptors() -> Vec<File> {
    set_descriptor_limit(256);
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn a_runtime_that_lacks_descriptors_says_so_and_starts_once_it_has_them() {
    skip_in_mode!(OsThread, "there are no workers");
    run_with_workers(MULTI_WORKER_COUNT, || {
        let (threads, descriptors) = (read_proc_status("Threads"), count_open_descriptors());
        let mut files = exhaust_descriptors();
        // The free descriptors suffice for one worker's poller, and not for all.
        files.truncate(files.len() - 4);
        let error = Builder::new().spawn(|| ()).unwrap_err();
        assert!(error.to_string().contains("ulimit -n"), "{error}");

        drop(files);
        wait_until(|| {
            (read_proc_status("Threads"), count_open_descriptors()) == (threads, descriptors)
        });
        assert_eq!(run_in_task(|| 7), 7);
    });
}

#[test]
fn without_descriptors_new_sockets_fail_and_everything_else_works() {
    let check = |caller: Caller| {
        let echo = Echo::start();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (mut idle, _peer) = UnixStream::pair().unwrap();
        // Unlike a full table, this holds when a spare or a thread ends and frees a number.
        set_descriptor_limit(3);

        let error = caller.start(move || TcpStream::connect(address)).wait().unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::EMFILE));
        echo.assert_echoes();
        caller.start(|| thread::sleep(ms(1))).wait();

        let closer = idle.clone();
        let read = caller.park(move || idle.read(&mut [0]));
        closer.close().unwrap();
        assert!(read.wait().unwrap_err().is_closed());
    };
    for caller in [Caller::Task, Caller::Thread] {
        run_with_each_worker_count(|| check(caller));
    }
}

#[test]
fn a_handoff_needs_no_descriptor() {
    skip_in_mode!(SharedThreadLocals, "there is no handoff");
    run_with_workers(1, || {
        let (_guard, block_thread) = make_blocking_closure(StallCause::Syscall);
        Config::new().install().unwrap();
        let _files = exhaust_descriptors();
        greenstd::spawn(block_thread);
        assert_eq!(Caller::Task.start(|| 7).wait(), 7);
    });
}

#[test]
fn a_runtime_that_lacks_threads_says_so_and_leaks_nothing() {
    skip_in_mode!(OsThread, "there are no workers");
    run_with_workers(MULTI_WORKER_COUNT, || {
        let descriptors = count_open_descriptors();
        if sandbox::deny_threads() {
            let error = Config::new().install().unwrap_err();
            assert!(error.to_string().contains("ulimit -u"), "{error}");
            assert_eq!(count_open_descriptors(), descriptors);
        }
    });
}

#[test]
fn without_threads_a_lookup_names_the_limit_and_blocking_calls_run_in_place() {
    skip_in_mode!(OsThread, "no task can start without a thread");
    run_with_each_worker_count(|| {
        let echo = Echo::start();
        if !sandbox::deny_threads() {
            return;
        }
        let error = run_in_task(|| TcpListener::bind("localhost:0")).unwrap_err();
        assert!(error.to_string().contains("ulimit -u"), "{error}");
        let calls = [(); 100].map(|()| Caller::Task.start(|| greenstd::blocking(|| 7)));
        assert_eq!(calls.map(Call::wait), [7; 100]);
        run_in_task(|| TcpListener::bind("127.0.0.1:0")).unwrap();
        echo.assert_echoes();
    });
}

#[test]
fn without_threads_a_stall_is_still_reported_and_its_queue_is_kept() {
    let child = Child::new().workers(1);
    child.inspect(
        || {
            make_shared_config().install().unwrap();
            let (guard, _) = stall_worker_with_task(StallCause::Syscall, run_sleep_loop);
            sandbox::deny_threads();
            let late = Caller::Task.start(|| 7);
            wait_for_report_on_stderr();
            drop(guard);
            assert_eq!(late.wait(), 7);
        },
        |outcome| {
            assert!(outcome.succeeded());
            outcome.assert_stderr_has(&["'staller'", "has stalled"]);
        },
    );
}

// The sanitizer dies when it cannot map memory for itself.
#[cfg(not(greenstd_asan))]
#[test]
fn mappings_that_the_program_has_used_up_fail_a_spawn_with_the_limits_name() {
    let limit = fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    let limit: usize = limit.trim().parse().unwrap();
    // Some systems set a limit that memory runs out before, and an emulator needs mappings itself.
    if limit > 1 << 20 || std::env::var_os("GREENSTD_TEST_RUNNER").is_some() {
        return;
    }
    run_with_workers(1, || {
        Config::new().spare_workers(0).install().unwrap();
        let echo = Echo::start();
        echo.assert_echoes();
        // Adjacent mappings that differ in protection cannot be merged.
        let map = |access| {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
            // SAFETY: a new mapping at an address of the kernel's choice aliases nothing.
            unsafe { libc::mmap(std::ptr::null_mut(), 1, access, flags, -1, 0) }
        };
        let mut pages = Vec::with_capacity(2 * limit);
        let accesses = [libc::PROT_NONE, libc::PROT_READ].into_iter().cycle();
        pages.extend(accesses.map(map).take_while(|page| *page != libc::MAP_FAILED));

        let spawn = || Builder::new().stack_size(96 << 10).spawn(|| 7);
        let error = spawn().unwrap_err();
        assert!(error.to_string().contains("vm.max_map_count"), "{error}");
        echo.assert_echoes();

        for page in pages.into_iter().rev() {
            // SAFETY: the page was mapped above, and nothing points into it.
            unsafe { libc::munmap(page, 1) };
        }
        assert_eq!(spawn().unwrap().join().unwrap(), 7);
    });
}

#[test]
fn address_space_that_ended_tasks_held_serves_stacks_of_another_size() {
    skip_in_mode!(OsThread, "there is no stack arena");
    run_with_workers(1, || {
        Config::new().spare_workers(0).install().unwrap();
        let echo = Echo::start();
        set_soft_limit(libc::RLIMIT_AS as _, read_proc_status("VmSize") + (3 << 29));
        let spawn = |size| Builder::new().stack_size(size).spawn(|| ());
        spawn(1 << 30).unwrap().join().unwrap();
        wait_until(|| spawn(1 << 30 | 1 << 20).is_ok());
        echo.assert_echoes();
    });
}
