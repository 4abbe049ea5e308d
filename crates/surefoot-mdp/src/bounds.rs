//! What one policy's evaluation says about another policy's value (Kakade and Langford 2002; Schulman et al.
//! 2015, whose equations are cited). π is the evaluated policy and π' the other.

use surefoot_base::{Result, refuse};

use crate::Evaluation;
use crate::table::{dot, expect, greedy, kl, max, max_abs, mix, rows};

impl Evaluation {
    /// J(π') − J(π), as the sum of π's advantages over the visits and actions of π' (eq. 2).
    pub fn performance_difference(&self, other: &[f64]) -> Result<f64> {
        let other = self.mdp.evaluate(other)?;
        Ok(dot(&other.visits, &expect(&other.policy, &self.mean_advantage(&other), self.mdp.n_actions())))
    }

    /// The local approximation L(π') of J(π'), which keeps π's visits (eq. 3).
    pub fn surrogate(&self, other: &[f64]) -> Result<f64> {
        Ok(self.value + self.gain(&self.mdp.checked_policy(other)?, &self.mean_advantage(self)))
    }

    /// A lower bound on J of the mixture (1 − α)π + απ' (eq. 6): L(mixture) − 2εγα²/(1 − γ)², where
    /// ε = max_s |E_{a∼π'} A(s, a)|.
    pub fn mixture_bound(&self, other: &[f64], alpha: f64) -> Result<f64> {
        if !(0.0..=1.0).contains(&alpha) {
            refuse!("the mixture's alpha must be from 0 to 1, not {alpha:?}");
        }
        let other = self.mdp.checked_policy(other)?;
        let penalty = self.mixture_penalty(&other) * alpha * alpha;
        Ok(self.surrogate(&mix(&self.policy, &other, alpha))? - penalty)
    }

    /// A lower bound on J(π') (eq. 8): L(π') − C·(max_s TV)², where C = 4γ/(1 − γ)² · max |A|.
    pub fn tv_bound(&self, other: &[f64]) -> Result<f64> {
        self.penalised(other, |p, q| (p.iter().zip(q).map(|(p, q)| (p - q).abs()).sum::<f64>() / 2.0).powi(2))
    }

    /// A lower bound on J(π') (eq. 9): L(π') − C·max_s KL(π‖π'). It is −∞ if π' drops an action that π takes.
    pub fn kl_bound(&self, other: &[f64]) -> Result<f64> {
        self.penalised(other, kl)
    }

    fn penalised(&self, other: &[f64], distance: fn(&[f64], &[f64]) -> f64) -> Result<f64> {
        let other = self.mdp.checked_policy(other)?;
        let farthest = max(rows(&self.policy, &other, self.mdp.n_actions()).map(|(p, q)| distance(p, q)));
        let coefficient = self.distance_penalty();
        Ok(self.surrogate(&other)? - if coefficient > 0.0 { coefficient * farthest } else { 0.0 })
    }

    /// L(π') − J(π). Summing over the change of policy keeps the gain of a tiny step accurate.
    pub(crate) fn gain(&self, other: &[f64], mean_advantage: &[f64]) -> f64 {
        let change: Vec<_> = other.iter().zip(&self.policy).map(|(new, old)| new - old).collect();
        dot(&self.visits, &expect(&change, mean_advantage, self.mdp.n_actions()))
    }

    /// C.
    pub(crate) fn distance_penalty(&self) -> f64 {
        4.0 * self.mdp.drift() * max(self.advantages().map(|advantage| max_abs(&advantage)))
    }

    /// The coefficient of α² in the mixture bound.
    fn mixture_penalty(&self, other: &[f64]) -> f64 {
        let largest = |advantage: Vec<f64>| max_abs(&expect(other, &advantage, self.mdp.n_actions()));
        2.0 * self.mdp.drift() * max(self.advantages().map(largest))
    }

    /// A step of conservative policy iteration: the mixture with the greedy policy that has the highest
    /// bound, and that bound.
    pub(crate) fn conservative_step(&self) -> Option<(Vec<f64>, f64)> {
        let (target, alpha, bound) = self.conservative_mixture();
        (alpha > 0.0).then(|| (mix(&self.policy, &target, alpha), bound))
    }

    /// The greedy policy, the share of it at which the mixture bound is highest, and that bound.
    pub fn conservative_mixture(&self) -> (Vec<f64>, f64, f64) {
        let advantage = self.mean_advantage(self);
        let target = greedy(&advantage, self.mdp.n_actions());
        let (gain, penalty) = (self.gain(&target, &advantage), self.mixture_penalty(&target));
        let alpha = if gain > 0.0 { best_alpha(gain, penalty) } else { 0.0 };
        (target, alpha, self.value + alpha * (gain - alpha * penalty))
    }
}

/// The α up to 1 that maximises α·gain − α²·penalty.
pub(crate) fn best_alpha(gain: f64, penalty: f64) -> f64 {
    (gain / (2.0 * penalty)).min(1.0)
}

impl crate::FiniteMdp {
    /// Σ t·γᵗ over the horizon, which is γ/(1 − γ)² without one. Policies that disagree with chance α at each
    /// step have parted by step t with chance at most t·α, which is where every bound's constant comes from.
    pub(crate) fn drift(&self) -> f64 {
        let gamma = self.gamma();
        match self.horizon() {
            Some(horizon) => (0..horizon as i32).map(|step| f64::from(step) * gamma.powi(step)).sum(),
            None => gamma / (1.0 - gamma).powi(2),
        }
    }
}
