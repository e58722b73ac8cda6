//! What happens when system resources are exhausted, and after `fork`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use greenstd::thread::{self, Builder};

use crate::support::tasks::*;
use crate::support::{
    Child, read_proc_status, run_in_forked_child, run_with_each_worker_count, set_soft_limit,
    skip_in_mode, wait_for_count,
};

/// Parks tasks until `max_tasks` are alive or a spawn fails, and checks that a task still runs.
fn park_tasks(max_tasks: usize, stack_size: usize, restrict: impl FnOnce()) -> io::Result<()> {
    let resume = Flag::new();
    let existing_task = Caller::Task.park(resume.bind_closure(|resume| {
        resume.wait();
        vec![1u8; 1 << 20].len()
    }));
    restrict();
    let outcome = (0..max_tasks).try_for_each(|_| {
        let builder = Builder::new().stack_size(stack_size);
        builder.spawn(|| thread::sleep(Duration::MAX)).map(drop)
    });
    resume.set();
    assert_eq!(existing_task.wait(), 1 << 20);
    outcome
}

/// Whether the kernel has guards that take no mapping, as Linux does from 6.13.
fn has_guard_regions() -> bool {
    const MADV_GUARD_INSTALL: libc::c_int = 102;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: the mapping is new and only the kernel looks at it. It finds an empty path there,
    // unless the guard is real.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_READ, flags, -1, 0);
        libc::madvise(page, 1, MADV_GUARD_INSTALL);
        libc::access(page.cast(), libc::F_OK);
    }
    io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) && !cfg!(greenstd_mprotect)
}

#[test]
fn tasks_outnumber_mappings_or_the_error_names_that_limit() {
    const TASKS: usize = 70_000;
    skip_in_mode!(OsThread, "it has tens of thousands of tasks");
    let limit = read_mapping_limit();
    run_with_each_worker_count(|| {
        let outcome = park_tasks(TASKS, 64 << 10, || ());
        if has_guard_regions() {
            outcome.unwrap();
            let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
            assert!(maps.lines().count() < 2000);
        } else if limit < 2 * TASKS {
            let error = outcome.unwrap_err();
            assert!(error.to_string().contains("vm.max_map_count"), "{error}");
        }
    });
}

fn read_mapping_limit() -> usize {
    std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap().trim().parse().unwrap()
}

/// Runs `body` in a child that has only about `free_count` mappings left.
fn run_near_mapping_limit(free_count: usize, body: impl FnOnce()) {
    let limit = read_mapping_limit();
    if limit > 1 << 17 {
        return println!("skipped: vm.max_map_count is {limit}, which takes too long to reach");
    }
    Child::new().workers(1).env("MALLOC_ARENA_MAX", "2").run(|| {
        let used_count = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
        let page_count = limit - used_count - free_count;
        // SAFETY: the mapping is new and never accessed. Pages that differ in protection from the
        // adjacent ones are mappings of their own.
        unsafe {
            let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let (len, flags) = (page_count * page_size, libc::MAP_PRIVATE | libc::MAP_ANON);
            let start = libc::mmap(std::ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0);
            for offset in (0..len).step_by(2 * page_size) {
                assert_eq!(libc::mprotect(start.byte_add(offset), page_size, libc::PROT_READ), 0);
            }
        }
        body();
    });
}

#[test]
fn at_the_mapping_limit_a_thread_is_refused_by_name_until_others_exit() {
    run_near_mapping_limit(1600, || {
        let exit = greenstd::sync::Chan::<()>::new(0);
        let spawn_thread = || {
            let exit = exit.clone();
            Builder::new().dedicated_thread().spawn(move || _ = exit.recv())
        };
        assert_eq!(run_in_task(|| 7), 7);
        let mut threads = Vec::new();
        let result = (0..1000).try_for_each(|_| spawn_thread().map(|handle| threads.push(handle)));
        let error = result.unwrap_err();
        assert!(error.to_string().contains("vm.max_map_count"), "{error}");
        exit.close();
        threads.into_iter().for_each(|handle| handle.join().unwrap());
        spawn_thread().unwrap();
    });
}

