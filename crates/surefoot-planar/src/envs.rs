//! A task's environments, which step together.

use std::sync::Arc;

use surefoot_env::builtin::{Factory, Options};
use surefoot_env::{EnvError, EnvSpec, Envs, Frame, Outcome, Rng, Snapshot, random};
use surefoot_simd::SimdLevel;

use crate::physics::{self, Physics};
use crate::task::Task;

impl Task {
    /// The factory of this task's environments, or what is wrong with the task.
    pub fn factory(self) -> Result<Factory, String> {
        self.factory_at(SimdLevel::active())
    }

    /// Like [`factory`](Self::factory), for a chosen instruction set.
    pub fn factory_at(self, level: SimdLevel) -> Result<Factory, String> {
        self.check()?;
        Ok(Arc::new(move |count| Box::new(RobotEnvs::new(self.clone(), count, level)) as Box<dyn Envs>))
    }

    /// Like [`factory`](Self::factory), after applying keyword options with Gymnasium's names.
    pub fn open(self, options: &Options) -> Result<Factory, String> {
        self.with_options(options)?.factory()
    }
}

struct RobotEnvs {
    task: Task,
    spec: EnvSpec,
    physics: Box<dyn Physics>,
    /// A row for each environment: MuJoCo's `qpos`, then its `qvel`. Nothing else lasts from step to step.
    states: Vec<f64>,
    streams: Vec<Rng>,
    x_before: Vec<f64>,
    state_width: usize,
    observation_width: usize,
    action_width: usize,
}

impl RobotEnvs {
    /// Makes `count` environments, and at least one.
    pub fn new(task: Task, count: usize, level: SimdLevel) -> Self {
        let (count, spec, state_width) = (count.max(1), task.spec(), 2 * task.robot.coordinates());
        let mut states = vec![0.0; count * state_width];
        states.chunks_mut(state_width).for_each(|state| state[1] = task.robot.rest_z);
        Self {
            physics: physics::compile(&task.robot, task.precision, level),
            states,
            streams: (0..count as u64).map(random::stream).collect(),
            x_before: vec![0.0; count],
            state_width,
            observation_width: spec.observation_space.width(),
            action_width: spec.action_space.width(),
            spec,
            task,
        }
    }

    fn row(&self, env: usize) -> std::ops::Range<usize> {
        env * self.state_width..(env + 1) * self.state_width
    }
}

impl Envs for RobotEnvs {
    fn spec(&self) -> &EnvSpec {
        &self.spec
    }

    fn count(&self) -> usize {
        self.streams.len()
    }

    fn reset(&mut self, envs: &[usize], seeds: Option<&[u64]>, first: &mut [f32]) -> Result<(), EnvError> {
        let observations = first[..envs.len() * self.observation_width].chunks_mut(self.observation_width);
        for (index, (&env, observation)) in envs.iter().zip(observations).enumerate() {
            if let Some(seeds) = seeds {
                self.streams[env] = random::stream(seeds[index]);
            }
            let row = self.row(env);
            let state = &mut self.states[row];
            self.task.start(&mut self.streams[env], state);
            self.task.observe(state, observation);
        }
        Ok(())
    }

    /// Steps all of `envs`, and then fails if any of them has left the finite numbers.
    fn step(
        &mut self,
        envs: &[usize],
        actions: &[f32],
        observations: &mut [f32],
        outcomes: &mut [Outcome],
    ) -> Result<(), EnvError> {
        for &env in envs {
            self.x_before[env] = self.states[env * self.state_width];
        }
        self.physics.advance(envs, &mut self.states, actions, self.task.frame_skip);
        let mut failure = None;
        for (index, &env) in envs.iter().enumerate() {
            let state = &self.states[self.row(env)];
            let action = &actions[index * self.action_width..][..self.action_width];
            self.task.observe(
                state,
                &mut observations[index * self.observation_width..][..self.observation_width],
            );
            outcomes[index] = self.task.judge(self.x_before[env], state, action);
            if !(all_finite(state) && outcomes[index].reward.is_finite()) {
                failure.get_or_insert((env, action));
            }
        }
        failure.map_or(Ok(()), |(env, action)| {
            Err(format!("environment {env} has a non-finite state or reward after the action {action:?}")
                .into())
        })
    }

    fn render(&mut self, env: usize) -> Result<Option<Frame>, EnvError> {
        Ok(Some(crate::picture::draw(&self.task, &self.states[self.row(env)])))
    }

    fn snapshot(&mut self, env: usize) -> Result<Snapshot, EnvError> {
        Ok(Snapshot {
            numbers: self.states[self.row(env)].to_vec(),
            bytes: random::to_bytes(&self.streams[env]),
        })
    }

    fn restore(&mut self, env: usize, snapshot: &Snapshot, seed: Option<u64>) -> Result<(), EnvError> {
        let (wanted, given) = (self.state_width, snapshot.numbers.len());
        if given != wanted {
            return Err(
                format!("a snapshot of this robot has {wanted} numbers (qpos, qvel), not {given}").into()
            );
        }
        if !all_finite(&snapshot.numbers) {
            return Err("the snapshot has a non-finite number".into());
        }
        self.streams[env] = random::resume(&snapshot.bytes, seed)?;
        let row = self.row(env);
        self.states[row].copy_from_slice(&snapshot.numbers);
        Ok(())
    }
}

/// With no early exit, the loop vectorises.
#[inline]
fn all_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}
