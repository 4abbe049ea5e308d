//! Keeping huge rewards from hiding ordinary ones. No reward is changed in a way that changes the best policy.

use serde::{Deserialize, Serialize};

use crate::collect::{End, Rollout};

/// Rewards get an offset if their mean is this many times their range.
const OFFSET_RATIO: f64 = 4.0;
/// Values are stale if their unit is this many times all that the present rewards could add up to.
const STALE_RATIO: f64 = 2.0;
/// The steps for which they have to be so. A rare prize is worth remembering for longer than a penalty that is now avoided.
const PENALTY_PATIENCE: u64 = 2048;
const PRIZE_PATIENCE: u64 = 32_768;
/// The horizon that stands in for an endless one.
const MAX_HORIZON: f64 = 1e6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RewardScale {
    /// Taken from every reward, so that values in `f32` keep their differences (reward centring, Naik et al. 2024).
    pub offset: f64,
    /// The steps since a reward last was of the size of the values.
    stale_steps: u64,
    /// The lowest and the highest reward since the values last started anew.
    extremes: [f64; 2],
}

/// The critic's `values` as users see them.
pub(crate) fn with_offset(values: Vec<f32>, offset: f64) -> Vec<f32> {
    values.into_iter().map(|value| (f64::from(value) + offset) as f32).collect()
}

fn horizon(gamma: f64) -> f64 {
    (1.0 - gamma).recip().min(MAX_HORIZON)
}

fn has_terminations(rollout: &Rollout) -> bool {
    rollout.segments.iter().any(|segment| segment.end == End::Terminated)
}

impl RewardScale {
    /// Chooses the offset from a run's first `rollout`. Where tasks end, an offset is a real reward for going on.
    pub fn choose_offset(&mut self, rollout: &Rollout) {
        let ([low, high], mean) =
            (rollout.reward_range(), rollout.rewards.iter().sum::<f64>() / rollout.rows() as f64);
        let is_far = low < high && mean.abs() > OFFSET_RATIO * (high - low) && !has_terminations(rollout);
        self.offset = if is_far { mean } else { 0.0 };
    }

    /// What the offset adds to every value. A termination forgoes it.
    pub fn value_offset(self, gamma: f64) -> f64 {
        self.offset * horizon(gamma)
    }

    /// Takes in a `rollout`, and says whether values of size `unit` come from rewards that have stopped occurring.
    ///
    /// The critic's errors are then larger than every reward, and would stay so for millions of steps.
    pub fn are_values_stale(
        &mut self,
        rollout: &Rollout,
        gamma: f64,
        longest_episode: u64,
        unit: f64,
    ) -> bool {
        let [low, high] = rollout.reward_range().map(|reward| reward - self.offset);
        let longest = rollout.segments.iter().map(|segment| segment.first_step + segment.rows.len() as u64);
        let steps = horizon(gamma).min(longest.fold(longest_episode, u64::max) as f64);
        let end = if has_terminations(rollout) { self.value_offset(gamma).abs() } else { 0.0 };
        let reach = high.max(-low) * steps + end;
        self.extremes = [low.min(self.extremes[0]), high.max(self.extremes[1])];
        if STALE_RATIO * reach >= unit {
            self.stale_steps = 0;
        } else {
            self.stale_steps += rollout.steps();
        }
        let patience = if -self.extremes[0] > self.extremes[1] { PENALTY_PATIENCE } else { PRIZE_PATIENCE };
        // Where rewards are zero, nothing is hidden.
        let is_stale = self.stale_steps >= patience && reach > 0.0;
        if is_stale {
            *self = Self { offset: self.offset, ..Self::default() };
        }
        is_stale
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The steps of ordinary rewards after `huge` until values of its size count as stale, in batches of 128.
    fn patience(huge: f64, ordinary: f64) -> Option<usize> {
        let batch = |reward| Rollout { rewards: vec![reward; 128], ..Rollout::default() };
        let mut scale = RewardScale::default();
        // With small batches, the unit catches up only a few batches later.
        assert!(!scale.are_values_stale(&batch(huge), 0.99, 100, 1.0));
        assert!(!scale.are_values_stale(&batch(ordinary), 0.99, 100, 0.0));
        let count = (1..1000).find(|_| scale.are_values_stale(&batch(ordinary), 0.99, 100, huge.abs()));
        count.map(|count| 128 * count)
    }

    #[test]
    fn values_go_stale_only_when_they_hide_the_present_rewards() {
        assert_eq!(patience(-1e9, 1.0), Some(2048));
        assert_eq!(patience(1e9, -1.0), Some(32_768));
        assert_eq!(patience(-150.0, 1.0), None);
        assert_eq!(patience(-1e9, 0.0), None);
    }
}
