//! Steps in the logits of a tabular softmax policy: along the gradient, or along the natural gradient.

use std::iter::successors;

use surefoot_base::{Result, Watch};

use crate::Evaluation;
use crate::table::{dot, expect, kl, rows, softmax, to_unit};

/// Probabilities are raised to this before a step, so that every action has a logit and can come back.
pub(crate) const LEAST_PROBABILITY: f64 = 1e-18;

fn halvings(first: f64, count: usize) -> impl Iterator<Item = f64> {
    successors(Some(first), |step| Some(step / 2.0)).take(count)
}

impl Evaluation {
    /// The policy whose logits are `step`·`direction` further on.
    fn shifted(&self, direction: &[f64], step: f64) -> Vec<f64> {
        let logits = self.policy.iter().zip(direction).map(|(p, x)| p.max(LEAST_PROBABILITY).ln() + step * x);
        softmax(logits.collect(), self.mdp.n_actions())
    }

    /// Without a `learning_rate`, the step moves no logit by more than 1 and is halved until the value rises.
    pub(crate) fn gradient_step(
        &self,
        learning_rate: Option<f64>,
        watch: &dyn Watch,
    ) -> Result<Option<Evaluation>> {
        let Some((direction, scale)) = to_unit(&self.gradient()) else { return Ok(None) };
        if let Some(rate) = learning_rate {
            return self.mdp.evaluate(&self.shifted(&direction, (rate * scale).min(f64::MAX))).map(Some);
        }
        for step in halvings(1.0, 30) {
            watch.check()?;
            let next = self.mdp.evaluate(&self.shifted(&direction, step))?;
            if next.value > self.value {
                return Ok(Some(next));
            }
        }
        Ok(None)
    }

    /// The natural gradient x, and the step sqrt(2δ / xᵀFx). For this policy class, x is the advantage.
    fn natural_gradient(&self, target_kl: f64) -> Option<(Vec<f64>, f64)> {
        let (direction, _) = to_unit(&self.mean_advantage(self))?;
        // The advantage has mean zero in each state, so its variance is its mean square.
        let squares: Vec<_> = direction.iter().map(|x| x * x).collect();
        let curvature = dot(&self.occupancy, &expect(&self.policy, &squares, self.mdp.n_actions()));
        let step = (2.0 * target_kl / curvature.max(LEAST_PROBABILITY)).sqrt();
        step.is_finite().then_some((direction, step))
    }

    pub(crate) fn natural_step(&self, target_kl: f64) -> Option<Vec<f64>> {
        self.natural_gradient(target_kl).map(|(direction, step)| self.shifted(&direction, step))
    }

    /// The natural step, halved until the surrogate improves and the mean KL is within the target.
    pub(crate) fn trust_region_step(&self, target_kl: f64) -> Option<Vec<f64>> {
        let (direction, full_step) = self.natural_gradient(target_kl)?;
        halvings(full_step, 60).map(|step| self.shifted(&direction, step)).find(|policy| {
            let states = rows(&self.policy, policy, self.mdp.n_actions()).zip(&self.occupancy);
            let visited = states.filter(|(_, weight)| **weight > 0.0);
            let mean_kl: f64 = visited.map(|((old, new), weight)| weight * kl(old, new)).sum();
            mean_kl <= target_kl && self.gain(policy, &direction) > 0.0
        })
    }
}
