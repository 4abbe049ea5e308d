//! Stepping an environment at random, before there is a policy for it.

use std::time::{Duration, Instant};

use surefoot_base::{Result, Watch};
use surefoot_env::Envs;
use surefoot_nn::Team;

use super::plan::{EnvShard, Quota, RolloutPlan};
use super::stepper::EnvOptions;
use super::worker::RolloutWorker;
use crate::policy::{Architecture, Description, MAX_PARAMETERS, Policy, PolicyCode};

const BUDGET: Duration = Duration::from_millis(5);
const MAX_STEPS: usize = 128;

/// A policy that tries every allowed action alike.
fn random_policy(envs: &dyn Envs, action_masking: bool) -> Result<Policy> {
    let description = Description {
        observation_space: envs.spec().observation_space.clone(),
        action_space: envs.spec().action_space.clone(),
        architecture: Architecture::Linear,
        frame_stack: None,
        images: Vec::new(),
        digit_base: None,
        has_value: false,
        env: None,
        max_episode_steps: None,
        action_masking,
        obeys_observed_mask: action_masking,
        seed: 0,
    };
    Policy::build(description, PolicyCode::default(), None, MAX_PARAMETERS)
}

/// Why the snapshots of `envs` cannot be trusted, if they cannot.
pub(crate) fn snapshot_fault(envs: Box<dyn Envs>, watch: &dyn Watch) -> Result<Option<String>> {
    let options =
        EnvOptions { max_episode_steps: None, action_masking: true, frame_stack: 1, clip_rewards: false };
    let (policy, shard) =
        (random_policy(&*envs, true)?, EnvShard { first: 0, count: envs.count(), seed: 0, options });
    RolloutWorker::new(envs, shard)?.check_snapshots(&policy, watch)
}

/// What a step of one of `envs` costs under a random policy that obeys masks, its share of resets included.
pub fn seconds_per_step(envs: Box<dyn Envs>, mut shard: EnvShard, watch: &dyn Watch) -> Result<f64> {
    shard.options.frame_stack = 1;
    let (policy, mut worker) =
        (random_policy(&*envs, shard.options.action_masking)?, RolloutWorker::new(envs, shard)?);
    let mut time = |steps: usize| {
        let start = Instant::now();
        worker
            .collect(
                &mut Team::default(),
                &policy,
                RolloutPlan { quota: Quota::Steps(steps), vine: None },
                watch,
            )
            .map(|()| start.elapsed())
    };
    // The first step pays for imports and the first reset.
    time(1)?;
    let mut steps = 1;
    loop {
        let elapsed = time(steps)?;
        if elapsed >= BUDGET || steps >= MAX_STEPS {
            return Ok(elapsed.as_secs_f64() / (steps * shard.count) as f64);
        }
        steps *= 2;
    }
}
