//! What the settings say about collecting.

use surefoot_base::{Result, refuse};
use surefoot_settings::{Proposal, Sampling, Settings, VineEstimator};

use crate::collect::{EnvOptions, EnvShard, FirstAction, Quota, RolloutPlan, VinePlan};
use crate::policy::ActionLayout;
use crate::streams::Stream;

/// A branch without a critic runs to the end of its episode, or for this many steps.
const MAX_LENGTH: usize = 1_000_000;

pub(super) fn plan(settings: &Settings, layout: &ActionLayout) -> Result<RolloutPlan> {
    Ok(RolloutPlan {
        quota: settings.n_episodes.map_or(Quota::Steps(settings.n_steps), Quota::Episodes),
        vine: (settings.sampling == Sampling::Vine).then(|| vine_plan(settings, layout)).transpose()?,
    })
}

fn vine_plan(settings: &Settings, layout: &ActionLayout) -> Result<VinePlan> {
    let (first_action, actions) =
        match (settings.vine_estimator, layout.single_choice(), settings.vine_proposal) {
            (VineEstimator::AllActions, None, _) => {
                refuse!("the all_actions estimator needs a Discrete action space")
            }
            (VineEstimator::AllActions, Some(count), _) => (FirstAction::Each, count),
            (VineEstimator::Auto, Some(count), _) if count <= settings.vine_actions => {
                (FirstAction::Each, count)
            }
            (_, _, Proposal::Uniform) if layout.gaussians() > 0 => {
                refuse!("a uniform proposal cannot cover a Gaussian policy: use vine_proposal=\"policy\"")
            }
            (_, _, Proposal::Uniform) => (FirstAction::Uniform, settings.vine_actions),
            (_, _, Proposal::Policy) => (FirstAction::Policy, settings.vine_actions),
        };
    let Settings { gamma, common_random_numbers, vine_fraction: fraction, .. } = *settings;
    let length = if settings.bootstraps() { settings.vine_length } else { MAX_LENGTH };
    Ok(VinePlan { fraction, actions, first_action, length, gamma, common_random_numbers })
}

impl EnvShard {
    /// Splits a run's environments evenly into at most `parts` shards.
    pub fn split(settings: &Settings, parts: usize) -> Vec<Self> {
        let Settings { n_envs, max_episode_steps, action_masking, frame_stack, clip_rewards, .. } = *settings;
        let options = EnvOptions { max_episode_steps, action_masking, frame_stack, clip_rewards };
        let parts = parts.clamp(1, n_envs);
        let shard = |part| {
            let first = part * n_envs / parts;
            let count = (part + 1) * n_envs / parts - first;
            Self { first, count, seed: Stream::Environments.seed(settings.seed), options }
        };
        (0..parts).map(shard).collect()
    }
}
