//! The surrogate that every rule raises, and its gradient in the model's outputs.
//!
//! A state's term is Σ w·objective(ρ, Â) over its sampled actions, with their importance weights w. For vine that is
//! eq. 15 of Schulman et al. (2015), or eq. 16 if it is divided by Σ w·ρ. The bonuses are added, and any KL penalty taken away.

use surefoot_nn::{Passes, Team, Tile, vector};

use super::bonuses::BonusWeights;
use super::objective::{Objective, Unclipped};
use super::value_loss::ValueLoss;
use crate::estimate::Samples;
use crate::policy::{ActionLayout, Distributions, LayoutRef, Policy};

/// The states on which a diagnostic is measured: an eighth of the batch, within this range.
const PROBE_ROWS: [usize; 2] = [32, 256];

/// One thread's memory for the surrogate.
#[derive(Default)]
pub(crate) struct Scratch {
    new: Distributions,
    ratios: Vec<f32>,
    largest_log_ratio: f32,
}

/// Means over some states.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// Of the surrogate.
    pub objective: f64,
    /// Of KL(π_old‖π).
    pub kl: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Surrogate<'a, O> {
    pub objective: O,
    pub samples: &'a Samples,
    pub bonuses: BonusWeights,
    /// What joins the gradient, where the value is one of the model's outputs.
    pub value_loss: Option<ValueLoss>,
}

impl<'a> Surrogate<'a, Unclipped> {
    /// Without bonuses.
    pub fn plain(samples: &'a Samples) -> Self {
        Self { objective: Unclipped, samples, bonuses: BonusWeights::default(), value_loss: None }
    }

    /// The mean KL from the policy that collected the samples to `policy`, in evenly spaced states.
    pub fn probe_kl(self, team: &mut Team, passes: &mut Passes<Scratch>, policy: &Policy) -> f64 {
        self.measure(team, passes, policy, &probe_rows(&self.samples.states)).0.kl
    }
}

