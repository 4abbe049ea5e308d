//! Timing an environment, to decide where to run it.

use std::time::{Duration, Instant};

use surefoot_env::Envs;

use super::runner::{Plan, Quota, Runner, Share};
use crate::error::Result;
use crate::policy::{Architecture, Description, MAX_PARAMETERS, Policy};
use crate::watch::Watch;

const BUDGET: Duration = Duration::from_millis(5);
const MAX_STEPS: usize = 128;

/// What a step of one of `envs` costs under a random policy that obeys masks, its share of resets included.
pub fn seconds_per_step(envs: Box<dyn Envs>, mut share: Share, watch: &dyn Watch) -> Result<f64> {
    share.rules.frame_stack = 1;
    let description = Description {
        observation_space: envs.spec().observation_space.clone(),
        action_space: envs.spec().action_space.clone(),
        architecture: Architecture::Linear,
        frame_stack: None,
        images: Vec::new(),
        has_value: false,
        env: None,
        max_episode_steps: None,
        action_masking: share.rules.action_masking,
        seed: 0,
    };
    let (policy, mut runner) =
        (Policy::build(description, &Default::default(), None, MAX_PARAMETERS)?, Runner::new(envs, share)?);
    let mut time = |steps: usize| {
        let start = Instant::now();
        runner
            .collect(&policy, Plan { quota: Quota::Steps(steps), vine: None }, watch)
            .map(|()| start.elapsed())
    };
    // The first step pays for imports and the first reset.
    time(1)?;
    let mut steps = 1;
    loop {
        let elapsed = time(steps)?;
        if elapsed >= BUDGET || steps >= MAX_STEPS {
            return Ok(elapsed.as_secs_f64() / (steps * share.count) as f64);
        }
        steps *= 2;
    }
}