#[test]
fn at_the_task_limit_300_tasks_can_be_in_blocking_at_once() {
    const CALL_COUNT: usize = 300;
    skip_in_mode!(OsThread, "`blocking` takes no further thread");
    run_near_mapping_limit(5000, || {
        let start = greenstd::sync::Chan::<()>::new(0);
        let barrier = Arc::new(std::sync::Barrier::new(CALL_COUNT));
        static FINISHED_COUNT: AtomicUsize = AtomicUsize::new(0);
        for _ in 0..CALL_COUNT {
            let (start, barrier) = (start.clone(), Arc::clone(&barrier));
            greenstd::spawn(move || {
                start.recv();
                greenstd::blocking(|| barrier.wait());
                FINISHED_COUNT.fetch_add(1, SeqCst);
            });
        }
        assert_eq!(park_tasks(2500, 64 << 10, || ()).is_ok(), has_guard_regions());
        start.close();
        wait_for_count(CALL_COUNT, &FINISHED_COUNT);
    });
}

#[test]
fn running_out_of_address_space_is_an_error_that_names_the_limit() {
    run_with_each_worker_count(|| {
        // Stacks this large fail while there is still address space for everything else.
        let get_limit = || read_proc_status("VmSize") + (7 << 29);
        let restrict = || _ = set_soft_limit(libc::RLIMIT_AS as _, get_limit());
        let error = park_tasks(100, 1 << 30, restrict).unwrap_err();
        assert!(error.to_string().contains("ulimit -v"), "{error}");
        assert_eq!(run_in_task(|| 7), 7);
    });
}

#[test]
fn a_thread_that_cannot_be_had_is_an_error_that_names_the_limits() {
    run_isolated_in_task(|| {
        // The limit on processes does not bind root, but the one on address space binds everyone.
        set_soft_limit(libc::RLIMIT_AS as _, read_proc_status("VmSize") + (1 << 30));
        let builder = Builder::new().dedicated_thread().stack_size(2 << 30);
        let error = builder.spawn(|| ()).unwrap_err().to_string();
        assert!(error.contains("ulimit -u") && error.contains("ulimit -v"), "{error}");
        assert_eq!(run_in_task(|| 7), 7);
    });
}

#[test]
fn use_after_fork_fails_clearly_and_the_parent_goes_on() {
    let uses: [(Caller, fn()); 3] = [
        (Caller::Thread, || run_in_task(|| ())),
        (Caller::Task, || run_in_task(|| ())),
        (Caller::Task, || thread::sleep(Duration::from_millis(1))),
    ];
    for (caller, body) in uses {
        Child::new().inspect(
            || {
                run_in_task(|| greenstd::blocking(|| ()));
                assert!(!caller.start(move || run_in_forked_child(body)).wait().success());
                run_in_task(|| thread::sleep(Duration::from_millis(1)));
            },
            |outcome| {
                assert!(outcome.succeeded());
                let mut lines = outcome.stderr.lines();
                assert!(lines.any(|line| line.contains("greenstd") && line.contains("fork")));
            },
        );
    }
}

#[test]
fn a_fork_before_first_use_gets_a_runtime_of_its_own() {
    run_with_each_worker_count(|| {
        assert!(run_in_forked_child(|| assert_eq!(run_in_task(|| 7), 7)).success())
    });
}

#[test]
fn a_task_can_start_another_program() {
    run_isolated_in_task(|| {
        use std::os::unix::process::CommandExt;
        // A hook makes std use `fork` rather than `posix_spawn`.
        let mut command = std::process::Command::new("true");
        // SAFETY: the hook does nothing.
        unsafe { command.pre_exec(|| Ok(())) };
        assert!(command.status().unwrap().success());
        assert_eq!(run_in_task(|| 7), 7);
    });
}

#[test]
fn a_forked_child_does_not_wait_on_its_parents_wake_ups() {
    /// A non-worker thread that waits on a socket is woken through an eventfd.
    fn count_eventfds_after_wait() -> usize {
        let (stream, _peer) = greenstd::os::unix::net::UnixDatagram::pair().unwrap();
        stream.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        stream.recv(&mut [0]).unwrap_err();
        let links = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
        let is_eventfd = |link: &std::path::PathBuf| {
            link.read_link().is_ok_and(|target| target.ends_with("anon_inode:[eventfd]"))
        };
        links.filter(is_eventfd).count()
    }
    Child::new().run(|| {
        assert_eq!(count_eventfds_after_wait(), 1);
        assert!(run_in_forked_child(|| assert_eq!(count_eventfds_after_wait(), 2)).success());
    });
}