impl<O: Objective> Surrogate<'_, O> {
    /// The score in `rows`, and the largest change in the log-probability of a discrete action there.
    pub fn measure(
        self,
        team: &mut Team,
        passes: &mut Passes<Scratch>,
        policy: &Policy,
        rows: &[u32],
    ) -> (Score, f64) {
        let layout = &*policy.layout;
        let totals = passes.measure(team, &*policy.model, self.samples.select(rows), |scratch, tile| {
            let rows = tile.rows;
            let totals = self.tile(layout, scratch, tile, None);
            for (index, &row) in rows.iter().enumerate().filter(|_| layout.logits > 0) {
                let change = scratch
                    .new
                    .row(layout, index)
                    .largest_log_ratio(self.samples.old.row(layout, row as usize));
                scratch.largest_log_ratio = scratch.largest_log_ratio.max(change);
            }
            totals
        });
        let largest = passes.scratches().map(|scratch| std::mem::take(&mut scratch.largest_log_ratio));
        (mean_score(totals, rows), largest.fold(0.0, f32::max).into())
    }

    /// Leaves in `passes` the gradient of the loss: −`scale` times the surrogate's mean over `rows`.
    pub fn differentiate(
        self,
        team: &mut Team,
        passes: &mut Passes<Scratch>,
        policy: &Policy,
        rows: &[u32],
        scale: f32,
    ) -> Score {
        let (layout, factor) = (&*policy.layout, -scale / rows.len() as f32);
        let totals =
            passes.differentiate(team, &*policy.model, self.samples.select(rows), |scratch, tile| {
                let totals =
                    self.tile(layout, scratch, Tile { cotangent: tile.cotangent, ..tile }, Some(factor));
                if let Some(loss) = self.value_loss {
                    loss.write_derivatives(self.samples, rows.len(), layout.value_column(), tile);
                }
                totals
            });
        mean_score(totals, rows)
    }

    /// Sums the surrogate and the KL. With a `factor`, the cotangent becomes that times the surrogate's gradient.
    #[inline(always)]
    fn tile(self, layout: &ActionLayout, scratch: &mut Scratch, tile: Tile, factor: Option<f32>) -> [f64; 2] {
        scratch.new.set_masked_like(layout, tile.outputs, &self.samples.old, tile.rows);
        // Compiled apart, the usual case loses its loops over actions, which cost more than the mathematics.
        match self.samples.actions_per_state {
            1 => layout.specialize(
                #[inline(always)]
                |layout| self.tile_of(1, layout, scratch, tile, factor),
            ),
            count => self.tile_of(count, layout.view(), scratch, tile, factor),
        }
    }

    #[inline(always)]
    fn tile_of(
        self,
        count: usize,
        layout: LayoutRef,
        Scratch { new, ratios, .. }: &mut Scratch,
        tile: Tile,
        factor: Option<f32>,
    ) -> [f64; 2] {
        let (Self { objective, samples, bonuses, .. }, width) = (self, layout.action_width());
        let (kl_penalty, needs_kl) = (objective.kl_penalty(), factor.is_none() || objective.needs_kl());
        let sampled_in = |row: u32| &samples.sampled[row as usize * count..][..count];
        let action = |row: u32, k: usize| &samples.actions[(row as usize * count + k) * width..][..width];

        ratios.resize(tile.rows.len() * count, 0.0);
        for (index, &row) in tile.rows.iter().enumerate() {
            let distribution = new.row_in(layout, index);
            for (k, sampled) in sampled_in(row).iter().enumerate() {
                ratios[index * count + k] = distribution.log_prob(action(row, k)) - sampled.log_prob;
            }
        }
        vector::exp(ratios);

        tile.cotangent.fill(0.0);
        let (mut total, mut total_kl) = (0.0, 0.0);
        for (index, &row) in tile.rows.iter().enumerate() {
            let (distribution, weight) = (new.row_in(layout, index), samples.weights[row as usize]);
            let actions = || sampled_in(row).iter().zip(&ratios[index * count..][..count]);
            let mut term: f32 =
                actions().map(|(a, &ratio)| a.importance * objective.value(ratio, a.advantage)).sum();
            let (mut norm, mut centre) = (1.0, 0.0);
            if samples.self_normalized {
                norm = actions().map(|(a, ratio)| a.importance * ratio).sum::<f32>().max(1e-30).recip();
                term *= norm;
                centre = term;
            }
            let (gradient, factor) = (
                &mut tile.cotangent[index * layout.width..][..layout.width],
                factor.map(|factor| factor * weight),
            );
            if let Some(factor) = factor {
                // ∇ρ = ρ·∇log π
                for (k, (a, &ratio)) in actions().enumerate() {
                    let derivative = objective.derivative(ratio, a.advantage) - centre;
                    distribution.add_log_prob_gradient(
                        action(row, k),
                        factor * norm * a.importance * ratio * derivative,
                        gradient,
                    );
                }
            }
            if bonuses.noise != 0.0 {
                term += bonuses.noise * distribution.noise();
                factor.inspect(|factor| distribution.add_noise_gradient(factor * bonuses.noise, gradient));
            }
            if bonuses.choice != 0.0 {
                term += bonuses.choice * distribution.choices_entropy();
                factor.inspect(|factor| {
                    distribution.add_choices_entropy_gradient(factor * bonuses.choice, gradient)
                });
            }
            if bonuses.entropy != 0.0 {
                term += bonuses.entropy * distribution.bonus_entropy();
                factor
                    .inspect(|factor| distribution.add_entropy_gradient(factor * bonuses.entropy, gradient));
            }
            if needs_kl || kl_penalty != 0.0 {
                let old = samples.old.row_in(layout, row as usize);
                let kl = distribution.kl_from(old);
                total_kl += f64::from(weight * kl);
                if kl_penalty != 0.0 {
                    term -= kl_penalty * kl;
                    factor
                        .inspect(|factor| distribution.add_kl_gradient(old, -factor * kl_penalty, gradient));
                }
            }
            total += f64::from(weight * term);
        }
        [total, total_kl]
    }
}

fn mean_score([objective, kl]: [f64; 2], rows: &[u32]) -> Score {
    Score { objective: objective / rows.len() as f64, kl: kl / rows.len() as f64 }
}

/// Some of `rows`, evenly spaced.
pub(crate) fn probe_rows(rows: &[u32]) -> Vec<u32> {
    let count = (rows.len() / 8).clamp(PROBE_ROWS[0], PROBE_ROWS[1]).min(rows.len());
    (0..count).map(|index| rows[index * rows.len() / count]).collect()
}
