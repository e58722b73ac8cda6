use std::cell::Cell;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use super::lib::sync::atomic::AtomicUsize;
use super::lib::sync::atomic::Ordering::SeqCst;
use super::lib::sync::{Arc, LazyLock, Once, OnceLock, OnceState};
use super::lib::thread;
use super::{run_test, sleep_to_let_others_block};
use crate::support::catch_panic_message;

#[test]
fn the_types_have_their_traits() {
    assert_implements!(Once, OnceLock<u8>, LazyLock<u8>: Debug + Send + Sync + Unpin);
    assert_implements!(Once, OnceLock<u8>, LazyLock<u8>: UnwindSafe + RefUnwindSafe);
    assert_implements!(OnceLock<u8>: Clone + Default + Eq + From<u8>);
    assert_implements!(OnceLock<Cell<u8>>, LazyLock<Cell<u8>>: Send + Default);
    assert_implements!(OnceState: Debug);
    assert_not_implements!(OnceLock<Cell<u8>>: Sync);
    assert_not_implements!(LazyLock<Cell<u8>>: Sync);
    assert_not_implements!(OnceLock<std::sync::MutexGuard<'_, u8>>: Sync);
    assert_not_implements!(LazyLock<u8, Box<dyn FnOnce() -> u8>>: Sync);
}

#[test]
fn racing_callers_wait_for_one_initialiser() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static ONCE: Once = Once::new();
    static CELL: OnceLock<usize> = OnceLock::new();
    static LAZY: LazyLock<usize> = LazyLock::new(initialize_slowly);

    fn initialize_slowly() -> usize {
        sleep_to_let_others_block();
        CALLS.fetch_add(1, SeqCst)
    }

    run_test(|| {
        thread::scope(|scope| {
            scope.spawn(|| {
                ONCE.wait();
                assert!(ONCE.is_completed());
                assert_eq!(*CELL.wait(), 1);
            });
            for _ in 0..5 {
                scope.spawn(|| {
                    ONCE.call_once(|| assert_eq!(initialize_slowly(), 0));
                    assert_eq!((*CELL.get_or_init(initialize_slowly), *LAZY), (1, 2));
                });
            }
        });
        assert_eq!(CALLS.load(SeqCst), 3);
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_panic_poisons_a_once_until_it_is_forced() {
    run_test(|| {
        let once = Once::new();
        assert_eq!(format!("{once:?}"), "Once { .. }");
        catch_panic_message(|| once.call_once_force(|state| assert!(state.is_poisoned())));
        assert!(!once.is_completed());
        let poisoned = "Once instance has previously been poisoned";
        assert_eq!(catch_panic_message(|| once.call_once(|| ())), poisoned);
        assert_eq!(catch_panic_message(|| once.wait()), poisoned);
        thread::scope(|scope| {
            scope.spawn(|| once.wait_force());
            sleep_to_let_others_block();
            once.call_once_force(|s| assert_eq!(format!("{s:?}"), "OnceState { poisoned: true }"));
        });
        once.call_once(|| unreachable!());
        once.call_once_force(|_| unreachable!());
    });
}

#[test]
fn a_once_lock_is_set_once_and_can_be_emptied() {
    run_test(|| {
        let mut cell = OnceLock::new();
        assert_eq!(format!("{cell:?}"), "OnceLock(<uninit>)");
        assert!(cell.get().is_none() && cell.get_mut().is_none() && cell.take().is_none());
        #[cfg(panic = "unwind")]
        catch_panic_message(|| cell.get_or_init(|| panic!("does not poison")));
        assert_eq!((cell.set(1), cell.set(2)), (Ok(()), Err(2)));
        *cell.get_mut().unwrap() += 2;
        assert_eq!(format!("{cell:?}"), "OnceLock(3)");
        assert!(cell.clone() == OnceLock::from(3) && cell != OnceLock::new());
        assert_eq!((cell.take(), cell.get()), (Some(3), None));
        assert_eq!(*cell.get_or_init(|| 4), 4);
        assert_eq!(cell.into_inner(), Some(4));
    });
}

#[cfg(panic = "unwind")]
#[test]
fn a_lazy_lock_is_poisoned_permanently() {
    run_test(|| {
        let lazy: LazyLock<u8> = LazyLock::default();
        assert_eq!(format!("{lazy:?}"), "LazyLock(<uninit>)");
        assert_eq!(*LazyLock::force(&lazy), 0);
        assert_eq!(format!("{lazy:?}"), "LazyLock(0)");

        let broken: LazyLock<u8> = LazyLock::new(|| panic!("first"));
        assert_eq!(catch_panic_message(|| *broken), "first");
        assert!(catch_panic_message(|| *broken).ends_with("instance has previously been poisoned"));
    });
}

#[rustversion::since(1.100)]
#[test]
fn a_default_once_has_not_run() {
    run_test(|| {
        let once = Once::default();
        assert!(!once.is_completed());
        once.call_once(|| ());
        assert!(once.is_completed());
    });
}

#[test]
fn a_lazy_lock_made_from_a_value_starts_with_it() {
    run_test(|| {
        let mut lazy: LazyLock<u8> = LazyLock::from(7);
        assert_eq!(LazyLock::get(&lazy), Some(&7));
        *lazy += 1;
        assert_eq!(format!("{lazy:?}"), "LazyLock(8)");
    });
}

#[test]
fn a_lazy_lock_can_be_inspected_and_changed() {
    run_test(|| {
        let mut lazy = LazyLock::new(|| 1);
        assert!(LazyLock::get(&lazy).is_none() && LazyLock::get_mut(&mut lazy).is_none());
        *LazyLock::force_mut(&mut lazy) += 1;
        *LazyLock::get_mut(&mut lazy).unwrap() += 1;
        *lazy += 1;
        assert_eq!(LazyLock::get(&lazy), Some(&4));
    });
}

#[test]
fn cells_drop_what_they_hold() {
    run_test(|| {
        let counted = Arc::new(());
        let [a, b, c] = [(); 3].map(|()| Arc::clone(&counted));
        let cells = (OnceLock::from(a), LazyLock::new(|| b), LazyLock::new(|| c));
        LazyLock::force(&cells.1);
        assert_eq!(Arc::strong_count(&counted), 4);
        drop(cells);
        assert_eq!(Arc::strong_count(&counted), 1);
    });
}
