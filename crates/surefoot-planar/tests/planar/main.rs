//! Tests of the planar simulator that need no MuJoCo.

mod determinism;
mod mechanics;
mod tasks;

use surefoot_env::random::{self, RngExt};
use surefoot_env::{EnvError, Envs, Outcome, Snapshot};
use surefoot_planar::{Task, gymnasium};
use surefoot_simd::SimdLevel;

fn all_tasks() -> [Task; 4] {
    [gymnasium::hopper(), gymnasium::walker2d(), gymnasium::half_cheetah(), gymnasium::swimmer()]
}

/// Everything that one environment's step gives.
#[derive(Clone, Debug, PartialEq)]
struct Transition {
    state: Vec<f64>,
    observation: Vec<f32>,
    outcome: Outcome,
}

/// A batch of environments, without the buffers.
struct Rig(Box<dyn Envs>);

impl Rig {
    fn new(task: &Task, count: usize) -> Self {
        Self::at(SimdLevel::active(), task, count)
    }

    fn at(level: SimdLevel, task: &Task, count: usize) -> Self {
        Self(task.clone().factory_at(level).unwrap()(count))
    }

    fn reset(&mut self, env: usize, seed: Option<u64>) -> Vec<f32> {
        let mut observation = vec![0.0; self.0.spec().observation_space.width()];
        self.0.reset(&[env], seed.as_ref().map(std::slice::from_ref), &mut observation).unwrap();
        observation
    }

    fn state(&mut self, env: usize) -> Vec<f64> {
        self.0.snapshot(env).unwrap().numbers
    }

    fn place(&mut self, env: usize, state: &[f64]) {
        self.0.restore(env, &Snapshot { numbers: state.to_vec(), bytes: Vec::new() }, Some(0)).unwrap();
    }

    fn step(&mut self, envs: &[usize], actions: &[f32]) -> Result<Vec<Transition>, EnvError> {
        let width = self.0.spec().observation_space.width();
        let (mut observations, mut outcomes) =
            (vec![0.0; envs.len() * width], vec![Outcome::default(); envs.len()]);
        self.0.step(envs, actions, &mut observations, &mut outcomes)?;
        let rows = envs.iter().zip(observations.chunks(width)).zip(outcomes);
        Ok(rows
            .map(|((&env, seen), outcome)| Transition {
                state: self.state(env),
                observation: seen.to_vec(),
                outcome,
            })
            .collect())
    }

    /// Steps the first environment `steps` times with the same action.
    fn hold(&mut self, action: &[f32], steps: usize) -> Transition {
        (0..steps).map(|_| self.step(&[0], action).unwrap().remove(0)).last().unwrap()
    }

    /// Takes one step from each of `cases`, in the environments `envs`.
    fn try_cases(&mut self, envs: &[usize], cases: &[Case]) -> Vec<Transition> {
        envs.iter().zip(cases).for_each(|(&env, case)| self.place(env, &case.state));
        self.step(envs, &cases.iter().flat_map(|case| case.action.clone()).collect::<Vec<_>>()).unwrap()
    }
}

/// A state and an action to take in it.
#[derive(Clone)]
struct Case {
    state: Vec<f64>,
    action: Vec<f32>,
}

/// Moments of a robot that thrashes on after it falls, so that every kind of constraint is met.
fn thrashing(task: &Task, count: usize) -> Vec<Case> {
    let (mut rig, mut rng) = (Rig::new(task, 1), random::stream(1));
    let cases = (0..count).map(|index| {
        if index % 100 == 0 {
            rig.reset(0, None);
        }
        let action: Vec<f32> = (0..task.robot.motors()).map(|_| rng.random_range(-1.2..1.2)).collect();
        Case { state: rig.hold(&action, 6).state, action }
    });
    cases.collect()
}

fn largest_difference(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[track_caller]
fn assert_near(value: f64, expected: f64, tolerance: f64) {
    assert!((value - expected).abs() <= tolerance, "{value} is not within {tolerance} of {expected}");
}
