//! The gradient and the Fisher matrix of the tabular softmax policy.

use surefoot_base::{Result, refuse};

use crate::table::softmax;
use crate::{Evaluation, FiniteMdp, validate};

/// The most entries in a Fisher matrix: 800 MB.
const MAX_FISHER_ENTRIES: usize = 100_000_000;

impl FiniteMdp {
    /// The policy π(a|s) ∝ exp(`logits`[s, a]).
    pub fn softmax(&self, logits: &[f64]) -> Result<Vec<f64>> {
        validate::shape("the logits", logits, &[&self.dynamics.states, &self.dynamics.actions])?;
        if let Some(pair) = logits.iter().position(|logit| !logit.is_finite()) {
            refuse!("{}: the logit is {}, and must be finite", self.dynamics.label(pair), logits[pair]);
        }
        Ok(softmax(logits.to_vec(), self.n_actions()))
    }

    /// ∇J with respect to the `logits` of a tabular softmax policy, `[S, A]`.
    pub fn policy_gradient(&self, logits: &[f64]) -> Result<Vec<f64>> {
        Ok(self.evaluate(&self.softmax(logits)?)?.gradient())
    }

    /// The Fisher matrix `E[ψψᵀ]` of a tabular softmax policy over its occupancy, `[S·A, S·A]`. It is block
    /// diagonal, with occupancy(s)·(diag π − ππᵀ) for each state.
    pub fn fisher(&self, logits: &[f64]) -> Result<Vec<f64>> {
        let (policy, width) = (self.softmax(logits)?, self.n_actions());
        let size = policy.len();
        if size.saturating_mul(size) > MAX_FISHER_ENTRIES {
            refuse!("the Fisher matrix would be {size} × {size}, more than {MAX_FISHER_ENTRIES} entries");
        }
        let occupancy = self.evaluate(&policy)?.occupancy;
        let mut fisher = vec![0.0; size * size];
        for (pair, row) in fisher.chunks_mut(size).enumerate() {
            let state = pair / width;
            for other in state * width..(state + 1) * width {
                row[other] = occupancy[state] * policy[pair] * (f64::from(other == pair) - policy[other]);
            }
        }
        Ok(fisher)
    }
}

impl Evaluation {
    /// ∇J with respect to the logits of this policy, `[S, A]`: visits(s)·π(a|s)·A(s, a) (Sutton et al. 2000, eq. 2).
    pub fn gradient(&self) -> Vec<f64> {
        let mut gradient = self.mean_advantage(self);
        for (pair, entry) in gradient.iter_mut().enumerate() {
            *entry *= self.visits[pair / self.mdp.n_actions()] * self.policy[pair];
        }
        gradient
    }
}
