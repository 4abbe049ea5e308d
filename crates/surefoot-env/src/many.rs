//! The batch form of any [`Env`].

use crate::canvas::Frame;
use crate::env::{Action, Env};
use crate::envs::{EnvError, EnvSpec, Envs, NoSnapshot, Outcome, Snapshot, Status};
use crate::random::{self, Rng};

/// Several environments of one type, each with its own random stream.
pub struct Many<E> {
    spec: EnvSpec,
    members: Vec<Member<E>>,
    observation_width: usize,
    action_width: usize,
}

/// Aligned so that batches on different threads share no cache line.
#[repr(align(128))]
struct Member<E>(E, Rng);

impl<E: Env> Many<E> {
    /// Calls `make` `count` times, and at least once.
    pub fn new(count: usize, make: impl Fn() -> E) -> Self {
        let members: Vec<_> =
            (0..count.max(1)).map(|index| Member(make(), random::stream(index as u64))).collect();
        let first = &members[0].0;
        let spec = EnvSpec {
            observation_space: first.observation_space(),
            action_space: first.action_space(),
            max_episode_steps: first.max_episode_steps(),
        };
        Self {
            observation_width: spec.observation_space.width(),
            action_width: spec.action_space.width(),
            spec,
            members,
        }
    }
}

impl<E: Env> Envs for Many<E> {
    fn spec(&self) -> &EnvSpec {
        &self.spec
    }

    fn count(&self) -> usize {
        self.members.len()
    }

    fn reset(
        &mut self,
        envs: &[usize],
        seeds: Option<&[u64]>,
        observations: &mut [f32],
    ) -> Result<(), EnvError> {
        let width = self.observation_width;
        for (row, &index) in envs.iter().enumerate() {
            let Member(env, rng) = &mut self.members[index];
            if let Some(seeds) = seeds {
                *rng = random::stream(seeds[row]);
            }
            env.reset(rng, &mut observations[row * width..][..width]);
        }
        Ok(())
    }

    fn step(
        &mut self,
        envs: &[usize],
        actions: &[f32],
        observations: &mut [f32],
        outcomes: &mut [Outcome],
    ) -> Result<(), EnvError> {
        let (width, action_width) = (self.observation_width, self.action_width);
        for (row, &index) in envs.iter().enumerate() {
            let Member(env, rng) = &mut self.members[index];
            let action = Action(&actions[row * action_width..][..action_width]);
            let step = env.step(action, rng, &mut observations[row * width..][..width]);
            outcomes[row] =
                Outcome { reward: step.reward, status: Status::from_flags(step.terminated, step.truncated) };
        }
        Ok(())
    }

    fn mask(&mut self, env: usize) -> Result<Option<&[bool]>, EnvError> {
        Ok(self.members[env].0.action_mask())
    }

    fn render(&mut self, env: usize) -> Result<Option<Frame>, EnvError> {
        Ok(self.members[env].0.render())
    }

    fn snapshot(&mut self, env: usize) -> Result<Snapshot, EnvError> {
        let Member(env, rng) = &self.members[env];
        let numbers = env
            .snapshot()
            .ok_or_else(|| NoSnapshot("it does not implement `snapshot` and `restore`".into()))?;
        Ok(Snapshot { numbers, bytes: random::to_bytes(rng) })
    }

    fn restore(&mut self, env: usize, snapshot: &Snapshot, seed: Option<u64>) -> Result<(), EnvError> {
        let Member(env, rng) = &mut self.members[env];
        env.restore(&snapshot.numbers).ok_or("the environment refused its snapshot")?;
        *rng = random::resume(&snapshot.bytes, seed)?;
        Ok(())
    }
}
