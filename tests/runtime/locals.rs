//! What a task or a thread leaves behind when it ends.

use std::cell::{Cell, RefCell};
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use greenstd::os::unix::net::UnixStream;
use greenstd::thread::{self, Builder};
use greenstd::{blocking, task_local};

use crate::support::tasks::*;
use crate::support::{Child, count_open_descriptors, ms, run_with_workers, skip_in_mode};

struct OnDrop(fn());

impl Drop for OnDrop {
    fn drop(&mut self) {
        self.0();
    }
}

task_local!(static LAST_WORDS: RefCell<Option<OnDrop>> = RefCell::new(None));

#[test]
#[cfg(panic = "unwind")]
fn a_task_local_that_panics_on_drop_aborts_as_a_thread_local_does() {
    for home in [Builder::same_worker, Builder::dedicated_thread] {
        let body = || LAST_WORDS.set(Some(OnDrop(|| panic!("on purpose"))));
        Child::new().inspect(
            || drop(home(Builder::new()).spawn(body).unwrap().join()),
            |outcome| {
                assert!(outcome.aborted());
                outcome.assert_stderr_has(&["a task-local value panicked on drop"]);
            },
        );
    }
}

#[test]
#[cfg(panic = "unwind")]
fn a_scope_ends_when_a_refused_closure_panics_on_drop() {
    run_in_task_and_thread(|| {
        let captured = OnDrop(|| panic!("on purpose"));
        let refused = Builder::new().stack_size(usize::MAX);
        let scope = || thread::scope(|s| drop(refused.spawn_scoped(s, move || drop(captured))));
        let panic = catch_unwind(AssertUnwindSafe(scope)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"on purpose"));
    });
}

#[test]
fn a_cell_in_a_task_local_changes_for_its_owner_alone() {
    task_local!(static COUNT: Cell<u32> = Cell::new(10));
    run_in_task_and_thread(|| {
        COUNT.update(|count| count + 1);
        let other_task = greenstd::spawn(|| {
            COUNT.update(|count| count * 2);
            COUNT.get()
        });
        assert_eq!(other_task.join().unwrap(), 20);
        assert_eq!((COUNT.replace(5), COUNT.take(), COUNT.get()), (11, 5, 0));
    });
}

#[test]
fn a_ref_cell_in_a_task_local_changes_for_its_owner_alone() {
    task_local!(static SEEN: RefCell<Vec<u8>> = RefCell::new(vec![1]));
    run_in_task_and_thread(|| {
        SEEN.with_borrow_mut(|seen| seen.push(2));
        assert_eq!(greenstd::spawn(|| SEEN.take()).join().unwrap(), [1]);
        assert_eq!(SEEN.replace(vec![3]), [1, 2]);
        SEEN.set(vec![4]);
        SEEN.with_borrow(|seen| assert_eq!(seen, &[4]));
    });
}

#[test]
fn a_blocking_call_never_sees_the_task_locals_of_an_earlier_one() {
    skip_in_mode!(OsThread, "a blocking call does not use the pool");
    task_local!(static USER: Cell<u32> = Cell::new(0));
    run_isolated_in_task(|| {
        (1..200).for_each(|user| assert_eq!(blocking(|| USER.replace(user)), 0))
    });
}

#[test]
fn threads_that_wait_in_their_last_destructor_leak_no_descriptor() {
    fn wait_on_a_socket() {
        let (mut stream, _peer) = UnixStream::pair().unwrap();
        stream.set_read_timeout(Some(ms(1))).unwrap();
        stream.read_exact(&mut [0]).unwrap_err();
    }
    // Systems differ in the order of destructors, so one is made on each side of the first wait.
    thread_local! {
        static BEFORE: OnDrop = const { OnDrop(wait_on_a_socket) };
        static AFTER: OnDrop = const { OnDrop(wait_on_a_socket) };
    }
    let life = || {
        BEFORE.with(|_| wait_on_a_socket());
        AFTER.with(|_| ());
    };
    run_with_workers(1, || {
        let before = count_open_descriptors();
        (0..20).for_each(|_| std::thread::spawn(life).join().unwrap());
        assert_eq!(count_open_descriptors(), before);
    });
}
