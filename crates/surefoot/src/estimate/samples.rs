//! What an update learns from.

use surefoot_nn::{Rows, RowsRef, Selection};

use super::sequences::Sequences;
use crate::policy::Distributions;

/// One action that was sampled in a state.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SampledAction {
    /// log π_old(a|s)
    pub log_prob: f32,
    /// Its weight among the state's actions: π_old/q, scaled so that they sum to 1.
    pub importance: f32,
    pub advantage: f32,
}

/// States, each with the same number of sampled actions: one for single path, more for vine.
///
/// Every array has an entry for each row of the rollout. Only the rows in `states` have actions.
#[derive(Clone, Default)]
pub(crate) struct Samples {
    pub states: Vec<u32>,
    /// The same rows as the policy's minibatches take them, and all rows as the critic's do.
    pub sequences: Sequences,
    pub critic_sequences: Sequences,
    /// The policy's inputs, and its distributions when it collected.
    pub inputs: Rows,
    pub old: Distributions,
    /// Each state's weight, with a mean of 1 over `states`.
    pub weights: Vec<f32>,
    /// What turns the weighted mean over states into the estimate of ∇J, where there are whole episodes; else 1.
    pub gradient_scale: f32,
    pub actions_per_state: usize,
    pub sampled: Vec<SampledAction>,
    /// The advantages' standard deviation, once they have been scaled for an update.
    pub advantage_std: f64,
    /// The values of the `sampled` actions, before scaling and clipping.
    pub actions: Vec<f32>,
    /// Whether a state's importance weights are normalised again as the policy moves.
    pub self_normalized: bool,
    /// The critic's inputs, unless they are the policy's.
    pub own_critic_inputs: Option<Rows>,
    /// Which of the critic's outputs each target is for, if it has several.
    pub columns: Vec<u32>,
    /// What the critic said and what it should learn, in the environment's units, less `value_offset`.
    pub values: Vec<f32>,
    pub targets: Vec<f32>,
    pub value_offset: f64,
}

impl Samples {
    /// Some `rows` of the policy's inputs.
    pub fn select<'a>(&'a self, rows: &'a [u32]) -> Selection<'a> {
        Selection { inputs: self.inputs.view(), rows }
    }

    pub fn critic_inputs(&self) -> RowsRef<'_> {
        self.own_critic_inputs.as_ref().unwrap_or(&self.inputs).view()
    }

    /// Divides the advantages by `unit`. Without one, gives them mean 0 and deviation 1: equal ones all become 0,
    /// and a single one keeps its sign.
    pub fn scale_advantages(&mut self, unit: Option<f64>) {
        let count = self.states.len() as f64;
        // Rows without actions have weights of zero.
        let terms =
            || self.sampled.iter().map(|action| (f64::from(action.importance), f64::from(action.advantage)));
        let mean = if count > 1.0 {
            terms().map(|(weight, advantage)| weight * advantage).sum::<f64>() / count
        } else {
            0.0
        };
        let scatter: f64 = terms().map(|(weight, advantage)| weight * (advantage - mean).powi(2)).sum();
        let deviation = (scatter / (count - 1.0).max(1.0)).sqrt();
        let (shift, factor) = match unit {
            Some(unit) => (0.0, unit.recip()),
            None => (mean, if deviation > 1e-6 * mean.abs() { deviation.recip() } else { 0.0 }),
        };
        self.advantage_std = deviation * factor;
        self.sampled
            .iter_mut()
            .for_each(|action| action.advantage = ((f64::from(action.advantage) - shift) * factor) as f32);
    }

    /// The share of the targets' variance that the critic predicted.
    pub fn explained_variance(&self) -> Option<f64> {
        let variance = |values: &dyn Fn(usize) -> f32| {
            let origin = f64::from(values(0));
            let rows = (0..self.targets.len()).map(|row| f64::from(values(row)) - origin);
            let (sum, squares) =
                rows.fold((0.0, 0.0), |(sum, squares), value| (sum + value, squares + value * value));
            squares - sum * sum / self.targets.len() as f64
        };
        let total = if self.values.is_empty() { 0.0 } else { variance(&|row| self.targets[row]) };
        (total > 0.0).then(|| 1.0 - variance(&|row| self.targets[row] - self.values[row]) / total)
    }
}
