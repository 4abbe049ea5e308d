//! Results do not depend on lanes, neighbours or history, and barely on the number type or instruction set.

use surefoot_env::Snapshot;
use surefoot_env::random::{self, RngExt};
use surefoot_planar::{Precision, Task, gymnasium};
use surefoot_simd::SimdLevel;

use crate::{Case, Rig, Transition, all_tasks, largest_difference, thrashing};

fn step_together(level: SimdLevel, task: &Task, cases: &[Case]) -> Vec<Transition> {
    Rig::at(level, task, cases.len()).try_cases(&Vec::from_iter(0..cases.len()), cases)
}

/// Unlike `==`, this tells −0 from 0.
#[track_caller]
fn assert_same_bits(a: &[Transition], b: &[Transition]) {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).for_each(|(a, b)| assert_eq!(format!("{a:?}"), format!("{b:?}")));
}

#[track_caller]
fn assert_nearly_all_close(a: &[Transition], b: &[Transition]) {
    let far = a.iter().zip(b).filter(|(a, b)| largest_difference(&a.state, &b.state) > 1e-3).count();
    assert!(far <= a.len() / 100, "{far} of {} states differ", a.len());
}

#[test]
fn a_step_is_the_same_alone_and_in_any_lane_of_any_subset() {
    let mut tangled = gymnasium::walker2d();
    tangled.robot.self_collision = true;
    for task in all_tasks().into_iter().chain([tangled]) {
        let cases = thrashing(&task, 300);
        for level in SimdLevel::available() {
            let (mut single, mut rig, mut rng) =
                (Rig::at(level, &task, 1), Rig::at(level, &task, 45), random::stream(2));
            let alone: Vec<_> = cases.chunks(1).flat_map(|case| single.try_cases(&[0], case)).collect();
            for round in 0..=40 {
                let envs: Vec<_> = (0..45).filter(|_| rng.random_range(0..40) < round).collect();
                let picks = envs.iter().map(|_| rng.random_range(0..cases.len()));
                let (picked, expected): (Vec<_>, Vec<_>) =
                    picks.map(|i| (cases[i].clone(), alone[i].clone())).unzip();
                assert_same_bits(&rig.try_cases(&envs, &picked), &expected);
            }
        }
    }
}

#[test]
fn environments_left_out_of_a_call_stay_as_they_are() {
    let mut rig = Rig::new(&gymnasium::hopper(), 3);
    (0..3).for_each(|env| drop(rig.reset(env, None)));
    let before = [0, 1, 2].map(|env| rig.0.snapshot(env).unwrap());
    rig.step(&[1], &[0.5; 3]).unwrap();
    assert_eq!([0, 1, 2].map(|env| rig.0.snapshot(env).unwrap() == before[env]), [true, false, true]);
}

#[test]
fn instruction_sets_agree() {
    let levels = SimdLevel::available();
    for task in all_tasks() {
        let cases = thrashing(&task, 500);
        let widest = step_together(levels[0], &task, &cases);
        for &level in &levels[1..] {
            let results = step_together(level, &task, &cases);
            // The portable level has no fused multiply-add.
            match level.name() {
                "portable" | "neon-tiles" => assert_nearly_all_close(&results, &widest),
                _ => assert_same_bits(&results, &widest),
            }
        }
    }
}

#[test]
fn single_precision_follows_double() {
    for task in all_tasks() {
        let cases = thrashing(&task, 1000);
        let [single, double] = [Precision::F32, Precision::F64]
            .map(|precision| step_together(SimdLevel::active(), &Task { precision, ..task.clone() }, &cases));
        assert_nearly_all_close(&single, &double);
        assert_ne!(single, double);
    }
}

#[test]
fn distance_from_the_start_costs_no_accuracy() {
    for task in all_tasks() {
        let mut cases = vec![thrashing(&task, 5).remove(4); 2];
        cases[1].state[0] += 1e5;
        let results = step_together(SimdLevel::active(), &task, &cases);
        assert_eq!(results[0].observation, results[1].observation);
        crate::assert_near(results[0].outcome.reward, results[1].outcome.reward, 1e-8);
    }
}

#[test]
fn a_snapshot_repeats_steps_and_resets_in_another_batch() {
    for task in all_tasks() {
        let action = vec![0.4; task.robot.motors()];
        let (mut original, mut copy) = (Rig::new(&task, 1), Rig::new(&task, 5));
        original.reset(0, Some(3));
        original.hold(&action, 30);
        let snapshot = original.0.snapshot(0).unwrap();
        copy.0.restore(0, &snapshot, None).unwrap();
        assert_eq!(copy.0.snapshot(0).unwrap(), snapshot);
        assert_same_bits(&[copy.hold(&action, 30)], &[original.hold(&action, 30)]);
        assert_eq!(copy.reset(0, None), original.reset(0, None));

        copy.0.restore(0, &snapshot, Some(9)).unwrap();
        assert_eq!(copy.reset(0, None), original.reset(0, Some(9)));
    }
}

#[test]
fn a_wrong_snapshot_is_refused_and_changes_nothing() {
    let mut rig = Rig::new(&gymnasium::hopper(), 1);
    let old = rig.0.snapshot(0).unwrap();
    rig.reset(0, Some(1));
    let before = rig.0.snapshot(0).unwrap();
    for (wrong, reason) in [
        (Snapshot { numbers: vec![0.0; 18], ..old.clone() }, "12 numbers"),
        (Snapshot { numbers: vec![f64::NAN; 12], ..old.clone() }, "non-finite"),
        (Snapshot { bytes: vec![1, 2, 3], ..old }, "random stream"),
    ] {
        assert!(rig.0.restore(0, &wrong, None).unwrap_err().to_string().contains(reason));
        assert_eq!(rig.0.snapshot(0).unwrap(), before);
    }
}

#[test]
fn a_non_finite_state_is_an_error_that_spares_the_neighbours() {
    let task = gymnasium::hopper();
    let mut rig = Rig::new(&task, 2);
    let error = rig.step(&[0, 1], &[0.3, 0.3, 0.3, 0.3, f32::NAN, 0.3]).unwrap_err();
    assert!(error.to_string().contains("environment 1 has a non-finite"), "{error}");
    assert_eq!(rig.state(0), Rig::new(&task, 1).hold(&[0.3; 3], 1).state);
    assert!(rig.step(&[1], &[0.0; 3]).is_err());
    rig.reset(1, None);
    assert!(rig.step(&[1], &[0.0; 3]).is_ok());
}
