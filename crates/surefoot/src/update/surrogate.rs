//! The objective that every update raises.
//!
//! With ρ = π(a|s)/π_old(a|s), a state's term is Σ share·ρ·Â over its trials, divided by Σ share·ρ if it is
//! self-normalised. Clipping replaces ρÂ by min(ρÂ, clip(ρ, 1 − c, 1 + c)Â). Bonuses for entropy and noise are
//! added, and a multiple of KL(π_old‖π) taken away.

use std::sync::atomic::{AtomicU32, Ordering};

use surefoot_nn::{Batch, Model, Passes, Team, Tile, vector};

use super::regression::ValueLoss;
use crate::estimate::Samples;
use crate::policy::{Distributions, Family, Layout};
use crate::settings::{Schedule, Settings};

/// One thread's memory for the objective.
#[derive(Default)]
pub(crate) struct Scratch {
    new: Distributions,
    ratios: Vec<f32>,
}

/// The objective's mean over some states, and their mean KL if that was asked for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Score {
    pub objective: f64,
    pub kl: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Surrogate<'a> {
    pub samples: &'a Samples,
    pub family: &'a Family,
    pub clip_range: f32,
    pub ent_coef: f32,
    /// The weights of the Gaussians' noise, and of the choices' entropy.
    pub noise_bonus: f32,
    pub choice_bonus: f32,
    /// The weight of the KL; with `Some(0.0)` it is only measured.
    pub kl_coef: Option<f32>,
    /// What joins the gradient, where the value is one of the model's outputs.
    pub value_loss: Option<ValueLoss>,
    /// Where to note the largest log-ratio of any choice in any state, as the bits of a float.
    pub largest_log_ratio: Option<&'a AtomicU32>,
}

impl<'a> Surrogate<'a> {
    /// No clipping, bonus or penalty.
    pub fn plain(samples: &'a Samples, family: &'a Family) -> Self {
        Self {
            samples,
            family,
            clip_range: f32::INFINITY,
            ent_coef: 0.0,
            noise_bonus: 0.0,
            choice_bonus: 0.0,
            kl_coef: None,
            value_loss: None,
            largest_log_ratio: None,
        }
    }

    /// With the bonuses that `settings` give at this `progress` of the schedules.
    pub fn with_bonuses(
        samples: &'a Samples,
        family: &'a Family,
        settings: &Settings,
        progress: f64,
    ) -> Self {
        // In proportion to the advantages, so that it never outweighs them, and shared among the actions.
        let unit = Schedule::Linear.factor(progress) * samples.advantage_deviation;
        // Many noisy actions explore enough between them, and together they would shake a task apart.
        let share = |bonus: f64, actions: usize| match actions as f32 {
            0.0 => 0.0,
            actions => (bonus * unit) as f32 / actions * (3.0 / actions).min(1.0),
        };
        Self {
            ent_coef: settings.ent_coef as f32,
            noise_bonus: share(settings.noise_bonus, family.gaussians()),
            choice_bonus: share(settings.choice_bonus, family.action_width - family.gaussians()),
            ..Self::plain(samples, family)
        }
    }

    pub fn measure(
        self,
        team: &mut Team,
        passes: &mut Passes<Scratch>,
        model: &dyn Model,
        rows: &[u32],
    ) -> Score {
        let batch = Batch { inputs: &self.samples.inputs, rows };
        Self::score(passes.measure(team, model, batch, |scratch, tile| self.tile(scratch, tile, None)), rows)
    }

    /// The score with its KL, and the largest log-ratio of any choice in any of the `rows`.
    pub fn measure_move(
        self,
        team: &mut Team,
        passes: &mut Passes<Scratch>,
        model: &dyn Model,
        rows: &[u32],
    ) -> (Score, f32) {
        let largest = AtomicU32::new(0);
        let noting = Surrogate { kl_coef: Some(0.0), largest_log_ratio: Some(&largest), ..self };
        (noting.measure(team, passes, model, rows), f32::from_bits(largest.load(Ordering::Relaxed)))
    }

    /// Leaves in `passes` the gradient of the loss: −`scale` times the objective's mean over `rows`.
    pub fn differentiate(
        self,
        team: &mut Team,
        passes: &mut Passes<Scratch>,
        model: &dyn Model,
        rows: &[u32],
        scale: f32,
    ) -> Score {
        let (batch, slope) = (Batch { inputs: &self.samples.inputs, rows }, -scale / rows.len() as f32);
        let totals = passes.differentiate(team, model, batch, |scratch, tile| {
            let totals = self.tile(scratch, Tile { cotangent: tile.cotangent, ..tile }, Some(slope));
            if let Some(loss) = self.value_loss {
                loss.write_slopes(self.samples, rows.len(), self.family.value_column(), tile);
            }
            totals
        });
        Self::score(totals, rows)
    }

