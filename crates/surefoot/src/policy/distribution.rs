//! Distributions over actions: a categorical for each discrete element and a Gaussian for each real one.

use std::ops::Range;

use rand_distr::StandardNormal;
use surefoot_env::Rng;
use surefoot_env::random::RngExt;
use surefoot_nn::{Team, vector, wide};

use super::family::{FORBIDDEN, Family, Layout, is_forbidden};
use crate::spacing::resize;

const HALF_LN_TAU: f32 = 0.918_938_5;
/// Outputs that stay in the nearest cache while they are normalised.
const BLOCK_FLOATS: usize = 2048;
/// Blocks that are worth a thread.
const SHARED_BLOCKS: usize = 16;
/// Probabilities that a draw passes over at once.
const DRAW_STRIDE: usize = 2 * wide::LONG;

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
        self.resize(outputs.len());
        self.is_masked = family.logits > 0 && wide::any(outputs, is_forbidden);
        normalize(family, outputs, &mut self.logs, &mut self.exps, |_, _| ());
    }

    /// The same for a whole batch.
    pub fn set_many(&mut self, team: &mut Team, family: &Family, outputs: &[f32]) {
        self.resize(outputs.len());
        let len = SHARED_BLOCKS * block_rows(family) * family.width;
        let parts = self.logs.chunks_mut(len).zip(self.exps.chunks_mut(len)).zip(outputs.chunks(len));
        let mut parts: Vec<_> = parts.map(|part| (part, false)).collect();
        team.for_each(&mut parts, |_, (((logs, exps), outputs), is_masked)| {
            *is_masked = family.logits > 0 && wide::any(outputs, is_forbidden);
            normalize(family, outputs, logs, exps, |_, _| ());
        });
        self.is_masked = parts.iter().any(|&(_, is_masked)| is_masked);
    }

    /// Like `set`, forbidding in each row what the corresponding one of `rows` forbids in `old`.
    pub fn set_masked_like(&mut self, family: &Family, outputs: &[f32], old: &Self, rows: &[u32]) {
        self.resize(outputs.len());
        normalize(family, outputs, &mut self.logs, &mut self.exps, |first, block| {
            let rows = if old.is_masked { &rows[first..] } else { &[] };
            for (logits, &row) in block.chunks_exact_mut(family.width).zip(rows) {
                for (logit, &old) in
                    logits.iter_mut().zip(&old.row(family, row as usize).logs[..family.logits])
                {
                    *logit = if is_forbidden(old) { FORBIDDEN } else { *logit };
                }
            }
        });
    }

    fn resize(&mut self, len: usize) {
        resize(&mut self.logs, len);
        resize(&mut self.exps, len);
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

fn block_rows(family: &Family) -> usize {
    BLOCK_FLOATS.div_ceil(family.width)
}

/// Turns `outputs` into `logs` and `exps`. `mask` sees each block of rows first, with the number of its first row.
#[inline(always)]
fn normalize(
    family: &Family,
    outputs: &[f32],
    logs: &mut [f32],
    exps: &mut [f32],
    mask: impl Fn(usize, &mut [f32]),
) {
    // Most calls are for a few rows, where even a division shows.
    let rows = if outputs.len() <= BLOCK_FLOATS { BLOCK_FLOATS } else { block_rows(family) };
    let (mut first, mut start) = (0, 0);
    while start < outputs.len() {
        let span = start..outputs.len().min(start + rows * family.width);
        logs[span.clone()].copy_from_slice(&outputs[span.clone()]);
        mask(first, &mut logs[span.clone()]);
        (first, start) = (first + rows, span.end);
        normalize_block(family, &mut logs[span.clone()], &mut exps[span]);
    }
}

fn normalize_block(family: &Family, logs: &mut [f32], exps: &mut [f32]) {
    for (_, range) in &family.choices {
        with_small_len(
            range.len(),
            #[inline(always)]
            |len| {
                for row in logs.chunks_exact_mut(family.width) {
                    let logits = &mut row[range.start..][..len];
                    let top = wide::max(logits, FORBIDDEN);
                    wide::run(
                        len,
                        #[inline(always)]
                        || logits.iter_mut().for_each(|logit| *logit -= top),
                    );
                }
            },
        );
    }
    exps.copy_from_slice(logs);
    vector::exp(exps);
    for (_, range) in &family.choices {
        with_small_len(
            range.len(),
            #[inline(always)]
            |len| {
                for (logs, exps) in
                    logs.chunks_exact_mut(family.width).zip(exps.chunks_exact_mut(family.width))
                {
                    let (logs, exps) = (&mut logs[range.start..][..len], &mut exps[range.start..][..len]);
                    let total = wide::sum([exps], |[exp]| exp);
                    let (log_total, share) = (total.ln(), total.recip());
                    wide::run(
                        len,
                        #[inline(always)]
                        || {
                            logs.iter_mut().for_each(|log| *log -= log_total);
                            exps.iter_mut().for_each(|exp| *exp *= share);
                        },
                    );
                }
            },
        );
    }
}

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
        self.family.choices.iter().map(draw).sum()
    }

    /// The most likely action.
    pub fn mode(self, action: &mut [f32]) {
        self.family.mode(self.logs, action);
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
                let pairs = gradient[..len].iter_mut().zip(&self.exps[..len]);
                wide::run(
                    len,
                    #[inline(always)]
                    || pairs.for_each(|(slope, p)| *slope -= weight * p),
                );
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
        -wide::sum([&self.exps[range.clone()], &self.logs[range]], |[p, log]| p * log)
    }

    pub fn entropy(self) -> f32 {
        let gaussian: f32 =
            self.gaussians().map(|(_, _, spread)| self.logs[spread] + HALF_LN_TAU + 0.5).sum();
        gaussian + self.choice_entropy(0..self.family.logits)
    }

    pub fn add_entropy_gradient(self, weight: f32, gradient: &mut [f32]) {
        for (_, range) in self.family.choices {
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
        let columns = [old.exps, old.logs, self.logs].map(|row| &row[..self.family.logits]);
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

    /// Adds the gradient of KL(`old`‖self).
    pub fn add_kl_gradient(self, old: Self, weight: f32, gradient: &mut [f32]) {
        let terms = gradient.iter_mut().zip(self.probabilities()).zip(old.exps);
        wide::run(
            self.family.logits,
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
        for (_, range) in self.family.choices {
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

#[cfg(test)]
mod tests;
