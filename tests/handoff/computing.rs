//! Tasks that keep a core busy.

use greenstd::{blocking, stats, thread, time};

use crate::fixtures::*;
use crate::support::tasks::*;
use crate::support::{ms, read_proc_status, wait_until_with_sleep};

#[test]
fn after_func_runs_while_its_creator_computes() {
    run_in_each_configuration(|| {
        let _others = Holders::start(stats().workers - 1, Hold::Computing);
        run_in_task(|| {
            let has_run = Flag::new();
            let flag = has_run.clone();
            let _timer = time::after_func(ms(100), move || flag.set());
            spin_until(|| has_run.is_set());
        });
    });
}

#[test]
fn timers_and_sockets_are_served_beside_many_computing_tasks() {
    run_in_each_configuration(|| {
        let _holders = Holders::start(12, Hold::Computing);
        assert_runtime_responds();
    });
}

/// The nice value and the time slice of the calling OS thread. Before Linux 6.12 the slice is zero.
fn get_scheduling_attributes() -> (i32, u64) {
    // SAFETY: all zeros is a valid `sched_attr`, and the call is given its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0);
        (attributes.sched_nice, attributes.sched_runtime)
    }
}

#[test]
fn only_a_computing_thread_has_a_long_time_slice() {
    make_child(1).run(|| {
        let default @ (nice_value, time_slice) = get_scheduling_attributes();
        if time_slice == 0 || nice_value < 0 || read_proc_status("Seccomp") != 0 {
            return println!(
                "the kernel, the nice value or a seccomp filter rules out the behaviour"
            );
        }
        run_in_task(move || {
            // `spin_until` yields the core, and so does not count as computing on a loaded machine.
            wait_until_with_sleep(|_| (), || get_scheduling_attributes().1 == 10_000_000);
            assert_eq!(get_scheduling_attributes().0, nice_value);
            assert_eq!(std::thread::spawn(get_scheduling_attributes).join().unwrap(), default);
            // Each of the pool's threads is back at the default once its task has waited.
            wait_until_with_sleep(thread::sleep, || {
                blocking(get_scheduling_attributes) == default
                    && get_scheduling_attributes() == default
            });
        });
    });
}
