//! Distributions over actions: a categorical for each discrete element and a Gaussian for each real one.

use std::ops::Range;

use rand_distr::StandardNormal;
use surefoot_env::Rng;
use surefoot_env::random::RngExt;
use surefoot_nn::vector;

use super::family::{FORBIDDEN, Family, Layout, is_forbidden};
use crate::spacing::resize;

const HALF_LN_TAU: f32 = 0.918_938_5;

/// One distribution per row.
#[derive(Clone, Default)]
pub(crate) struct Distributions {
    /// The outputs, with logits turned into log-probabilities.
    logs: Vec<f32>,
    /// Their exponentials: probabilities and standard deviations.
    exps: Vec<f32>,
    /// Whether the outputs given to `set` forbade anything.
    is_masked: bool,
}

impl Distributions {
    pub fn set(&mut self, family: &Family, outputs: &[f32]) {
        self.copy_in(outputs);
        self.is_masked = outputs.iter().fold(false, |any, &output| any | is_forbidden(output));
        self.normalize(family);
    }

    /// Like `set`, forbidding in each row what the corresponding one of `rows` forbids in `old`.
    pub fn set_masked_like(&mut self, family: &Family, outputs: &[f32], old: &Self, rows: &[u32]) {
        self.copy_in(outputs);
        for (logits, &row) in
            self.logs.chunks_exact_mut(family.width).zip(if old.is_masked { rows } else { &[] })
        {
            for (logit, &old) in logits.iter_mut().zip(&old.row(family, row as usize).logs[..family.logits]) {
                *logit = if is_forbidden(old) { FORBIDDEN } else { *logit };
            }
        }
        self.normalize(family);
    }

    fn copy_in(&mut self, outputs: &[f32]) {
        resize(&mut self.logs, outputs.len());
        resize(&mut self.exps, outputs.len());
        self.logs.copy_from_slice(outputs);
    }

    fn normalize(&mut self, family: &Family) {
        for (_, range) in &family.choices {
            with_small_len(
                range.len(),
                #[inline(always)]
                |len| {
                    for row in self.logs.chunks_exact_mut(family.width) {
                        let logits = &mut row[range.start..][..len];
                        let top = logits
                            .iter()
                            .fold(FORBIDDEN, |top, &logit| if logit > top { logit } else { top });
                        logits.iter_mut().for_each(|logit| *logit -= top);
                    }
                },
            );
        }
        self.exps.copy_from_slice(&self.logs);
        vector::exp(&mut self.exps);
        for (_, range) in &family.choices {
            with_small_len(
                range.len(),
                #[inline(always)]
                |len| {
                    for (logs, exps) in
                        self.logs.chunks_exact_mut(family.width).zip(self.exps.chunks_exact_mut(family.width))
                    {
                        let (logs, exps) = (&mut logs[range.start..][..len], &mut exps[range.start..][..len]);
                        let total: f32 = exps.iter().sum();
                        let (log_total, share) = (total.ln(), total.recip());
                        logs.iter_mut().for_each(|log| *log -= log_total);
                        exps.iter_mut().for_each(|exp| *exp *= share);
                    }
                },
            );
        }
    }

    pub fn is_masked(&self) -> bool {
        self.is_masked
    }

    pub fn rows(&self, family: &Family) -> usize {
        self.logs.len() / family.width
    }

    #[inline(always)]
    pub fn row<'a>(&'a self, family: &'a Family, row: usize) -> Distribution<'a> {
        self.row_in(family.layout(), row)
    }

    #[inline(always)]
    pub fn row_in<'a>(&'a self, family: Layout<'a>, row: usize) -> Distribution<'a> {
        let range = row * family.width..(row + 1) * family.width;
        Distribution { family, logs: &self.logs[range.clone()], exps: &self.exps[range] }
    }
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
    family: Layout<'a>,
    logs: &'a [f32],
    exps: &'a [f32],
}

