//! The state that glibc keeps for each thread.

use std::ffi::{CStr, c_int};
use std::hint::black_box;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{io, ptr};

use greenstd::thread;

use super::fixtures::*;
use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::wait_for_count;

#[test]
fn a_task_keeps_its_errno_while_other_tasks_set_theirs() {
    static FAILED_CALL_COUNT: AtomicUsize = AtomicUsize::new(0);
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, _| {
            let (path, expected) =
                [(c"", libc::ENOENT), (c"/dev/null/x", libc::ENOTDIR)][index % 2];
            // SAFETY: `path` is a C string.
            assert_eq!(unsafe { libc::access(path.as_ptr(), libc::F_OK) }, -1);
            FAILED_CALL_COUNT.fetch_add(1, SeqCst);
            // A barrier could set `errno` itself, in a failed futex call.
            while FAILED_CALL_COUNT.load(SeqCst) < TASK_COUNT {
                thread::yield_now();
                assert_eq!(io::Error::last_os_error().raw_os_error(), Some(expected));
            }
        });
    });
}

#[test]
fn the_buffer_of_strerror_stays_valid_while_other_tasks_call_it() {
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            let number = 10_000 + index as c_int;
            // SAFETY: the message is valid until this thread calls `strerror` again.
            let message = unsafe { CStr::from_ptr(libc::strerror(number)) };
            barrier.wait();
            assert_eq!(message.to_str().unwrap(), format!("Unknown error {number}"));
        });
    });
}

#[test]
fn the_ctype_tables_are_initialized_in_new_and_in_reset_tcbs() {
    fn classify_characters() {
        let [lower, upper, digit] = black_box(*b"aA1").map(c_int::from);
        // SAFETY: each argument is in the range of an unsigned char.
        unsafe {
            assert_eq!((libc::toupper(lower), libc::tolower(upper)), (upper, lower));
            assert!(libc::isalpha(lower) != 0 && libc::isalpha(digit) == 0);
        }
    }
    run_in_sound_mode(|| {
        run_in_task(classify_characters);
        run_in_task(|| greenstd::with_pooled_thread_locals(classify_characters));
        (0..TASK_COUNT).for_each(|_| thread::spawn(classify_characters).join().unwrap());
    });
}

#[test]
fn uselocale_affects_only_the_calling_task() {
    // SAFETY: with a null argument, `uselocale` changes nothing.
    let get_locale = || unsafe { libc::uselocale(ptr::null_mut()) }.addr();
    run_in_sound_mode(|| {
        let global_locale = get_locale();
        run_concurrent_tasks(TASK_COUNT, move |index, barrier| {
            let mut expected = global_locale;
            if index % 2 == 0 {
                // SAFETY: the locale is valid, and is never freed.
                unsafe {
                    let locale = libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), ptr::null_mut());
                    assert_eq!(libc::uselocale(locale).addr(), global_locale);
                    expected = locale.addr();
                }
            }
            barrier.wait();
            assert_eq!(get_locale(), expected);
        });
    });
}

/// glibc reads the CPU from the TCB's rseq area, which the kernel updates only for an OS thread.
#[test]
fn sched_getcpu_follows_the_os_thread() {
    fn visit_each_cpu() {
        const SET_SIZE: usize = size_of::<libc::cpu_set_t>();
        // SAFETY: zero is an empty set, and each set has `SET_SIZE` bytes. The task does not park,
        // so it restores the affinity of the OS thread that it has changed.
        unsafe {
            let mut allowed = std::mem::zeroed();
            assert_eq!(libc::sched_getaffinity(0, SET_SIZE, &mut allowed), 0);
            for cpu in (0..8 * SET_SIZE).filter(|&cpu| libc::CPU_ISSET(cpu, &allowed)) {
                let mut selected = std::mem::zeroed();
                libc::CPU_SET(cpu, &mut selected);
                assert_eq!(libc::sched_setaffinity(0, SET_SIZE, &selected), 0);
                assert_eq!(libc::sched_getcpu(), cpu as c_int);
            }
            assert_eq!(libc::sched_setaffinity(0, SET_SIZE, &allowed), 0);
        }
    }
    run_in_sound_mode(|| {
        run_in_task(visit_each_cpu);
        (0..10).for_each(|_| thread::spawn(visit_each_cpu).join().unwrap());
    });
}

#[test]
fn getaddrinfo_works_in_tasks_and_releasing_their_resolver_state_closes_no_descriptor() {
    fn assert_resolves(port: u16) {
        assert_eq!(resolve_localhost(port), SocketAddrV4::new(Ipv4Addr::LOCALHOST, port));
    }
    run_in_sound_mode(|| {
        run_concurrent_tasks(TASK_COUNT, |index, barrier| {
            let port = 1000 + index as u16;
            assert_resolves(port);
            barrier.wait();
            thread::spawn(move || assert_resolves(port)).join().unwrap();
            // The socket field of an unused resolver state is zero.
            thread::spawn(|| ()).join().unwrap();
            assert_resolves(port);
        });
        // SAFETY: `F_GETFD` takes no argument.
        assert_ne!(unsafe { libc::fcntl(libc::STDIN_FILENO, libc::F_GETFD) }, -1);
    });
}

/// From glibc 2.41, each TCB points to the state of a generator. A destroyed TCB passes it on.
#[test]
fn getrandom_never_repeats_in_new_reset_or_recycled_tcbs() {
    static DESTRUCTOR_COUNT: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static GUARD: OnDrop<fn()> = OnDrop(|| _ = DESTRUCTOR_COUNT.fetch_add(1, SeqCst)));
    fn generate_values() -> Vec<u128> {
        let generate_value = |_| {
            let mut bytes = [0; 16];
            // SAFETY: `bytes` is valid for writes of its length.
            assert_eq!(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) }, 16);
            u128::from_ne_bytes(bytes)
        };
        (0..50).map(generate_value).collect()
    }
    run_in_sound_mode(|| {
        let generate_in_tasks = || {
            run_concurrent_tasks(TASK_COUNT, |_, barrier| {
                let first = GUARD.with(|_| generate_values());
                barrier.wait();
                [first, thread::spawn(generate_values).join().unwrap(), generate_values()].concat()
            })
        };
        let mut values = [generate_values(), generate_in_tasks().concat()].concat();
        wait_for_count(TASK_COUNT, &DESTRUCTOR_COUNT);
        values.extend(generate_in_tasks().concat());
        assert_eq!(count_distinct(&values), values.len());
    });
}
