//! Distributions over actions: a categorical for each discrete element and a Gaussian for each real one.

mod batch;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use batch::Distributions;
use rand_distr::StandardNormal;
use surefoot_env::Rng;
use surefoot_env::random::RngExt;
use surefoot_nn::wide;

use super::action_layout::{LayoutRef, is_forbidden};

/// Below this, rounding spoils probability ratios in `f32`. Above it, nearly every sample is outside the working range.
pub(crate) const LOG_STD_RANGE: [f32; 2] = [-10.0, 1.0];
/// The log-probability of a choice that a batch would hardly ever try.
const NEGLIGIBLE_LOG: f32 = -7.0;
const HALF_LN_TAU: f32 = 0.918_938_5;
/// Probabilities that a draw passes over at once.
const DRAW_STRIDE: usize = 2 * wide::LONG;

/// The stretch of many `probabilities` that the draw `left` falls in, and what is left of the draw there.
fn narrow_down(probabilities: &[f32], mut left: f32) -> (Range<usize>, f32) {
    let mut found = (0..probabilities.len(), left);
    for (index, stretch) in probabilities.chunks(DRAW_STRIDE).enumerate() {
        let total = wide::sum([stretch], |[probability]| probability);
        if total > 0.0 {
            found = (index * DRAW_STRIDE..index * DRAW_STRIDE + stretch.len(), left);
        }
        left -= total;
        if left < 0.0 {
            break;
        }
    }
    found
}

/// Calls `work(len)`, compiled apart for the lengths at which setting up a loop costs more than running it.
#[inline(always)]
fn with_small_len(len: usize, mut work: impl FnMut(usize)) {
    match len {
        0 => {}
        2 => work(2),
        3 => work(3),
        4 => work(4),
        _ => work(len),
    }
}

/// The distribution in one state. Gradients are taken in the model's outputs, and added to `gradient`.
#[derive(Clone, Copy)]
pub(crate) struct Distribution<'a> {
    layout: LayoutRef<'a>,
    logs: &'a [f32],
    exps: &'a [f32],
}