    fn score([objective, kl]: [f64; 2], rows: &[u32]) -> Score {
        Score { objective: objective / rows.len() as f64, kl: kl / rows.len() as f64 }
    }

    /// Sums the objective and the KL. With a `slope`, the cotangent becomes that times the objective's gradient.
    #[inline(always)]
    fn tile(self, scratch: &mut Scratch, tile: Tile, slope: Option<f32>) -> [f64; 2] {
        // Compiled apart, the usual case loses its loops over trials, which cost more than the mathematics.
        match self.samples.trials_per_state {
            1 => self.family.specialize(
                #[inline(always)]
                |layout| self.tile_of(1, layout, scratch, tile, slope),
            ),
            count => self.tile_of(count, self.family.layout(), scratch, tile, slope),
        }
    }

    #[inline(always)]
    fn tile_of(
        self,
        count: usize,
        layout: Layout,
        Scratch { new, ratios }: &mut Scratch,
        tile: Tile,
        slope: Option<f32>,
    ) -> [f64; 2] {
        let Self { samples, family, clip_range, ent_coef, noise_bonus, choice_bonus, kl_coef, .. } = self;
        let width = layout.action_width();
        let trials_of = |row: u32| &samples.trials[row as usize * count..][..count];
        let action =
            |row: u32, trial: usize| &samples.actions[(row as usize * count + trial) * width..][..width];
        new.set_masked_like(family, tile.outputs, &samples.old, tile.rows);
        ratios.resize(tile.rows.len() * count, 0.0);
        for (index, &row) in tile.rows.iter().enumerate() {
            let distribution = new.row_in(layout, index);
            for (k, trial) in trials_of(row).iter().enumerate() {
                ratios[index * count + k] = distribution.log_prob(action(row, k)) - trial.log_prob;
            }
        }
        vector::exp(ratios);
        tile.cotangent.fill(0.0);
        let (mut objective, mut divergence) = (0.0, 0.0);
        for (index, &row) in tile.rows.iter().enumerate() {
            let (distribution, weight) = (new.row_in(layout, index), samples.weights[row as usize]);
            let trials = || trials_of(row).iter().zip(&ratios[index * count..][..count]);
            let bounded =
                |ratio: f32, advantage: f32| ratio.max(1.0 - clip_range).min(1.0 + clip_range) * advantage;
            let mut term: f32 = trials()
                .map(|(t, &ratio)| t.share * (ratio * t.advantage).min(bounded(ratio, t.advantage)))
                .sum();
            let (mut norm, mut centre) = (1.0, 0.0);
            if samples.self_normalized {
                norm = trials().map(|(trial, ratio)| trial.share * ratio).sum::<f32>().max(1e-30).recip();
                term *= norm;
                centre = term;
            }
            let gradient = &mut tile.cotangent[index * layout.width..][..layout.width];
            if let Some(slope) = slope {
                for (k, (trial, &ratio)) in trials().enumerate() {
                    let is_free = ratio * trial.advantage <= bounded(ratio, trial.advantage);
                    let pull = std::hint::select_unpredictable(is_free, trial.advantage, 0.0) - centre;
                    distribution.add_log_prob_gradient(
                        action(row, k),
                        slope * weight * norm * trial.share * ratio * pull,
                        gradient,
                    );
                }
            }
            if noise_bonus != 0.0 {
                term += noise_bonus * distribution.noise();
                slope
                    .inspect(|slope| distribution.add_noise_gradient(slope * weight * noise_bonus, gradient));
            }
            if choice_bonus != 0.0 {
                term += choice_bonus * distribution.choices_entropy();
                slope.inspect(|slope| {
                    distribution.add_choices_entropy_gradient(slope * weight * choice_bonus, gradient)
                });
            }
            if ent_coef != 0.0 {
                term += ent_coef * distribution.bonus_entropy();
                slope.inspect(|slope| distribution.add_entropy_gradient(slope * weight * ent_coef, gradient));
            }
            if let Some(kl_coef) = kl_coef {
                let old = samples.old.row_in(layout, row as usize);
                let kl = distribution.kl_from(old);
                term -= kl_coef * kl;
                divergence += f64::from(weight * kl);
                slope.inspect(|slope| distribution.add_kl_gradient(old, -slope * weight * kl_coef, gradient));
            }
            objective += f64::from(weight * term);
        }
        if let Some(largest) = self.largest_log_ratio.filter(|_| family.logits > 0) {
            let change = |(index, &row): (usize, &u32)| {
                new.row_in(layout, index).largest_log_ratio(samples.old.row_in(layout, row as usize))
            };
            // The bits of positive floats are in the order of their values.
            largest.fetch_max(
                tile.rows.iter().enumerate().map(change).fold(0.0, f32::max).to_bits(),
                Ordering::Relaxed,
            );
        }
        [objective, divergence]
    }
}
