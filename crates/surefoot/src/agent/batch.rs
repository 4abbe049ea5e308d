//! One iteration's data, open to inspection.

use surefoot_base::{Result, refuse};
use surefoot_nn::Rows;

use crate::collect::{End, Rollout};
use crate::estimate::{Samples, with_offset};
use crate::policy::Policy;

/// What [`Agent::collect`](super::Agent::collect) returns: a row per state, in time order within each environment.
///
/// A state has [`Batch::actions_per_state`] actions. For vine the rows are the states that have branches.
#[derive(Clone, Default)]
pub struct Batch {
    pub(crate) rollout: Rollout,
    pub(crate) samples: Samples,
    /// The policy that collected it, in a batch that has left the agent.
    pub(super) policy: Option<Policy>,
    pub(super) collect_seconds: f64,
}

impl Batch {
    fn gather<T: Copy>(&self, column: &[T]) -> Vec<T> {
        let width = column.len() / self.rollout.rows().max(1);
        self.samples
            .states
            .iter()
            .flat_map(|&row| &column[row as usize * width..][..width])
            .copied()
            .collect()
    }

    fn stored_observations(&self) -> Rows {
        self.rollout.observations.view().gather(self.samples.states.iter().map(|&row| row as usize))
    }

    fn ends(&self, end: End) -> Vec<bool> {
        let mut flags = vec![false; self.rollout.rows()];
        self.rollout.segments.iter().for_each(|segment| flags[segment.rows.end - 1] = segment.end == end);
        self.gather(&flags)
    }

    /// One for single-path sampling, and the number of branches for vine.
    pub fn actions_per_state(&self) -> usize {
        self.samples.actions_per_state
    }

    /// The raw observations.
    pub fn observations(&self) -> Vec<f32> {
        let stored = self.stored_observations();
        self.policy.as_ref().map_or_else(Vec::new, |policy| policy.observations(stored.view()))
    }

    /// The same without rounding: the observations less the [`Policy::origin`], and that origin.
    pub fn relative_observations(&self) -> (Vec<f32>, &[f64]) {
        let stored = self.stored_observations();
        self.policy
            .as_ref()
            .map_or_default(|policy| (policy.encoder.raw(stored.view()).into(), policy.origin()))
    }

    /// The sampled actions in the environment's units, before clipping.
    pub fn actions(&self) -> Vec<f32> {
        self.policy
            .as_ref()
            .map_or_else(Vec::new, |policy| policy.bounds.unclipped(&self.gather(&self.samples.actions)))
    }

    /// Each action's log-probability under the policy that collected.
    pub fn log_probs(&self) -> Vec<f32> {
        let log_volume = self.policy.as_ref().map_or(0.0, |policy| policy.bounds.log_volume());
        self.gather(&self.samples.sampled).iter().map(|action| action.log_prob - log_volume).collect()
    }

    /// Each action's target less its baseline, in the environment's units.
    pub fn advantages(&self) -> Vec<f32> {
        self.gather(&self.samples.sampled).iter().map(|action| action.advantage).collect()
    }

    /// Replaces the [`Batch::advantages`].
    pub fn set_advantages(&mut self, advantages: &[f32]) -> Result<()> {
        let Samples { states, sampled, actions_per_state: count, .. } = &mut self.samples;
        if advantages.len() != states.len() * *count {
            refuse!("the batch has {} advantages, not {}", states.len() * *count, advantages.len());
        }
        if let Some(index) = advantages.iter().position(|advantage| !advantage.is_finite()) {
            refuse!("advantage {index} is {}, and must be finite", advantages[index]);
        }
        for (index, &advantage) in advantages.iter().enumerate() {
            sampled[states[index / *count] as usize * *count + index % *count].advantage = advantage;
        }
        Ok(())
    }

    /// The raw reward of the step taken from each state.
    pub fn rewards(&self) -> Vec<f64> {
        self.gather(&self.rollout.rewards)
    }

    /// What the critic said of each step; empty without a critic.
    pub fn values(&self) -> Vec<f32> {
        with_offset(self.gather(&self.samples.values), self.samples.value_offset)
    }

    /// The targets, which the critic learns.
    pub fn returns(&self) -> Vec<f32> {
        with_offset(self.gather(&self.samples.targets), self.samples.value_offset)
    }

    /// Whether the step ended its task.
    pub fn terminated(&self) -> Vec<bool> {
        self.ends(End::Terminated)
    }

    /// Whether the step ended its episode without ending the task.
    pub fn truncated(&self) -> Vec<bool> {
        self.ends(End::Truncated)
    }

    /// The environment of each state.
    pub fn env_indices(&self) -> Vec<u64> {
        let segments = self.rollout.segments.iter();
        self.gather(
            &segments
                .flat_map(|segment| segment.rows.clone().map(|_| segment.env as u64))
                .collect::<Vec<_>>(),
        )
    }

    /// Each state's index in its episode.
    pub fn episode_steps(&self) -> Vec<u64> {
        self.gather(&self.rollout.episode_steps().collect::<Vec<_>>())
    }
}
