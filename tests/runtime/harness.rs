//! Every other test trusts the harness to notice a failure.

use crate::support::{Child, get_worker_count, ms, run_with_workers};

#[test]
fn each_child_runs_its_own_body() {
    for count in [1, 3] {
        Child::new().workers(count).inspect(
            || eprint!("{count} and {}", get_worker_count()),
            |outcome| {
                assert!(outcome.succeeded());
                assert_eq!(outcome.stderr, format!("{count} and {count}"));
            },
        );
    }
}

#[test]
fn a_body_that_panics_or_exits_early_has_not_succeeded() {
    let bodies: [fn(); 2] = [|| panic!("on purpose"), || std::process::exit(0)];
    for body in bodies {
        Child::new().inspect(body, |outcome| assert!(!outcome.succeeded()));
    }
}

#[test]
#[should_panic(expected = "the child hung")]
fn a_child_that_hangs_fails_its_test() {
    let child = Child::new().timeout(ms(100));
    child.run(|| std::thread::sleep(ms(60_000)));
}

#[cfg(panic = "unwind")]
#[test]
fn a_child_that_finds_no_test_is_noticed() {
    let misnamed = std::thread::Builder::new().name("no such test".into());
    let attempt = misnamed.spawn(|| run_with_workers(1, || ()));
    let panic = attempt.unwrap().join().unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"the child ran no test"));
}
