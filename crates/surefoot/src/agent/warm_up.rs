//! Measuring the environment before the first iteration. None of these steps counts as training.

use surefoot_base::{Result, Watch};
use surefoot_env::random;
use surefoot_settings::Settings;

use super::{Agent, action_size};
use crate::collect::{Quota, RolloutPlan, Sweep};
use crate::learner::Learner;
use crate::streams::Stream;

/// Steps of the untrained policy that seed the statistics of observations.
const WARM_UP_STEPS: usize = 1024;
/// Each move of the origin gains the 24 bits of an `f32`, and the widest type has 64.
const ORIGIN_MOVES: usize = 2;
/// The starts from which each size of action is tried, at least. Each gets both signs.
const SWEEP_STARTS: usize = 8;

impl Agent {
    /// Does what has to precede the first collection, if it has not been done.
    pub(super) fn prepare(&mut self, watch: &dyn Watch) -> Result<()> {
        if self.settings.fit_action_range && self.steps() == 0 && !self.policy().bounds.is_fitted() {
            self.fit_action_ranges(watch)?;
        }
        // After the sweep, which would throw away the episodes that this check starts.
        if self.folder.is_some() && !self.snapshots_checked {
            self.check_snapshots(watch)?;
        }
        if self.learner.observations.is_some() && self.policy().encoder.normalizer.is_none() {
            self.seed_statistics(watch)?;
        }
        Ok(())
    }

    fn fit_action_ranges(&mut self, watch: &dyn Watch) -> Result<()> {
        let (mut bounds, mut policy) =
            ((*self.policy().bounds).clone(), self.policy().ignoring_observations());
        let groups = bounds.doubtful_groups();
        if groups.is_empty() {
            return Ok(());
        }
        let resting = groups.concat();
        policy.bounds = bounds.unscaled(&resting).into();
        let seed = Stream::Sweep.seed(self.settings.seed);
        for moving in groups {
            // At a bound, half of the signs only rest.
            let starts = if bounds.is_one_sided(moving[0]) { 2 * SWEEP_STARTS } else { SWEEP_STARTS };
            let repeats = starts.div_ceil(self.settings.n_envs);
            let play = |size: f32| {
                let mut episodes = Vec::new();
                for (repeat, size) in (0..repeats as u64).flat_map(|repeat| [(repeat, size), (repeat, -size)])
                {
                    let seed = random::derive(seed, repeat);
                    let sweep = Sweep { seed, resting: resting.clone(), moving: moving.clone(), size };
                    episodes.extend(self.collector.sweep(&policy, sweep, watch)?);
                }
                Ok(episodes)
            };
            let size = action_size::find(bounds.reach(moving[0]), play)?;
            bounds.fit(&moving, size);
        }
        self.learner.policy.bounds = bounds.into();
        Ok(())
    }

    fn seed_statistics(&mut self, watch: &dyn Watch) -> Result<()> {
        let Learner { policy, progress, observations, .. } = &mut self.learner;
        let Settings { n_envs, n_steps, .. } = self.settings;
        // Someone who asks for short iterations may have a slow simulator.
        let steps = WARM_UP_STEPS.div_ceil(n_envs).min(n_steps.max(8));
        let (plan, rollout) =
            (RolloutPlan { quota: Quota::Steps(steps), vine: None }, &mut self.batch.rollout);
        for moves in 0.. {
            self.collector.collect(&mut self.pool, &policy.ignoring_observations(), plan, rollout, watch)?;
            self.collector.abandon_episodes(watch)?;
            progress.restarts += rollout.restarts;
            if moves == ORIGIN_MOVES || !policy.move_origin(rollout.observations.view()) {
                break;
            }
        }
        if let Some(statistics) = observations {
            for rows in [&rollout.observations, &rollout.finals] {
                statistics.observe(&mut self.pool.team(), &policy.encoder, rows.view(), false);
            }
        }
        self.learner.normalize();
        Ok(())
    }
}