impl<'a> Distribution<'a> {
    /// For each Gaussian: its element, and the positions of its mean and its log σ.
    #[inline(always)]
    fn gaussians(self) -> impl Iterator<Item = (usize, usize, usize)> + 'a {
        let (means, spreads) = (self.layout.logits, self.layout.width - self.layout.reals.len());
        self.layout.reals.iter().enumerate().map(move |(index, &slot)| (slot, means + index, spreads + index))
    }

    /// For each Gaussian: its element, its mean and its log σ.
    pub fn moments(self) -> impl Iterator<Item = (usize, f32, f32)> + 'a {
        self.gaussians().map(move |(slot, mean, spread)| (slot, self.logs[mean], self.logs[spread]))
    }

    /// The probabilities of all choices.
    pub fn probabilities(self) -> &'a [f32] {
        &self.exps[..self.layout.logits]
    }

    pub fn allows(self, logit: usize) -> bool {
        !is_forbidden(self.logs[logit])
    }

    /// Takes one draw per element whatever the parameters are, which common random numbers rely on.
    #[inline(always)]
    pub fn sample(self, rng: &mut Rng, action: &mut [f32]) {
        for (slot, range) in self.layout.choices {
            let (all, draw, mut chosen) = (&self.exps[range.clone()], rng.random::<f32>(), 0);
            let (stretch, mut left) =
                if all.len() > DRAW_STRIDE { narrow_down(all, draw) } else { (0..all.len(), draw) };
            // Without a branch to mispredict, and never on an action of probability zero.
            for (index, &probability) in (stretch.start..).zip(&all[stretch]) {
                chosen = std::hint::select_unpredictable((left >= 0.0) & (probability > 0.0), index, chosen);
                left -= probability;
            }
            action[*slot] = chosen as f32;
        }
        for (slot, mean, spread) in self.gaussians() {
            action[slot] = self.logs[mean] + self.exps[spread] * rng.sample::<f32, _>(StandardNormal);
        }
    }

    /// Draws each choice evenly from what is allowed, and returns the log-probability of that draw.
    pub fn sample_evenly(self, rng: &mut Rng, action: &mut [f32]) -> f32 {
        let draw = |(slot, range): &(usize, Range<usize>)| {
            let mut allowed = range.clone().filter(|&logit| self.allows(logit));
            let count = allowed.clone().count().max(1);
            action[*slot] =
                allowed.nth(rng.random_range(0..count)).map_or(0, |logit| logit - range.start) as f32;
            -(count as f32).ln()
        };
        self.layout.choices.iter().map(draw).sum()
    }

    /// The most likely action.
    pub fn mode(self, action: &mut [f32]) {
        self.layout.mode(self.logs, action);
    }

    #[inline(always)]
    pub fn log_prob(self, action: &[f32]) -> f32 {
        let mut total = 0.0;
        for (slot, range) in self.layout.choices {
            total += self.logs[range.start + action[*slot] as usize];
        }
        for (slot, mean, spread) in self.gaussians() {
            let z = (action[slot] - self.logs[mean]) / self.exps[spread];
            total -= 0.5 * z * z + self.logs[spread] + HALF_LN_TAU;
        }
        total
    }

    #[inline(always)]
    pub fn add_log_prob_gradient(self, action: &[f32], weight: f32, gradient: &mut [f32]) {
        with_small_len(
            self.layout.logits,
            #[inline(always)]
            |len| {
                let pairs = gradient[..len].iter_mut().zip(&self.exps[..len]);
                wide::run(
                    len,
                    #[inline(always)]
                    || pairs.for_each(|(slope, p)| *slope -= weight * p),
                );
            },
        );
        for (slot, range) in self.layout.choices {
            gradient[range.start + action[*slot] as usize] += weight;
        }
        for (slot, mean, spread) in self.gaussians() {
            let precision = self.exps[spread].recip();
            let z = (action[slot] - self.logs[mean]) * precision;
            gradient[mean] += weight * z * precision;
            gradient[spread] += weight * (z * z - 1.0);
        }
    }

    fn choice_entropy(self, range: Range<usize>) -> f32 {
        -wide::sum([&self.exps[range.clone()], &self.logs[range]], |[p, log]| p * log)
    }

    /// The entropy of the discrete elements.
    pub fn choices_entropy(self) -> f32 {
        self.choice_entropy(0..self.layout.logits)
    }

    pub fn entropy(self) -> f32 {
        let gaussian: f32 =
            self.gaussians().map(|(_, _, spread)| self.logs[spread] + HALF_LN_TAU + 0.5).sum();
        gaussian + self.choices_entropy()
    }

    /// The entropy as far as a bonus rewards it, which is up to the bound of log σ.
    pub fn bonus_entropy(self) -> f32 {
        let excess = self.gaussians().map(|(_, _, spread)| (self.logs[spread] - LOG_STD_RANGE[1]).max(0.0));
        self.entropy() - excess.sum::<f32>()
    }

    pub fn add_choices_entropy_gradient(self, weight: f32, gradient: &mut [f32]) {
        for (_, range) in self.layout.choices {
            let entropy = self.choice_entropy(range.clone());
            let terms = gradient[range.clone()]
                .iter_mut()
                .zip(&self.exps[range.clone()])
                .zip(&self.logs[range.clone()]);
            wide::run(
                range.len(),
                #[inline(always)]
                || terms.for_each(|((slope, p), log)| *slope -= weight * (p * (log + entropy))),
            );
        }
    }

    /// Of [`Distribution::bonus_entropy`].
    pub fn add_entropy_gradient(self, weight: f32, gradient: &mut [f32]) {
        self.add_choices_entropy_gradient(weight, gradient);
        self.gaussians()
            .filter(|&(_, _, spread)| self.logs[spread] < LOG_STD_RANGE[1])
            .for_each(|(_, _, spread)| gradient[spread] += weight);
    }

    /// Σ min(log σ, 0). Beyond σ = 1 most samples are clipped, and more noise explores nothing new.
    #[inline(always)]
    pub fn noise(self) -> f32 {
        self.gaussians().map(|(_, _, spread)| self.logs[spread].min(0.0)).sum()
    }

    #[inline(always)]
    pub fn add_noise_gradient(self, weight: f32, gradient: &mut [f32]) {
        self.gaussians()
            .filter(|&(_, _, spread)| self.logs[spread] < 0.0)
            .for_each(|(_, _, spread)| gradient[spread] += weight);
    }

    /// KL(`old`‖self)
    #[inline(always)]
    pub fn kl_from(self, old: Self) -> f32 {
        let columns = [old.exps, old.logs, self.logs].map(|row| &row[..self.layout.logits]);
        let mut total = wide::sum(columns, |[p, old, new]| p * (old - new));
        for (_, mean, spread) in self.gaussians() {
            let (shift, ratio) = (
                (old.logs[mean] - self.logs[mean]) / self.exps[spread],
                old.exps[spread] / self.exps[spread],
            );
            total +=
                (self.logs[spread] - old.logs[spread] + 0.5 * (ratio * ratio - 1.0)) + 0.5 * shift * shift;
        }
        total
    }

    /// The largest change since `old` in the log-probability of a choice, as far as that is not negligible.
    pub fn largest_log_ratio(self, old: Self) -> f32 {
        let pairs = self.logs[..self.layout.logits].iter().zip(old.logs);
        pairs.map(|(new, old)| (new.max(NEGLIGIBLE_LOG) - old.max(NEGLIGIBLE_LOG)).abs()).fold(0.0, f32::max)
    }

    /// Adds the gradient of KL(`old`‖self).
    pub fn add_kl_gradient(self, old: Self, weight: f32, gradient: &mut [f32]) {
        let terms = gradient.iter_mut().zip(self.probabilities()).zip(old.exps);
        wide::run(
            self.layout.logits,
            #[inline(always)]
            || terms.for_each(|((slope, new), old)| *slope += weight * (new - old)),
        );
        for (_, mean, spread) in self.gaussians() {
            let (shift, ratio) = (
                (old.logs[mean] - self.logs[mean]) / self.exps[spread],
                old.exps[spread] / self.exps[spread],
            );
            gradient[mean] -= weight * shift / self.exps[spread];
            gradient[spread] += weight * (1.0 - ratio * ratio - shift * shift);
        }
    }

    /// Writes `weight`·M·`tangent`, where M is the Hessian of the KL: diag(p) − ppᵀ, 1/σ² and 2.
    #[inline(always)]
    pub fn metric(self, tangent: &[f32], weight: f32, product: &mut [f32]) {
        for (_, range) in self.layout.choices {
            let (p, tangent) = (&self.exps[range.clone()], &tangent[range.clone()]);
            let mean = wide::sum([p, tangent], |[p, t]| p * t);
            let terms = product[range.clone()].iter_mut().zip(p.iter().zip(tangent));
            wide::run(
                p.len(),
                #[inline(always)]
                || terms.for_each(|(product, (p, t))| *product = weight * p * (t - mean)),
            );
        }
        for (_, mean, spread) in self.gaussians() {
            product[mean] = weight * tangent[mean] / (self.exps[spread] * self.exps[spread]);
            product[spread] = 2.0 * weight * tangent[spread];
        }
    }
}
