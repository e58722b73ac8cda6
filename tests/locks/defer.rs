use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use greenstd::defer;

#[test]
fn deferred_statements_run_last_first_on_every_way_out() {
    let exits: &[fn() -> Option<()>] = &[
        || Some(()),
        || None,
        #[cfg(panic = "unwind")]
        || panic!("expected"),
    ];
    for exit in exits {
        let steps = RefCell::new(Vec::new());
        let body = || {
            defer!(steps.borrow_mut().push(3));
            defer! {
                steps.borrow_mut().push(1);
                steps.borrow_mut().push(2);
            }
            exit()?;
            Some(())
        };
        let _ = catch_unwind(AssertUnwindSafe(body));
        assert_eq!(*steps.borrow(), [1, 2, 3]);
    }
}

#[test]
fn a_deferred_call_may_consume_its_captures_and_return_a_result() {
    let (sender, receiver) = std::sync::mpsc::channel();
    for round in 0..2 {
        let message = round.to_string();
        defer!(sender.send(message));
        assert!(receiver.try_iter().eq((0..round).map(|earlier| earlier.to_string())));
    }
    assert_eq!(receiver.try_recv().unwrap(), "1");
}