impl<'a> Distribution<'a> {
    /// For each Gaussian: its element, and the positions of its mean and its log σ.
    #[inline(always)]
    fn gaussians(self) -> impl Iterator<Item = (usize, usize, usize)> + 'a {
        let (means, spreads) = (self.family.logits, self.family.width - self.family.reals.len());
        self.family.reals.iter().enumerate().map(move |(index, &slot)| (slot, means + index, spreads + index))
    }

    /// For each Gaussian: its element, its mean and its log σ.
    pub fn moments(self) -> impl Iterator<Item = (usize, f32, f32)> + 'a {
        self.gaussians().map(move |(slot, mean, spread)| (slot, self.logs[mean], self.logs[spread]))
    }

    /// The probabilities of all choices.
    pub fn probabilities(self) -> &'a [f32] {
        &self.exps[..self.family.logits]
    }

    pub fn allows(self, logit: usize) -> bool {
        !is_forbidden(self.logs[logit])
    }

    /// Takes one draw per element whatever the parameters are, which common random numbers rely on.
    #[inline(always)]
    pub fn sample(self, rng: &mut Rng, action: &mut [f32]) {
        for (slot, range) in self.family.choices {
            let (mut left, mut chosen) = (rng.random::<f32>(), 0);
            // Without a branch to mispredict, and never on an action of probability zero.
            for (index, &probability) in self.exps[range.clone()].iter().enumerate() {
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
        self.family.choices.iter().map(draw).sum()
    }

    /// The most likely action.
    pub fn mode(self, action: &mut [f32]) {
        for (slot, range) in self.family.choices {
            let logs = &self.logs[range.clone()];
            action[*slot] = (1..logs.len())
                .fold(0, |best, index| if logs[index] > logs[best] { index } else { best })
                as f32;
        }
        self.gaussians().for_each(|(slot, mean, _)| action[slot] = self.logs[mean]);
    }

    #[inline(always)]
    pub fn log_prob(self, action: &[f32]) -> f32 {
        let mut total = 0.0;
        for (slot, range) in self.family.choices {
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
            self.family.logits,
            #[inline(always)]
            |len| {
                gradient[..len].iter_mut().zip(&self.exps[..len]).for_each(|(slope, p)| *slope -= weight * p);
            },
        );
        for (slot, range) in self.family.choices {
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
        -self.exps[range.clone()].iter().zip(&self.logs[range]).map(|(p, log)| p * log).sum::<f32>()
    }

    pub fn entropy(self) -> f32 {
        let gaussian: f32 =
            self.gaussians().map(|(_, _, spread)| self.logs[spread] + HALF_LN_TAU + 0.5).sum();
        gaussian + self.choice_entropy(0..self.family.logits)
    }

    pub fn add_entropy_gradient(self, weight: f32, gradient: &mut [f32]) {
        for (_, range) in self.family.choices {
            let entropy = self.choice_entropy(range.clone());
            range.clone().for_each(|at| gradient[at] -= weight * (self.exps[at] * (self.logs[at] + entropy)));
        }
        self.gaussians().for_each(|(_, _, spread)| gradient[spread] += weight);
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
        let mut total: f32 =
            (0..self.family.logits).map(|at| old.exps[at] * (old.logs[at] - self.logs[at])).sum();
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

    /// Adds the gradient of KL(`old`‖self).
    pub fn add_kl_gradient(self, old: Self, weight: f32, gradient: &mut [f32]) {
        (0..self.family.logits).for_each(|at| gradient[at] += weight * (self.exps[at] - old.exps[at]));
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
        for (_, range) in self.family.choices {
            let (p, tangent) = (&self.exps[range.clone()], &tangent[range.clone()]);
            let mean: f32 = p.iter().zip(tangent).map(|(p, t)| p * t).sum();
            for (product, (p, t)) in product[range.clone()].iter_mut().zip(p.iter().zip(tangent)) {
                *product = weight * p * (t - mean);
            }
        }
        for (_, mean, spread) in self.gaussians() {
            product[mean] = weight * tangent[mean] / (self.exps[spread] * self.exps[spread]);
            product[spread] = 2.0 * weight * tangent[spread];
        }
    }
}

#[cfg(test)]
mod tests;
