//! The sampled actions of vine, valued by their branches (Schulman et al. 2015, section 5.2).

use super::samples::{SampledAction, Samples};
use crate::collect::{Rollout, VinePlan};
use crate::policy::ActionLayout;

/// Values each branch by its rewards and `final_values`, and centres each state's branches on their mean.
///
/// Centring changes neither estimator's gradient, and gives a clipped update the signs that it needs.
pub(super) fn set_actions(
    plan: VinePlan,
    layout: &ActionLayout,
    rollout: &Rollout,
    final_values: &[f32],
    samples: &mut Samples,
) {
    let (vines, count, width) = (&rollout.vines, plan.actions, layout.action_width);
    samples.states.clone_from(&vines.states);
    (samples.actions_per_state, samples.self_normalized) = (count, plan.is_self_normalized());
    samples.sampled = vec![SampledAction::default(); rollout.rows() * count];
    samples.actions = vec![0.0; rollout.rows() * count * width];
    for (index, &row) in vines.states.iter().enumerate() {
        let (from, to) = (index * count, row as usize * count);
        let actions = &vines.actions[from * width..][..count * width];
        samples.actions[to * width..][..count * width].copy_from_slice(actions);
        let (old, sampled) = (samples.old.row(layout, row as usize), &mut samples.sampled[to..][..count]);
        let (mut total, mut mean) = (0.0, 0.0);
        let q = |k: usize| {
            let branch = vines.branches[from + k];
            branch.reward
                + final_values.get(from + k).map_or(0.0, |&value| branch.discount * f64::from(value))
        };
        for (k, action) in sampled.iter_mut().enumerate() {
            action.log_prob = old.log_prob(&actions[k * width..][..width]);
            action.importance = (action.log_prob - vines.branches[from + k].log_proposal).exp();
            total += f64::from(action.importance);
            mean += f64::from(action.importance) * q(k);
        }
        // A uniform proposal can miss every action that the policy would take.
        if total > 0.0 {
            for (k, action) in sampled.iter_mut().enumerate() {
                action.importance = (f64::from(action.importance) / total) as f32;
                action.advantage = (q(k) - mean / total) as f32;
            }
        }
    }
}
