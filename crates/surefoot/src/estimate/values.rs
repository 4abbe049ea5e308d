//! What is learned about returns, and keeping it on the scale of the rewards.

use serde::{Deserialize, Serialize};
use surefoot_nn::Model;

use super::critic::{Critic, ValueNetwork};
use super::linear_baseline::LinearBaseline;
use super::reward_scale::RewardScale;
use super::samples::Samples;
use super::value_scale::{RunningTargets, ValueScale};
use crate::collect::Rollout;
use crate::policy::Policy;

/// The settings `normalize_rewards`, `recenter_values` and `normalize_advantage`.
#[derive(Clone, Copy)]
pub(crate) struct ValueOptions {
    pub follows_targets: bool,
    /// Whether a constant may be taken from every reward, because it would drop out of the advantages.
    pub offsets_rewards: bool,
    pub recentres: bool,
    pub standardizes_advantages: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ValueStatistics {
    pub rewards: RewardScale,
    pub targets: RunningTargets,
    /// The scale of values and advantages, once a target has been other than zero.
    pub scale: Option<ValueScale>,
}

#[derive(Clone)]
pub(crate) struct Values {
    pub critic: Option<Critic>,
    pub linear_baseline: Option<LinearBaseline>,
    pub statistics: ValueStatistics,
}

impl Values {
    /// The critic's network, if it has one of its own.
    pub fn critic_model(&self) -> Option<&dyn Model> {
        self.critic.as_ref().and_then(Critic::model)
    }

    pub fn critic_network(&mut self) -> Option<&mut ValueNetwork> {
        self.critic.as_mut()?.network.as_mut()
    }

    /// Takes a batch's targets into their running statistics. The scale follows those if it `is_due`.
    pub fn track_targets(
        &mut self,
        options: ValueOptions,
        policy: &mut Policy,
        samples: &Samples,
        is_due: bool,
    ) {
        let statistics = &mut self.statistics;
        statistics.targets.add(&samples.targets);
        if options.follows_targets
            && (is_due || statistics.scale.is_none())
            && let Some(scale) = statistics.targets.scale()
        {
            statistics.scale = Some(scale);
            self.critic.iter_mut().for_each(|critic| critic.rescale(policy, scale));
        }
        if let Some(critic) = self.critic.as_mut().filter(|_| options.recentres) {
            critic.recentre(samples);
        }
    }

    /// Standardises the advantages, or else divides them by the unit of values.
    pub fn scale_advantages(&self, options: ValueOptions, samples: &mut Samples) {
        let unit = self.statistics.scale.map_or(1.0, |scale| scale.unit.into());
        samples.scale_advantages((!options.standardizes_advantages).then_some(unit));
    }

    /// Starts the values and their scale anew, if the rewards that they come from have stopped occurring.
    pub fn drop_if_stale(
        &mut self,
        policy: &mut Policy,
        rollout: &Rollout,
        gamma: f64,
        longest_episode: u64,
    ) {
        let ValueStatistics { rewards, targets, scale } = &mut self.statistics;
        if scale
            .is_some_and(|scale| rewards.are_values_stale(rollout, gamma, longest_episode, scale.unit.into()))
        {
            (*targets, *scale) = Default::default();
            self.critic.iter_mut().for_each(|critic| critic.reset(policy));
        }
    }
}
