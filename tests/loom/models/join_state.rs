use std::rc::Rc;

use crate::checker::{Data, explore, spawn};
use crate::sched::WaitReason;
use crate::sched::join_state::JoinState;

#[derive(Default)]
struct Job {
    join_state: JoinState,
    result: Data,
    /// What the handle uses while the job runs.
    name: Data,
}

impl Job {
    /// Returns whether this side freed the memory.
    fn run(&self) -> bool {
        self.result.bump();
        self.free_if(self.join_state.finish())
    }

    fn free_if(&self, is_last: bool) -> bool {
        if is_last {
            self.result.bump();
            self.name.bump();
        }
        is_last
    }
}

#[test]
fn a_joiner_gets_the_result_and_the_memory() {
    explore(|| {
        let job = Rc::<Job>::default();
        let runner = spawn(&job, Job::run);
        job.join_state.wait(WaitReason::Join);
        assert_eq!(job.result.get(), 1);
        job.free_if(true);
        assert!(!runner.join().unwrap());
    });
}

#[test]
fn exactly_one_side_frees_a_detached_job() {
    let results = explore(|| {
        let job = Rc::<Job>::default();
        let runner = spawn(&job, Job::run);
        job.name.bump();
        (
            job.free_if(job.join_state.detach(|| unreachable!("the result is not released"))),
            runner.join().unwrap(),
        )
    });
    assert_eq!(results, [(false, true), (true, false)]);
}

impl Job {
    /// Returns whether this side dropped the result early, and whether it freed the memory.
    fn run_and_release_result(&self) -> (bool, bool) {
        self.result.bump();
        let is_result_ours = !self.join_state.try_release_result();
        if is_result_ours {
            self.result.bump();
        }
        (is_result_ours, self.free_if(self.join_state.finish()))
    }
}

#[test]
fn a_job_that_has_released_its_result_never_drops_it_later() {
    let results = explore(|| {
        let job = Rc::<Job>::default();
        let runner = spawn(&job, Job::run_and_release_result);
        let mut did_handle_drop = false;
        let did_handle_free = job.free_if(job.join_state.detach(|| {
            job.result.bump();
            did_handle_drop = true;
        }));
        let (did_job_drop, did_job_free) = runner.join().unwrap();
        assert_ne!(did_handle_free, did_job_free);
        (did_job_drop, did_handle_drop, did_job_free)
    });
    let expected =
        [(false, false, false), (false, true, false), (false, true, true), (true, false, true)];
    assert_eq!(results, expected);
}

#[test]
fn a_joiner_waits_past_the_release_of_the_result() {
    explore(|| {
        let job = Rc::<Job>::default();
        let runner = spawn(&job, |job| {
            job.result.bump();
            assert!(job.join_state.try_release_result());
            job.name.bump();
            job.join_state.finish()
        });
        job.join_state.wait(WaitReason::Join);
        assert_eq!((job.result.get(), job.name.get()), (1, 1));
        assert!(!runner.join().unwrap());
    });
}
