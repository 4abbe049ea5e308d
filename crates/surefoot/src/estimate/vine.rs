//! Trials from the branches of vine sampling.

use super::samples::{Samples, Trial};
use crate::collect::{Rollout, VinePlan};
use crate::policy::Family;

/// Values each branch by its rewards and `final_values`, and centres each state's branches on their mean.
///
/// Centring changes neither estimator's gradient, and gives a clipped update the signs that it needs.
pub(super) fn set_trials(
    plan: VinePlan,
    family: &Family,
    rollout: &Rollout,
    final_values: &[f32],
    samples: &mut Samples,
) {
    let (vines, count, width) = (&rollout.vines, plan.actions, family.action_width);
    samples.states.clone_from(&vines.states);
    (samples.trials_per_state, samples.self_normalized) = (count, plan.is_self_normalized());
    samples.trials = vec![Trial::default(); rollout.rows() * count];
    samples.actions = vec![0.0; rollout.rows() * count * width];
    for (index, &row) in vines.states.iter().enumerate() {
        let (from, to) = (index * count, row as usize * count);
        let actions = &vines.actions[from * width..][..count * width];
        samples.actions[to * width..][..count * width].copy_from_slice(actions);
        let (old, trials) = (samples.old.row(family, row as usize), &mut samples.trials[to..][..count]);
        let (mut total, mut mean) = (0.0, 0.0);
        let worth = |k: usize| {
            let branch = vines.branches[from + k];
            branch.reward
                + final_values.get(from + k).map_or(0.0, |&value| branch.discount * f64::from(value))
        };
        for (k, trial) in trials.iter_mut().enumerate() {
            trial.log_prob = old.log_prob(&actions[k * width..][..width]);
            trial.share = (trial.log_prob - vines.branches[from + k].log_proposal).exp();
            total += f64::from(trial.share);
            mean += f64::from(trial.share) * worth(k);
        }
        // A uniform proposal can miss every action that the policy would take.
        if total > 0.0 {
            for (k, trial) in trials.iter_mut().enumerate() {
                trial.share = (f64::from(trial.share) / total) as f32;
                trial.advantage = (worth(k) - mean / total) as f32;
            }
        }
    }
}
